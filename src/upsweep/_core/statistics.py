"""The operators behind moments, exponential means, positions of extremes and named windows.

Their `Parameter`s are numbers of the call, so a new value traces and compiles nothing.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from upsweep._core import builtin, dtypes
from upsweep._core.builtin import (
    REAL,
    Builtin,
    lift_moments,
    merge_moments,
    merge_some_moments,
    variance,
    where_all,
)
from upsweep._core.operator import Function, Operator, Traits
from upsweep._core.trace import Parameter

_ORDERED = Traits("biufmM", promote=dtypes.float_dtype)
_SUMMED = Traits("biufcm", promote=dtypes.float_dtype, wide=True)
_FIRST, _SECOND = Parameter(0), Parameter(1)

last_value = Builtin("ffill", lambda p, q: np.where(np.isnan(q), p, q), Traits("biufcmM"))


def position(name: str, beats: np.ufunc) -> Builtin:
    """The position of the item that `beats` all before it, as a later one does in a tie."""
    traits = Traits("biufmM", positional=True, identity=lambda t: (np.zeros((), t)[()], -1))
    without_nan = Builtin(
        name,
        lambda p, q: where_all(np.isnan(q[0]) | beats(p[0], q[0]), p, q),
        traits,
        lift=lambda x, index: (x, np.where(np.isnan(x), -1, index)),
        project=lambda state: state[1],
    )
    return Builtin(
        name,
        lambda p, q: where_all((np.isnan(p[0]) & ~np.isnan(q[0])) | beats(p[0], q[0]), p, q),
        replace(traits, skipping=without_nan),
        lift=lambda x, index: (x, index),
        project=lambda state: state[1],
    )


def _as_it_is(value: Any) -> Any:
    return value


def spread(name: str, finish: Function = _as_it_is) -> Builtin:
    """The running variance, which takes `ddof`."""

    def project(state: Any) -> Any:
        return finish(variance(state, _FIRST))

    return Builtin(name, merge_moments, REAL, (0, 0, 0), lift=lift_moments, project=project)


def _adjusted_ewma(decay: Any) -> Builtin:
    """A state is (decay to the last value, decay since, weighted sum, weight).

    The sum and the weight stand still during a gap, so their ratio survives a gap of any length.
    """

    def lift(x: Any) -> Any:
        return where_all(np.isfinite(x), (decay, 1.0, x, 1.0), (1.0, decay, 0.0, 0.0))

    def combine(p: Any, q: Any) -> Any:
        fade = p[1] * q[0]
        joined = p[0] * fade, q[1], p[2] * fade + q[2], p[3] * fade + q[3]
        return where_all(q[3] == 0, (p[0], p[1] * q[1], p[2], p[3]), joined)

    return Builtin("ewma", combine, REAL, lift=lift, project=lambda state: state[2] / state[3])


def _recursive_ewma(decay: Any, alpha: Any) -> Builtin:
    """A state is (first value, decay to it, gain, offset, decay since the last value).

    The mean at the last value is gain * (the mean at the first) + offset. A value's weight depends
    on the gap before it, so the first one waits until that is known.
    """

    def lift(x: Any) -> Any:
        return where_all(np.isfinite(x), (x, decay, 1.0, 0.0, 1.0), (np.nan, 1.0, 1.0, 0.0, decay))

    def combine(p: Any, q: Any) -> Any:
        fade = p[4] * q[1]
        scale = q[2] / (fade + alpha)
        joined = p[0], p[1], scale * fade * p[2], scale * (fade * p[3] + alpha * q[0]) + q[3], q[4]
        joined_or_later = where_all(np.isnan(p[0]), (q[0], fade, *q[2:]), joined)
        return where_all(np.isnan(q[0]), (*p[:4], p[4] * q[4]), joined_or_later)

    return Builtin("ewma", combine, REAL, lift=lift, project=lambda s: s[2] * s[0] + s[3])


# Both take `1 - alpha` and `alpha`.
adjusted_ewma, recursive_ewma = _adjusted_ewma(_FIRST), _recursive_ewma(_FIRST, _SECOND)


@dataclass(frozen=True, eq=False)
class Statistic:
    """The operators of a named window. Each suits some calls, and `counted` suits all."""

    # For a dtype that can be missing. It takes the fewest values of a window, and `ddof`.
    counted: Callable[[np.dtype[Any]], Operator]
    # For windows that must be full, where NaN may simply spread. It takes what `weight` gives.
    full: Operator
    weight: Callable[..., Any] = _as_it_is  # of the window's size, and any `ddof`
    exact: Operator | None = None  # for integers, where no window can be short of values
    fewest: int = 0  # the values that a window needs, whatever `min_periods` is


def _count(x: Any) -> Any:
    return np.where(np.isnan(x), 0.0, 1.0)


def _counted(
    name: str, traits: Traits, combine: Function, lift: Callable[[Any, Any], Any], result: Function
) -> Callable[[np.dtype[Any]], Operator]:
    """A state starts with the count of values. `lift` gives the rest, from an item and a dtype."""

    @functools.cache
    def counted(dtype: np.dtype[Any]) -> Operator:
        missing = dtypes.missing(dtype)
        return Builtin(
            name,
            combine,
            traits,
            lift=lambda x: (_count(x), *lift(x, dtype)),
            project=lambda state: np.where(state[0] >= _FIRST, result(state), missing),
        )

    return counted


def _full(name: str, combine: Function, traits: Traits, **maps: Function) -> Builtin:
    return Builtin(name, combine, replace(traits, blanks=True), **maps)


def _counted_sum(name: str, traits: Traits, result: Function) -> Callable[..., Operator]:
    def lift(x: Any, dtype: Any) -> Any:
        return (np.where(np.isnan(x), 0, x),)

    return _counted(name, traits, lambda p, q: (p[0] + q[0], p[1] + q[1]), lift, result)


def window_sum(name: str) -> Statistic:
    counted = _counted_sum(name, _SUMMED, lambda state: state[1])
    return Statistic(counted, _full(name, np.add, _SUMMED), exact=builtin.add)


def window_mean(name: str) -> Statistic:
    counted = _counted_sum(name, REAL, lambda state: state[1] / state[0])
    full = _full(name, np.add, replace(REAL, by_count=True), project=lambda total: total / _FIRST)
    return Statistic(counted, full)


def window_extreme(name: str, exact: Operator, beats: np.ufunc) -> Statistic:
    """A missing item becomes one that beats nothing, once, so that combining need not look."""

    def lift(x: Any, dtype: Any) -> Any:
        return (np.where(np.isnan(x), dtypes.bounds(dtype)[beats is np.less], x),)

    def combine(p: Any, q: Any) -> Any:
        return p[0] + q[0], np.where(beats(p[1], q[1]), p[1], q[1])

    counted = _counted(name, _ORDERED, combine, lift, lambda state: state[1])
    return Statistic(counted, _full(name, exact._combine, _ORDERED), exact=exact, fewest=1)


def window_spread(name: str, finish: Function = _as_it_is) -> Statistic:
    def lift(x: Any, dtype: Any) -> Any:
        return lift_moments(x)[1:]

    counted = _counted(name, REAL, merge_moments, lift, lambda s: finish(variance(s, _SECOND)))
    full = _full(
        name, merge_some_moments, REAL, lift=lift_moments, project=lambda s: finish(s[2] * _FIRST)
    )
    return Statistic(counted, full, lambda size, ddof: 1 / (size - ddof) if size > ddof else np.nan)
