"""Fields as dense planes of one buffer, for kernels that cannot see the host's arrays."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from upsweep._backends import views
from upsweep._core.counts import round_up
from upsweep._core.expr import DType, Shape, used
from upsweep._core.problem import POSITIONS, Field, Problem
from upsweep._core.program import CACHE_SIZE, Program

SOURCE, RESULT = 0, 1  # the operands of a staged problem


def dense_strides(like: Field, shape: Shape) -> Shape:
    """The strides, in scalars, of dense (positions, *batch) whose axes lie as `like`'s do."""
    order, strides, count = (like.step, *like.strides), [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (abs(order[axis]), -axis)):
        strides[axis], count = count, count * shape[axis]
    return tuple(strides)


def steady_inputs(program: Program) -> list[int]:
    """The inputs that are the same all along a row, as a seed is."""
    return used((*(program.opening or ()), *(program.combine or ())), "item")


@functools.lru_cache(CACHE_SIZE)
def inputs_read(program: Program) -> frozenset[int]:
    primal = used(program.primal.roots, "item") if program.primal else ()
    return frozenset((*program.read_throughout, *steady_inputs(program), *primal))


class _Copy(NamedTuple):
    host: Field
    plane: Field
    shape: Shape
    scalar_bytes: int
    word_bytes: int

    def views(self, operands: Mapping[int, np.ndarray], buffer: np.ndarray) -> list[np.ndarray]:
        scalar, word = (np.dtype(f"u{size}") for size in (self.scalar_bytes, self.word_bytes))
        return [
            views.view(operands[self.host.operand], self.host, scalar, self.shape),
            views.view(buffer, self.plane, word, self.shape),
        ]


class _Buffer:
    """The planes of one buffer.

    Their axes are in the order of the first output's, so that all are walked alike.
    """

    def __init__(self, operand: int, problem: Problem, word_bytes: int) -> None:
        self._operand, self._problem, self._word_bytes = operand, problem, word_bytes
        self.copies: list[_Copy] = []
        self.size = 0

    def add(self, field: Field, dtype: DType, length: int) -> Field:
        """Add a plane for a field of the host's, and return the plane's field."""
        if field.operand == POSITIONS:
            return field
        sizes = zip((length, *self._problem.batch), (field.step, *field.strides), strict=True)
        shape = tuple(size if stride else 1 for size, stride in sizes)
        word, item = max(dtype.base.itemsize, self._word_bytes), dtype.shape
        item_bytes, *within = (word * math.prod(item[i:]) for i in range(len(item) + 1))
        dense = zip(dense_strides(self._problem.outputs[0], shape), shape, strict=True)
        step, *strides = (stride * item_bytes if size > 1 else 0 for stride, size in dense)
        plane = Field(self._operand, self.size, step, tuple(strides), tuple(within))
        plane = plane.reversed(length) if field.step < 0 else plane
        self.copies.append(_Copy(field, plane, shape + item, dtype.base.itemsize, word))
        self.size += round_up(math.prod(shape) * item_bytes, 8)
        return plane


class Staged:
    """A problem over a source and a result buffer, and the copies to and from those."""

    def __init__(self, problem: Problem, word_bytes: int) -> None:
        program, length = problem.program, problem.length
        outputs = problem.outputs_in_a_row
        read, own = inputs_read(program), used(program.project, "item")
        source = self._source = _Buffer(SOURCE, problem, word_bytes)
        result = self._result = _Buffer(RESULT, problem, word_bytes)
        inputs = enumerate(zip(problem.inputs, program.inputs, strict=True))
        stored = zip(
            problem.outputs + problem.finals, program.project + program.closing, strict=True
        )
        unread = Field(SOURCE, 0, 0, (0,) * len(problem.batch))
        fields = [
            *(
                source.add(field, dtype, outputs if i in own else length)
                if i in read
                else unread._replace(within=(0,) * len(dtype.shape))
                for i, (field, dtype) in inputs
            ),
            *(result.add(field, value.type, outputs) for field, value in stored),
        ]
        self.problem = problem.with_fields(problem.batch, fields)
        self.source_bytes, self.result_bytes = source.size, result.size

    def pack(self, operands: Mapping[int, np.ndarray], source: np.ndarray) -> None:
        for copy in self._source.copies:
            host, plane = copy.views(operands, source)
            np.copyto(plane, host)

    def unpack(self, result: np.ndarray, operands: Mapping[int, np.ndarray]) -> None:
        for copy in self._result.copies:
            host, plane = copy.views(operands, result)
            np.copyto(host, plane, casting="unsafe")
