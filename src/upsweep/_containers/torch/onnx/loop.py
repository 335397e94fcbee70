"""A job as one `Scan`, whose body is its program's step, taken in all the rows at once.

ONNX Runtime cannot scan no items. So one more comes first, which leaves the state as it is.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from upsweep._containers.torch import memory
from upsweep._containers.torch.onnx.nodes import ROWS, Node
from upsweep._containers.torch.onnx.rewrites import decoded
from upsweep._containers.torch.onnx.spellings import Speller
from upsweep._containers.torch.onnx.writing import Values, Writer
from upsweep._core import dtypes, shaped
from upsweep._core.expr import (
    I64,
    Expr,
    Exprs,
    Shape,
    filled,
    select_all,
    substitute,
    typed,
    var,
    variables,
)
from upsweep._core.job import Job, Number, Operands, Position, Slot
from upsweep._core.program import Program
from upsweep._run.runner import Runner


def _is_one(size: Any) -> bool:
    """Whether it is 1 in every run. To compare a symbolic size would constrain it."""
    return type(size) is int and size == 1


def _parts(x: Tensor) -> Sequence[Tensor]:
    """An array for each scalar that a value is stored as. Half floats are as `decoded` has them."""
    if x.is_complex():
        return [torch.view_as_real(x)[..., part] for part in range(2)]
    if x.dtype in (torch.float16, torch.bfloat16):
        return [x.float()]
    return [x.to(torch.uint8) if x.dtype == torch.bool else x]


def _assembled(slots: Iterable[Slot], parts: Iterable[Tensor]) -> Iterator[Tensor]:
    remaining = iter(parts)
    for slot in slots:
        if slot.dtype.kind == "c":
            yield torch.view_as_complex(torch.stack((next(remaining), next(remaining)), -1))
        else:
            yield next(remaining).to(memory.torch_dtype(slot.dtype))


def _as_arrays(slots: Iterable[Slot], stored: Exprs) -> Exprs:
    """An expression for each of the `_parts` of the slots, from what a program stores there."""
    remaining, arrays = iter(stored), []
    for slot in slots:
        for _ in dtypes.stored_as(slot.dtype):
            if slot.item and not slot.looped:
                scalars = list(itertools.islice(remaining, math.prod(slot.item)))
                x = shaped.take(scalars, shaped.numbered([slot.item])[0])
            else:
                x = filled(next(remaining), slot.item)
            arrays.append(decoded(x, slot.dtype) if dtypes.is_half(slot.dtype) else x)
    return tuple(arrays)


def _advanced(program: Program, position: Expr) -> tuple[Exprs, Exprs]:
    """The state after an item, and what is stored for it. The extra item is at position -1."""
    before = variables("left", program.state)
    after = program.after(before, position.eq(0))
    shown = program.project if program.exclusive else substitute(program.project, {"left": after})
    return select_all(position < 0, before, after), shown


class _Inputs:
    """A job's operands as inputs of nodes, with the axis first if they run along it."""

    def __init__(self, runner: Runner, job: Job, operands: Operands) -> None:
        pairs = zip(job.slots, operands.arrays, strict=True)
        # The exporter's optimiser takes a rank-0 constant near 0 or 1 for that number.
        self.is_one_row = len(job.slots[0].leading(operands.arrays[0].shape)) == 1
        arrays = [
            [(part[None] if self.is_one_row else part).detach() for part in _parts(x)]
            for x in operands.arrays
        ]
        shapes = [(1,) * self.is_one_row + slot.leading(x.shape) for slot, x in pairs]
        self.rows = [
            next(itertools.filterfalse(_is_one, sizes), 1) for sizes in zip(*shapes, strict=True)
        ]
        self.axis = len(self.rows) + job.axis
        self.length, self._reverse = self.rows.pop(self.axis), job.reverse
        self.nodes: list[Node] = []
        self.steady: Values = {}
        self.varying: Values = {}
        self.scalars: list[Expr] = []  # what stands for each of the program's inputs

        counted = torch.arange(-1, self.length, device=operands.arrays[0].device)
        counted = counted[(..., *[None] * len(self.rows))]
        self.position = var("item", self._add(self.varying, counted, 1), I64)
        remaining, numbers = iter(arrays), iter(operands.numbers)
        for source in job.sources:
            match source:
                case Slot():
                    self._add_slot(source, next(remaining))
                case Number(dtype):
                    number = np.asarray(next(numbers)).reshape([1] * (len(self.rows) + 1))
                    reals = (number.real, number.imag) if dtype.kind == "c" else (number,)
                    self._add_slot(Slot(dtype), [_parts(runner.constant(x))[0] for x in reals])
                case Position(from_end):
                    x = counted if from_end == job.reverse else self.length - 1 - counted
                    index = self._add(self.varying, x + operands.start, 1)
                    self.scalars.append(var("item", index, I64))

    def _add(self, values: Values, x: Tensor, first: int) -> int:
        """The number of a new input, whose rows start at the axis `first`."""
        sizes, rank = x.shape[first:], len(self.rows)
        shape = *(1 if _is_one(size) else ROWS for size in sizes[:rank]), *map(int, sizes[rank:])
        self.nodes.append(node := Node("Input", memory.numpy_dtype(x.dtype), shape))
        values[node] = x
        return len(self.nodes) - 1

    def _add_slot(self, slot: Slot, parts: Sequence[Tensor]) -> None:
        for x, dtype in zip(parts, dtypes.stored_as(slot.dtype), strict=True):
            if _is_one(x.shape[self.axis]):
                index = self._add(self.steady, x.squeeze(self.axis), 0)
            else:
                x = x.movedim(self.axis, 0)
                extra = x.new_zeros((1, *x.shape[1:]))
                x = torch.cat((x, extra)).flip(0) if self._reverse else torch.cat((extra, x))
                index = self._add(self.varying, x, 1)
            array = var("item", index, typed(dtype, slot.item))
            if slot.looped:
                self.scalars.append(array)
            else:
                places = np.ndindex(slot.item)
                self.scalars += (shaped.view(array, (), zip(place)) for place in places)

    def placed(self, x: Tensor) -> Tensor:
        """A result whose axis is first, with the axes of the operands."""
        x = x.movedim(0, self.axis)
        return x.squeeze(0) if self.is_one_row else x


