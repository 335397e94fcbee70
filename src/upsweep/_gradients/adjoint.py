"""Reverse mode for a scan: a linear recurrence run the other way.

Its state is the cotangent of the scan's state, and its coefficients are the derivatives of `step`.
They are taken at the scan's own wide states, which a first job computes again if any is needed.
"""

import functools
import itertools
from dataclasses import replace
from typing import NamedTuple

from upsweep._core import gaps, guards
from upsweep._core.expr import (
    BOOL,
    F32,
    F64,
    Expr,
    Exprs,
    Role,
    const,
    select_all,
    substitute,
    used,
    var,
    variables,
)
from upsweep._core.job import Job
from upsweep._core.program import CACHE_SIZE, Program
from upsweep._gradients.calculus import ONE, ZERO, backward, scale, total
from upsweep._gradients.drafts import (
    Draft,
    Mask,
    handed_on,
    operand_variables,
    projected,
    stored_derivative,
    varying_parts,
)

_MOST_COEFFICIENTS = 16  # beyond this, composing the maps costs more than running along the row

Place = tuple[int, int]


class Adjoint(NamedTuple):
    """`job` takes those of [operands, cotangents, the results of `states`] that are in `taken`."""

    states: Job | None
    job: Job
    taken: list[int]


def _varying_entries(matrix: dict[Place, Expr], size: int) -> list[Place]:
    """Where a product of any number of such matrices can differ from the identity."""
    entries = {(i, j) for (i, j), value in matrix.items() if value is not (ONE if i == j else ZERO)}
    for middle, i, j in itertools.product(range(size), repeat=3):
        if (i, middle) in entries and (middle, j) in entries:
            entries.add((i, j))
    return sorted(entries)


def _recurrence(update: Exprs, matrix: dict[Place, Expr], project: Exprs) -> Program:
    """For an `update` of `left` that is affine, with `matrix` as its linear part."""
    size = len(update)
    zeros = (ZERO,) * size
    lift = substitute(update, {"left": zeros})
    entries = _varying_entries(matrix, size)
    if len(entries) > _MOST_COEFFICIENTS:
        return Program((), lift, update, None, project, opening=zeros, exclusive=True)

    def linear_part(role: Role) -> dict[Place, Expr]:
        held = {entry: var(role, i, F64) for i, entry in enumerate(entries, size)}
        return {(i, j): held.get((i, j), ONE if i == j else ZERO) for i, j in matrix}

    def product(later: dict[Place, Expr]) -> Exprs:
        earlier = linear_part("left")
        return tuple(
            total(scale(later[i, k], earlier[k, j]) for k in range(size)) for i, j in entries
        )

    left, right = (variables(role, [F64] * (size + len(entries))) for role in ("left", "right"))
    later = linear_part("right")
    carried = (
        total(scale(later[i, j], left[j]) for j in range(size)) + right[i] for i in range(size)
    )
    guard = guards.affine(left[size:], left[:size], right) if entries else None
    return Program(
        inputs=(),
        lift=(*lift, *(matrix[entry] for entry in entries)),
        step=(*update, *product(matrix)),
        combine=(*carried, *product(later)),
        project=project,
        opening=(ZERO,) * len(left),
        guard=guard,
        exclusive=True,
    )


def _states_job(job: Job, parts: list[int], has_64_bits: bool) -> Job:
    """The state before each item."""
    program = job.program
    slots, stored = handed_on(tuple(var("left", i, program.state[i]) for i in parts), has_64_bits)
    opening = program.opening or program.empty
    return Draft(job).finished(
        replace(program, project=stored, opening=opening, exclusive=True), slots
    )


@functools.lru_cache(CACHE_SIZE)
def adjoint(job: Job, wanted: Mask, given: Mask, has_64_bits: bool, widened: Mask) -> Adjoint:
    """For the gradients of the `wanted` operands, from the cotangents of the `given` results."""
    if job.is_grouped:  # a group's first item is told by one more part of the state
        job = replace(job, program=gaps.tallied(job.program, "or", const(True, BOOL))[0])
    program, draft = job.program, Draft(job)
    slots = [
        s._replace(dtype=F32) if wide else s for s, wide in zip(job.slots, widened, strict=True)
    ]
    slots = list(itertools.compress(slots, wanted))
    groups = list(itertools.compress(operand_variables(job), wanted))
    inputs = [x for group in groups for x in group]
    shown = tuple(x for group in itertools.compress(projected(job), given) for x in group)
    cotangents = [
        x for slot in itertools.compress(job.results, given) for x in draft.derivative(slot)
    ]
    parts = sorted({*varying_parts(program, inputs)} & {*program.live(shown)})

    # Until it is known which are read, the scan's states go by another role.
    earlier, carried = variables("param", program.state), variables("left", [F64] * len(parts))

    def pulled_back(before: Exprs, after: Exprs, variables: list[Expr]) -> Exprs:
        outputs = substitute(shown, {"left": before if program.exclusive else after})
        seeds = zip([*outputs, *(after[i] for i in parts)], [*cotangents, *carried], strict=True)
        return backward(seeds, variables)

    step, opening = substitute(program.step, {"left": earlier}), program.opening or ()
    first = substitute(program.step, {"left": opening}) if program.seeded else program.lift
    is_first = ~earlier[-1] if job.is_grouped else draft.position(from_end=job.reverse).eq(0)
    gradients = select_all(
        is_first, pulled_back(opening, first, inputs), pulled_back(earlier, step, inputs)
    )
    varied = [earlier[i] for i in parts]
    update = pulled_back(earlier, step, varied)
    columns = (backward([(step[part], ONE)], varied) for part in parts)
    matrix = {(i, j): value for j, column in enumerate(columns) for i, value in enumerate(column)}

    needed = used([*gradients, *update], "param")
    received = tuple(
        draft.received(x.dtype, has_64_bits) if i in needed else x for i, x in enumerate(earlier)
    )
    remaining = iter(substitute(gradients, {"param": received}))
    project = tuple(x for slot in slots for x in stored_derivative(slot, remaining))
    matrix = dict(zip(matrix, substitute(tuple(matrix.values()), {"param": received}), strict=True))
    recurrence = _recurrence(substitute(update, {"param": received}), matrix, project)
    whole = draft.finished(recurrence, slots, reverse=not job.reverse)
    states = _states_job(job, needed, has_64_bits) if needed else None
    return Adjoint(states, *whole.pruned(keep=len(job.slots)))
