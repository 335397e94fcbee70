"""NumPy's ufuncs in terms of the IR, by kind of operand. None of them can trap."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from upsweep._core.dtypes import NAT
from upsweep._core.evaluate import LIBRARY_BINARY, LIBRARY_UNARY, ROUNDINGS
from upsweep._core.expr import BOOL, Expr, Exprs, apply, const, select, select_all

_ByName = dict[str, Callable[..., Any]]


def _always(truth: bool) -> Callable[[Expr], Expr]:
    return lambda _: const(truth, BOOL)


def _larger(a: Expr, b: Expr) -> Expr:
    return select(a > b, a, b)


def _smaller(a: Expr, b: Expr) -> Expr:
    return select(a < b, a, b)


def _sign(x: Expr) -> Expr:
    return select(x > 0, 1, x) if x.dtype.kind == "u" else select(x > 0, 1, select(x < 0, -1, x))


_COMPARISONS: _ByName = {
    "equal": Expr.eq,
    "not_equal": Expr.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_ORDERED: _ByName = {
    **_COMPARISONS,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "logical_and": lambda a, b: a.cast(BOOL) & b.cast(BOOL),
    "logical_or": lambda a, b: a.cast(BOOL) | b.cast(BOOL),
    "logical_xor": lambda a, b: a.cast(BOOL) ^ b.cast(BOOL),
    "logical_not": lambda x: ~x.cast(BOOL),
}
_RING: _ByName = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "sign": _sign,
}
_EXACT: _ByName = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
    **dict.fromkeys(("maximum", "fmax"), _larger),
    **dict.fromkeys(("minimum", "fmin"), _smaller),
    **dict.fromkeys(ROUNDINGS, lambda x: x),
}

BOOLEAN: _ByName = {
    **_ORDERED,
    **_EXACT,
    **dict.fromkeys(("add", "maximum", "fmax"), _EXACT["bitwise_or"]),
    **dict.fromkeys(("multiply", "minimum", "fmin"), _EXACT["bitwise_and"]),
    "absolute": _ORDERED["positive"],
}


def _truncating_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """C's quotient and remainder. Both are 0 for a divisor of 0, and an overflow wraps."""
    negates = b.eq(-1) if b.dtype.kind == "i" else const(False, BOOL)
    divisor = select(b.eq(0) | negates, 1, b)
    quotient = select(b.eq(0), 0, select(negates, -a, apply("quot", a, divisor)))
    return quotient, apply("rem", a, divisor)


def _integer_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    quotient, rest = _truncating_divmod(a, b)
    overshot = rest.ne(0) & ((rest < 0) ^ (b < 0))
    return select(overshot, quotient - 1, quotient), select(overshot, rest + b, rest)


def _shift_left(a: Expr, count: Expr) -> Expr:
    last = 8 * a.dtype.itemsize - 1
    return select((count & last).eq(count), a << (count & last), 0)


def _shift_right(a: Expr, count: Expr) -> Expr:
    last = 8 * a.dtype.itemsize - 1
    return select((count & last).eq(count), a >> (count & last), a >> last >> 1)


def _integer_power(base: Expr, exponent: Expr) -> Expr:
    known = exponent.op == "const" and exponent.value >= 0
    bits = int(exponent.value).bit_length() if known else 8 * base.dtype.itemsize
    result, square = const(1, base.dtype), base
    for bit in range(bits):
        result = select(((exponent >> bit) & 1).ne(0), result * square, result)
        square = square * square
    # NumPy refuses a negative exponent. Here the true value is truncated.
    return select((exponent < 0) & _magnitude(base).ne(1), 0, result)


def _magnitude(x: Expr) -> Expr:
    return x if x.dtype.kind == "u" else select(x < 0, -x, x)


INTEGER: _ByName = {
    **_ORDERED,
    **_RING,
    **_EXACT,
    "absolute": _magnitude,
    "floor_divide": lambda a, b: _integer_divmod(a, b)[0],
    "remainder": lambda a, b: _integer_divmod(a, b)[1],
    "fmod": lambda a, b: _truncating_divmod(a, b)[1],
    "left_shift": _shift_left,
    "right_shift": _shift_right,
    "power": _integer_power,
    "gcd": partial(apply, "gcd"),
    "lcm": lambda a, b: _truncating_divmod(_magnitude(a), apply("gcd", a, b))[0] * _magnitude(b),
}


def _float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    rest = apply("fmod", a, b)
    overshot = rest.ne(0) & ((rest < 0) ^ (b < 0))
    quotient = apply("rint", (a - rest) / b)
    quotient = select(overshot, quotient - 1, quotient)
    quotient = select(quotient.eq(0), apply("copysign", 0, a / b), quotient)
    rest = select(rest.eq(0), apply("copysign", 0, b), select(overshot, rest + b, rest))
    return select(b.eq(0), a / b, quotient), rest


