"""sin and cos."""

import math

from upsweep._codegen.elementary.formats import DOUBLE
from upsweep._codegen.elementary.polynomials import economized, polynomial
from upsweep._core.expr import F32, F64, U64, Expr, apply, select

# An operation on (ordinary, huge, x). It is `ordinary`, but where `huge` holds it is the C
# library's function of x, which its detail names.
UNLESS_HUGE = "unless huge"
_HUGE = 2.0**22

# These sum to pi / 2. The first three end at 2**-30, 2**-53 and 2**-85, so their multiples by an
# integer below `_HUGE` are exact, and so is what the first two leave of x.
_QUARTER_TURN = [
    float.fromhex(piece)
    for piece in ("0x1.921fb544p+0", "0x1.0b462p-34", "-0x1.cb3b399cp-55", "-0x1.747f23e32ed7p-87")
]

# sin(r) / r and cos(r), as series in r**2.
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(13)]
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(13)]
_REACH = 0.617  # a little over (pi / 4)**2
_SINE_TAIL = economized(_SINE[1:], 7, 0, _REACH)
_COSINE_TAIL = economized(_COSINE[2:], 6, 0, _REACH)
_SINGLE_SINE = economized(_SINE, 5, 0, 4 * _REACH)


def _single(x: Expr, quarters: int) -> Expr:
    """For a float32. In float64, one polynomial over half a turn has bits to spare."""
    wide = x.cast(F64)
    if quarters:
        shifted = apply("muladd", wide, 1 / math.pi, 0.5) + DOUBLE.rounder
        k = shifted - DOUBLE.rounder - 0.5
    else:
        shifted = apply("muladd", wide, 1 / math.pi, DOUBLE.rounder)
        k = shifted - DOUBLE.rounder
    first, *others = _QUARTER_TURN
    r = apply("muladd", k, -2 * math.fsum(others), apply("muladd", k, -2 * first, wide))
    sine = r * polynomial(r * r, _SINGLE_SINE)
    return (sine.bitcast(U64) ^ (shifted.bitcast(U64) << 63)).bitcast(F64).cast(F32)


def _double(x: Expr, quarters: int) -> Expr:
    """x = k * pi / 2 + r + low, where |r| <= pi / 4 and `low` is what rounding r lost."""
    shifted = apply("muladd", x, 2 / math.pi, DOUBLE.rounder)
    k = shifted - DOUBLE.rounder
    first, second, third, fourth = _QUARTER_TURN
    exact = apply("muladd", k, -second, apply("muladd", k, -first, x))
    r = apply("muladd", k, -third, exact)
    low = apply("muladd", k, -fourth, apply("muladd", k, -third, exact - r))

    square = r * r
    sine = r + apply("muladd", r * square, polynomial(square, _SINE_TAIL), low)
    rest = apply("muladd", square * square, polynomial(square, _COSINE_TAIL), -r * low)
    cosine = apply("muladd", square, -0.5, rest) + 1

    quadrant = shifted.bitcast(U64) + quarters
    unsigned = select((quadrant & 1).eq(0), sine, cosine)
    signed = (unsigned.bitcast(U64) ^ (quadrant >> 1 << 63)).bitcast(F64)
    return signed if quarters else select(x.eq(0), x, signed)


def _sine(name: str, x: Expr, quarters: int) -> Expr:
    """sin(x + quarters * pi / 2), for no quarter or one."""
    ordinary = _single(x, quarters) if x.dtype == F32 else _double(x, quarters)
    return Expr(UNLESS_HUGE, x.dtype, (ordinary, abs(x) > _HUGE, x), name)


def sin(x: Expr) -> Expr:
    return _sine("sin", x, 0)


def cos(x: Expr) -> Expr:
    return _sine("cos", x, 1)