def results(runner: Runner, job: Job, operands: Operands) -> list[Tensor]:
    """The job's results, as the outputs of a `Scan` node."""
    program, inputs = job.program, _Inputs(runner, job, operands)
    all_rows = tuple(1 if _is_one(size) else ROWS for size in inputs.rows)
    model = Node("Input", I64, all_rows)
    write = Writer(runner, inputs.rows, dict(inputs.steady))
    write.values[model] = operands.arrays[0].new_zeros(inputs.rows, dtype=torch.int64)
    spell = Speller(Node("Shape", I64, (len(all_rows),), (model,)), all_rows)
    state = [Node("Input", part.base, all_rows + part.shape) for part in program.state]

    def spelled(roots: Exprs, shapes: Iterable[Shape], left: Sequence[Node]) -> list[Node]:
        found = spell(roots, {"item": inputs.nodes, "left": left})
        return list(map(spell.whole, found, shapes))

    def bound(roots: Exprs) -> Exprs:
        return substitute(roots, {"item": tuple(inputs.scalars)})

    def stored(slots: Sequence[Slot], roots: Exprs, left: Sequence[Node]) -> list[Tensor]:
        """What is stored at one position, outside the loop."""
        arrays = _as_arrays(slots, bound(roots))
        return [x[None] for x in write(spelled(arrays, (x.shape for x in arrays), left))]

    shapes = [part.shape for part in program.state]
    opening = spelled(bound(program.opening or program.empty), shapes, ())
    after, shown = _advanced(program.mapped(bound), inputs.position)
    shown = _as_arrays(job.outputs, shown)
    body = spelled(after + shown, [*shapes, *(x.shape for x in shown)], state)
    scanned = write.scan(dict(zip(state, write(opening), strict=True)), inputs.varying, body)
    write.values.update(zip(state, scanned, strict=False))

    outputs = scanned[len(state) :]
    if job.prologue:
        firsts = stored(job.outputs, job.prologue.project, opening)
        outputs = [torch.cat((first, x[1:])) for first, x in zip(firsts, outputs, strict=True)]
    outputs = [x.flip(0) if job.reverse else x for x in outputs]
    if not job.prologue:
        outputs = [x.narrow(0, int(not job.reverse), inputs.length) for x in outputs]
    finals = stored(job.results[len(job.outputs) :], program.closing, state)
    return list(_assembled(job.results, map(inputs.placed, outputs + finals)))
