"""A checked call with no strides, sizes or values, and the operands that bring those.

A job is the one primitive that frameworks bind. Its derivatives are jobs too.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Protocol, get_args

from upsweep import _locks
from upsweep._core import dtypes
from upsweep._core.axes import on_axis, with_length
from upsweep._core.expr import I64, DType, Expr, Exprs, Shape, substitute, typed, used, variables
from upsweep._core.program import Program
from upsweep._core.window import Windows

# The arrays of a job's index. Its runner reads them, and its program does not.
#   label     equal in the rows of one group, which is scanned alone
#   time      never missing or decreasing within a group and a segment; it sets an `Extent`
#   reset     true where a segment starts
#   position  where a row lies in all that the caller gave, for messages
Role = Literal["label", "time", "reset", "position"]


class Slot(NamedTuple):
    """A job's place for an array.

    The array has leading axes, as many as the job's other arrays have, and then the `item`'s.
    """

    dtype: DType
    item: Shape = ()
    role: Role | None = None
    looped: bool = False  # a program has each part of its item as an array, and not as scalars
    # Of a gradient, the leading axes that it is summed along, counted from the last.
    summed: tuple[int, ...] = ()

    @property
    def is_inexact(self) -> bool:
        return not self.role and dtypes.kind(self.dtype) in "fc"

    def leading(self, shape: Sequence[int]) -> Shape:
        return tuple(shape[: len(shape) - len(self.item)])

    def shape(self, leading: Shape) -> Shape:
        """The shape of a result, given the job's leading axes."""
        for axis in self.summed:
            leading = with_length(leading, axis, 1)
        return leading + self.item


class Number(NamedTuple):
    """A job's place for one value, which is the same at every position and has no gradient."""

    dtype: DType


class Position(NamedTuple):
    """A source that gives each item's position along the axis, and needs no operand."""

    from_end: bool = False


Source = Slot | Number | Position


def stored_parts(source: Source) -> tuple[DType, ...]:
    """The types of the program's inputs or outputs that stand for the source."""
    if isinstance(source, Position):
        return (I64,)
    if isinstance(source, Slot) and source.role:
        return ()
    parts = dtypes.stored_as(source.dtype)
    if isinstance(source, Number):
        return parts
    if source.looped:
        return tuple(typed(part, source.item) for part in parts)
    return tuple(part for part in parts for _ in range(math.prod(source.item)))


def slot_of(part: DType) -> Slot:
    """The array that holds one of a program's inputs or outputs."""
    return Slot(part.base, part.shape, looped=bool(part.shape))


def broadcast_shape(slots: Iterable[Slot], operands: Iterable[Sequence[int]]) -> Shape:
    """What the leading axes of operands of these shapes broadcast to. Sizes may be symbolic."""
    shapes = map(Slot.leading, slots, operands)
    return tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*shapes, strict=True))


class Operands(NamedTuple):
    """What a job is run on: an array for each of its slots, and a value for each of its numbers."""

    arrays: tuple[Any, ...]
    numbers: tuple[Any, ...] = ()
    window: Windows | None = None
    start: int = 0  # the position of the first item
    groups: int = 0  # how many a program's `lookup` may name

    def with_arrays(self, arrays: Iterable[Any]) -> "Operands":
        return Operands(tuple(arrays), self.numbers, self.window, self.start, self.groups)


