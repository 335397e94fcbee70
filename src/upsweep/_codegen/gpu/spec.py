"""Everything that a kernel's text depends on. Sizes and strides are its parameters instead."""

from typing import Literal, NamedTuple, Protocol

from upsweep._codegen.gpu.body import Array, Language
from upsweep._core.expr import U32, U64, DType, Expr
from upsweep._core.program import Program

# Who scans a track, which is one stretch of one row:
#   inorder  one thread
#   rows     threads that are neighbours, for memory that runs along the row
#   narrow   threads that alternate with those of a few other tracks, as their items do in memory
#   columns  the same, with so many tracks that threads read their own items directly
Schedule = Literal["inorder", "rows", "narrow", "columns"]
Space = Literal["source", "result", "scratch", "position"]


class Access(NamedTuple):
    """How a kernel reaches a field. Those with the same strides share a `walk`."""

    space: Space
    walk: int
    steady: bool  # the same all along a track
    mask: tuple[int, ...] = ()  # positions among the inputs; where one is negative, it is not there


class Workgroup(NamedTuple):
    """A workgroup of `threads`, each with so many `items`, whose totals form chains of `chain`."""

    schedule: Schedule
    threads: int
    items: int
    chain: int = 1
    shuffles: bool = False
    lanes_vary: bool = False  # so it shuffles only if it finds that its subgroups allow that

    @property
    def is_staged(self) -> bool:
        return self.schedule in ("rows", "narrow") and self.items > 1


class Spec(NamedTuple):
    """What one kernel's text depends on.

    `accesses` are those of the inputs, the outputs, the finals and the parts of a prefix. A program
    that projects nothing stores each track's last state as its `closing`.
    """

    program: Program
    workgroup: Workgroup
    axes: int  # of the tracks; the first counts stretches
    accesses: tuple[Access | None, ...]
    nested: bool  # each level's prefix is joined to every output by itself, innermost first

    @property
    def walks(self) -> int:
        return 1 + max(access.walk for access in self.accesses if access)

    @property
    def parameters(self) -> list[str]:
        walks = (
            f"walk{walk}_{each}"
            for walk in range(self.walks)
            for each in ("step", *(f"stride{axis}" for axis in range(self.axes)))
        )
        return [
            *("zero", "total", "length", "tracks", "last_size", "depth_log"),
            *(f"size{axis}" for axis in range(1, self.axes)),
            *walks,
            *(f"field{i}" for i, access in enumerate(self.accesses) if access),
        ]


def staging_word(program: Program) -> DType:
    """The dtype of the shared memory through which threads trade items."""
    dtypes = (
        *(program.inputs[i] for i in program.read_throughout),
        *(x.dtype for x in program.project),
    )
    return U64 if any(dtype.itemsize == 8 for dtype in dtypes) else U32


class Dialect(Language, Protocol):
    """The spelling of a whole kernel, in CUDA or in WGSL.

    It puts `thread` and `group_index` in scope, and each parameter as a member of `p`. Where a
    workgroup shuffles and its lanes vary, it adds `can_shuffle`, which all its threads agree on.
    """

    @property
    def index(self) -> DType: ...

    @property
    def barrier(self) -> str: ...

    def memory(self, space: Space, dtype: DType, address: Expr) -> Expr:
        """The word at a byte address: one that can be assigned to, and cast to `dtype`."""

    @property
    def preamble(self) -> str: ...

    def kernel(
        self, name: str, spec: Spec, shared: list[tuple[Array, int]], lines: list[str]
    ) -> str: ...
