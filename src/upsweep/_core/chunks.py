"""Jobs that are made from a job: for a part of its outputs, or for one chunk of a longer axis."""

import functools
import sys
from collections.abc import Callable
from dataclasses import replace

from upsweep._core import program as programs
from upsweep._core.expr import (
    BOOL,
    I64,
    U8,
    Expr,
    Exprs,
    const,
    filled,
    select,
    select_all,
    substitute,
    var,
    variables,
)
from upsweep._core.job import Job, Position, Slot, slot_of
from upsweep._core.program import CACHE_SIZE, Program, with_inputs

_SMALLEST_NORMAL = sys.float_info.min
_cached: Callable[[Callable[[Job], Job]], Callable[[Job], Job]] = functools.lru_cache(CACHE_SIZE)


@_cached
def body(job: Job) -> Job:
    """The job that gives one output for each item, and nothing else."""
    program = replace(job.program, closing=())
    return replace(job, program=program, results=job.outputs, finals=0, prologue=None)


@_cached
def without_prologue(job: Job) -> Job:
    return replace(job, prologue=None)


@_cached
def prologue(job: Job) -> Job:
    """The job that gives the extra output at every position. It reads no item."""
    assert job.prologue is not None
    return replace(body(job), program=job.prologue)


@_cached
def states(job: Job) -> Job:
    """The job that gives the finals after every item."""
    program = replace(job.program, project=job.program.closing, closing=(), exclusive=False)
    return replace(body(job), program=program, results=job.results[len(job.outputs) :])


@_cached
def opened(job: Job) -> Job:
    """The job that gives, at every position, the finals of no items. It reads no item."""
    program = job.program
    first = tuple(map(filled, program.opening or (), (part.shape for part in program.state)))
    shown = Program(program.inputs, first, first, None, program.closing)
    return replace(states(job), program=shown)


@_cached
def unamended(job: Job) -> Job:
    """The job to differentiate in this one's place."""
    if not programs.amendments(job.program):
        return job
    return replace(job, program=programs.pruned(programs.unamended(job.program)))


def with_program(job: Job, program: Program) -> Job:
    """The job with one more array for each input that `program` has added to its own."""
    added = map(slot_of, program.inputs[len(job.program.inputs) :])
    return replace(job, program=program, sources=(*job.sources, *added))


@functools.lru_cache(CACHE_SIZE)
def positioned(job: Job) -> tuple[Job, int | None]:
    """The job that reads its positions from an array, and that array's place, if it reads any."""
    if Position() not in job.sources:
        return job, None
    at = job.sources.index(Position())
    before, after = job.sources[:at], job.sources[at + 1 :]
    place = sum(type(source) is Slot for source in before)
    return replace(job, sources=(*before, Slot(I64), *after)), place


@_cached
def restarted(job: Job) -> Job:
    """A grouped scan of rows that are sorted by group. One more array marks each group's first."""
    program, (is_first,) = with_inputs(job.program, (BOOL,))
    return with_program(job, programs.restarted(program, is_first))


@_cached
def optional(job: Job) -> Job:
    """The job whose state may be absent, as that of a group is until a chunk has had it."""
    return replace(job, program=programs.optional(job.program))


@_cached
def resumed(job: Job) -> Job:
    """The job that goes on from the state in its last arrays."""
    return with_program(job, programs.resumed(job.program))


@_cached
def closed(job: Job) -> Job:
    """The job that also gives each row's last state."""
    program = programs.closed(job.program)
    finals = tuple(slot_of(part.type) for part in program.closing)
    return replace(job, program=program, results=job.outputs + finals, finals=len(finals))


@_cached
def alone(job: Job) -> Job:
    """The job that scans a chunk as if nothing came before."""
    program = replace(job.program, opening=None, seeded=False, exclusive=False, blank=None)
    return replace(job, program=program, windowed=False)


@_cached
def silent(job: Job) -> Job:
    """The job for the last state only. It writes a byte an item, so as to round as `job` does."""
    program = replace(job.program, project=(const(0, U8),), exclusive=False)
    return replace(job, program=program, results=(Slot(BOOL),))


@_cached
def measured(job: Job) -> Job:
    """The plain loop, whose state gains the two extremes that its guard asks for.

    A gain that underflows becomes zero. It could stay subnormal for ever, which is very slow.
    """
    program, gain = programs.with_extremes(job.program), job.program.live(job.program.step[:1])

    def flushed(state: Exprs) -> Exprs:
        tiny = functools.reduce(Expr.__and__, (abs(state[i]) < _SMALLEST_NORMAL for i in gain))
        return tuple(select(tiny, 0, part) if i in gain else part for i, part in enumerate(state))

    lift, step = flushed(program.lift), flushed(program.step)
    return replace(job, program=replace(program, lift=lift, step=step, combine=None, guard=None))


@_cached
def after_prefix(job: Job) -> Job:
    """The job whose every output is the state in its last arrays, joined to the state so far.

    The prefix rides in the state, beside a flag that says whether an item has been seen. As an
    input read at every position it would change the schedule.
    """
    program, given = with_inputs(job.program, job.program.state)
    count = len(program.state)
    assert program.combine is not None
    left, right = variables("left", program.state * 2), variables("right", program.state)
    own, prefix, begun = left[:count], left[count:], var("left", 2 * count, BOOL)
    unused, true = program.empty, const(True, BOOL)
    joined = select_all(begun, substitute(program.combine, {"left": prefix, "right": own}), prefix)
    program = replace(
        program,
        lift=(*program.lift, *unused, true),
        step=(*select_all(begun, program.step, program.lift), *prefix, true),
        combine=(*select_all(begun, program.combine, right), *prefix, true),
        project=substitute(program.project, {"left": joined}),
        opening=(*unused, *given, const(False, BOOL)),
        seeded=True,
    )
    return with_program(job, program)


@_cached
def with_summary(job: Job) -> Job:
    """The job in which one item stands for many. More arrays mark it, and hold its state."""
    program, (marked, *summary) = with_inputs(job.program, (BOOL, *job.program.state))
    return with_program(job, programs.replacing(program, marked, tuple(summary)))
