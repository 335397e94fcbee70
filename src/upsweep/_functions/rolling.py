"""Rolling windows, in time that does not grow with the window and with nothing subtracted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._core import builtin, statistics
from upsweep._core.operator import Function, Operator
from upsweep._core.statistics import Statistic
from upsweep._functions.entry import public
from upsweep._functions.generic import of_xs
from upsweep._functions.moments import with_ddof


def _named(name: str, make: Callable[..., Statistic], *details: Any) -> tuple[Rules, Statistic]:
    return Rules(name, windowed=True, gaps="nan", skips_nan=True), make(name, *details)


_SUM = _named("rolling_sum", statistics.window_sum)
_MEAN = _named("rolling_mean", statistics.window_mean)
_MIN = _named("rolling_min", statistics.window_extreme, builtin.minimum, np.less)
_MAX = _named("rolling_max", statistics.window_extreme, builtin.maximum, np.greater)
_VAR = _named("rolling_var", statistics.window_spread)
_STD = _named("rolling_std", statistics.window_spread, np.sqrt)
_ROLLING = Rules("rolling", ("xs",), takes_tuples=True, windowed=True, gaps="fill")


@public
def rolling_sum(
    x: ArrayLike,
    window: int,
    axis: int | None = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The sum of each window. NaN is skipped, and inf affects only the windows that hold it.

    >>> us.rolling_sum([1, np.inf, 1, 1, 1], 2)
    array([nan, inf, inf,  2.,  2.])

    Args:
        x: The items. Integers stay exact where no NaN can arise, and are float64 otherwise.
        window: How many items a window covers. It ends at its own item.
        axis: The axis to run along. It may be left out if there is only one.
        min_periods: A window with fewer values gives NaN. The default is `window`.
        center: Centre each window on its item.
        valid: Return only the whole windows.
        reset: Booleans; no window reaches back past a `True`, or forward to one.
        segments: A label for each item along the axis; a window keeps to its run of equal labels.
        out: Where to write the result. It may be the input, or overlap it.
        backend: The back end to run on, or None for where the data is.
    """
    return Call(*_SUM, **locals())


@public
def rolling_mean(
    x: ArrayLike,
    window: int,
    axis: int | None = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The mean of each window. The options are those of `rolling_sum`.

    >>> us.rolling_mean([1e18, 1, 3, 5], 2).tolist()
    [nan, 5e+17, 2.0, 4.0]
    """
    return Call(*_MEAN, **locals())


@public
def rolling_min(
    x: ArrayLike,
    window: int,
    axis: int | None = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The least value in each window. The options are those of `rolling_sum`.

    >>> us.rolling_min([4, 6, 1, 5, 7], 2, valid=True)
    array([4, 1, 1, 5])
    """
    return Call(*_MIN, **locals())


@public
def rolling_max(
    x: ArrayLike,
    window: int,
    axis: int | None = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The greatest value in each window. The options are those of `rolling_sum`.

    >>> us.rolling_max([4, 6, 1, 5, 2], 3, center=True, min_periods=1)
    array([6, 6, 6, 5, 5])
    """
    return Call(*_MAX, **locals())


@public
def rolling_var(
    x: ArrayLike,
    window: int,
    axis: int | None = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    ddof: float = 1,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The variance of each window, NaN unless it has more than `ddof` values.

    The other options are those of `rolling_sum`.

    >>> us.rolling_var([1e18, 1, 3, 3], 2)[2:]
    array([2., 0.])
    """
    return with_ddof(*_VAR, **locals())


@public
def rolling_std(
    x: ArrayLike,
    window: int,
    axis: int | None = None,
    *,
    min_periods: int | None = None,
    center: bool = False,
    valid: bool = False,
    ddof: float = 1,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The square root of `rolling_var`.

    >>> us.rolling_std([1, 3, 7], 2, ddof=0)
    array([nan,  1.,  2.])
    """
    return with_ddof(*_STD, **locals())


@public
def rolling(
    op: Operator | Function,
    xs: Any,
    window: int,
    axis: int | None = None,
    *,
    valid: bool = False,
    check: bool = True,
    reset: ArrayLike | None = None,
    segments: Any = None,
    backend: str | None = None,
) -> Call:
    """`y[i] = op(xs[i - window + 1], ..., xs[i])`, for any associative `op`.

    The first windows are partial, or left out with `valid=True`. `op`, `xs` and `check` are as for
    `scan`.

    >>> us.rolling(np.gcd, [12, 18, 27, 5], 2)
    array([12,  6,  9,  1])
    """
    return of_xs(_ROLLING, **locals())
