"""A chunk's total, which is its last state when it is scanned alone, and chains of totals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upsweep._core import chunks, handover
from upsweep._core.dtypes import Array
from upsweep._core.evaluate import Bindings, Evaluator
from upsweep._core.expr import Exprs
from upsweep._core.job import Job, Number, Operands
from upsweep._run import chunked
from upsweep._run.chunked import State
from upsweep._run.host import HOST


class Summary(NamedTuple):
    """A chunk's own last state, and the extremes that a guard asks for."""

    total: State
    extremes: Sequence[Array] = ()


def last_state(job: Job, operands: Operands, state: State | None) -> State:
    return chunked.advance(HOST, chunks.silent(job), operands, state)[1]


def total(job: Job, operands: Operands) -> State:
    return last_state(chunks.alone(job), operands._replace(window=None), None)


def summary(job: Job, operands: Operands) -> Summary:
    *state, least, greatest = last_state(chunks.measured(chunks.alone(job)), operands, None)
    return Summary(state, (least, greatest))


def _evaluated(
    job: Job, numbers: Sequence[Array], roots: Exprs, left: State, right: Summary
) -> list[Array]:
    sources = zip(job.sources, job.variables(), strict=True)
    groups = (group for source, group in sources if isinstance(source, Number))
    items = {
        x.detail[1]: value
        for number, group in zip(numbers, groups, strict=True)
        for x, value in zip(group, np.frombuffer(number.tobytes(), group[0].dtype), strict=True)
    }
    earlier, later = (
        [part.astype(t.base, copy=False) for part, t in zip(s, job.program.state, strict=True)]
        for s in (left, right.total)
    )
    bindings: Bindings = {"left": earlier, "right": later, "item": items, "extreme": right.extremes}
    rows = left[0].shape[: left[0].ndim - len(job.program.state[0].shape)]
    pairs = zip(Evaluator(roots)(bindings), roots, strict=True)
    return [np.broadcast_to(value, rows + root.shape).copy() for value, root in pairs]


def joined(job: Job, numbers: Sequence[Array], left: State, right: State) -> State:
    assert job.program.combine is not None
    stored = handover.sent(job.program.combine, has_64_bits=True)
    return _evaluated(job, numbers, stored, left, Summary(right))


def passed(job: Job, prefix: State, own: Summary, operands: Operands) -> State:
    """The state after a chunk, in which the rows that the guard refuses are scanned in order."""
    assert job.program.guard is not None
    state = joined(job, operands.numbers, prefix, own.total)
    (safe,) = _evaluated(job, operands.numbers, (job.program.guard.safe,), prefix, own)
    if safe.all():
        return state
    in_order = last_state(job, operands, prefix)
    return [np.where(safe, *pair) for pair in zip(state, in_order, strict=True)]


def finished(job: Job, operands: Operands, prefix: State | None) -> Sequence[Array]:
    """A chunk's results. Without a guard the last is the next prefix, so sums are monotone."""
    if prefix is None:
        return HOST.run(job, operands)
    continued = chunks.resumed(job) if job.program.guard else chunks.after_prefix(job)
    return HOST.run(continued, operands.with_arrays((*operands.arrays, *prefix)))
