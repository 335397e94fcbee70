"""The operators behind moments, filling, positions of extremes and named windows.

Their `Parameter`s are numbers of the call, so a new value traces and compiles nothing.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from upsweep._core import builtin, dtypes, means
from upsweep._core.builtin import (
    REAL,
    Builtin,
    lift_moments,
    merge_moments,
    merge_some_moments,
    variance,
    where_all,
)
from upsweep._core.expr import BY_COUNT
from upsweep._core.operator import Function, Operator, Traits
from upsweep._core.trace import Parameter

_ORDERED = Traits("biufmM", promote=dtypes.float_dtype)
_SUMMED = Traits("biufcm", promote=dtypes.float_dtype, wide=True)
_FIRST, _SECOND = Parameter(0), Parameter(1)

last_value = Builtin("ffill", lambda p, q: np.where(np.isnan(q), p, q), Traits("biufcmM"))


def position(name: str, beats: np.ufunc) -> Builtin:
    """The operator for the position of the item that `beats` all others, the latest in a tie."""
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
    """The operator of the running variance, which takes `ddof`."""

    def project(state: Any) -> Any:
        return finish(variance(state, _FIRST))

    return Builtin(name, merge_moments, REAL, (0, 0, 0), lift=lift_moments, project=project)


@dataclass(frozen=True, eq=False)
class Statistic:
    """The operators of a named window. Each suits some calls, and `counted` suits all."""

    # For a dtype that can be missing. It takes the fewest values of a window, and `ddof`.
    counted: Callable[[np.dtype[Any]], Operator]
    # For windows that must be full, where NaN may simply spread. It takes what `numbers` gives.
    full: Operator | None = None
    numbers: Callable[..., tuple[Any, ...]] = lambda size: ()  # from the size, and any `ddof`
    exact: Operator | None = None  # for integers, where no window can be short of values
    fewest: int = 0  # the values that a window needs, whatever `min_periods` is


def _count(x: Any) -> Any:
    return np.where(np.isnan(x), 0.0, 1.0)


def _counted(
    name: str, traits: Traits, combine: Function, lift: Callable[[Any, Any], Any], result: Function
) -> Callable[[np.dtype[Any]], Operator]:
    """For each dtype, the operator of windows that counts their values.

    A state starts with the count of values. `lift` gives the rest, from an item and a dtype.
    """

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


def window_sum(name: str) -> Statistic:
    def lift(x: Any, dtype: Any) -> Any:
        return (np.where(np.isnan(x), 0, x),)

    counted = _counted(name, _SUMMED, lambda p, q: (p[0] + q[0], p[1] + q[1]), lift, lambda s: s[1])
    return Statistic(counted, _full(name, np.add, _SUMMED), exact=builtin.add)


def window_mean(name: str) -> Statistic:
    def lift(x: Any, dtype: Any) -> Any:
        return means.lift_even(x, np.where(np.isnan(x), 0, x))

    counted = _counted(name, means.EVEN, means.merge_even, lift, means.even_mean)
    traits = replace(means.EVEN, quotients=BY_COUNT)
    full = _full(name, traits=traits, **means.of_full_windows(_FIRST, _SECOND))
    return Statistic(counted, full, means.shrinking)


def window_extreme(name: str, exact: Operator, beats: np.ufunc) -> Statistic:
    """The statistic of a maximum or a minimum.

    A missing item becomes one that beats nothing, once, so that combining need not look.
    """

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
    return Statistic(counted, full, lambda n, ddof: (1 / (n - ddof) if n > ddof else np.nan,))


def window_position(name: str, beats: np.ufunc) -> Statistic:
    """The statistic of an extreme's position.

    A state is the count of values, the one that beats the others, and its position.
    """

    def combine(p: Any, q: Any) -> Any:
        keeps = (q[0] == 0) | ((p[0] > 0) & beats(p[1], q[1]))
        return p[0] + q[0], *where_all(keeps, p[1:], q[1:])

    counted = Builtin(
        name,
        combine,
        Traits("biufmM", positional=True, identity=lambda t: (0, np.zeros((), t)[()], -1)),
        lift=lambda x, index: (_count(x), x, index),
        project=lambda state: np.where(state[0] >= _FIRST, state[2], -1),
    )
    return Statistic(lambda dtype: counted, fewest=1)
