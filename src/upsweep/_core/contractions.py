"""Linear algebra on traced arrays. A product is a sum over views, whose terms are never stored."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from upsweep._core.shaped import Walk
from upsweep._core.trace import WITH_AXES, ShapesDisagree

Labels = Sequence[Hashable]


def _mismatch(name: str, *arrays: Any) -> ValueError:
    shapes = " and ".join(str(x.shape) for x in arrays)
    hint = "" if all(x.shape for x in arrays) else f". {WITH_AXES}"
    return ShapesDisagree(f"np.{name} cannot take shapes {shapes}{hint}")


def _contracted(name: str, arrays: Sequence[Any], labels: Sequence[Labels], kept: Labels) -> Any:
    """The arrays' product, with a label for each axis, summed over those that are not kept."""
    sizes: dict[Hashable, int] = {}
    for x, own in zip(arrays, labels, strict=True):
        for label, size in zip(own, x.shape, strict=True):
            if size != 1 and sizes.get(label, 1) not in (1, size):
                raise _mismatch(name, *arrays)
            sizes[label] = max(sizes.get(label, 1), size)
    # Vectors run along the last axis: the result's, or a matrix's when the result is a vector.
    lead = max(reversed(range(len(arrays))), key=lambda i: arrays[i].size)
    summed = [label for label in sizes if label not in kept]
    cut = len(kept) - (len(kept) > 1 or (len(kept) == 1 and kept[-1] in labels[lead][-1:]))
    order = [*kept[:cut], *summed, *kept[cut:]]
    shape = tuple(sizes[label] for label in order)

    def spread(x: Any, own: Labels) -> Any:
        pairs = zip(own, x.shape, strict=True)
        return x.viewed(shape, tuple(Walk(0, int(n > 1), order.index(label)) for label, n in pairs))

    terms = functools.reduce(operator.mul, map(spread, arrays, labels))
    return arrays[0].like(terms).reduce("matmul", tuple(map(order.index, summed)))


def _inner(name: str, a: Any, b: Any, first: Labels, second: Labels, batch: Labels = ()) -> Any:
    """The product over `a`'s last axis and `b`'s last but one. The labels are of the others."""
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise _mismatch(name, a, b)
    own = (label for label in (*first, *second) if label not in batch)
    labels = [*first, "inner"], [*second[:-1], "inner", *second[-1:]]
    return _contracted(name, (a, b), labels, [*batch, *own])


def matmul(a: Any, b: Any) -> Any:
    first, second = ([*range(2 - x.ndim, 0), own][: x.ndim - 1] for x, own in ((a, "i"), (b, "j")))
    return _inner("matmul", a, b, first, second, range(2 - max(a.ndim, b.ndim), 0))


def _dot(a: Any, b: Any) -> Any:
    if not (a.ndim and b.ndim):
        return a * b
    return _inner("dot", a, b, range(a.ndim - 1), range(a.ndim, a.ndim + b.ndim - 1))


def einsum(subscripts: Any, *arrays: Any) -> Any:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise TypeError("in an operator, np.einsum takes a text with a letter for every axis")
    given, arrow, kept = subscripts.replace(" ", "").partition("->")
    labels = given.split(",")
    kept = kept if arrow else "".join(sorted(x for x in given if x != "," and given.count(x) == 1))
    fits = list(map(len, labels)) == [x.ndim for x in arrays] and len(set(kept)) == len(kept)
    if not fits or not set(kept) <= set("".join(labels)):
        raise _mismatch(f"einsum({subscripts!r})", *arrays)
    return _contracted("einsum", arrays, labels, kept)


def _solve(a: Any, b: Any) -> Any:
    if a.ndim < 2 or not b.ndim or not a.shape[-2] == a.shape[-1] == b.shape[-min(b.ndim, 2)]:
        raise _mismatch("linalg.solve", a, b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    if a.ndim == b.ndim == 2:
        return a.step("solve", None, b.shape, a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    pairs = zip(*(np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)), strict=True)
    return np.stack([_solve(*pair) for pair in pairs])


def _inverse(a: Any) -> Any:
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise _mismatch("linalg.inv", a)
    return _solve(a, a.like(np.eye(a.shape[-1], dtype=bool)))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.dot: _dot,
    np.outer: lambda a, b: a.ravel()[:, None] * b.ravel(),
    np.trace: lambda a: np.diagonal(a).sum(-1),
    np.linalg.solve: _solve,
    np.linalg.inv: _inverse,
}
