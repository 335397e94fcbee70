"""Machine code for this process."""

import functools
import os
import re
import weakref
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from upsweep import _system
from upsweep._backends import cache
from upsweep._codegen.llvm.compiler import VERSION, Target, optimized
from upsweep._codegen.llvm.machine import Machine
from upsweep._locks import COMPILING

_X86_LEVELS = {"avx512": ("x86-64-v4", "avx512vl"), "avx2": ("x86-64-v3", "avx2")}

# One core of Skylake's servers writes past the cache more slowly than through it.
_SLOW_TO_STREAM, _THREADS_TO_FILL_MEMORY = ("skylake-avx512", "cascadelake", "cooperlake"), 8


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
    with COMPILING:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        name, available = os.environ.get("UPSWEEP_CPU") or "native", instruction_sets()
    if name not in available:
        raise ValueError(f"UPSWEEP_CPU is {name!r}; this machine has {', '.join(available)}")
    return available[name]


@functools.cache
def machine() -> Machine:
    triple, cpu, features = target()
    fuses = "+fma," in features or cpu.startswith("x86-64-v")
    # AMD's Zen cores divide a vector in less time than the steps that would replace it take.
    avoids_division = fuses and not cpu.startswith("znver")
    streams_from = _THREADS_TO_FILL_MEMORY if cpu in _SLOW_TO_STREAM else 1
    return Machine(triple, False, avoids_division, target().vector_bytes, streams_from)


def _target_machine() -> Any:
    triple, cpu, features = target()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


def compiled(source: str) -> bytes:
    emitter = _target_machine()
    return bytes(emitter.emit_object(optimized(source, emitter)))


def _compiled_with_needs(source: str) -> bytes:
    """A line with the names of the functions that the source declares, and then its code."""
    declared = re.findall(r"^declare \S+ @(\w+)\(", source, re.MULTILINE)
    return f"{' '.join(declared)}\n".encode() + compiled(source)


def _engine(needs: list[str], context: Any) -> Any:
    """An engine with no code yet, in which those functions are the C library's."""
    needs = [] if _system.LLVM_FINDS_C_FUNCTIONS else needs
    module = llvm.parse_assembly("\n".join(f"declare void @{name}()" for name in needs), context)
    engine = llvm.create_mcjit_compiler(module, _target_machine())
    for name in needs:
        engine.add_global_mapping(module.get_function(name), _system.c_function(name))
    return engine


def _free(engine: Any, context: Any) -> None:
    engine.close()


class Code:
    """Machine code, which lives as long as this object does.

    `source` is called only if the cache on disk has nothing for `key`. So it must not hold an
    address, or anything else of this process.
    """

    def __init__(self, key: Any, source: Callable[[], str]) -> None:
        self._addresses: dict[str, int] = {}
        with COMPILING:
            whole_key = "cpu", VERSION, target(), key
            entry = cache.fetch(whole_key, lambda: _compiled_with_needs(source()))
            (needs, _, code), context = entry.partition(b"\n"), llvm.create_context()
            self._engine = _engine(needs.decode().split(), context)
            # Left to the garbage collector, the context might go before the engine that uses it.
            weakref.finalize(self, _free, self._engine, context).atexit = False
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        if name not in self._addresses:
            with COMPILING:
                self._addresses[name] = int(self._engine.get_global_value_address(name))
        return self._addresses[name]


def assembly(source: str) -> str:
    with COMPILING:
        emitter = _target_machine()
        return str(emitter.emit_assembly(optimized(source, emitter)))
