"""x ** y, with the special cases of C's `pow`."""

import math

from upsweep._codegen.elementary.exponentials import exp_for_float32, exp_of_sum
from upsweep._codegen.elementary.formats import DOUBLE, FORMATS
from upsweep._codegen.elementary.logarithms import log_as_pair, log_of_float32, with_log_limits
from upsweep._core.expr import F32, F64, Expr, apply, select


def _single(size: Expr, y: Expr) -> Expr:
    return exp_for_float32(y.cast(F64) * log_of_float32(size))


def _double(size: Expr, y: Expr) -> Expr:
    """exp magnifies the error of y * log(size) up to 745 times, so that is held in two floats."""
    high, low = log_as_pair(size)
    log_high, y_high = DOUBLE.leading(high + low, 26), DOUBLE.leading(y, 26)
    small = apply("muladd", y, high - log_high + low, (y - y_high) * log_high)
    rounded = y * with_log_limits(size, high + low)
    in_range = abs(rounded) < 750
    return exp_of_sum(select(in_range, y_high * log_high, rounded), select(in_range, small, 0))


def _is_whole(size: Expr) -> Expr:
    """Whether it is an integer, found without `rint`, which old x86 cores lack."""
    least_without_fraction = 2.0 ** FORMATS[size.dtype].fraction_bits
    rounded = size + least_without_fraction - least_without_fraction
    return rounded.eq(size) | (size >= least_without_fraction)


def power(x: Expr, y: Expr) -> Expr:
    size = _single(abs(x), y) if x.dtype == F32 else _double(abs(x), y)
    size = select(abs(x).eq(1) | y.eq(0), 1, size)
    whole = _is_whole(abs(y))
    signed = select(whole & ~_is_whole(abs(y) * 0.5), apply("copysign", size, x), size)
    return select((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)
