"""A program together with where its scalars lie. It holds no data, so it can be a cache key."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from upsweep._core import dtypes
from upsweep._core.expr import DType
from upsweep._core.forms import Shape
from upsweep._core.program import Program

POSITIONS = -1  # a field of no array: each item's value is its own offset


class Layout(NamedTuple):
    """An array without its data. Strides are in bytes."""

    dtype: DType
    shape: Shape
    strides: Shape


class Field(NamedTuple):
    """One scalar of every item, at `offset + position * step + index . strides` in an operand."""

    operand: int
    offset: int
    step: int
    strides: Shape

    def advanced(self, positions: int) -> "Field":
        return self._replace(offset=self.offset + positions * self.step)

    def reversed(self, length: int) -> "Field":
        return self.advanced(length - 1)._replace(step=-self.step)


class Window(NamedTuple):
    """Output `i` covers the `size` items that end at `i + lead`, or those that exist.

    The program's `project` reads items at `i`, and no output may overlap an input.
    """

    size: int
    lead: int
    outputs: int

    @property
    def block(self) -> int:
        """How many outputs share their partial results. A row cut at multiples keeps its bits."""
        block = (self.size - 2) // 4 * 4
        return max(block if block % 64 else block - 4, 1)  # powers of two collide in the cache


class Problem(NamedTuple):
    """`batch` rows of `length` items. Neither is empty."""

    program: Program
    length: int
    batch: Shape
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    finals: tuple[Field, ...] = ()
    window: Window | None = None

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.inputs + self.outputs + self.finals

    @property
    def size(self) -> int:
        return self.length * math.prod(self.batch)

    def with_fields(self, batch: Shape, fields: Sequence[Field]) -> "Problem":
        a, b = len(self.inputs), len(self.inputs) + len(self.outputs)
        inputs, outputs, finals = tuple(fields[:a]), tuple(fields[a:b]), tuple(fields[b:])
        return self._replace(batch=batch, inputs=inputs, outputs=outputs, finals=finals)


def fields_of(operand: int, layout: Layout, item: Shape, rank: int, axis: int) -> Iterator[Field]:
    """The fields of an array whose axes before `item` broadcast to `rank` axes."""
    leading = len(layout.shape) - len(item)
    pairs = zip(layout.shape[:leading], layout.strides, strict=False)
    strides = [0] * (rank - leading) + [stride if size > 1 else 0 for size, stride in pairs]
    step = strides.pop(axis)
    for index in np.ndindex(item):
        offset = sum(i * stride for i, stride in zip(index, layout.strides[leading:], strict=True))
        for part in dtypes.stored_as(layout.dtype):
            yield Field(operand, offset, step, tuple(strides))
            offset += part.itemsize


def merged(problem: Problem) -> Problem:
    """The same problem with as few batch axes as the strides allow, outermost first."""
    fields, lead = problem.fields, problem.outputs[0]
    order = sorted(range(len(problem.batch)), key=lambda axis: -abs(lead.strides[axis]))
    axes: list[tuple[int, list[int]]] = []
    for axis in order:
        size, strides = problem.batch[axis], [field.strides[axis] for field in fields]
        if size == 1:
            continue
        if axes and axes[-1][1] == [stride * size for stride in strides]:
            size *= axes.pop()[0]
        axes.append((size, strides))
    return problem.with_fields(
        tuple(size for size, _ in axes),
        [f._replace(strides=tuple(s[i] for _, s in axes)) for i, f in enumerate(fields)],
    )
