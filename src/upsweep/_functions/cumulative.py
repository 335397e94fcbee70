"""Running totals, products, extremes and the positions of extremes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._core import builtin, statistics
from upsweep._functions import public
from upsweep._functions.entry import Axis

__all__ = ["cumargmax", "cumargmin", "cummax", "cummin", "cumprod", "cumsum", "logcumsumexp"]

_CUMSUM = Rules("cumsum", flattens=True, widens="sum")
_CUMPROD = Rules("cumprod", flattens=True, widens="product")
_CUMMAX, _CUMMIN = Rules("cummax", needs_value=True), Rules("cummin", needs_value=True)
_LOGCUMSUMEXP = Rules("logcumsumexp")
_CUMARGMAX, _ARGMAX = Rules("cumargmax"), statistics.position("cumargmax", np.greater)
_CUMARGMIN, _ARGMIN = Rules("cumargmin"), statistics.position("cumargmin", np.less)


@public.of_x
def cumsum(
    x: ArrayLike,
    axis: Axis = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    initial: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    skipna: bool | None = None,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The running total: `y[i] = x[0] + ... + x[i]`. The options are those of `scan`.

    Floats are added up in float64, and a sum of non-negative items never decreases. As in NumPy,
    bool and small integers give 64 bits, and with no `axis` the input is flattened.

    >>> us.cumsum([1, 2, 3, 4])
    array([ 1,  3,  6, 10])
    >>> us.cumsum([1, 2, 3, 4], exclusive=True, reverse=True)
    array([9, 7, 4, 0])
    """
    return Call(_CUMSUM, builtin.add, **locals())


@public.of_x
def cumprod(
    x: ArrayLike,
    axis: Axis = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    initial: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    skipna: bool | None = None,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The running product: `y[i] = x[0] * ... * x[i]`. The options are those of `scan`.

    It gives no NaN, inf or zero that a plain loop in float64 would not. Dtypes and `axis=None` are
    as for `cumsum`.

    >>> us.cumprod([0, 1, 1e200, 1e200])
    array([0., 0., 0., 0.])
    """
    return Call(_CUMPROD, builtin.mul, **locals())


@public.of_x
def cummax(
    x: ArrayLike,
    axis: Axis = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    initial: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    skipna: bool | None = None,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The greatest item so far. NaN spreads unless it is skipped. The options are those of `scan`.

    >>> us.cummax([4, np.nan, 9, 2], skipna=True)
    array([4., 4., 9., 9.])
    """
    return Call(_CUMMAX, builtin.maximum, **locals())


@public.of_x
def cummin(
    x: ArrayLike,
    axis: Axis = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    initial: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    skipna: bool | None = None,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The least item so far. NaN spreads unless it is skipped. The options are those of `scan`.

    >>> us.cummin([4, 6, 1, 2])
    array([4, 4, 1, 1])
    """
    return Call(_CUMMIN, builtin.minimum, **locals())


@public.of_x
def logcumsumexp(
    x: ArrayLike,
    axis: Axis = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    initial: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    skipna: bool | None = None,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """`y[i] = log(exp(x[0]) + ... + exp(x[i]))`, without overflow. The options are those of `scan`.

    >>> us.logcumsumexp([-np.inf, 1000, 1000])
    array([         -inf, 1000.        , 1000.69314718])
    """
    if isinstance(initial, tuple):  # values for the rows, and not the operator's own state
        initial = list(initial)
    return Call(_LOGCUMSUMEXP, builtin.logaddexp, **locals())


@public.of_x
def cumargmax(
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
    """The position of the greatest item so far, counted from the start of the axis.

    A tie goes to the one met last. NaN beats every value unless it is skipped, and then the
    position is -1 until there is a value.

    >>> us.cumargmax([2, 2, 1, 5])
    array([0, 1, 1, 3])
    """
    return Call(_CUMARGMAX, _ARGMAX, **locals())


@public.of_x
def cumargmin(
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
    """The position of the least item so far, by the rules of `cumargmax`.

    >>> us.cumargmin([np.nan, 3, 4, 1], skipna=True)
    array([-1,  1,  1,  3])
    """
    return Call(_CUMARGMIN, _ARGMIN, **locals())
