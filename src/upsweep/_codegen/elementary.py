"""exp, log and half floats in plain arithmetic, so that they stay in vectors on any target."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from upsweep._core.expr import (
    F32,
    F64,
    ROUGH,
    U16,
    U32,
    U64,
    Expr,
    Exprs,
    apply,
    const,
    rewrite,
    select,
)

_LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # its multiples by any exponent are exact
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_INTEGER_IN_LOW_BITS = 1.5 * 2.0**52  # adding this rounds to an integer
_BIAS, _FRACTION_BITS = 1023, 52


def _bits(x: float) -> int:
    return int(np.float64(x).view(U64))


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Lowest power first. Odd and even terms are summed apart, which halves the latency."""

    def horner(terms: Sequence[float]) -> Expr:
        total = const(terms[-1], x.dtype)
        for term in reversed(terms[:-1]):
            total = apply("muladd", total, x * x, term)
        return total

    return apply("muladd", horner(coefficients[1::2]), x, horner(coefficients[::2]))


def _power_of_two(biased: Expr) -> Expr:
    return (biased << _FRACTION_BITS).bitcast(F64)


def _exp(x: Expr) -> Expr:
    """exp(x) = 2**k * exp(r), where |r| <= log(2) / 2."""
    x = select(x < -746, -746, x)
    x = select(x > 710, 710, x)
    offset = _INTEGER_IN_LOW_BITS + 2 * _BIAS
    shifted = apply("muladd", x, 1 / math.log(2), offset)
    k = shifted - offset
    r = apply("muladd", k, -_LN2_LOW, apply("muladd", k, -_LN2_HIGH, x))
    tail = polynomial(r, [1 / math.factorial(n) for n in range(2, 14)])
    # Two factors, as 2**k itself may be out of range where the result is not.
    exponent = shifted.bitcast(U64)
    half = exponent >> 1
    return (
        (apply("muladd", tail, r * r, r) + 1) * _power_of_two(half) * _power_of_two(exponent - half)
    )


def _rough_exp(x: Expr) -> Expr:
    x = select(x < -150, -150, x)
    offset = _INTEGER_IN_LOW_BITS + _BIAS
    shifted = apply("muladd", x, 1 / math.log(2), offset)
    r = apply("muladd", shifted - offset, -math.log(2), x)
    return polynomial(r, [1 / math.factorial(n) for n in range(9)]) * _power_of_two(
        shifted.bitcast(U64)
    )


def _split(x: Expr) -> tuple[Expr, Expr]:
    """(e + bias, m) with x = 2**e * m and sqrt(1/2) <= m < sqrt(2), for a normal positive x."""
    bits = x.bitcast(U64) + (_bits(1.0) - _bits(math.sqrt(0.5)))
    mantissa = (bits & (2**_FRACTION_BITS - 1)) + _bits(math.sqrt(0.5))
    return bits >> _FRACTION_BITS, mantissa.bitcast(F64)


def _exponent(biased: Expr) -> Expr:
    return (biased + _bits(_INTEGER_IN_LOW_BITS)).bitcast(F64) - (_INTEGER_IN_LOW_BITS + _BIAS)


def _log_of_parts(biased: Expr, f: Expr) -> Expr:
    """log(2**e * (1 + f)), by the series of 2 * atanh(s) with s = f / (2 + f)."""
    e, s = _exponent(biased), f / (f + 2)
    series = polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    small = apply("muladd", s, apply("muladd", s * s, series, -f), e * _LN2_LOW)
    return apply("muladd", e, _LN2_HIGH, f + small)


def with_log_limits(x: Expr, ordinary: Expr) -> Expr:
    at_edge = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), ordinary, at_edge)


def _log(x: Expr) -> Expr:
    subnormal = x < 2.0**-1022
    biased, mantissa = _split(select(subnormal, x * 2.0**54, x))
    return with_log_limits(x, _log_of_parts(select(subnormal, biased - 54, biased), mantissa - 1))


def _log1p(x: Expr) -> Expr:
    rounded = x + 1
    biased, mantissa = _split(rounded)
    lost = (x - (rounded - 1)) * _power_of_two(2 * _BIAS + 1 - biased) * 0.5
    return select(x.eq(0), x, with_log_limits(rounded, _log_of_parts(biased, mantissa - 1 + lost)))


def _rough_log1p(x: Expr) -> Expr:
    biased, mantissa = _split(x + 1)
    f = select(x > 0.4, mantissa - 1, x)
    s = f / (f + 2)
    series = polynomial(s * s, [2 / n for n in range(1, 13, 2)])
    return apply("muladd", _exponent(biased), math.log(2), s * series)


def _from_float16(half: Expr) -> Expr:
    magnitude = (half.cast(U32) & 0x7FFF) << 13
    normal = magnitude + (112 << 23)
    subnormal = ((normal + (1 << 23)).bitcast(F32) - 2.0**-14).bitcast(U32)
    finite = select(magnitude < 1 << 23, subnormal, normal)
    unsigned = select(magnitude >= 31 << 23, magnitude | 0x7F800000, finite)
    return (unsigned | (half.cast(U32) >> 15 << 31)).bitcast(F32)


def _round_away_bits(bits: Expr, count: int) -> Expr:
    """`bits >> count`, to the nearest, with ties to even."""
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def _to_float16(x: Expr) -> Expr:
    size = abs(x)
    normal = _round_away_bits(size.bitcast(U32) - (112 << 23), 13)
    subnormal = (size + 0.5).bitcast(U32) & 0x7FF  # the last bit of 0.5 is worth 2**-24
    finite = select(size < 2.0**-14, subnormal, normal)
    unsigned = select(size < 65520, finite, select(x.ne(x), 0x7E00, const(0x7C00, U32)))
    return (unsigned | (x.bitcast(U32) >> 31 << 15)).cast(U16)


def _is_multiple(position: Expr, size: Expr) -> Expr:
    """In floats, as vectors cannot divide integers."""
    x, n = position.cast(F64), size.cast(F64)
    return (apply("rint", x / n) * n).eq(x)


def _in_float64(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: function(x.cast(F64)).cast(x.dtype)


_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "scale": lambda a, b: select(a.eq(0) | b.eq(0), 0, a * b),
    "is_multiple": _is_multiple,
    "exp": _in_float64(_exp),
    "log": _in_float64(_log),
    "log1p": _in_float64(_log1p),
    "from_float16": _from_float16,
    "to_float16": _to_float16,
    "from_bfloat16": lambda half: (half.cast(U32) << 16).bitcast(F32),
    "to_bfloat16": lambda x: select(x.ne(x), 0x7FC0, _round_away_bits(x.bitcast(U32), 16)).cast(
        U16
    ),
}


_ROUGH_EXPANSIONS = {"exp": _rough_exp, "log1p": _rough_log1p}


def expanded(node: Expr) -> Expr:
    if node.detail == ROUGH:
        return _ROUGH_EXPANSIONS[node.op](*node.args)
    return _EXPANSIONS[node.op](*node.args) if node.op in _EXPANSIONS else node


@functools.lru_cache(64)
def expand(roots: Exprs) -> Exprs:
    return rewrite(roots, expanded)
