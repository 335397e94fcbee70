"""The maths library in float32 arithmetic. A shader's own is rough, and vague about inf."""

import math
from collections.abc import Callable

from upsweep._codegen.elementary.logarithms import with_log_limits
from upsweep._codegen.elementary.polynomials import polynomial
from upsweep._codegen.rewrites.exponents import clamped, opaque
from upsweep._codegen.rewrites.floats import EXPONENTS
from upsweep._codegen.rewrites.iteration import fmod
from upsweep._core.expr import F32, I32, U32, Expr, apply, const, select, select_all

_LN2 = math.log(2)
_LN2_HIGH = 0.693359375  # its multiples by any exponent are exact
_QUARTER_TURN = (1.5703125, 4.837512969970703e-4, 7.549790126404332e-8)  # these sum to pi / 2
_ROOT_HALF_BITS, _ONE_BITS = 0x3F3504F3, 0x3F800000


def _copysign(size: Expr, sign: Expr) -> Expr:
    return ((size.bitcast(U32) & 0x7FFFFFFF) | (sign.bitcast(U32) & 0x80000000)).bitcast(F32)


def _is_negative(x: Expr) -> Expr:
    return x.bitcast(I32) < 0


def _sqrt(x: Expr) -> Expr:
    return select((x > 0) & (x < math.inf), apply("sqrt", x), select(x < 0, math.nan, x))


def _small_expm1(x: Expr) -> Expr:
    return polynomial(x, [1 / math.factorial(n) for n in range(2, 9)]) * (x * x) + x


def _times_exp(x: Expr, doublings: int) -> Expr:
    x = clamped(x, 110)
    k = apply("rint", x * (1 / _LN2))
    rest = opaque(x - k * _LN2_HIGH) - k * (_LN2 - _LN2_HIGH)
    return EXPONENTS.scaled(opaque(_small_expm1(rest)) + 1, k.cast(I32) + doublings)


def _exp(x: Expr) -> Expr:
    return _times_exp(x, 0)


def _exp2_of_sum(large: Expr, small: Expr) -> Expr:
    k = apply("rint", clamped(large + small, 200))
    rest = clamped(opaque(large - k) + small, 1)
    return EXPONENTS.scaled(opaque(_small_expm1(rest * _LN2)) + 1, k.cast(I32))


def _expm1(x: Expr) -> Expr:
    return select(abs(x) < 0.5, _small_expm1(x), opaque(_exp(x)) - 1)


def _log_parts(x: Expr, lost: Expr | float = 0) -> tuple[Expr, Expr]:
    """(e, log(m)) for x = 2**e * m, with m near 1. `x` was rounded by the fraction `lost`."""
    bits = x.bitcast(U32) + (_ONE_BITS - _ROOT_HALF_BITS)
    f = opaque(((bits & 0x7FFFFF) + _ROOT_HALF_BITS).bitcast(F32) - 1)
    s = f / (f + 2)
    series = polynomial(s * s, [2 / n for n in range(3, 11, 2)])
    return ((bits >> 23).cast(I32) - 127).cast(F32), f + opaque(s * (s * s * series - f) + lost)


def _log(x: Expr, base: float = math.e, lost: Expr | float = 0) -> Expr:
    exponent, rest = _log_parts(x, lost)
    return with_log_limits(x, exponent * math.log(2, base) + rest * (1 / math.log(base)))


def _log1p(x: Expr) -> Expr:
    rounded = opaque(x + 1)
    lost = select(x < 2.0**24, (x - opaque(rounded - 1)) / rounded, 0)
    return select(x.eq(0), x, _log(rounded, lost=lost))


def _power(x: Expr, y: Expr) -> Expr:
    exponent, rest = _log_parts(abs(x))
    bounded = clamped(y, 2.0**40)
    leading = (bounded.bitcast(U32) & 0xFFFFF000).bitcast(F32)  # times the exponent, it is exact
    small = opaque(bounded - leading) * exponent + bounded * (rest * (1 / _LN2))
    at_edge = select((abs(x) > 1) ^ (y < 0), const(math.inf, F32), 0)
    size = select(x.eq(0) | abs(x).eq(math.inf), at_edge, _exp2_of_sum(leading * exponent, small))
    whole, odd = apply("trunc", y).eq(y), apply("trunc", y * 0.5).ne(y * 0.5)
    signed = select(whole & odd & _is_negative(x), -size, size)
    undefined = x.ne(x) | y.ne(y) | ((x < 0) & (x > -math.inf) & ~whole)
    return select(x.eq(1) | y.eq(0), 1, select(undefined, math.nan, signed))


