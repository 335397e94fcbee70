"""Reverse mode for a scan: a linear recurrence run the other way.

Its state is the cotangent of the scan's state, and its coefficients are the derivatives of `step`.
They are taken at the scan's own wide states, which the job finds again from its `primal`.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from upsweep._core import dtypes, gaps, guards
from upsweep._core.expr import (
    BOOL,
    F32,
    F64,
    Expr,
    Exprs,
    Role,
    Shape,
    const,
    filled,
    select,
    select_all,
    substitute,
    used,
    var,
    variables,
)
from upsweep._core.job import Job, Slot
from upsweep._core.program import CACHE_SIZE, Program
from upsweep._gradients.calculus import ONE, ZERO, backward, scale, total
from upsweep._gradients.drafts import (
    Draft,
    Mask,
    derivative_type,
    narrowed,
    operand_variables,
    projected,
    stored_derivative,
    varying_parts,
)

_MOST_COEFFICIENTS = 16  # beyond this, composing the maps costs more than running along the row
_MOST_CASES = 64  # of a coefficient's conditions, which may double them with each selection

Place = tuple[int, int]


class Adjoint(NamedTuple):
    """The job of a backward pass. It takes those of [operands, cotangents] in `taken`."""

    job: Job
    taken: list[int]


def _varying_entries(matrix: dict[Place, Expr], size: int) -> list[Place]:
    """Where a product of any number of such matrices can differ from the identity."""
    entries = {(i, j) for (i, j), value in matrix.items() if value is not (ONE if i == j else ZERO)}
    for middle, i, j in itertools.product(range(size), repeat=3):
        if (i, middle) in entries and (middle, j) in entries:
            entries.add((i, j))
    return sorted(entries)


def _in_order(update: Exprs, project: Exprs) -> Program:
    """The backward pass as a plain loop, whose step is `update`."""
    zeros = tuple(const(0, part.type) for part in update)
    lift = substitute(update, {"left": zeros})
    return Program((), lift, update, None, project, opening=zeros, seeded=True, exclusive=True)


def _cases(x: Expr, known: dict[Expr, bool]) -> Iterator[tuple[float, dict[Expr, bool]]]:
    """The value in each case of its conditions, or NaN where that is no sum of constants."""
    if x.op == "select":
        condition, chosen, otherwise = x.args
        for holds in (known[condition],) if condition in known else (True, False):
            yield from _cases(chosen if holds else otherwise, known | {condition: holds})
    elif x.op == "add":
        for first, so_far in _cases(x.args[0], known):
            yield from ((first + second, case) for second, case in _cases(x.args[1], so_far))
    else:
        yield x.value if x.op == "const" else math.nan, known


def _is_switch(coefficient: Expr) -> bool:
    """Whether it is either zero or one, as that of a maximum is, or of a sum with resets."""
    values = [value for value, _ in itertools.islice(_cases(coefficient, {}), _MOST_CASES)]
    return len(values) < _MOST_CASES and {*values} == {0, 1}


def _switched(program: Program, coefficient: Expr) -> Program:
    """`_regrouped` for a switch: a sum that starts again, with no products and so no guard."""
    left, right = (variables(role, (F64, BOOL)) for role in ("left", "right"))
    passes = coefficient.ne(0)
    return Program(
        inputs=(),
        lift=(*program.lift, passes),
        step=(*program.step, left[1] & passes),
        combine=(select(right[1], left[0], 0) + right[0], left[1] & right[1]),
        project=program.project,
        opening=(ZERO, const(False, BOOL)),
        exclusive=True,
    )


def _regrouped(program: Program, matrix: dict[Place, Expr]) -> Program:
    """An associative form of a program whose step is affine, with `matrix` as its linear part."""
    size, lift, update, project = len(program.step), program.lift, program.step, program.project
    if size == 1 and _is_switch(matrix[0, 0]):
        return _switched(program, matrix[0, 0])
    entries = _varying_entries(matrix, size)
    if len(entries) > _MOST_COEFFICIENTS:
        return program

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


def _result(slot: Slot, summed: Shape) -> Slot:
    """The slot of a gradient that is summed along those axes. Half floats are added up wider."""
    return slot._replace(
        dtype=F32 if summed and dtypes.is_half(slot.dtype) else slot.dtype, summed=summed
    )


class _Derivation:
    """The derivatives of one step. The scan's states are `earlier`, and their cotangents `left`."""

    def __init__(self, job: Job, draft: Draft, wanted: Mask, given: Mask) -> None:
        self._program = program = job.program
        self._inputs = [x for group in compress(operand_variables(job), wanted) for x in group]
        self._earlier = variables("earlier", program.state)
        seeds = [
            (index >= len(job.outputs), *pair)
            for index, (slot, roots) in enumerate(zip(job.results, projected(job), strict=True))
            if given[index]
            for pair in zip(roots, draft.derivative(slot), strict=True)
        ]
        is_last = draft.position(from_end=not job.reverse).eq(0)
        self._outputs = [(x, cotangent) for is_final, x, cotangent in seeds if not is_final]
        self._finals = [
            (x, select(is_last, cotangent, 0)) for is_final, x, cotangent in seeds if is_final
        ]
        live = program.live(tuple(x for _, x, _ in seeds))
        self._parts = sorted({*varying_parts(program, self._inputs)} & {*live})
        self._varied = [self._earlier[i] for i in self._parts]
        self._step = substitute(program.step, {"left": self._earlier})
        self._is_first = (
            ~self._earlier[-1] if job.is_grouped else draft.position(from_end=job.reverse).eq(0)
        )
        found = self._pulled_back(self._earlier, self._step, self._varied)
        self.update = tuple(map(filled, found, (x.shape for x in self._varied)))

    def _pulled_back(self, before: Exprs, after: Exprs, wanted: list[Expr]) -> Exprs:
        def at(state: Exprs, seeds: list[tuple[Expr, Expr]]) -> Iterable[tuple[Expr, Expr]]:
            roots = substitute(tuple(x for x, _ in seeds), {"left": state})
            return zip(roots, (cotangent for _, cotangent in seeds), strict=True)

        carried = variables("left", (derivative_type(x.type) for x in self._varied))
        states = zip((after[i] for i in self._parts), carried, strict=True)
        outputs = at(before if self._program.exclusive else after, self._outputs)
        return backward([*outputs, *at(after, self._finals), *states], wanted)

    def gradients(self) -> Exprs:
        program, inputs, opening = self._program, self._inputs, self._program.opening or ()
        later = self._pulled_back(self._earlier, self._step, inputs)
        if not program.seeded:
            return select_all(
                self._is_first, self._pulled_back(opening, program.lift, inputs), later
            )
        seeds = backward(zip((opening[i] for i in self._parts), self.update, strict=True), inputs)
        firsts = (select(self._is_first, seed, ZERO) for seed in seeds)
        return tuple(map(total, zip(later, firsts, strict=True)))

    def matrix(self) -> dict[Place, Expr]:
        columns = (backward([(self._step[part], ONE)], self._varied) for part in self._parts)
        return {(i, j): value for j, column in enumerate(columns) for i, value in enumerate(column)}


