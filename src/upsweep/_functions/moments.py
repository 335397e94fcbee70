"""Running moments, positions of extremes, and filling gaps."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._calls.checks import as_integer, as_real
from upsweep._core import means, statistics
from upsweep._functions.entry import public

_CUMARGMAX, _ARGMAX = Rules("cumargmax"), statistics.position("cumargmax", np.greater)
_CUMARGMIN, _ARGMIN = Rules("cumargmin"), statistics.position("cumargmin", np.less)
_CUMMEAN = Rules("cummean", needs_value=True)
_CUMVAR, _VAR = Rules("cumvar", needs_value=True), statistics.spread("cumvar")
_CUMSTD, _STD = Rules("cumstd", needs_value=True), statistics.spread("cumstd", np.sqrt)
_FFILL = Rules("ffill", gaps="fill", skips_nan=True, selects=True)
_FFILL_NEARBY = replace(_FFILL, windowed=True)


def with_ddof(rules: Rules, op: Any, ddof: float, **options: Any) -> Call:
    return Call(rules, op, numbers=(as_real(ddof, "ddof"),), **options)


def _of_limit(limit: int | None, **options: Any) -> Call:
    if limit is None:
        return Call(_FFILL, statistics.last_value, **options)
    window = as_integer(limit, "limit", least=0) + 1
    return Call(_FFILL_NEARBY, statistics.last_value, window=window, min_periods=1, **options)


@public
def cumargmax(
    x: ArrayLike,
    axis: int | None = None,
    *,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: ArrayLike | None = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The position of the greatest item so far, counted from the start of the axis.

    A tie goes to the latest in scan order. NaN beats every value unless it is skipped, and then the
    position is -1 until there is a value.

    >>> us.cumargmax([2, 2, 1, 5])
    array([0, 1, 1, 3])
    """
    return Call(_CUMARGMAX, _ARGMAX, **locals())


@public
def cumargmin(
    x: ArrayLike,
    axis: int | None = None,
    *,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: ArrayLike | None = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The position of the least item so far, by the rules of `cumargmax`.

    >>> us.cumargmin([np.nan, 3, 4, 1], skipna=True)
    array([-1,  1,  1,  3])
    """
    return Call(_CUMARGMIN, _ARGMIN, **locals())


@public
def cummean(
    x: ArrayLike,
    axis: int | None = None,
    *,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: ArrayLike | None = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The mean of the items so far.

    >>> us.cummean([2, 4, 9])
    array([2., 3., 5.])
    """
    return Call(_CUMMEAN, means.running, **locals())


@public
def cumvar(
    x: ArrayLike,
    axis: int | None = None,
    *,
    ddof: float = 1,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: ArrayLike | None = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The variance of the items so far, by a stable merge. It is NaN up to `ddof` items.

    >>> us.cumvar(np.array([1, 3, 5]) + 1e9)
    array([nan,  2.,  4.])
    """
    return with_ddof(_CUMVAR, _VAR, **locals())


@public
def cumstd(
    x: ArrayLike,
    axis: int | None = None,
    *,
    ddof: float = 1,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: ArrayLike | None = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The square root of `cumvar`.

    >>> us.cumstd([1, 3], ddof=0)
    array([0., 1.])
    """
    return with_ddof(_CUMSTD, _STD, **locals())


@public
def ffill(
    x: ArrayLike,
    axis: int | None = None,
    *,
    limit: int | None = None,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """Each NaN or NaT replaced by the last value before it, if there is one.

    At most `limit` are filled in a row. In a Series or a frame, text and categories are filled too.

    >>> us.ffill([np.nan, 1, np.nan, np.nan, 3], limit=1)
    array([nan,  1.,  1., nan,  3.])
    """
    return _of_limit(**locals())
