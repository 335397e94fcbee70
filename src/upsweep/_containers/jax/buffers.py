"""The buffers of XLA's call, whose axes are arranged so that a mesh can cut them by rows."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from upsweep._core.counts import ceil_div
from upsweep._core.expr import Shape
from upsweep._core.problem import Layout
from upsweep._run import problems
from upsweep._saved.fitting import Types

_ROW, _REPEATED, _OTHER = "rc-"


class Buffer(NamedTuple):
    """An operand or a result, as the call has it. Axes are numbered as the job has them.

    An operand that is broadcast over rows is repeated, so that each device gets a copy of it. The
    copies follow each other in memory, and the kernel reads only the first.
    """

    dtype: Any
    shape: Shape  # with the copies
    rows: Sequence[int]  # the axes that XLA may cut
    repeated: Sequence[int]

    @property
    def order(self) -> list[int]:
        """The axes, as XLA sees them."""
        return _first(self.rows, len(self.shape))

    @property
    def layout(self) -> list[int]:
        """XLA's axes, from the innermost in memory."""
        return [self.order.index(axis) for axis in _first(self.repeated, len(self.shape))][::-1]

    @property
    def dimensions(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def first_copy(self) -> Layout:
        shape = tuple(1 if axis in self.repeated else n for axis, n in enumerate(self.shape))
        return problems.packed(self.dtype, shape)

    def shard(self, cut: Sequence[int]) -> "Buffer":
        """One device's part, given the count of parts for each of `rows`. XLA pads the last."""
        parts = dict(zip(self.rows, cut, strict=True))
        shape = tuple(ceil_div(n, parts.get(axis, 1)) for axis, n in enumerate(self.shape))
        return self._replace(shape=shape)


def _first(axes: Sequence[int], rank: int) -> list[int]:
    return [*axes, *(axis for axis in range(rank) if axis not in axes)]


def spelt(buffers: Sequence[Buffer]) -> str:
    """The text for what their dimensions do not tell: a word for each, a letter for each axis."""

    def letter(x: Buffer, axis: int) -> str:
        return _REPEATED if axis in x.repeated else _ROW if axis in x.rows else _OTHER

    return ",".join("".join(letter(x, axis) for axis in range(len(x.shape))) for x in buffers)


def recognized(axes: str, types: Types) -> list[Buffer]:
    """The buffers that were `spelt` so, from the dtypes and dimensions that XLA gave them."""
    words = axes.split(",")
    ranks = [len(dimensions) for _, dimensions in types]
    if not re.fullmatch("[rc,-]*", axes) or list(map(len, words)) != ranks:
        raise ValueError(f"job was saved for buffers with the axes {axes!r}, not of ranks {ranks}")
    buffers = []
    for word, (dtype, dimensions) in zip(words, types, strict=True):
        rows = [axis for axis, letter in enumerate(word) if letter != _OTHER]
        sizes = dict(zip(_first(rows, len(word)), dimensions, strict=True))
        repeated = [axis for axis in rows if word[axis] == _REPEATED and sizes[axis]]
        buffers.append(Buffer(dtype, tuple(map(sizes.__getitem__, sorted(sizes))), rows, repeated))
    return buffers
