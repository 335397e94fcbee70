"""Kernels as LLVM IR. Nothing here runs one, or knows of Python."""

from typing import Any, Protocol

from upsweep import _locks
from upsweep._codegen.llvm import columns, network, rows, runs, table
from upsweep._codegen.llvm.builder import Function, Module
from upsweep._codegen.llvm.kernel import NAME, Kernel, Regions, Schedule, Sizes, Spec, padded
from upsweep._codegen.llvm.windows import blocks, ranges, strips


class _Builder(Protocol):
    def scratch(self, spec: Spec, sizes: Sizes) -> Regions: ...

    def build(self, kernel: Kernel) -> None: ...


_BUILDERS: dict[Schedule, _Builder] = {
    "walk": rows,
    "rows": rows,
    "columns": columns,
    "runs": runs,
    "interleaved": runs,
    "network": network,
    "table": table,
    "blocks": blocks,
    "short": blocks,
    "sliding": blocks,
    "strips": strips,
    "ranges": ranges,
}


def _builder(schedule: Schedule) -> Any:
    """The module that writes a schedule. Importing loops would add a tenth to any first call."""
    return _locks.imported(f"{__name__}.loops") if schedule == "loops" else _BUILDERS[schedule]


def define(module: Module, name: str, spec: Spec) -> Function:
    kernel, builder = Kernel(module, name, spec), _builder(spec.schedule)
    kernel.reserve(builder.scratch(spec, kernel.sizes))
    builder.build(kernel)
    return kernel.fn


def render(spec: Spec) -> str:
    return str(define(Module(), NAME, spec).module)


def scratch_bytes(spec: Spec, sizes: Sizes) -> Any:
    """The bytes of scratch memory that each thread needs."""
    return sum(map(padded, _builder(spec.schedule).scratch(spec, sizes).values()))


def shared_bytes(spec: Spec, sizes: Sizes) -> Any:
    """What the threads need between them, past the first two lines of `shared`."""
    if spec.schedule == "loops":
        return _builder(spec.schedule).shared_bytes(sizes)
    return scratch_bytes(spec, sizes) if sizes.chained else 0
