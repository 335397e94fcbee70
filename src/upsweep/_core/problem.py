"""A program together with where its scalars lie. It holds no data, so it can be a cache key."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from upsweep._core.expr import DType, Shape
from upsweep._core.program import Program
from upsweep._core.window import Window

POSITIONS = -1  # a field of no array: each item's value is its own offset


class Layout(NamedTuple):
    """An array without its data. Strides are in bytes."""

    dtype: DType
    shape: Shape
    strides: Shape


Layouts = tuple[Layout, ...]


class Field(NamedTuple):
    """One scalar of every item, at `offset + position * step + index . strides` in an operand."""

    operand: int
    offset: int
    step: int
    strides: Shape
    within: Shape = ()  # where a program has it as an array, the strides of that

    def advanced(self, positions: int) -> "Field":
        return self._replace(offset=self.offset + positions * self.step)

    def scalars(self, shape: Shape) -> Iterator["Field"]:
        """A field for each scalar of an array of that shape."""
        for index in np.ndindex(shape):
            offset = self.offset + sum(map(operator.mul, index, self.within))
            yield self._replace(offset=offset, within=())

    def reversed(self, length: int) -> "Field":
        return self.advanced(length - 1)._replace(step=-self.step)


class Problem(NamedTuple):
    """What a back end runs: a program over `batch` rows of `length` items. Neither is empty."""

    program: Program
    length: int
    batch: Shape
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    finals: tuple[Field, ...] = ()
    window: Window | None = None  # with a `lookup`, its size is that of the longest
    groups: int = 0

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.inputs + self.outputs + self.finals

    @property
    def size(self) -> int:
        return self.length * math.prod(self.batch)

    @property
    def outputs_in_a_row(self) -> int:
        return self.length - self.window.shrink if self.window else self.length

    def with_fields(self, batch: Shape, fields: Sequence[Field]) -> "Problem":
        a, b = len(self.inputs), len(self.inputs) + len(self.outputs)
        inputs, outputs, finals = tuple(fields[:a]), tuple(fields[a:b]), tuple(fields[b:])
        return self._replace(batch=batch, inputs=inputs, outputs=outputs, finals=finals)


def merged(problem: Problem) -> Problem:
    """The same problem with as few batch axes as the strides allow, outermost first."""
    fields, lead = problem.fields, problem.outputs[0]
    varying = (axis for axis, size in enumerate(problem.batch) if size != 1)
    axes: list[tuple[int, list[int]]] = []
    for axis in sorted(varying, key=lambda axis: -abs(lead.strides[axis])):
        size, strides = problem.batch[axis], [field.strides[axis] for field in fields]
        if axes and axes[-1][1] == [stride * size for stride in strides]:
            size *= axes.pop()[0]
        axes.append((size, strides))
    return problem.with_fields(
        tuple(size for size, _ in axes),
        [f._replace(strides=tuple(s[i] for _, s in axes)) for i, f in enumerate(fields)],
    )
