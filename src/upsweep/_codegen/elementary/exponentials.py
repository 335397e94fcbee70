"""exp, and the functions that are made from it."""

import math

from upsweep._codegen.elementary.formats import DOUBLE, FORMATS
from upsweep._codegen.elementary.polynomials import economized, horner, polynomial
from upsweep._core.expr import F32, F64, Expr, apply, select

_TAYLOR = [1 / math.factorial(n) for n in range(20)]
_REACH = 0.3467  # a little over log(2) / 2

# These are of (exp(r) - 1 - r) / r**2.
_EXP_TAIL = {F32: economized(_TAYLOR[2:], 5, -_REACH, _REACH), F64: _TAYLOR[2:14]}

# Past these, exp is 0 or inf.
_EXP_RANGE = {F32: (-120, 89), F64: (-746, 710)}


def _clamped(x: Expr, low: float, high: float) -> Expr:
    """NaN stays NaN."""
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


def rough_exp(x: Expr) -> Expr:
    x = select(x < -150, -150, x)
    k, shifted = _doublings(x, DOUBLE.bias)
    r = apply("muladd", k, -math.log(2), x)
    return polynomial(r, _TAYLOR[:9]) * DOUBLE.power_of_two(shifted)
