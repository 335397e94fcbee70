"""exp, and the functions that are made from it."""

import math

from upsweep._codegen.elementary.formats import DOUBLE, FORMATS, sum_and_error
from upsweep._codegen.elementary.polynomials import economized, horner, polynomial
from upsweep._core.expr import F32, F64, Expr, apply, const, select


def _tanh_series(count: int) -> list[float]:
    """tanh(x) / x as a series in x**2, from tanh' = 1 - tanh**2."""
    series = [1.0]
    for n in range(1, count):
        square = math.fsum(a * b for a, b in zip(series, reversed(series), strict=True))
        series.append(-square / (2 * n + 1))
    return series


_TAYLOR = [1 / math.factorial(n) for n in range(20)]
_REACH = 0.3467  # a little over log(2) / 2

# These are of (exp(r) - 1 - r) / r**2. Where the 1 cancels, float32 needs another term.
_EXP_TAIL = {F32: economized(_TAYLOR[2:], 5, -_REACH, _REACH), F64: _TAYLOR[2:14]}
_EXPM1_TAIL = {F32: economized(_TAYLOR[2:], 6, -_REACH, _REACH), F64: _TAYLOR[2:14]}

_SMALL_TANH = 0.625  # from here on, 1 - 2 / (exp(2 * x) + 1) cancels too little to matter
_TANH_TAIL = {
    dtype: economized(_tanh_series(26)[1:], count, 0, _SMALL_TANH * _SMALL_TANH)
    for dtype, count in ((F32, 5), (F64, 12))
}

# Past these, exp is 0 or inf.
_EXP_RANGE = {F32: (-120, 89), F64: (-746, 710)}
_NEGLIGIBLE = 40  # beside 1, exp(-40) is lost in either dtype


def _clamped(x: Expr, low: float, high: float) -> Expr:
    """`x` within the bounds. NaN stays NaN."""
    x = select(x < low, low, x)
    return select(x > high, high, x)


def _doublings(x: Expr, bias: int) -> tuple[Expr, Expr]:
    """The integer k nearest to x / log(2), and a float whose low bits are k + bias."""
    offset = FORMATS[x.dtype].rounder + bias
    shifted = apply("muladd", x, 1 / math.log(2), offset)
    return shifted - offset, shifted


def _remainder(x: Expr, k: Expr) -> Expr:
    form = FORMATS[x.dtype]
    return apply("muladd", k, -form.ln2_low, apply("muladd", k, -form.ln2_high, x))


def _small_exp(r: Expr) -> Expr:
    if r.dtype == F32:
        return horner(r, [1, 1, *_EXP_TAIL[F32]])
    return apply("muladd", polynomial(r, _EXP_TAIL[F64]), r * r, r) + 1


def _scaled(x: Expr, twice_biased: Expr) -> Expr:
    """x * 2**k, by two factors, as 2**k itself may be out of range where the result is not."""
    form = FORMATS[x.dtype]
    exponent = twice_biased.bitcast(form.unsigned)
    half = exponent >> 1
    return x * form.power_of_two(half) * form.power_of_two(exponent - half)


def exp(x: Expr) -> Expr:
    """exp(x) = 2**k * exp(r), where |r| <= log(2) / 2."""
    x = _clamped(x, *_EXP_RANGE[x.dtype])
    k, shifted = _doublings(x, 2 * FORMATS[x.dtype].bias)
    return _scaled(_small_exp(_remainder(x, k)), shifted)


def exp_of_sum(x: Expr, small: Expr) -> Expr:
    """exp(x + small), for a float64 x that is in range wherever `small` is not 0.

    Only the last sum rounds by much, so a power that float64 can hold, such as 3**4, is exact.
    """
    x = _clamped(x, *_EXP_RANGE[F64])
    k, shifted = _doublings(x, 2 * DOUBLE.bias)
    high, low = apply("muladd", k, -DOUBLE.ln2_high, x), apply("muladd", k, -DOUBLE.ln2_low, small)
    r = high + low
    linear, error = sum_and_error(const(1, F64), high)
    rest = apply("muladd", polynomial(r, _EXP_TAIL[F64]), r * r, low + error)
    return _scaled(linear + rest, shifted)


def exp_for_float32(x: Expr) -> Expr:
    """The exp of a float64, as a float32."""
    x = _clamped(x, *_EXP_RANGE[F32])
    k, shifted = _doublings(x, DOUBLE.bias)
    r = apply("muladd", k, -math.log(2), x)
    return (polynomial(r, [1, 1, *_EXP_TAIL[F32]]) * DOUBLE.power_of_two(shifted)).cast(F32)


def expm1(x: Expr) -> Expr:
    """2**k * exp(r) - 1. The terms that cancel are exact, and are summed before the rest."""
    form, bounded = FORMATS[x.dtype], _clamped(x, -_NEGLIGIBLE, _EXP_RANGE[x.dtype][1])
    k, shifted = _doublings(bounded, form.bias - 1)
    high, low = apply("muladd", k, -form.ln2_high, bounded), k * -form.ln2_low
    r = high + low
    rest = apply("muladd", polynomial(r, _EXPM1_TAIL[x.dtype]), r * r, low)
    half = form.power_of_two(shifted)  # 2**k itself may overflow where the result does not
    halved = apply("muladd", half, rest, apply("muladd", half, high, half - 0.5))
    return select(abs(x) < 2.0**-60, x, halved + halved)


def tanh(x: Expr) -> Expr:
    form, size = FORMATS[x.dtype], abs(x)
    near = apply("muladd", polynomial(x * x, _TANH_TAIL[x.dtype]) * (x * x), size, size)
    doubled = select(size > _NEGLIGIBLE / 2, _NEGLIGIBLE / 2, size) * 2
    k, shifted = _doublings(doubled, form.bias)
    far = 1 - 2 / apply("muladd", _small_exp(_remainder(doubled, k)), form.power_of_two(shifted), 1)
    return apply("copysign", select(size < _SMALL_TANH, near, far), x)


def rough_exp(x: Expr) -> Expr:
    x = select(x < -150, -150, x)
    k, shifted = _doublings(x, DOUBLE.bias)
    r = apply("muladd", k, -math.log(2), x)
    return polynomial(r, _TAYLOR[:9]) * DOUBLE.power_of_two(shifted)
