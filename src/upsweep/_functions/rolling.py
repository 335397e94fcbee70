"""Rolling windows, in time that does not grow with the window and with nothing subtracted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._calls.durations import Length
from upsweep._core import builtin, pairs, statistics
from upsweep._core.operator import Function, Operator
from upsweep._core.statistics import Statistic
from upsweep._functions import public
from upsweep._functions.entry import Axis
from upsweep._functions.generic import of_xs
from upsweep._functions.moments import with_ddof

__all__ = [
    "rolling",
    "rolling_argmax",
    "rolling_argmin",
    "rolling_corr",
    "rolling_cov",
    "rolling_max",
    "rolling_mean",
    "rolling_min",
    "rolling_std",
    "rolling_sum",
    "rolling_var",
]

Closed = Literal["right", "left", "both", "neither"]


def _named(
    name: str, make: Callable[..., Statistic], *details: Any, **rules: Any
) -> tuple[Rules, Statistic]:
    usual = Rules(name, windowed=True, gaps="nan", skips_nan=True)
    return replace(usual, **rules), make(name, *details)


def _of_two(rules: Rules, op: Statistic, x: Any, y: Any, **options: Any) -> Call:
    return (with_ddof if "ddof" in options else Call)(rules, op, x=(x, y), **options)


_SUM = _named("rolling_sum", statistics.window_sum)
_MEAN = _named("rolling_mean", statistics.window_mean)
_MIN = _named("rolling_min", statistics.window_extreme, builtin.minimum, np.less)
_MAX = _named("rolling_max", statistics.window_extreme, builtin.maximum, np.greater)
_VAR = _named("rolling_var", statistics.window_spread)
_STD = _named("rolling_std", statistics.window_spread, np.sqrt)
_ARGMAX = _named("rolling_argmax", statistics.window_position, np.greater, gaps="identity")
_ARGMIN = _named("rolling_argmin", statistics.window_position, np.less, gaps="identity")
_TWO = {"arguments": ("x", "y"), "takes_tuples": True}
_COV = _named("rolling_cov", pairs.window_of_pairs, pairs.covariance, **_TWO)
_CORR = _named("rolling_corr", pairs.window_of_pairs, pairs.correlation, **_TWO)
_ROLLING = Rules("rolling", ("xs",), takes_tuples=True, windowed=True, gaps="fill")


@public.of_x
def rolling_sum(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The sum of each window. NaN is skipped, and inf affects only the windows that hold it.

    >>> us.rolling_sum([1, np.inf, 1, 1, 1], 2)
    array([nan, inf, inf,  2.,  2.])
    >>> us.rolling_sum([1, 2, 4, 8], 10, times=[0, 5, 12, 60])
    array([1, 3, 6, 8])

    Args:
        x: The items. Integers stay exact where no NaN can arise, and are float64 otherwise.
        window: How many items a window covers, or what span of `times`, such as "5min". It ends at
            its own item.
        axis: The axis to run along, if there are several.
        min_periods: Give NaN where there are fewer values than this. The default is `window`, or
            with `times` it is 1.
        center: Centre each window on its item.
        valid: Return only the whole windows.
        closed: Which ends a window includes: "right" (its own item), "left" (the far end), "both"
            or "neither".
        reverse: The same as flip, roll, flip: each window starts at its item and looks ahead.
        times: The time of each item: a datetime, a timedelta or a number. Times must not
            decrease within a group or a segment.
        reset: Booleans; no window reaches back past a `True`, or forward to one.
        segments: A label for each item along the axis; a window keeps to its run of equal labels.
        by: As for `scan`; a window holds only the items of its own group.
        out: Where to write the result. It may be the input, or overlap it.
        backend: Where to compute: cpu, cuda, webgpu, webgl, wasm or reference. The default is where
            the data is.
    """
    return Call(*_SUM, **locals())


@public.of_x
def rolling_mean(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The mean of each window. The options are those of `rolling_sum`.

    >>> us.rolling_mean([1e18, 1, 3, 5], 2).tolist()
    [nan, 5e+17, 2.0, 4.0]
    """
    return Call(*_MEAN, **locals())


@public.of_x
def rolling_min(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The least value in each window. The options are those of `rolling_sum`.

    >>> us.rolling_min([4, 6, 1, 5, 7], 2, valid=True)
    array([4, 1, 1, 5])
    """
    return Call(*_MIN, **locals())


@public.of_x
def rolling_max(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The greatest value in each window. The options are those of `rolling_sum`.

    >>> us.rolling_max([4, 6, 1, 5, 2], 3, center=True, min_periods=1)
    array([6, 6, 6, 5, 5])
    """
    return Call(*_MAX, **locals())


@public.of_x
def rolling_var(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    ddof: float = 1,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The variance of each window, NaN unless it has more than `ddof` values.

    The other options are those of `rolling_sum`.

    >>> us.rolling_var([1e18, 1, 3, 3], 2)[2:]
    array([2., 0.])

    Args:
        ddof: A variance divides by the number of values less this, which is 1 by default.
    """
    return with_ddof(*_VAR, **locals())


@public.of_x
def rolling_std(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    ddof: float = 1,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The square root of `rolling_var`.

    >>> us.rolling_std([1, 3, 7], 2, ddof=0)
    array([nan,  1.,  2.])
    """
    return with_ddof(*_STD, **locals())


@public.of_x
def rolling_argmax(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The position on the axis of each window's greatest value, or -1 if it has too few.

    A tie goes to the one met last. The options are those of `rolling_sum`.

    >>> us.rolling_argmax([4, 6, 1, 1, np.nan], 2)
    array([-1,  1,  1,  3, -1])
    """
    return Call(*_ARGMAX, **locals())


@public.of_x
def rolling_argmin(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The position of each window's least value, by the rules of `rolling_argmax`.

    >>> us.rolling_argmin([4, 6, 1, 5], 2, min_periods=1)
    array([0, 0, 2, 2])
    """
    return Call(*_ARGMIN, **locals())


@public.of_x_y
def rolling_cov(
    x: ArrayLike,
    y: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    ddof: float = 1,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The covariance of each window's pairs that have both values.

    `x` and `y` broadcast together. The options are those of `rolling_var`.

    >>> us.rolling_cov([1, 3, 7], [2, 4, 0], 2)
    array([nan,  2., -8.])
    """
    return _of_two(*_COV, **locals())


@public.of_x_y
def rolling_corr(
    x: ArrayLike,
    y: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The correlation of the pairs of `rolling_cov`: within [-1, 1], or NaN if one is constant.

    >>> us.rolling_corr([1, 3, 7, 9], [2, 4, 0, 0], 2).round(9)
    array([nan,  1., -1., nan])
    """
    return _of_two(*_CORR, **locals())


@public.of_op_xs
def rolling(
    op: Operator | Function,
    xs: Any,
    window: Length,
    axis: Axis = None,
    *,
    min_periods: int = 1,
    valid: bool = False,
    closed: Closed = "right",
    reverse: bool = False,
    times: Any = None,
    check: bool = True,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """`y[i] = op(xs[i - window + 1], ..., xs[i])`, for any associative `op`.

    The first windows are partial, or left out with `valid=True`. One of fewer than `min_periods`
    items gives NaN, so integers become float64 if any can be. `op`, `xs` and `check` are as for
    `scan`, and the other options as for `rolling_sum`.

    >>> us.rolling(np.gcd, [12, 18, 27, 5], 2)
    array([12,  6,  9,  1])
    """
    return of_xs(_ROLLING, **locals())
