"""A job that is being made from another, by adding sources and choosing results."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from upsweep._core import dtypes, handover, values
from upsweep._core.expr import (
    F32,
    F64,
    I64,
    DType,
    Expr,
    Exprs,
    const,
    filled,
    rewrite,
    typed,
    var,
    variables,
    walk,
)
from upsweep._core.job import Job, Number, Position, Slot, Source, slot_of, stored_parts
from upsweep._core.program import Program, unless_partial
from upsweep._core.values import Value
from upsweep._gradients.calculus import ONE, ZERO, forward

Mask = tuple[bool, ...]


def _for_each_value(slot: Slot, parts: Exprs, change: Callable[[Exprs], Exprs]) -> Exprs:
    """Change each of an item's scalars, or its one array. A complex one has two parts."""
    count = 1 if slot.looped else math.prod(slot.item)
    changed = (change(parts[first::count]) for first in range(count))
    return tuple(itertools.chain(*zip(*changed, strict=True)))


def stored_derivative(slot: Slot, parts: Iterable[Expr]) -> Exprs:
    """What to store in the slot, from the next of the parts."""
    types, wide = stored_parts(slot), dtypes.wide_dtype(slot.dtype)
    given = tuple(filled(x, t.shape) for t, x in zip(types, parts, strict=False))
    return _for_each_value(slot, given, lambda own: values.store(Value(wide, own), slot.dtype))


def derivative_type(part: DType) -> DType:
    return typed(F64, part.shape)


def _narrowed(node: Expr) -> Expr:
    if node.op == "cast" and node.args[0].dtype == F32 and node.dtype.kind == "f":
        return node.args[0]
    if node.dtype != F64:
        return node
    return (
        const(node.value, F32) if node.op == "const" else Expr(node.op, F32, node.args, node.detail)
    )


def narrowed(derived: Program, original: Program) -> Program:
    """A derivative in float32, which fills twice the lanes, if it is of loops with no float64."""
    inputs = variables("item", original.inputs)
    if not original.is_looped or any(x.dtype == F64 for x in walk((*original.roots, *inputs))):
        return derived
    changed = derived.mapped(lambda roots: rewrite(roots, _narrowed))
    return replace(changed, closing=rewrite(derived.closing, _narrowed))


def projected(job: Job) -> list[Exprs]:
    """The program's outputs, grouped by result."""
    remaining = iter(job.program.project + job.program.closing)
    return [tuple(itertools.islice(remaining, len(stored_parts(slot)))) for slot in job.results]


def blank_at_nan(program: Program) -> Program:
    """The program in which a window that NaN spreads through is blank, and has no derivative."""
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
    return tuple(slot_of(part.type) for part in stored), stored


class Draft:
    """Collects the sources that a new job has beyond those of `job`."""

    def __init__(self, job: Job) -> None:
        self._job, self._sources, self._inputs = job, list(job.sources), list(job.program.inputs)

    def _add(self, source: Source) -> Exprs:
        start = len(self._inputs)
        self._sources.append(source)
        self._inputs += stored_parts(source)
        return tuple(var("item", i, dtype) for i, dtype in enumerate(self._inputs[start:], start))

    def position(self, from_end: bool = False) -> Expr:
        """A new input: the item's position."""
        return self._add(Position(from_end))[0]

    def integer(self) -> Expr:
        """A new input: an int64 that is the same at every position."""
        return self._add(Number(I64))[0]

    def read(self, slot: Slot) -> Exprs:
        """New inputs: the values of an array like that slot's."""
        stored = self._add(slot._replace(summed=()))
        return _for_each_value(slot, stored, lambda own: values.load(slot.dtype, iter(own)).parts)

    def derivative(self, slot: Slot) -> Exprs:
        return tuple(part.cast(F64) for part in self.read(slot))

    def received(self, dtype: DType, has_64_bits: bool) -> Expr:
        """A part of a state that was `handed_on`."""
        carriers = handover.carriers(dtype.base, has_64_bits)
        stored = (self._add(slot_of(typed(t, dtype.shape)))[0] for t in carriers)
        return handover.received(dtype.base, has_64_bits, stored)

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
