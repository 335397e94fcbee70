"""Forward mode: the same scan or window, over states that carry their tangents."""

import functools
from dataclasses import replace

from upsweep._core.expr import F64, Expr, Exprs, var
from upsweep._core.job import Job
from upsweep._core.specialize import CACHE_SIZE
from upsweep._gradients.calculus import forward
from upsweep._gradients.drafts import (
    Draft,
    Mask,
    operand_variables,
    projected,
    stored_derivative,
    varying_parts,
)


@functools.lru_cache(CACHE_SIZE)
def tangent_job(job: Job, active: Mask) -> Job:
    """Takes the operands and then the tangents of the `active`; gives those of inexact results."""
    program, draft = job.program, Draft(job)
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

    results = [pair for pair in zip(job.results, projected(job), strict=True) if pair[0].is_inexact]
    dual = replace(
        program,
        lift=extended(program.lift),
        step=extended(program.step),
        combine=program.combine and extended(program.combine),
        opening=program.opening and extended(program.opening),
        project=tuple(
            x for slot, shown in results for x in stored_derivative(slot, forward(shown, tangents))
        ),
    )
    return replace(draft.finished(dual, [slot for slot, _ in results]), tangent_of=(job, active))
