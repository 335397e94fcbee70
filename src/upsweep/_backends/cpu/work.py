"""A problem made ready for a kernel, and the steps towards that which all schedules share."""

import math
from typing import NamedTuple

from upsweep._codegen.llvm.kernel import Access, Sizes, Spec
from upsweep._codegen.llvm.tracks import LANES
from upsweep._core.problem import POSITIONS, Field, Problem

UNIT_ITEMS = 2**10  # enough to hide the cost of finding a unit's addresses
ITEMS_PER_THREAD = 2**15
_CLAIM_ITEMS = 2**14


class Work(NamedTuple):
    """A problem whose last batch axis is the one that lanes lie across, with its kernel."""

    problem: Problem
    spec: Spec
    sizes: Sizes

    def plan(self) -> list[int]:
        fields, batch = self.problem.fields, self.problem.batch
        words = list(self.sizes)
        for field in fields:
            words += [field.operand, field.offset, field.step, field.strides[-1]]
        for axis in reversed(range(len(batch) - 1)):
            words += [batch[axis], *(field.strides[axis] for field in fields)]
        return words


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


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


def access(problem: Problem, *, along: bool, across: bool) -> tuple[Access, ...]:
    """Fix the strides that a kernel gains by knowing: those of dense and of broadcast fields."""
    program = problem.program
    sizes = [t.itemsize for t in (*program.inputs, *(part.dtype for part in program.project))]
    swept = {*program.read_throughout, *range(len(program.inputs), len(sizes))}

    def known(i: int, field: Field) -> Access:
        if field.operand == POSITIONS:
            return Access(field.step, 0, in_memory=False)
        if i not in swept:
            return Access()
        step, pitch = field.step, field.strides[-1]
        return Access(
            step if step == 0 or (along and abs(step) == sizes[i]) else None,
            pitch if pitch == 0 or (across and abs(pitch) == sizes[i]) else None,
        )

    return tuple(known(i, field) for i, field in enumerate(problem.fields))


def useful_threads(problem: Problem, threads: int) -> int:
    return max(min(threads, problem.size // ITEMS_PER_THREAD), 1)


def shared_out(problem: Problem, sizes: Sizes, threads: int) -> Sizes:
    """Count the units, and choose how many a thread claims at a time."""
    units = sizes.pieces * math.prod(problem.batch[:-1])
    grain = sizes.grain
    if not sizes.chained:
        claim = min(max(problem.size // (16 * threads), _CLAIM_ITEMS), 16 * _CLAIM_ITEMS)
        grain = round_up(max(claim * units // problem.size, 1), grain)
    threads = min(threads, ceil_div(units, grain))
    return sizes._replace(units=units, grain=grain, threads=threads, rank=len(problem.batch) - 1)


def widest_axis(problem: Problem) -> int | None:
    """The innermost batch axis that fills a few vectors, or else the largest."""
    axes = reversed(range(len(problem.batch)))
    return max(axes, key=lambda axis: min(problem.batch[axis], 4 * LANES), default=None)
