"""Kernels as LLVM IR. Nothing here runs one, or knows of Python."""

from typing import Protocol

from upsweep._codegen.llvm import columns, rows, runs, windows
from upsweep._codegen.llvm.kernel import Kernel, Regions, Schedule, Sizes, Spec, padded


class _Builder(Protocol):
    def scratch(self, spec: Spec, sizes: Sizes) -> Regions: ...

    def build(self, kernel: Kernel) -> None: ...


_BUILDERS: dict[Schedule, _Builder] = {
    "walk": rows,
    "rows": rows,
    "columns": columns,
    "runs": runs,
    "interleaved": runs,
    "blocks": windows,
    "sliding": windows,
    "strips": windows,
}


def render(spec: Spec) -> str:
    kernel, builder = Kernel(spec), _BUILDERS[spec.schedule]
    kernel.reserve(builder.scratch(spec, kernel.sizes))
    builder.build(kernel)
    return str(kernel.module)


def scratch_bytes(spec: Spec, sizes: Sizes) -> int:
    """What each thread needs."""
    return sum(map(padded, _BUILDERS[spec.schedule].scratch(spec, sizes).values()))
