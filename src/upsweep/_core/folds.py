"""Reductions of a traced array, by any ufunc, in terms of the few that the IR has."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from upsweep._core.arithmetic import UFUNCS
from upsweep._core.expr import I64, Shape

_IN_THE_IR = ("add", "maximum", "minimum", "peak", "matmul")
_LOGICAL = {"logical_or": "maximum", "logical_and": "minimum"}
_ASSOCIATIVE = (
    *("multiply", "fmax", "fmin", "logaddexp", "logaddexp2", "hypot", "gcd", "lcm"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "logical_xor"),
)
_MOST_IN_TURN = 256


def _in_pairs(ufunc: Callable[..., Any], x: Any) -> Any:
    """The fold over the first axis, in order, in as many steps as its length has bits."""
    later = []
    while (count := len(x)) > 1:
        later += [x[-1]] * (count % 2)
        x = ufunc(x[: count - 1 : 2], x[1::2])
    return functools.reduce(ufunc, reversed(later), x[0])


def _folded(x: Any, name: str, axis: int) -> Any:
    ufunc, x = getattr(np, name), np.moveaxis(x, axis, 0)
    if name in _ASSOCIATIVE:
        return _in_pairs(ufunc, x)
    if len(x) > _MOST_IN_TURN:
        raise ValueError(
            f"np.{name}.reduce is unrolled, so it takes at most {_MOST_IN_TURN} values"
        )
    return functools.reduce(ufunc, x)


def _log_sum_exp(x: Any, axes: Shape) -> Any:
    """`np.logaddexp.reduce` with one logarithm in all, where a fold would take one for each."""
    x = x * x.literal(1.0)  # integers become floats before they are subtracted
    peak = reduced(x, "peak", axes)
    peak = np.where(np.isfinite(peak), peak, x.literal(0))
    return np.log(np.exp(x - np.expand_dims(peak, axes)).sum(axes)) + peak


def _first_extreme(x: Any, name: str, axes: Shape) -> Any:
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    places = np.arange(count := math.prod(shape), dtype=np.int32).reshape(shape)
    is_extreme = (x == x.reduce(name, axes, keepdims=True)) | (x != x)
    return np.where(is_extreme, places, x.literal(count)).min(axes).astype(I64)


def reduced(x: Any, name: str, axes: Shape) -> Any:
    """`x` reduced along those axes.

    `name` is a ufunc's, or that of a method such as `mean` or `argmax`.
    """
    count = math.prod(x.shape[axis] for axis in axes)
    if name in _IN_THE_IR:
        shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        return x.step("reduce", (name, axes), shape, x)
    if name in _LOGICAL:
        return reduced(x.like(x.astype(bool)), _LOGICAL[name], axes)
    if name == "logaddexp" and count > 2:
        return _log_sum_exp(x, axes)
    if name == "mean":
        return x.like(x * x.literal(1.0)).sum(axes) / x.literal(count)
    if name in ("var", "std"):
        deviations = x - x.reduce("mean", axes, keepdims=True)
        variance = reduced(x.like(np.square(abs(deviations))), "mean", axes)
        return variance if name == "var" else np.sqrt(variance)
    if name in ("argmax", "argmin"):
        return _first_extreme(x, "maximum" if name == "argmax" else "minimum", axes)
    if name not in UFUNCS:
        raise TypeError(f"an operator cannot use np.{name}.reduce")
    for axis in reversed(axes):
        x = _folded(x, name, axis)
    return x