def _float_power(base: Expr, exponent: Expr) -> Expr:
    if exponent.op == "const" and exponent.value in (2, 0.5):
        return base * base if exponent.value == 2 else apply("sqrt", base)
    return apply("power", base, exponent)


def _logaddexp(a: Expr, b: Expr) -> Expr:
    lead, trail = select_all(a > b, (a, b), (b, a))
    gap = trail - lead
    gap = select(a.eq(b) & gap.ne(gap), 0, gap)  # equal infinities; other ties keep their slope
    return lead + apply("log1p", apply("exp", gap))


FLOAT: _ByName = {
    **_ORDERED,
    **_RING,
    **{
        name: partial(apply, name)
        for name in (*LIBRARY_UNARY, *LIBRARY_BINARY, *ROUNDINGS, "sqrt", "copysign")
    },
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "absolute": abs,
    "fabs": abs,
    "floor_divide": lambda a, b: _float_divmod(a, b)[0],
    "remainder": lambda a, b: _float_divmod(a, b)[1],
    "power": _float_power,
    "float_power": _float_power,
    "maximum": lambda a, b: select(a.ne(a), a, _larger(a, b)),
    "minimum": lambda a, b: select(a.ne(a), a, _smaller(a, b)),
    "fmax": lambda a, b: select(b.ne(b), a, _larger(a, b)),
    "fmin": lambda a, b: select(b.ne(b), a, _smaller(a, b)),
    "logaddexp": _logaddexp,
    "logaddexp2": lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "heaviside": lambda x, at_zero: select(x.eq(0), at_zero, select(x < 0, 0, _sign(x))),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: abs(x).eq(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": lambda x: apply("copysign", 1, x) < 0,
}


def _spreading_nat(rule: Callable[[Expr, Expr], Expr], result: int) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: select(a.eq(NAT) | b.eq(NAT), result, rule(a, b))


TIME: _ByName = {
    **{name: _spreading_nat(rule, name == "not_equal") for name, rule in _COMPARISONS.items()},
    "add": _spreading_nat(operator.add, NAT),
    "subtract": _spreading_nat(operator.sub, NAT),
    "maximum": _spreading_nat(_larger, NAT),
    "minimum": _smaller,  # NaT is the least int64
    "fmax": _larger,
    "fmin": lambda a, b: select(a.eq(NAT), b, select(b.eq(NAT), a, _smaller(a, b))),
    "negative": operator.neg,
    "absolute": _magnitude,
    "isnat": lambda x: x.eq(NAT),
    "isnan": lambda x: x.eq(NAT),
}


def _complex_multiply(a: Exprs, b: Exprs) -> Exprs:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _complex_divide(a: Exprs, b: Exprs) -> Exprs:
    """a / b by Smith's method, which never forms b's squared magnitude, as that may overflow."""
    turn = abs(b[0]) < abs(b[1])
    a, b = (select_all(turn, (z[1], -z[0]), z) for z in (a, b))
    ratio = select(b[1].eq(0), 0, b[1] / b[0])
    scale = b[0] + b[1] * ratio
    return (a[0] + a[1] * ratio) / scale, (a[1] - a[0] * ratio) / scale


def _complex_exp(z: Exprs) -> Exprs:
    radius = apply("exp", z[0])
    return radius * apply("cos", z[1]), radius * apply("sin", z[1])


# These take and give (real, imaginary) pairs.
COMPLEX: _ByName = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "multiply": _complex_multiply,
    "divide": _complex_divide,
    "square": lambda z: _complex_multiply(z, z),
    "reciprocal": lambda z: _complex_divide((const(1, z[0].dtype), const(0, z[0].dtype)), z),
    "exp": _complex_exp,
    "log": lambda z: (apply("log", apply("hypot", *z)), apply("arctan2", z[1], z[0])),
    "isinf": lambda z: (FLOAT["isinf"](z[0]) | FLOAT["isinf"](z[1]),),
    "positive": lambda z: z,
    "negative": lambda z: (-z[0], -z[1]),
    "conjugate": lambda z: (z[0], -z[1]),
    "absolute": lambda z: (apply("hypot", *z),),
    "equal": lambda a, b: (a[0].eq(b[0]) & a[1].eq(b[1]),),
    "not_equal": lambda a, b: (a[0].ne(b[0]) | a[1].ne(b[1]),),
    "isnan": lambda z: (z[0].ne(z[0]) | z[1].ne(z[1]),),
    "isfinite": lambda z: (FLOAT["isfinite"](z[0]) & FLOAT["isfinite"](z[1]),),
}

RULES = {"b": BOOLEAN, "i": INTEGER, "u": INTEGER, "f": FLOAT, "c": COMPLEX, "m": TIME, "M": TIME}
UFUNCS = frozenset().union(*RULES.values())
COMPARISONS = frozenset(_COMPARISONS)
