"""Forward mode: the same scan or window, over states that carry their tangents."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from upsweep._core import chunks
from upsweep._core.expr import BOOL, U8, Expr, Exprs, const, filled, var
from upsweep._core.job import Job, Slot
from upsweep._core.program import CACHE_SIZE, Program
from upsweep._gradients.calculus import forward
from upsweep._gradients.drafts import (
    Draft,
    Mask,
    blank_at_nan,
    derivative_type,
    narrowed,
    operand_variables,
    projected,
    stored_derivative,
    varying_parts,
)

Tangents = dict[Expr, Expr]


def _dual(program: Program, given: Tangents) -> tuple[Program, Tangents]:
    """The program whose states carry their tangents, and the tangents of all its variables."""
    parts, tangents, state = varying_parts(program, list(given)), dict(given), program.state
    for new, part in enumerate(parts, len(state)):
        for role in ("left", "right"):
            tangents[var(role, part, state[part])] = var(role, new, derivative_type(state[part]))

    def extended(roots: Exprs) -> Exprs:
        found = forward(tuple(roots[i] for i in parts), tangents)
        return *roots, *map(filled, found, (state[i].shape for i in parts))

    dual = replace(
        program,
        lift=extended(program.lift),
        step=extended(program.step),
        combine=program.combine and extended(program.combine),
        opening=program.opening and extended(program.opening),
    )
    return dual, tangents


def _as_earlier(part: Expr) -> Expr:
    return var("earlier", part.detail[1], part.type)


@functools.lru_cache(CACHE_SIZE)
def tangent_job(job: Job, active: Mask) -> Job:
    """The job that gives the inexact results' tangents.

    It takes the job's operands, and then the tangents of those that are `active`.
    """
    original, program = job, blank_at_nan(chunks.unamended(job).program)
    job, draft = replace(job, program=program), Draft(job)
    tangents: Tangents = {}
    for slot, group, is_active in zip(job.slots, operand_variables(job), active, strict=True):
        if is_active:
            tangents |= zip(group, draft.derivative(slot), strict=True)
    primal = program.primal
    if primal is not None:
        primal, own = _dual(primal, tangents)
        tangents |= {
            _as_earlier(x): _as_earlier(t) for x, t in own.items() if x.detail[0] == "left"
        }
    dual, tangents = _dual(program, tangents)

    def derivatives(pairs: list[tuple[Slot, Exprs]]) -> Exprs:
        return tuple(x for slot, y in pairs for x in stored_derivative(slot, forward(y, tangents)))

    results, count = list(zip(job.results, projected(job), strict=True)), len(job.outputs)
    outputs, finals = (
        [r for r in rs if r[0].is_inexact] for rs in (results[:count], results[count:])
    )
    project, slots = derivatives(outputs), [slot for slot, _ in outputs + finals]
    if not outputs:  # a kernel walks along its first output
        project, slots = (const(0, U8),), [Slot(BOOL), *slots]
    dual = replace(
        dual,
        primal=primal,
        project=project,
        closing=derivatives(finals),
        blank=program.blank and tuple(const(0, x.dtype) for x in project),
    )
    return replace(
        draft.finished(narrowed(dual, program), slots),
        finals=len(finals),
        prologue=job.prologue and tangent_job(chunks.prologue(job), active).program,
        tangent_of=(original, active),
    )


def of_each_result(job: Job, found: Sequence[Any]) -> list[Any]:
    """One entry for each of the job's results: the next of `found` if it is inexact, else None."""
    remaining = list(found)
    return [remaining.pop() if slot.is_inexact else None for slot in reversed(job.results)][::-1]
