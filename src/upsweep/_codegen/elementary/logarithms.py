"""log and log1p, and the logarithms with extra precision that a power needs."""

import math

from upsweep._codegen.elementary.formats import DOUBLE, FORMATS, sum_and_error
from upsweep._codegen.elementary.polynomials import economized, horner, polynomial
from upsweep._core.expr import F32, F64, Expr, apply, select

# 2 * atanh(s) / s as a series in s**2. With s = f / (2 + f), 2 * atanh(s) is log(1 + f).
_ATANH = [2 / n for n in range(1, 33, 2)]
_REACH = 0.0295  # of s**2, where sqrt(1/2) <= 1 + f <= sqrt(2)
_SINGLE_TAIL = economized(_ATANH[1:], 3, 0, _REACH)
_WIDENED_SERIES = economized(_ATANH, 5, 0, _REACH)
_PAIRED_TAIL = economized(_ATANH[2:], 8, 0, _REACH)


def _split(x: Expr) -> tuple[Expr, Expr]:
    """(e + bias, m) with x = 2**e * m and sqrt(1/2) <= m < sqrt(2), for a normal positive x."""
    form = FORMATS[x.dtype]
    least = form.bits(math.sqrt(0.5))
    bits = x.bitcast(form.unsigned) + (form.bits(1.0) - least)
    mantissa = (bits & (2**form.fraction_bits - 1)) + least
    return bits >> form.fraction_bits, mantissa.bitcast(x.dtype)


def _exponent(biased: Expr) -> Expr:
    form = FORMATS[F32 if biased.dtype.itemsize == 4 else F64]
    return (biased + form.bits(form.rounder)).bitcast(form.dtype) - (form.rounder + form.bias)


def _parts(x: Expr) -> tuple[Expr, Expr]:
    """(e, m) as `_split` finds them, for a subnormal x too."""
    form = FORMATS[x.dtype]
    subnormal, lift = x < 2.0 ** (1 - form.bias), form.fraction_bits + 2
    biased, mantissa = _split(select(subnormal, x * 2.0**lift, x))
    return _exponent(select(subnormal, biased - lift, biased)), mantissa


def _log_of_parts(e: Expr, f: Expr) -> Expr:
    """log(2**e * (1 + f))."""
    form, s = FORMATS[f.dtype], f / (f + 2)
    tail = horner(s * s, _SINGLE_TAIL) if f.dtype == F32 else polynomial(s * s, _ATANH[1:11])
    small = apply("muladd", s, apply("muladd", s * s, tail, -f), e * form.ln2_low)
    return apply("muladd", e, form.ln2_high, f + small)


def with_log_limits(x: Expr, ordinary: Expr) -> Expr:
    at_edge = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), ordinary, at_edge)


def log(x: Expr) -> Expr:
    e, mantissa = _parts(x)
    return with_log_limits(x, _log_of_parts(e, mantissa - 1))


def log1p(x: Expr) -> Expr:
    form, rounded = FORMATS[x.dtype], x + 1
    biased, mantissa = _split(rounded)
    lost = (x - (rounded - 1)) * form.power_of_two(2 * form.bias + 1 - biased) * 0.5
    ordinary = _log_of_parts(_exponent(biased), mantissa - 1 + lost)
    return select(x.eq(0), x, with_log_limits(rounded, ordinary))


def log_of_float32(x: Expr) -> Expr:
    """The log of a float32, as a float64 that is off by less than 2**-37 of itself."""
    biased, mantissa = _split(wide := x.cast(F64))
    s = (mantissa - 1) / (mantissa + 1)
    rest = s * polynomial(s * s, _WIDENED_SERIES)
    return with_log_limits(wide, apply("muladd", _exponent(biased), math.log(2), rest))


def log_as_pair(x: Expr) -> tuple[Expr, Expr]:
    """Two float64s whose sum is log(x) to about 2**-63 of itself, for a finite positive x.

    log(m) = 2 * atanh(s) + 2 * atanh(d), where s is (m - 1) / (m + 1) cut so short that its cube is
    exact, and d = (m - 1 - s * (m + 1)) / (m + 1 - s * (m - 1)) is tiny.
    """
    e, mantissa = _parts(x)
    f = mantissa - 1
    s, f_high = DOUBLE.leading(f / (f + 2), 17), DOUBLE.leading(f, 26)
    missed = apply("muladd", -s, f - f_high, apply("muladd", -s, f_high, f - (s + s)))
    d = missed / apply("muladd", -s, f, f + 2)

    cube = s * s * s
    cubic = cube * (2 / 3)
    cubic_error = apply("muladd", cubic, -0.5, cube - cubic) * (2 / 3)
    linear, first_error = sum_and_error(e * DOUBLE.ln2_high, s + s)
    high, second_error = sum_and_error(linear, cubic)

    errors = apply("muladd", e, DOUBLE.ln2_low, first_error + second_error + cubic_error)
    small = apply("muladd", d, apply("muladd", d * d, 2 / 3, 2), errors)
    tail = apply("muladd", polynomial(s * s, _PAIRED_TAIL[1:]), s * s, _PAIRED_TAIL[0])
    return high, apply("muladd", cube * (s * s), tail, small)


def rough_log1p(x: Expr) -> Expr:
    biased, mantissa = _split(x + 1)
    f = select(x > 0.4, mantissa - 1, x)
    s = f / (f + 2)
    return apply("muladd", _exponent(biased), math.log(2), s * polynomial(s * s, _ATANH[:6]))
