"""LLVM IR to machine code. Numba may share this LLVM, so none of its global options is set."""

import functools
import os
import threading
from typing import Any, NamedTuple

import llvmlite.binding as llvm

# Held across a fork, so that a child never inherits LLVM in the middle of a change.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_X86_LEVELS = {"avx512": ("x86-64-v4", "avx512vl"), "avx2": ("x86-64-v3", "avx2")}


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str = ""


def instruction_sets() -> dict[str, Target]:
    """What this machine can run, by the names that `UPSWEEP_CPU` takes."""
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    found = {"native": Target(triple, llvm.get_host_cpu_name(), features.flatten())}
    for name, (cpu, feature) in _X86_LEVELS.items():
        if features.get(feature):
            found[name] = Target(triple, cpu)
    return {**found, "baseline": Target(triple, "generic")}


@functools.cache
def target() -> Target:
    with LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        name, available = os.environ.get("UPSWEEP_CPU") or "native", instruction_sets()
    if name not in available:
        raise ValueError(f"UPSWEEP_CPU is {name!r}; this machine has {', '.join(available)}")
    return available[name]


def _optimized(source: str, context: Any) -> tuple[Any, Any]:
    triple, cpu, features = target()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    # The code is already vectorised and unrolled, so the full pipeline would only cost time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine


class Library:
    """Machine code, which lives as long as this object does."""

    def __init__(self, source: str) -> None:
        with LOCK:
            self._engine = llvm.create_mcjit_compiler(*_optimized(source, llvm.create_context()))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with LOCK:
            return int(self._engine.get_global_value_address(name))


def assembly(source: str) -> str:
    with LOCK:
        module, machine = _optimized(source, llvm.create_context())
        return str(machine.emit_assembly(module))
