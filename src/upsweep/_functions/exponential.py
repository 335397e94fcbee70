"""Exponentially weighted means and spreads."""

import math
from typing import Any

from numpy.typing import ArrayLike

from upsweep._calls import durations, operators
from upsweep._calls.call import Call, Rules
from upsweep._calls.checks import as_flag, as_integer, as_real
from upsweep._calls.durations import Length
from upsweep._core import symbols
from upsweep._core.exponential import Smoothing
from upsweep._functions import public
from upsweep._functions.entry import Axis

__all__ = ["ewma", "ewmstd", "ewmvar"]

_EWMA, _EWMVAR, _EWMSTD = (
    Rules(name, gaps="nan", skips_nan=True) for name in ("ewma", "ewmvar", "ewmstd")
)


def _alpha(alpha: Any, span: Any, halflife: Any, com: Any) -> float:
    if span is not None:
        if (given := as_real(span, "span")) < 1:
            raise ValueError(f"span must be at least 1, not {span}")
        return 2 / (given + 1)
    if com is not None:
        if (given := as_real(com, "com")) < 0:
            raise ValueError(f"com must be at least 0, not {com}")
        return 1 / (given + 1)
    if halflife is not None:
        if (given := as_real(halflife, "halflife")) <= 0:
            raise ValueError(f"halflife must be more than 0, not {halflife}")
        decayed: float = symbols.expm1(-math.log(2) / given)
        return -decayed
    if not 0 < (given := as_real(alpha, "alpha")) <= 1:
        raise ValueError(f"alpha must be more than 0 and at most 1, not {alpha}")
    return given


def _smoothed(rules: Rules, root: bool = False, **options: Any) -> Call:
    rates = {name: options.pop(name) for name in ("alpha", "span", "halflife", "com")}
    if sum(rate is not None for rate in rates.values()) != 1:
        raise ValueError("pass exactly one of alpha, span, halflife and com")
    halflife, has_times = rates["halflife"], options["times"] is not None
    if has_times and halflife is None:
        raise ValueError("times goes only with halflife, which is then a span of them")
    in_time = has_times or durations.is_duration(halflife)
    alpha = 1.0 if in_time else _alpha(**rates)
    fewest = operators.capped(as_integer(options.pop("min_periods"), "min_periods", least=0))
    adjust, ignore_na = (as_flag(options.pop(name), name) for name in ("adjust", "ignore_na"))
    bias = as_flag(options.pop("bias"), "bias") if "bias" in options else None
    op = Smoothing(rules.name, adjust, ignore_na, bool(fewest > 1), bias, root)
    window = halflife if in_time else None
    return Call(rules, op, numbers=(1 - alpha, alpha, fewest), window=window, **options)


@public.of_x
def ewma(
    x: ArrayLike,
    axis: Axis = None,
    *,
    alpha: float | None = None,
    span: float | None = None,
    halflife: Length | None = None,
    com: float | None = None,
    adjust: bool = True,
    min_periods: int = 0,
    ignore_na: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The exponentially weighted mean, as pandas' `ewm(...).mean()` gives it.

    Pass one of `alpha`, `span`, `halflife` and `com`. As in pandas, NaN and inf are skipped: the
    mean stands still there, while the older values go on fading.

    >>> us.ewma([4, 8, np.nan], alpha=0.25, adjust=False)
    array([4., 5., 5.])
    >>> us.ewma([4, 8, 0], halflife=10, times=[0, 10, 30], adjust=False)
    array([4. , 6. , 1.5])

    Args:
        x: The items.
        axis: The axis to run along, if there are several.
        alpha: The share of their weight that earlier items lose at each step.
        span: Sets `alpha` to `2 / (span + 1)`.
        halflife: A weight halves over this many items, or over this span of `times`.
        com: Sets `alpha` to `1 / (com + 1)`.
        adjust: Give the first value no extra weight, as pandas does by default. Otherwise each mean
            is a step from the one before, by `alpha`, or by all that has faded since then.
        min_periods: Outputs are NaN until there are this many values.
        ignore_na: Keep the weights as they are at a NaN.
        times: The time of each item along the axis, as for `rolling_sum`.
        reset: As for `scan`, and so are `segments`, `by` and `backend`.
    """
    return _smoothed(_EWMA, **locals())


@public.of_x
def ewmvar(
    x: ArrayLike,
    axis: Axis = None,
    *,
    alpha: float | None = None,
    span: float | None = None,
    halflife: Length | None = None,
    com: float | None = None,
    adjust: bool = True,
    min_periods: int = 0,
    ignore_na: bool = False,
    bias: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The variance with the weights and options of `ewma`. A large mean costs it no accuracy.

    >>> us.ewmvar(np.array([1, 3, 3]) + 1e9, alpha=0.5, bias=True).round(3)
    array([0.   , 0.889, 0.49 ])

    Args:
        bias: Leave out the correction for a small sample. Otherwise one value gives NaN.
    """
    return _smoothed(_EWMVAR, **locals())


@public.of_x
def ewmstd(
    x: ArrayLike,
    axis: Axis = None,
    *,
    alpha: float | None = None,
    span: float | None = None,
    halflife: Length | None = None,
    com: float | None = None,
    adjust: bool = True,
    min_periods: int = 0,
    ignore_na: bool = False,
    bias: bool = False,
    times: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The square root of `ewmvar`.

    >>> us.ewmstd([1, 3], alpha=0.5, adjust=False, bias=True)
    array([0., 1.])
    """
    return _smoothed(_EWMSTD, root=True, **locals())
