"""Filling gaps with the last value."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._calls.checks import as_integer
from upsweep._core import statistics
from upsweep._functions import public
from upsweep._functions.entry import Axis

__all__ = ["ffill"]

_FFILL = Rules("ffill", gaps="fill", skips_nan=True, selects=True)
_FFILL_NEARBY = replace(_FFILL, windowed=True)


def _of_limit(limit: int | None, **options: Any) -> Call:
    if limit is None:
        return Call(_FFILL, statistics.last_value, **options)
    window = as_integer(limit, "limit", least=0) + 1
    return Call(_FFILL_NEARBY, statistics.last_value, window=window, min_periods=1, **options)


@public.of_x
def ffill(
    x: ArrayLike,
    axis: Axis = None,
    *,
    limit: int | None = None,
    reverse: bool = False,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """Each NaN or NaT replaced by the last value before it, if there is one.

    In a Series or a frame, text and categories are filled too.

    >>> us.ffill([np.nan, 1, np.nan, np.nan, 3], limit=1)
    array([nan,  1.,  1., nan,  3.])

    Args:
        limit: Fill at most this many in a row.
    """
    return _of_limit(**locals())