@dataclass(frozen=True)
class Job:
    """A program with its axis and its results. `sources` give its inputs, in order."""

    program: Program
    sources: tuple[Source, ...]
    results: tuple[Slot, ...]
    axis: int  # negative, among the leading axes, so that a batch can add more in front
    reverse: bool = False
    windowed: bool = False
    backend: str | None = None
    finals: int = 0  # how many of the last results hold `program.closing`, at one position
    prologue: Program | None = None  # gives one more output, which comes first in scan order
    stop: Expr | None = None  # the reset, if a window reaches past its item and so may meet one
    ranged: bool = False  # its windows are an `Extent`'s
    cuts: bool = False  # it has no program, and its results are the `Cuts` of those windows
    tangent_of: "tuple[Job, tuple[bool, ...]] | None" = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<{'window' if self.windowed else 'scan'} of {len(self.program.state)} parts>"

    def __hash__(self) -> int:
        return self._hash

    @_locks.CachedProperty
    def _hash(self) -> int:
        return hash((self.program, self.sources, self.results, self.axis, self.reverse))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the fields, as a hash means nothing in another process."""
        return Job, tuple(getattr(self, each.name) for each in fields(self))

    @_locks.CachedProperty
    def slots(self) -> list[Slot]:
        return [source for source in self.sources if isinstance(source, Slot)]

    @_locks.CachedProperty
    def is_indexed(self) -> bool:
        return self.ranged or any(slot.role for slot in self.slots)

    @_locks.CachedProperty
    def is_grouped(self) -> bool:
        return any(slot.role == "label" for slot in self.slots)

    def without(self, *roles: Role) -> "Job":
        """The job without those arrays of its index, or else without all of them."""
        roles = roles or get_args(Role)
        kept = (s for s in self.sources if not (type(s) is Slot and s.role in roles))
        return replace(self, sources=tuple(kept))

    @property
    def numbers(self) -> list[Number]:
        return [source for source in self.sources if isinstance(source, Number)]

    @property
    def outputs(self) -> tuple[Slot, ...]:
        """The results that run along the axis."""
        return self.results[: len(self.results) - self.finals]

    def shape(self, arrays: Iterable[Any]) -> Shape:
        """What the leading axes of arrays, or of layouts, broadcast to."""
        return broadcast_shape(self.slots, (x.shape for x in arrays))

    def result_shapes(self, shape: Shape, window: Windows | None) -> list[Shape]:
        extra = 1 if self.prologue else 0  # PyTorch 2.9 cannot add a bool to a symbolic size
        count = shape[self.axis] + extra - (window.shrink if window else 0)
        lengths = [count] * len(self.outputs) + [1] * self.finals
        pairs = zip(lengths, self.results, strict=True)
        return [slot.shape(with_length(shape, self.axis, length)) for length, slot in pairs]

    def variables(self) -> list[Exprs]:
        """The program's inputs, grouped by source."""
        remaining = iter(variables("item", self.program.inputs))
        return [tuple(next(remaining) for _ in stored_parts(source)) for source in self.sources]

    def reads(self, roots: Exprs) -> tuple[bool, ...]:
        """For each array, whether `roots` depend on it."""
        read, pairs = set(used(roots, "item")), zip(self.sources, self.variables(), strict=True)
        return tuple(any(x.detail[1] in read for x in xs) for s, xs in pairs if type(s) is Slot)

    @_locks.CachedProperty
    def read_at_outputs(self) -> tuple[bool, ...]:
        """The arrays that a window reads at its output's position, and not at its items'."""
        return self.reads(self.program.project)

    def pruned(self, keep: int | None) -> tuple["Job", list[int]]:
        """The job without the sources that it never reads, and which arrays are left.

        Array number `keep` stays, or with None, they all do.
        """
        program = self.program
        read = used(program.roots, "item")
        operands = [i for i, source in enumerate(self.sources) if isinstance(source, Slot)]
        groups = self.variables()
        kept = [
            i
            for i, group in enumerate(groups)
            if i in (operands if keep is None else [operands[keep]])
            or isinstance(self.sources[i], Number)
            or getattr(self.sources[i], "role", None) == "label"
            or any(x.detail[1] in read for x in group)
        ]
        old = [x for i in kept for x in groups[i]]
        inputs = tuple(x.type for x in old)
        renamed = dict(zip(old, variables("item", inputs), strict=True))
        items = tuple(renamed.get(x, x) for group in groups for x in group)
        program = replace(
            program.mapped(lambda roots: substitute(roots, {"item": items})), inputs=inputs
        )
        job = replace(self, program=program, sources=tuple(self.sources[i] for i in kept))
        return job, [n for n, i in enumerate(operands) if i in kept]


class JobRunner(Protocol):
    """What the core asks of a runner: the few operations that jobs are put together with."""

    @property
    def has_64_bits(self) -> bool: ...

    def run(self, job: Job, operands: Operands) -> Sequence[Any]: ...

    def broadcast(self, x: Any, shape: Shape) -> Any: ...

    def pad(self, x: Any, axis: int, before: int, after: int) -> Any: ...

    def take(self, x: Any, rows: Any, axis: int) -> Any: ...

    def sum_to(self, x: Any, shape: Shape, dtype: DType) -> Any: ...


def shifted(runner: JobRunner, x: Any, axis: int, offset: int, length: int) -> Any:
    """`y[i] = x[i - offset]` along `axis`, for `length` positions, and zero where there is none."""
    kept = on_axis(axis % x.ndim, slice(max(-offset, 0), max(length - offset, 0)))
    # PyTorch's older vmap cannot take a whole slice.
    piece = x if offset >= 0 and length - offset >= x.shape[axis] else x[kept]
    before = min(max(offset, 0), length)
    after = length - before - piece.shape[axis]
    return runner.pad(piece, axis % x.ndim, before, after) if before or after else piece
