"""A ranged window as two segmented scans and a join, for any back end and for reverse mode.

The rows of each group are cut into blocks, so that every window that is not empty is a suffix of
one block, and perhaps a prefix of the next. The scans run within groups, in the rows' own order.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from upsweep._core import handover
from upsweep._core.chunks import with_program
from upsweep._core.expr import BOOL, I32, I64, U8, select_all, substitute, variables
from upsweep._core.job import Job, JobRunner, Operands, Slot
from upsweep._core.program import CACHE_SIZE, Program, mirrored, segmented, with_inputs


class Cuts(NamedTuple):
    """Where a ranged window's blocks and halves lie. Each is an array along the axis."""

    ends_block: Any
    starts_block: Any
    first: Any  # the row at which a window's suffix starts, or 0 if it has none
    last: Any  # the row at which its prefix ends, likewise
    has_suffix: Any
    has_prefix: Any


class Decomposition(NamedTuple):
    """The jobs that a ranged window comes to."""

    cuts: Job  # takes the index, and one row of the batch of each other array
    scans: tuple[Job, Job]  # of suffixes and of prefixes; each takes `scanned` and its flags
    scanned: tuple[bool, ...]  # for each of the window's arrays
    join: Job  # takes the arrays that are not the index, both states, and whether they exist


@functools.lru_cache(CACHE_SIZE)
def decomposed(job: Job, has_64_bits: bool) -> Decomposition:
    program, position = job.program, I64 if has_64_bits else I32
    assert program.combine is not None
    stored = handover.sent(variables("left", program.state), has_64_bits)
    plain = replace(job, windowed=False, ranged=False, tangent_of=None)
    grouped = replace(plain.without("time", "reset"), results=tuple(Slot(x.dtype) for x in stored))

    def blockwise(scan: Program, reverse: bool) -> Job:
        scan, (starts,) = with_inputs(replace(scan, project=stored), (BOOL,))
        return replace(with_program(grouped, segmented(scan, starts, None)), reverse=reverse)

    handed = [x.dtype for x in stored] * 2
    join, (*halves, has_suffix, has_prefix) = with_inputs(program, (*handed, BOOL, BOOL))
    received = iter(halves)
    suffix, prefix = (
        tuple(handover.received(t, has_64_bits, received) for t in program.state) for _ in range(2)
    )
    both = substitute(program.combine, {"left": suffix, "right": prefix})
    whole = select_all(has_suffix, select_all(has_prefix, both, suffix), program.empty)
    join = Program(join.inputs, (), (), (), substitute(program.project, {"left": whole}))

    flag, row = Slot(U8), Slot(position)
    results = tuple(Cuts(flag, flag, row, row, flag, flag))
    cuts = Job(Program((), (), (), (), ()), (*job.slots,), results, job.axis)
    return Decomposition(
        replace(cuts, ranged=True, cuts=True, backend=job.backend),
        (blockwise(mirrored(program), True), blockwise(program, False)),
        tuple(slot.role not in ("time", "reset") for slot in job.slots),
        with_program(plain.without(), join),
    )


class Halves(NamedTuple):
    """What a ranged window comes to just before its join."""

    rows: tuple[Any, Any]  # where the suffixes were taken from, and the prefixes
    scanned: tuple[Operands, Operands]
    joined: Operands


def halves(runner: JobRunner, job: Job, operands: Operands) -> Halves:
    parts, arrays = decomposed(job, runner.has_64_bits), operands.arrays
    first_row = (
        (slice(1),) * (len(job.shape(arrays)) + job.axis)
        + (slice(None),)
        + (slice(1),) * (-1 - job.axis)
    )
    pairs = zip(arrays, job.slots, strict=True)
    index = [x if slot.role or len(first_row) == 1 else x[first_row] for x, slot in pairs]
    cuts = Cuts._make(runner.run(parts.cuts, Operands(tuple(index), (), operands.window)))
    operands, rows = operands._replace(window=None), (cuts.first, cuts.last)
    kept = [x for x, is_scanned in zip(arrays, parts.scanned, strict=True) if is_scanned]
    flags = cuts.ends_block, cuts.starts_block
    suffixes, prefixes = scanned = tuple(operands.with_arrays((*kept, x)) for x in flags)
    joined = [x for x, slot in zip(arrays, job.slots, strict=True) if not slot.role]
    for scan, given, row in zip(parts.scans, scanned, rows, strict=True):
        joined += (runner.take(x, row, job.axis) for x in runner.run(scan, given))
    joined += cuts.has_suffix, cuts.has_prefix
    return Halves(rows, (suffixes, prefixes), operands.with_arrays(joined))


def windows(runner: JobRunner, job: Job, operands: Operands) -> Sequence[Any]:
    """The results of a ranged window, from jobs that have no window."""
    join = decomposed(job, runner.has_64_bits).join
    return runner.run(join, halves(runner, job, operands).joined)
