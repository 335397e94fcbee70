"""A fused backward pass as two plain jobs: one that stores the states, and one that reads them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from upsweep._core.expr import substitute, used, variables
from upsweep._core.job import Job, JobRunner, Operands, Position
from upsweep._core.program import CACHE_SIZE
from upsweep._gradients.drafts import Draft, handed_on


class Apart(NamedTuple):
    """The two jobs that a fused one stands for.

    `plain` takes those of [operands, the results of `states`] in `taken`, and sums nothing.
    """

    states: Job | None
    plain: Job
    taken: list[int]


@functools.lru_cache(CACHE_SIZE)
def apart(job: Job, has_64_bits: bool) -> Apart:
    program, primal, draft = replace(job.program, primal=None), job.program.primal, Draft(job)
    assert primal is not None
    needed, left = used(program.roots, "earlier"), variables("left", primal.state)
    received = tuple(
        draft.received(x.type, has_64_bits) if i in needed else x for i, x in enumerate(left)
    )
    program = program.mapped(lambda roots: substitute(roots, {"earlier": received}))
    plain = draft.finished(program, [slot._replace(summed=()) for slot in job.results])
    if not needed:
        return Apart(None, *plain.pruned(None))
    slots, stored = handed_on(tuple(left[i] for i in needed), has_64_bits)
    shown = replace(primal, project=stored, opening=primal.opening or primal.empty, exclusive=True)
    return Apart(Draft(job).finished(shown, slots, not job.reverse), *plain.pruned(len(job.slots)))


@functools.lru_cache(CACHE_SIZE)
def on_chunk(job: Job, resumes: bool, has_64_bits: bool) -> Job:
    """The job for a part of the axis. Its finals are its last state, from which the next `resumes`.

    It takes two more numbers: how many items lie before it, and how many after.
    """
    draft = Draft(job)
    skipped = {Position(from_end): draft.integer() for from_end in (False, True)}
    pairs = zip(job.sources, job.variables(), strict=True)
    items = tuple(x + skipped[s] if type(s) is Position else x for s, xs in pairs for x in xs)
    program = job.program.mapped(lambda roots: substitute(roots, {"item": items}))
    if resumes:
        opening = tuple(draft.received(part, has_64_bits) for part in program.state)
        program = replace(program, opening=opening, seeded=True)
    finals, closing = handed_on(variables("left", program.state), has_64_bits)
    closed = draft.finished(replace(program, closing=closing), job.results + finals)
    return replace(closed, finals=len(finals))


@functools.lru_cache(CACHE_SIZE)
def summing_only(job: Job, axes: tuple[int, ...]) -> Job:
    """The fused job that leaves its sums along any other axes to its caller."""
    results = (x._replace(summed=tuple(i for i in x.summed if i in axes)) for x in job.results)
    return replace(job, results=tuple(results), tangent_of=None)


def summed(runner: JobRunner, job: Job, found: Sequence[Any]) -> list[Any]:
    """The fused job's results, from those of one that has left some sums undone."""
    pairs = zip(found, job.results, strict=False)
    return [runner.sum_to(x, s.shape(s.leading(x.shape)), s.dtype) for x, s in pairs]


def run(runner: JobRunner, job: Job, operands: Operands) -> list[Any]:
    """The fused job's results, with all its states stored at once."""
    states, plain, taken = apart(job, runner.has_64_bits)
    available = [*operands.arrays, *(runner.run(states, operands) if states else ())]
    return summed(runner, job, runner.run(plain, operands.with_arrays(available[i] for i in taken)))