@functools.lru_cache(CACHE_SIZE)
def adjoint(job: Job, wanted: Mask, given: Mask, summed: tuple[Shape, ...]) -> Adjoint:
    """The job that gives the `wanted` operands' gradients, from the `given` results' cotangents.

    `summed` has, for each operand, the leading axes along which it is broadcast.
    """
    if job.is_grouped:  # a group's first item is told by one more part of the state
        job = replace(job, program=gaps.tallied(job.program, "or", const(True, BOOL))[0])
    program, draft = job.program, Draft(replace(job, finals=0, prologue=None))
    derivation = _Derivation(job, draft, wanted, given)
    slots = list(compress(map(_result, job.slots, summed), wanted))
    remaining = iter(derivation.gradients())
    project = tuple(x for slot in slots for x in stored_derivative(slot, remaining))
    recurrence = _in_order(derivation.update, project)
    if not program.is_looped:
        recurrence = _regrouped(recurrence, derivation.matrix())
    if used(recurrence.roots, "earlier"):
        primal = replace(program, inputs=(), project=(), closing=(), exclusive=False)
        recurrence = replace(recurrence, primal=primal)
    elif any(slot.summed for slot in slots):
        recurrence = replace(recurrence, primal=Program((), (), (), None, ()))
    whole = draft.finished(narrowed(recurrence, program), slots, reverse=not job.reverse)
    # The first cotangent tells the job's shape, unless it is that of a last state.
    return Adjoint(*whole.pruned(len(job.slots) if any(given[: len(job.outputs)]) else None))
