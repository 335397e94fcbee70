"""The IR's operations on arrays. None of them grows with an array's size but in its tables.

table   a constant
view    its operand at strides: transposed, sliced, reversed or broadcast
take    any arrangement of its operands' scalars, and of zeros
reduce  a sum, a maximum or a minimum over some axes
solve   of a matrix [A | B], the X for which A X = B
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from upsweep._core.dtypes import Array
from upsweep._core.expr import I32, Expr, Shape, const, filled

# A "peak" is a maximum that has no derivative and may pass over NaN. It only keeps a sum in range.
How = Literal["add", "max", "min", "peak"]
Walks = tuple[tuple[int, int, int], ...]


class Walk(NamedTuple):
    """How a view goes along one of its operand's axes: at `start + step * index[axis]`."""

    start: int = 0
    step: int = 0
    axis: int = 0


def table(values: Array) -> Expr:
    if not values.ndim:
        return const(values, values.dtype)
    return Expr("table", values.dtype, detail=(values.shape, values.tobytes()))


def entries(node: Expr) -> Array:
    return np.frombuffer(node.detail[1], node.dtype).reshape(node.shape)


def counting(length: int) -> Expr:
    return table(np.arange(length, dtype=I32))


def view(x: Expr, shape: Shape, walks: Iterable[Sequence[int]]) -> Expr:
    """`x` at strides, as an array of `shape`. `walks` has one for each axis of `x`."""
    given = [Walk(*walk) for walk in walks]
    if x.op == "view":
        pairs = ((Walk(*own), given[own[2]] if own[1] else Walk()) for own in x.detail[1])
        composed = (Walk(a.start + a.step * b.start, a.step * b.step, b.axis) for a, b in pairs)
        return view(x.args[0], shape, composed)
    plain = tuple(
        tuple(walk) if walk.step and shape[walk.axis] > 1 else (walk.start, 0, 0) for walk in given
    )
    whole = tuple((0, 1, axis) if size > 1 else (0, 0, 0) for axis, size in enumerate(shape))
    same = x.shape == shape and plain == whole
    return x if same else Expr("view", x.dtype, (x,), (shape, plain))


def along(x: Expr, shape: Shape, axes: Iterable[int]) -> Expr:
    """`x` with its axes at those of `shape`, and repeated along the others."""
    pairs = zip(x.shape, axes, strict=True)
    return view(x, shape, (Walk(0, int(size > 1), axis) for size, axis in pairs))


def spread(x: Expr, shape: Shape) -> Expr:
    """`x` broadcast by NumPy's rules."""
    return x if x.shape == shape else along(x, shape, range(len(shape) - len(x.shape), len(shape)))


def viewed(x: Array, shape: Shape, walks: Walks) -> Array:
    """A view of the last axes of a NumPy array."""
    lead, strides = x.ndim - len(walks), [0] * len(shape)
    for (_, step, axis), stride in zip(walks, x.strides[lead:], strict=True):
        if step:
            strides[axis] += step * stride
    starts: Any = ..., *(slice(start, None) for start, _, _ in walks)
    first = x[starts]
    return np.lib.stride_tricks.as_strided(
        first, x.shape[:lead] + shape, (*x.strides[:lead], *strides), writeable=False
    )


def numbered(shapes: Iterable[Shape]) -> list[Array]:
    """The numbers by which a `take` picks the scalars of such operands. 0 picks a zero."""
    first, found = 1, []
    for shape in shapes:
        found.append(np.arange(first, first := first + math.prod(shape), dtype=I32).reshape(shape))
    return found


def picks(node: Expr) -> Array:
    """For a `take` or a view, the number of the scalar at each place."""
    if node.op == "view":
        return viewed(numbered([node.args[0].shape])[0], *node.detail)
    return np.frombuffer(node.detail[1], I32).reshape(node.shape)


def take(operands: Sequence[Expr], picked: Array) -> Expr:
    """The array whose scalars are those `picked` from the operands, by their `numbered` places.

    It picks straight from what lies beneath any operand that is a view.
    """
    sources = list(dict.fromkeys(x.args[0] if x.op == "view" else x for x in operands))
    numbers = dict(zip(sources, numbered(x.shape for x in sources), strict=True))
    own = (
        viewed(numbers[x.args[0]], *x.detail) if x.op == "view" else numbers[x] for x in operands
    )
    renumbered = np.concatenate([np.zeros(1, I32), *map(np.ravel, own)])[picked]
    return Expr("take", sources[0].dtype, tuple(sources), (picked.shape, renumbered.tobytes()))


def side_by_side(left: Expr, right: Expr) -> Expr:
    return take((left, right), np.concatenate(numbered((left.shape, right.shape)), 1))


def columns(matrix: Expr, start: int, stop: int) -> Expr:
    rows, _, *others = matrix.shape
    walks = (Walk(start * (axis == 1), 1, axis) for axis in range(len(matrix.shape)))
    return view(matrix, (rows, stop - start, *others), walks)


def reduce(how: How, x: Expr, axes: Iterable[int] | None = None) -> Expr:
    """`x` reduced over those axes, or else over all."""
    every = range(len(x.shape))
    axes = tuple(sorted(every if axes is None else axes))
    if any(x.shape[axis] > 1 for axis in axes):
        return Expr("reduce", x.dtype, (x,), (how, axes))
    kept = [axis for axis in every if axis not in axes]
    walks = (Walk(0, 1, kept.index(axis)) if axis in kept else Walk() for axis in every)
    return view(x, tuple(x.shape[axis] for axis in kept), walks)


def unreduced(x: Expr, node: Expr) -> Expr:
    """An array like a reduction's result, repeated along the axes that were reduced."""
    shape, axes = node.args[0].shape, node.detail[1]
    return along(filled(x, node.shape), shape, (i for i in range(len(shape)) if i not in axes))


def any_of(flags: Expr) -> Expr:
    return reduce("max", flags)


def solve(matrix: Expr, right: Expr) -> Expr:
    return Expr("solve", matrix.dtype, (side_by_side(matrix, right),))
