"""The IR's operations that ONNX or ONNX Runtime lacks, in terms of those that both have."""

import math
from collections.abc import Callable

import numpy as np

from upsweep._codegen.rewrites.maths import hypot
from upsweep._codegen.rewrites.rules import portable
from upsweep._core import dtypes
from upsweep._core.evaluate import Evaluator
from upsweep._core.expr import (
    BOOL,
    F32,
    F64,
    U8,
    U64,
    DType,
    Expr,
    Exprs,
    apply,
    const,
    rewrite,
    select,
    select_all,
)
from upsweep._core.shaped import table

_FAR = 2.0**28  # beyond this, adding 1 to a square changes nothing


def _copysign(size: Expr, sign: Expr) -> Expr:
    return abs(size) * select((sign < 0) | (1 / sign < 0), const(-1, sign.dtype), 1)


def _log1p(x: Expr) -> Expr:
    """log(1 + x), by a quotient that undoes the rounding of the sum."""
    rounded = x + 1
    corrected = apply("log", rounded) * (x / (rounded - 1))
    return select(rounded.eq(1) | x.eq(math.inf), x, corrected)


def _expm1(x: Expr) -> Expr:
    grown = apply("exp", x)
    near = select(grown.eq(1), x, (grown - 1) * (x / apply("log", grown)))
    return select(abs(x) < 1, near, grown - 1)


def _logarithm(x: Expr, base: int) -> Expr:
    """The logarithm to that base, which is exact at the base's powers."""
    rough = apply("log", x) / math.log(base)
    whole = apply("rint", rough)
    return select(apply("power", base, whole).eq(x), whole, rough)


def _cbrt(x: Expr) -> Expr:
    guess = apply("power", abs(x), 1 / 3)
    root = guess + (abs(x) / (guess * guess) - guess) / 3
    return select(x.eq(0) | abs(x).eq(math.inf), x, select(x < 0, -root, root))


def _arctan2(y: Expr, x: Expr) -> Expr:
    """The angle in float64: a step of Newton's method triples the digits of a float32's."""
    is_steep = abs(y) > abs(x)
    large, small = select_all(is_steep, (abs(y), abs(x)), (abs(x), abs(y)))
    ratio = select(small.eq(large), large.ne(0).cast(F64), small / large)
    guess = apply("arctan", ratio.cast(F32)).cast(F64)
    tangent = apply("sin", guess) / apply("cos", guess)
    angle = guess + (ratio - tangent) / (ratio * tangent + 1)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    return _copysign(select((x < 0) | (1 / x < 0), math.pi - angle, angle), y)


def _other_side(x: Expr) -> Expr:
    return apply("sqrt", (1 - x) * (x + 1))


def _half_exp(x: Expr) -> Expr:
    """exp(x) / 2, which overflows no sooner than its result."""
    root = apply("exp", x / 2)
    return root / 2 * root


def _sinh(x: Expr) -> Expr:
    grown = _expm1(abs(x))
    return _copysign(select(abs(x) < 20, (grown + grown / (grown + 1)) / 2, _half_exp(abs(x))), x)


def _arcsinh(x: Expr) -> Expr:
    near = _log1p(abs(x) + x * x / (apply("sqrt", x * x + 1) + 1))
    return _copysign(select(abs(x) < _FAR, near, apply("log", abs(x)) + math.log(2)), x)


def _arccosh(x: Expr) -> Expr:
    near = _log1p(x - 1 + apply("sqrt", (x - 1) * (x + 1)))
    return select(x < 1, math.nan, select(x < _FAR, near, apply("log", x) + math.log(2)))


def _shift_right(x: Expr, count: Expr) -> Expr:
    """x >> count. ONNX shifts only unsigned integers, so a negative one is inverted twice."""
    ones = select(x < 0, const(-1, x.dtype), 0) if x.dtype.kind == "i" else const(0, x.dtype)
    return ((x ^ ones).cast(U64) >> count.cast(U64)).cast(x.dtype) ^ ones


def _remainder(a: Expr, b: Expr) -> Expr:
    """The truncating remainder, without ONNX Runtime's `Mod`, which goes through floats."""
    return a - apply("quot", a, b) * b


# These are computed in float64, whatever their operands are.
_IN_DOUBLES: dict[str, Callable[..., Expr]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "cbrt": _cbrt,
    "hypot": lambda x, y: hypot(x, y, lambda square: apply("sqrt", square)),
    "arctan2": _arctan2,
}
# ONNX Runtime has these only for float32.
_OF_DOUBLES: dict[str, Callable[..., Expr]] = {
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "arctan": lambda x: _arctan2(x, const(1, F64)),
    "arcsin": lambda x: _arctan2(x, _other_side(x)),
    "arccos": lambda x: _arctan2(_other_side(x), x),
    "sinh": _sinh,
    "cosh": lambda x: _half_exp(x) + _half_exp(-x),
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: _copysign(_log1p(abs(x) * 2 / (1 - abs(x))) / 2, x),
}
_OF_ANY: dict[str, Callable[..., Expr]] = {
    "muladd": lambda a, b, c: a * b + c,
    "copysign": _copysign,
    "exp2": lambda x: apply("power", 2, x),
    "trunc": lambda x: _copysign(apply("floor", abs(x)), x),
    "rem": _remainder,
    "is_multiple": lambda a, b: _remainder(a, b).eq(0),
    "shl": lambda x, count: (x.cast(U64) << count.cast(U64)).cast(x.dtype),
    "shr": _shift_right,
}


def decoded(bits: Expr, half: DType) -> Expr:
    """The float32 that a half float's bits stand for, found with no bits, as ONNX has no bitcast.

    A variable must then be bound to float32 values.
    """
    match bits.op:
        case "var":
            return Expr("var", F32, (), bits.detail)
        case "const" | "table":
            return table(np.asarray(Evaluator((bits,))({})[0]).view(half).astype(F32))
        case "select" | "view" | "take":
            args = tuple(x if x.dtype == BOOL else decoded(x, half) for x in bits.args)
            return Expr(bits.op, F32, args, bits.detail)
        case "to_float16" | "to_bfloat16":
            return Expr("round_to", F32, bits.args, half)
    raise TypeError(f"ONNX export cannot write the bits of {half} that {bits.op} gives")


def _rewritten(node: Expr) -> Expr:
    op, args = node.op, node.args
    if op in _IN_DOUBLES:
        return _IN_DOUBLES[op](*(x.cast(F64) for x in args)).cast(node.dtype)
    if op in _OF_ANY or (op in _OF_DOUBLES and node.dtype == F64):
        return (_OF_ANY | _OF_DOUBLES)[op](*args)
    if op in ("from_float16", "from_bfloat16"):
        return decoded(args[0], dtypes.named(op.removeprefix("from_")))
    if op in ("lt", "le") and args[0].dtype == BOOL:
        return apply(op, *(x.cast(U8) for x in args))
    if op == "neg" and node.dtype.kind == "u":
        return 0 - args[0]
    if op == "select" and node.dtype == BOOL:
        return (args[0] & args[1]) | (~args[0] & args[2])
    return portable(node) if op in ("scale", "cast") else node


def spellable(roots: Exprs) -> Exprs:
    """The expressions with only operations that ONNX Runtime has."""
    return rewrite(roots, _rewritten)
