"""Shapes and subscripts along one axis, for the arrays of any library."""

from collections.abc import Sequence
from typing import Any

from upsweep._core.expr import Shape


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (goal, 1) for size, goal in pairs)


def with_length(shape: Sequence[int], axis: int, length: int) -> Shape:
    changed = list(shape)
    changed[axis] = length
    return tuple(changed)


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis, counted from the first."""
    return *[slice(None)] * axis, index


def along(vector: Any, rank: int, axis: int) -> Any:
    """The vector with `rank` axes, of which `axis` is its own."""
    subscript = tuple(slice(None) if i == axis else None for i in range(rank))
    return vector[subscript] if rank > 1 else vector


def first_row(x: Any, axis: int) -> Any:
    """The vector along one axis, at the first index of the others. It undoes `along`."""
    return x[tuple([slice(None) if i == axis % x.ndim else 0 for i in range(x.ndim)])]
