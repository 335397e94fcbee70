"""A problem made ready for a kernel, and the steps towards that which all schedules share.

Once the schedule is chosen, the work of one thread is planned without branching on a size. So the
same code plans for a standalone function, whose problem holds run-time values. For more threads it
branches little, as each branch on a `Symbol` may take another recording.
"""

import math
from typing import NamedTuple

from upsweep._codegen.llvm import bundles
from upsweep._codegen.llvm.kernel import Access, Sizes, Spec
from upsweep._codegen.llvm.strands import LANES
from upsweep._core.counts import ceil_div, greatest, least, round_up
from upsweep._core.expr import DType
from upsweep._core.problem import POSITIONS, Field, Problem

UNIT_ITEMS = 2**10  # enough to hide the cost of finding a unit's addresses
ITEMS_PER_THREAD = 2**15
_CLAIM_ITEMS = 2**14


class Work(NamedTuple):
    """A problem whose last batch axis is the one that lanes lie across, with its kernel."""

    problem: Problem
    spec: Spec
    sizes: Sizes
    weight: int = 1  # how many scalars an item's work is worth

    def plan(self) -> list[int]:
        fields, batch = self.problem.fields, self.problem.batch
        words = list(self.sizes)
        for field in fields:
            words += [field.operand, field.offset, field.step, field.strides[-1]]
        for axis in reversed(range(len(batch) - 1)):
            words += [batch[axis], *(field.strides[axis] for field in fields)]
        return words + [stride for field in fields for stride in field.within]


def with_lane_axis(problem: Problem, axis: int | None) -> Problem:
    """Move a batch axis to the end, or add one of size 1."""

    def moved(values: tuple[int, ...], filler: int) -> tuple[int, ...]:
        return (
            (*values, filler)
            if axis is None
            else (*values[:axis], *values[axis + 1 :], values[axis])
        )

    fields = [field._replace(strides=moved(field.strides, 0)) for field in problem.fields]
    return problem.with_fields(moved(problem.batch, 1), fields)


def lanes_are_nearer(problem: Problem) -> bool:
    lead = problem.outputs[0]
    return bool(problem.batch) and abs(lead.strides[-1]) < abs(lead.step)


def _bundle(problem: Problem, dtypes: list[DType], index: int) -> int:
    """How many fields make up the item that starts at this one, if they lie side by side."""
    first, fields = problem.fields[index], problem.fields[: len(dtypes)]
    members = [i for i, field in enumerate(fields) if field.operand == first.operand]
    if members[0] != index or not 1 < len(members) <= bundles.MOST_SCALARS:
        return 1
    size = dtypes[index].itemsize
    adjacent = (
        fields[i] == first._replace(offset=first.offset + (i - index) * size) for i in members
    )
    return len(members) if all(adjacent) and members[-1] < index + len(members) else 1


def _fixed(stride: int, size: int) -> int | None:
    return next((known for known in (size, 0, -size) if stride == known), None)


def access(problem: Problem, *, along: bool, across: bool) -> tuple[Access, ...]:
    """Fix the strides that a kernel gains by knowing: those of dense and of broadcast fields."""
    program = problem.program
    dtypes = [*program.inputs, *(part.dtype for part in program.project)]
    swept = {*program.read_throughout, *range(len(program.inputs), len(dtypes))}

    def known(i: int, field: Field) -> Access:
        if field.operand == POSITIONS:
            return Access(field.step, 0, in_memory=False)
        if i not in swept:
            return Access()
        step, pitch, bundle = field.step, field.strides[-1], _bundle(problem, dtypes, i)
        size = bundle * dtypes[i].itemsize
        return Access(_fixed(step, size * along), _fixed(pitch, size * across), bundle=bundle)

    return tuple(known(i, field) for i, field in enumerate(problem.fields))


def useful_threads(problem: Problem, threads: int) -> int:
    if threads == 1 or problem.size < 2 * ITEMS_PER_THREAD:
        return 1
    useful: int = 2 if threads == 2 else least(threads, problem.size // ITEMS_PER_THREAD)
    return useful


def shared_out(problem: Problem, sizes: Sizes, threads: int) -> Sizes:
    """Count the units, and choose how many a thread claims at a time."""
    units = sizes.pieces * math.prod(problem.batch[:-1])
    sizes, grain = sizes._replace(units=units, rank=len(problem.batch) - 1), sizes.grain
    if threads == 1:
        return sizes._replace(grain=units)
    if not sizes.chained:
        claim = least(greatest(problem.size // (16 * threads), _CLAIM_ITEMS), 16 * _CLAIM_ITEMS)
        grain = round_up(greatest(claim * units // problem.size, 1), grain)
    return sizes._replace(grain=grain, threads=least(threads, ceil_div(units, grain)))


def widest_axis(problem: Problem) -> int | None:
    """The innermost batch axis that fills a few vectors, or else the largest."""
    axes = reversed(range(len(problem.batch)))
    return max(axes, key=lambda axis: least(problem.batch[axis], 4 * LANES), default=None)
