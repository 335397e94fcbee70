"""Rewrites of single nodes into what a GPU's language has, and means alike on every driver."""

import functools
import math
import operator

import numpy as np

from upsweep._codegen import elementary
from upsweep._codegen.rewrites import iteration, maths
from upsweep._codegen.rewrites.exponents import clamped, opaque
from upsweep._core.dtypes import is_long
from upsweep._core.expr import F32, I32, OF_MEAN, ROUGH, U32, U64, Expr, apply, const, select

_HALVES = ("from_float16", "to_float16", "from_bfloat16", "to_bfloat16")
_WRAPPING = ("add", "sub", "mul", "neg", "shl")


def _byteswap(x: Expr) -> Expr:
    last = 8 * x.dtype.itemsize - 8
    moved = (((x >> shift) & 0xFF) << last - shift for shift in range(0, last + 1, 8))
    return functools.reduce(operator.or_, moved)


def _saturated(x: Expr, node: Expr) -> Expr:
    low, high = np.iinfo(node.dtype).min, np.iinfo(node.dtype).max
    above, below = x >= float(high), x <= float(low)
    inside = select(above | below | x.ne(x), 0, x).cast(node.dtype)
    return select(above, high, select(below, low, inside))


def portable(node: Expr) -> Expr:
    """The node without the operations that every GPU lacks."""
    op, args = node.op, node.args
    if op == "scale" or op in _HALVES:
        return elementary.expanded(node)
    if op == "cast" and args[0].dtype.kind == "f" and node.dtype.kind in "iu":
        return _saturated(args[0], node)
    if op == "byteswap":
        return _byteswap(*args)
    return iteration.gcd(*args) if op == "gcd" else node


def for_cuda(node: Expr) -> Expr:
    """The node without the operations that CUDA lacks or leaves undefined."""
    if node.op == "is_multiple" or node.detail == ROUGH:
        return elementary.expanded(node)
    if node.op in _WRAPPING and node.dtype.kind in "iu":  # a signed overflow is undefined in C++
        unsigned = U64 if is_long(node.dtype) else U32
        return apply(node.op, *(x.cast(unsigned) for x in node.args)).cast(node.dtype)
    return node.args[0] if node.op == "opaque" else node


def for_shaders(node: Expr) -> Expr:
    """The node without the operations that shaders lack. No float64 may be left in it."""
    op, args = node.op, node.args
    if op == "is_multiple":
        return apply("rem", *(x.cast(I32) for x in args)).eq(0)
    if node.detail == OF_MEAN:  # a shader's division may be a few ulps too high, and overflow
        quotient = apply(op, *args)
        return select(
            abs(args[0]) < math.inf, clamped(quotient, float(np.finfo(F32).max)), quotient
        )
    if op in ("quot", "rem") and is_long(node.dtype):
        return iteration.long_division(*args)[op == "rem"]
    return maths.FUNCTIONS[op](*args) if op in maths.FUNCTIONS else node


def _is_number(x: Expr) -> Expr:
    return (x.bitcast(U32) << 1) <= 0xFF000000


def _is_ordinary_constant(x: Expr) -> bool:
    return x.op == "const" and 0 < abs(x.value) < math.inf


def hardened(node: Expr) -> Expr:
    """The node with inf and NaN hidden, as a shader compiler may assume that there are none."""
    op, args = node.op, node.args
    if op == "const" and node.dtype == F32 and not _is_ordinary_constant(node):
        return opaque(const(node.value.view(U32), U32)).bitcast(F32)
    if not args or args[0].dtype != F32:
        return node
    if op in ("sub", "div") and args[0] is args[1]:
        return apply(op, args[0], opaque(args[1]))
    if op not in ("lt", "le", "eq", "ne"):
        return node
    checks = [_is_number(x) for x in dict.fromkeys(args) if not _is_ordinary_constant(x)]
    if args[0] is not args[1] or op == "lt" or not checks:
        checks.append(apply("eq" if op == "ne" else op, *args))
    holds = functools.reduce(operator.and_, checks)
    return ~holds if op == "ne" else holds
