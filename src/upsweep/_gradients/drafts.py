"""A job that is being made from another, by adding sources and choosing results."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from upsweep._core import dtypes, handover, values
from upsweep._core.expr import F64, I64, DType, Expr, Exprs, var, variables
from upsweep._core.job import Job, Number, Position, Slot, Source, stored_parts
from upsweep._core.program import Program, unless_partial
from upsweep._gradients.calculus import ONE, ZERO, forward

Mask = tuple[bool, ...]


def stored_derivative(slot: Slot, parts: Iterable[Expr]) -> Exprs:
    wide = [dtypes.wide_dtype(slot.dtype)] * math.prod(slot.item)
    return tuple(
        x for value in values.assemble(wide, parts) for x in values.store(value, slot.dtype)
    )


def projected(job: Job) -> list[Exprs]:
    """The program's outputs, grouped by result."""
    remaining = iter(job.program.project + job.program.closing)
    return [tuple(itertools.islice(remaining, len(stored_parts(slot)))) for slot in job.results]


def blank_at_nan(program: Program) -> Program:
    """A window that NaN has spread through is blank too, so that no derivative passes it."""
    if program.blank is None:
        return program
    parts = (x for x in variables("left", program.state) if x.dtype.kind == "f")
    if not (numbers := [x.eq(x) for x in parts]):
        return program
    shown = unless_partial(program, functools.reduce(Expr.__and__, numbers)).project
    return replace(program, project=shown)


def operand_variables(job: Job) -> list[Exprs]:
    pairs = zip(job.sources, job.variables(), strict=True)
    return [group for source, group in pairs if isinstance(source, Slot)]


def varying_parts(program: Program, inputs: Iterable[Expr]) -> list[int]:
    """The parts of the state that vary with `inputs`."""
    left, parts = variables("left", program.state), set[int]()
    while True:
        tangents = dict.fromkeys([*inputs, *(left[i] for i in parts)], ONE)
        states = (
            forward(roots, tangents)
            for roots in (program.lift, program.step, program.opening or ())
        )
        found = {i for state in states for i, tangent in enumerate(state) if tangent is not ZERO}
        if found == parts:
            return sorted(parts)
        parts = found


def handed_on(parts: Exprs, has_64_bits: bool) -> tuple[tuple[Slot, ...], Exprs]:
    """Results that hold `parts`, and what to store in them."""
    stored = handover.sent(parts, has_64_bits)
    return tuple(Slot(part.dtype) for part in stored), stored


class Draft:
    def __init__(self, job: Job) -> None:
        self._job, self._sources, self._inputs = job, list(job.sources), list(job.program.inputs)

    def _add(self, source: Source) -> Exprs:
        start = len(self._inputs)
        self._sources.append(source)
        self._inputs += stored_parts(source)
        return tuple(var("item", i, dtype) for i, dtype in enumerate(self._inputs[start:], start))

    def position(self, from_end: bool = False) -> Expr:
        return self._add(Position(from_end))[0]

    def integer(self) -> Expr:
        return self._add(Number(I64))[0]

    def read(self, slot: Slot) -> Exprs:
        stored = iter(self._add(slot))
        return values.parts_of(values.load(slot.dtype, stored) for _ in range(math.prod(slot.item)))

    def derivative(self, slot: Slot) -> Exprs:
        return tuple(part.cast(F64) for part in self.read(slot))

    def received(self, dtype: DType, has_64_bits: bool) -> Expr:
        """A part of a state that was `handed_on`."""
        stored = (self._add(Slot(t))[0] for t in handover.carriers(dtype, has_64_bits))
        return handover.received(dtype, has_64_bits, stored)

    def finished(
        self, program: Program, results: Sequence[Slot], reverse: bool | None = None
    ) -> Job:
        return replace(
            self._job,
            program=replace(program, inputs=tuple(self._inputs)),
            sources=tuple(self._sources),
            results=tuple(results),
            reverse=self._job.reverse if reverse is None else reverse,
            tangent_of=None,
        )