def _cbrt(x: Expr) -> Expr:
    guess = _exp(_log(abs(x)) * (1 / 3))
    root = guess + opaque(abs(x) / (guess * guess) - guess) * (1 / 3)
    return select((abs(x) > 0) & (abs(x) < math.inf), _copysign(root, x), x)


def hypot(x: Expr, y: Expr, sqrt: Callable[[Expr], Expr] = _sqrt) -> Expr:
    large, small = select_all(abs(x) > abs(y), (abs(x), abs(y)), (abs(y), abs(x)))
    ratio = select(small.eq(0), 0, small / large)
    infinite = abs(x).eq(math.inf) | abs(y).eq(math.inf)
    return select(infinite, math.inf, large * sqrt(ratio * ratio + 1))


def _sine(x: Expr, quarters: int = 0) -> Expr:
    """sin(x + quarters * pi / 2). Past 2**13 the reduction starts to round."""
    k, rest = apply("rint", x * (2 / math.pi)), x
    for piece in _QUARTER_TURN:
        rest = opaque(rest - k * piece)
    rest = select(abs(x) < math.inf, clamped(rest, 0.8), math.nan)
    odd, even = (
        polynomial(rest * rest, [(-1) ** (n // 2) / math.factorial(n) for n in range(first, 12, 2)])
        for first in (1, 0)
    )
    quadrant = clamped(k, 2.0**30).cast(I32) + quarters
    size = select((quadrant & 1).eq(0), odd * rest, even)
    return select((quadrant & 2).eq(0), size, -size)


def _arctan2(y: Expr, x: Expr) -> Expr:
    steep = abs(y) > abs(x)
    large, small = select_all(steep, (abs(y), abs(x)), (abs(x), abs(y)))
    ratio = select(small.eq(0) & large.eq(large), 0, select(small.eq(large), 1, small / large))
    turned = ratio > math.tan(math.pi / 8)
    t = select(turned, (ratio - 1) / (ratio + 1), ratio)
    angle = t * polynomial(t * t, [(-1) ** (n // 2) / n for n in range(1, 19, 2)])
    angle = select(turned, angle + math.pi / 4, angle)
    angle = select(steep, math.pi / 2 - angle, angle)
    return _copysign(select(_is_negative(x), math.pi - angle, angle), y)


def _other_side(x: Expr) -> Expr:
    return _sqrt(opaque(1 - x) * opaque(x + 1))


def _sinh(x: Expr) -> Expr:
    grown = _expm1(abs(x))
    size = select(abs(x) < 20, (grown + grown / (grown + 1)) * 0.5, _times_exp(abs(x), -1))
    return _copysign(size, x)


def _cosh(x: Expr) -> Expr:
    return _times_exp(x, -1) + _times_exp(-x, -1)


def _tanh(x: Expr) -> Expr:
    shrunk = _expm1(abs(x) * -2)
    return _copysign(shrunk / (shrunk + 2), x)


def _arcsinh(x: Expr) -> Expr:
    near = _log1p(abs(x) + x * x / (_sqrt(x * x + 1) + 1))
    return _copysign(select(abs(x) < 2.0**12, near, _log(abs(x)) + _LN2), x)


def _arccosh(x: Expr) -> Expr:
    above = opaque(x - 1)
    near = _log1p(above + _sqrt(above * (x + 1)))
    return select(x < 1, math.nan, select(x < 2.0**12, near, _log(x) + _LN2))


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "copysign": _copysign,
    "sqrt": _sqrt,
    "cbrt": _cbrt,
    "fmod": fmod,
    "hypot": hypot,
    "power": _power,
    "exp": _exp,
    "exp2": lambda x: _exp2_of_sum(x, const(0, F32)),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda x: _log(x, 2),
    "log10": lambda x: _log(x, 10),
    "log1p": _log1p,
    "sin": _sine,
    "cos": lambda x: _sine(x, 1),
    "tan": lambda x: _sine(x) / _sine(x, 1),
    "arctan2": _arctan2,
    "arctan": lambda x: _arctan2(x, const(1, F32)),
    "arcsin": lambda x: _arctan2(x, _other_side(x)),
    "arccos": lambda x: _arctan2(_other_side(x), x),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: _copysign(_log1p(abs(x) * 2 / opaque(1 - abs(x))) * 0.5, x),
}
