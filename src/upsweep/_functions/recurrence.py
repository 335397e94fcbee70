"""First-order linear recurrences."""

import math
from typing import Any

from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._calls.checks import as_flag, as_real
from upsweep._core import builtin, statistics, symbols
from upsweep._functions.entry import public

_RECURRENCE = Rules("linear_recurrence", ("a", "b"), takes_tuples=True, weak_numbers=True)
_EWMA = Rules("ewma", gaps="nan", skips_nan=True)


def _of_pair(a: Any, b: Any, initial: Any, **options: Any) -> Call:
    state = None if initial is None else (1, initial)
    return Call(_RECURRENCE, builtin.recurrence, (a, b), initial=state, **options)


def _alpha(alpha: float | None, span: float | None, halflife: float | None) -> float:
    if sum(value is not None for value in (alpha, span, halflife)) != 1:
        raise ValueError("pass exactly one of alpha, span and halflife")
    if span is not None:
        if (given := as_real(span, "span")) < 1:
            raise ValueError(f"span must be at least 1, not {span}")
        return 2 / (given + 1)
    if halflife is not None:
        if (given := as_real(halflife, "halflife")) <= 0:
            raise ValueError(f"halflife must be more than 0, not {halflife}")
        decayed: float = symbols.expm1(-math.log(2) / given)
        return -decayed
    if not 0 < (given := as_real(alpha, "alpha")) <= 1:
        raise ValueError(f"alpha must be more than 0 and at most 1, not {alpha}")
    return given


def _of_smoothing(alpha: Any, span: Any, halflife: Any, adjust: Any, **options: Any) -> Call:
    op = statistics.adjusted_ewma if as_flag(adjust, "adjust") else statistics.recursive_ewma
    alpha = _alpha(alpha, span, halflife)
    return Call(_EWMA, op, numbers=(1 - alpha, alpha), **options)


@public
def linear_recurrence(
    a: ArrayLike,
    b: ArrayLike,
    axis: int | None = None,
    *,
    initial: ArrayLike | None = None,
    reverse: bool = False,
    reset: ArrayLike | None = None,
    segments: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """`h[t] = a[t] * h[t - 1] + b[t]`, where `h[-1]` is `initial`. `a` and `b` broadcast.

    With no `initial`, and at a reset, `h[t]` is `b[t]`. Floats are computed in float64, and a
    recurrence that grows is no less accurate than in a loop. The options are those of `scan`.

    >>> us.linear_recurrence([5, 2, 3, 4], [1, 1, 1, 1])
    array([ 1,  3, 10, 41])
    """
    return _of_pair(**locals())


@public
def ewma(
    x: ArrayLike,
    axis: int | None = None,
    *,
    alpha: float | None = None,
    span: float | None = None,
    halflife: float | None = None,
    adjust: bool = True,
    reset: ArrayLike | None = None,
    segments: Any = None,
    backend: str | None = None,
) -> Call:
    """The exponentially weighted mean, as pandas' `ewm(...).mean()` gives it.

    Pass one of `alpha`, `span` and `halflife`. As in pandas, NaN and inf are gaps: the mean stands
    still there, while the older values go on fading.

    >>> us.ewma([4, 8, np.nan], alpha=0.25, adjust=False)
    array([4., 5., 5.])
    """
    return _of_smoothing(**locals())
