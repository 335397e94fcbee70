"""Forward mode: the same scan or window, over states that carry their tangents."""

import functools
from dataclasses import replace

from upsweep._core import chunks
from upsweep._core.expr import F64, Expr, Exprs, const, var
from upsweep._core.job import Job, Slot
from upsweep._core.program import CACHE_SIZE
from upsweep._gradients.calculus import forward
from upsweep._gradients.drafts import (
    Draft,
    Mask,
    blank_at_nan,
    operand_variables,
    projected,
    stored_derivative,
    varying_parts,
)


@functools.lru_cache(CACHE_SIZE)
def tangent_job(job: Job, active: Mask) -> Job:
    """Takes the operands and then the tangents of the `active`; gives those of inexact results."""
    original, program = job, blank_at_nan(chunks.unamended(job).program)
    job, draft = replace(job, program=program), Draft(job)
    tangents: dict[Expr, Expr] = {}
    for slot, group, is_active in zip(job.slots, operand_variables(job), active, strict=True):
        if is_active:
            tangents |= zip(group, draft.derivative(slot), strict=True)
    parts = varying_parts(program, list(tangents))
    for new, part in enumerate(parts, len(program.state)):
        for role in ("left", "right"):
            tangents[var(role, part, program.state[part])] = var(role, new, F64)

    def extended(state: Exprs) -> Exprs:
        return *state, *forward(tuple(state[i] for i in parts), tangents)

    def derivatives(pairs: list[tuple[Slot, Exprs]]) -> Exprs:
        return tuple(x for slot, y in pairs for x in stored_derivative(slot, forward(y, tangents)))

    results, count = list(zip(job.results, projected(job), strict=True)), len(job.outputs)
    outputs, finals = (
        [r for r in rs if r[0].is_inexact] for rs in (results[:count], results[count:])
    )
    project = derivatives(outputs)
    dual = replace(
        program,
        lift=extended(program.lift),
        step=extended(program.step),
        combine=program.combine and extended(program.combine),
        opening=program.opening and extended(program.opening),
        project=project,
        closing=derivatives(finals),
        blank=program.blank and tuple(const(0, x.dtype) for x in project),
    )
    return replace(
        draft.finished(dual, [slot for slot, _ in outputs + finals]),
        finals=len(finals),
        prologue=job.prologue and tangent_job(chunks.prologue(job), active).program,
        tangent_of=(original, active),
    )
