"""The operators behind moments, exponential means, positions of extremes and windows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from upsweep._core import dtypes
from upsweep._core.builtin import (
    REAL,
    either,
    lift_moments,
    merge_moments,
    merge_some_moments,
    variance,
)
from upsweep._core.operator import Function, Traits

_ANY = Traits("biufcmM")
_ORDERED = Traits("biufmM")
_POSITIONAL = Traits("biufmM", positional=True)
_SUMMED = Traits("biufcm", promote=dtypes.float_dtype, wide=True)


class Recipe(NamedTuple):
    """An operator whose functions capture numbers, which become arguments of its kernel."""

    traits: Traits
    combine: Function
    lift: Function | None = None
    project: Function | None = None
    identity: Any = None


def last_value() -> Recipe:
    return Recipe(_ANY, lambda p, q: np.where(np.isnan(q), p, q))


def position(beats: np.ufunc, skipna: bool) -> Recipe:
    """Of the item that `beats` all before it, as a later one does in a tie."""

    def combine(p: Any, q: Any) -> Any:
        if skipna:
            return either(np.isnan(q[0]) | beats(p[0], q[0]), p, q)
        return either((np.isnan(p[0]) & ~np.isnan(q[0])) | beats(p[0], q[0]), p, q)

    def lift(x: Any, index: Any) -> Any:
        return x, np.where(np.isnan(x), -1, index) if skipna else index

    return Recipe(_POSITIONAL, combine, lift, lambda state: state[1])


def spread(ddof: float, root: bool) -> Recipe:
    def project(state: Any) -> Any:
        return np.sqrt(variance(state, ddof)) if root else variance(state, ddof)

    return Recipe(REAL, merge_moments, lift_moments, project, (0, 0, 0))


def adjusted_ewma(alpha: float) -> Recipe:
    """A state is (decay to the last value, decay since, weighted sum, weight).

    The sum and the weight stand still during a gap, so their ratio survives a gap of any length.
    """
    decay = 1 - alpha

    def lift(x: Any) -> Any:
        return either(np.isfinite(x), (decay, 1.0, x, 1.0), (1.0, decay, 0.0, 0.0))

    def combine(p: Any, q: Any) -> Any:
        fade = p[1] * q[0]
        joined = p[0] * fade, q[1], p[2] * fade + q[2], p[3] * fade + q[3]
        return either(q[3] == 0, (p[0], p[1] * q[1], p[2], p[3]), joined)

    return Recipe(REAL, combine, lift, lambda state: state[2] / state[3])


def recursive_ewma(alpha: float) -> Recipe:
    """A state is (first value, decay to it, gain, offset, decay since the last value).

    The mean at the last value is gain * (the mean at the first) + offset. A value's weight depends
    on the gap before it, so the first one waits until that is known.
    """
    decay = 1 - alpha

    def lift(x: Any) -> Any:
        return either(np.isfinite(x), (x, decay, 1.0, 0.0, 1.0), (np.nan, 1.0, 1.0, 0.0, decay))

    def combine(p: Any, q: Any) -> Any:
        fade = p[4] * q[1]
        scale = q[2] / (fade + alpha)
        joined = p[0], p[1], scale * fade * p[2], scale * (fade * p[3] + alpha * q[0]) + q[3], q[4]
        joined_or_later = either(np.isnan(p[0]), (q[0], fade, *q[2:]), joined)
        return either(np.isnan(q[0]), (*p[:4], p[4] * q[4]), joined_or_later)

    return Recipe(REAL, combine, lift, lambda state: state[2] * state[0] + state[3])


def _count(x: Any) -> Any:
    return np.where(np.isnan(x), 0.0, 1.0)


def _at_least(least: int, missing: Any, result: Function) -> Function:
    """Windows count their values in the first part of the state."""
    return lambda state: np.where(state[0] >= least, result(state), missing)


def _counted_sum(traits: Traits, project: Function) -> Recipe:
    def lift(x: Any) -> Any:
        return _count(x), np.where(np.isnan(x), 0, x)

    return Recipe(traits, lambda p, q: (p[0] + q[0], p[1] + q[1]), lift, project)


def window_sum(least: int, missing: Any) -> Recipe:
    return _counted_sum(_SUMMED, _at_least(least, missing, lambda state: state[1]))


def window_mean(least: int, missing: Any) -> Recipe:
    return _counted_sum(REAL, _at_least(least, missing, lambda state: state[1] / state[0]))


def mean_of(count: int) -> Recipe:
    return Recipe(REAL, np.add, project=lambda total: total / count)


def spread_of(count: int, ddof: float, root: bool) -> Recipe:
    factor = 1 / (count - ddof) if count > ddof else np.nan

    def project(state: Any) -> Any:
        return np.sqrt(state[2] * factor) if root else state[2] * factor

    return Recipe(REAL, merge_some_moments, lift_moments, project)


def _window_extreme(beats: np.ufunc, bound: int, least: int, missing: Any) -> Recipe:
    """A missing item becomes one that beats nothing, once, so that combining need not look."""
    worst = dtypes.bounds(np.asarray(missing).dtype)[bound]
    return Recipe(
        _ORDERED,
        lambda p, q: (p[0] + q[0], np.where(beats(p[1], q[1]), p[1], q[1])),
        lambda x: (_count(x), np.where(np.isnan(x), worst, x)),
        _at_least(max(least, 1), missing, lambda state: state[1]),
    )


window_max: Callable[..., Recipe] = functools.partial(_window_extreme, np.greater, 0)
window_min: Callable[..., Recipe] = functools.partial(_window_extreme, np.less, 1)


def window_spread(least: int, missing: Any, ddof: float, root: bool) -> Recipe:
    whole = spread(ddof, root)
    assert whole.project is not None
    project = _at_least(least, missing, whole.project)
    return Recipe(REAL, merge_moments, lambda x: (_count(x), x, x - x), project)
