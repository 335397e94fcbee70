"""The derivatives of the IR's operations on whole arrays."""

from collections.abc import Callable, Sequence

import numpy as np

from upsweep._core import shaped
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, Expr, Exprs, select
from upsweep._core.shaped import Walk

_MOST_TERMS = 8  # of a sum of picks, since every sum's table is as long as the longest one's

Product = Callable[[Expr, Expr], Expr]


def varies(node: Expr) -> bool:
    """Whether an operation on arrays has a derivative."""
    return bool(node.args) and not (node.op == "reduce" and node.detail[0] == "peak")


def _is_chosen(node: Expr) -> Expr:
    """Where an extreme came from. At a tie that is the latest place, as it is for two scalars."""
    (x,), axes = node.args, node.detail[1]
    (numbers,) = shaped.numbered([tuple(x.shape[axis] for axis in axes)])
    places = shaped.along(shaped.table(numbers), x.shape, axes)
    ties = x.eq(shaped.unreduced(node, node)) | x.ne(x)
    return places.eq(shaped.unreduced(shaped.reduce("max", select(ties, places, 0), axes), node))


def _transposed(matrix: Expr) -> Expr:
    return shaped.along(matrix, matrix.shape[::-1], [1, 0])


def _matmul(a: Expr, b: Expr, product: Product) -> Expr:
    shape = *a.shape, b.shape[1]
    return shaped.reduce(
        "add", product(shaped.along(a, shape, [0, 1]), shaped.along(b, shape, [1, 2])), [1]
    )


def _halves(augmented: Expr) -> Exprs:
    height, width = augmented.shape
    return shaped.columns(augmented, 0, height), shaped.columns(augmented, height, width)


def tangent(node: Expr, tangents: Sequence[Expr], product: Product) -> Expr:
    """The node's tangent, from one for each operand, of that operand's shape."""
    first = tangents[0]
    if node.op == "view":
        return shaped.view(first, *node.detail)
    if node.op == "take":
        return shaped.take(tangents, shaped.picks(node))
    if node.op == "reduce":
        how, axes = node.detail
        return shaped.reduce(
            "add", first if how == "add" else select(_is_chosen(node), first, 0), axes
        )
    (matrix, _), (of_matrix, of_right) = _halves(node.args[0].cast(F64)), _halves(first)
    return shaped.solve(matrix, of_right - _matmul(of_matrix, node.cast(F64), product))


def _sums(terms: Expr, order: Array, first: Array, stop: Array) -> Expr:
    """The sum of each stretch of the terms, once they are in that order."""
    turns = np.arange(max(np.max(stop - first), 1)).reshape(-1, *[1] * first.ndim)
    places = np.where(first + turns < stop, order.take(first + turns, mode="clip") + 1, 0)
    if len(places) == 1:
        return shaped.take([terms], places[0, ...])
    return shaped.reduce("add", shaped.take([terms], places), [0])


def _gathered(cotangent: Expr, picked: Array, numbers: Array) -> Expr:
    """For each of an operand's scalars, the sum of the cotangents of the places that picked it."""
    order = np.argsort(picked, None, kind="stable")
    ordered = picked.ravel()[order]
    first, stop = (np.asarray(ordered.searchsorted(numbers, side)) for side in ("left", "right"))
    if np.max(stop - first) <= _MOST_TERMS:
        return _sums(cotangent, order, first, stop)
    starts = np.flatnonzero(
        (np.arange(order.size) - ordered.searchsorted(ordered)) % _MOST_TERMS == 0
    )
    partial = _sums(cotangent, order, starts, np.append(starts[1:], order.size))
    return _gathered(partial, ordered[starts], numbers)


def _unviewed(node: Expr, cotangent: Expr) -> Expr:
    (x,), walks = node.args, [Walk(*walk) for walk in node.detail[1]]
    kept = sorted({walk.axis for walk in walks if walk.step})
    summed = shaped.reduce("add", cotangent, (i for i in range(len(node.shape)) if i not in kept))
    own = tuple(w._replace(axis=kept.index(w.axis)) if w.step else w for w in walks)
    if summed.size == x.size:  # each scalar was picked once, so a view leads back
        back = {w.axis: Walk(w.start, w.step, axis) for axis, w in enumerate(own) if w.step}
        return shaped.view(summed, x.shape, (back[axis] for axis in range(len(kept))))
    (numbers,) = shaped.numbered([x.shape])
    return _gathered(summed, shaped.viewed(numbers, summed.shape, own), numbers)


def cotangents(node: Expr, cotangent: Expr, product: Product) -> Exprs:
    """Each operand's cotangent, from one of the node's shape."""
    if node.op == "view":
        return (_unviewed(node, cotangent),)
    if node.op == "take":
        numbers = shaped.numbered(x.shape for x in node.args)
        return tuple(_gathered(cotangent, shaped.picks(node), own) for own in numbers)
    if node.op == "reduce":
        each = shaped.unreduced(cotangent, node)
        return (each if node.detail[0] == "add" else select(_is_chosen(node), each, 0),)
    matrix, _ = _halves(node.args[0].cast(F64))
    of_right = shaped.solve(_transposed(matrix), cotangent)
    return (
        shaped.side_by_side(-_matmul(of_right, _transposed(node.cast(F64)), product), of_right),
    )
