"""Running means and spreads.

Stored pickles look here for `cumargmax`, `cumargmin` and `ffill` too.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._calls.checks import as_real
from upsweep._core import means, statistics
from upsweep._functions import public
from upsweep._functions.cumulative import cumargmax, cumargmin  # noqa: F401
from upsweep._functions.entry import Axis
from upsweep._functions.filling import ffill  # noqa: F401

__all__ = ["cummean", "cumstd", "cumvar"]

_CUMMEAN = Rules("cummean", needs_value=True)
_CUMVAR, _VAR = Rules("cumvar", needs_value=True), statistics.spread("cumvar")
_CUMSTD, _STD = Rules("cumstd", needs_value=True), statistics.spread("cumstd", np.sqrt)


def with_ddof(rules: Rules, op: Any, ddof: float, **options: Any) -> Call:
    return Call(rules, op, numbers=(as_real(ddof, "ddof"),), **options)


@public.of_x
def cummean(
    x: ArrayLike,
    axis: Axis = None,
    *,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The mean of the items so far.

    >>> us.cummean([2, 4, 9])
    array([2., 3., 5.])
    """
    return Call(_CUMMEAN, means.running, **locals())


@public.of_x
def cumvar(
    x: ArrayLike,
    axis: Axis = None,
    *,
    ddof: float = 1,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The variance of the items so far, NaN up to `ddof` items. A large mean costs no accuracy.

    >>> us.cumvar(np.array([1, 3, 5]) + 1e9)
    array([nan,  2.,  4.])
    """
    return with_ddof(_CUMVAR, _VAR, **locals())


@public.of_x
def cumstd(
    x: ArrayLike,
    axis: Axis = None,
    *,
    ddof: float = 1,
    reverse: bool = False,
    skipna: bool | None = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The square root of `cumvar`.

    >>> us.cumstd([1, 3], ddof=0)
    array([0., 1.])
    """
    return with_ddof(_CUMSTD, _STD, **locals())
