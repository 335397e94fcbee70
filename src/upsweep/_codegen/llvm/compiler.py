"""LLVM IR to machine code. Numba may share this LLVM, so none of its global options is set."""

from typing import Any, NamedTuple

import llvmlite.binding as llvm

from upsweep import _floors
from upsweep._locks import COMPILING

_floors.require("llvmlite")  # an export comes here with no back end
VERSION = llvm.llvm_version_info
_VECTOR_BYTES = ("+avx512vl", "x86-64-v4", 64), ("+avx2", "x86-64-v3", 32)


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str = ""

    @property
    def vector_bytes(self) -> int:
        """The width of its registers, as far as its features or its level of x86 tell."""
        known = (
            size
            for flag, level, size in _VECTOR_BYTES
            if flag in self.features or self.cpu == level
        )
        return next(known, 16)


def optimized(source: str, machine: Any) -> Any:
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The code is already vectorised and unrolled, so the full pipeline would only cost time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _file_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    relocation = "static" if target.triple.startswith("wasm") else "pic"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc=relocation, codemodel="small"
    )


def pointer_bits(target: Target) -> int:
    with COMPILING:
        pointer = llvm.parse_assembly("@p = external global ptr", llvm.create_context())
        layout = _file_machine(target).target_data
        return 8 * int(layout.get_abi_size(pointer.get_global_variable("p").type))


def object_file(source: str, target: Target) -> bytes:
    with COMPILING:
        machine = _file_machine(target)
        return bytes(machine.emit_object(optimized(source, machine)))


def assembly(source: str, target: Target) -> str:
    with COMPILING:
        machine = _file_machine(target)
        return str(machine.emit_assembly(optimized(source, machine)))
