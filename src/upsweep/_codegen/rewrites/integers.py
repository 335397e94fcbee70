"""Integers of every width, in 32-bit words. A long is (low, high); a short one is extended."""

import numpy as np

from upsweep._core.algebra import DTypes
from upsweep._core.dtypes import is_long
from upsweep._core.expr import (
    BOOL,
    F32,
    I32,
    U32,
    DType,
    Expr,
    Exprs,
    apply,
    const,
    select,
    select_all,
)

_ZERO = const(0, U32)
_WORD = 2.0**32


def _word(dtype: DType) -> DType:
    return {"i": I32, "u": U32}.get(dtype.kind, dtype)


def _wrapped(x: Expr, dtype: DType) -> Expr:
    spare = 32 - 8 * dtype.itemsize
    return x << spare >> spare if spare and dtype.kind in "iu" else x


def _add(a: Exprs, b: Exprs) -> Exprs:
    low = a[0] + b[0]
    return low, a[1] + b[1] + (low < a[0]).cast(U32)


def _subtract(a: Exprs, b: Exprs) -> Exprs:
    return a[0] - b[0], a[1] - b[1] - (a[0] < b[0]).cast(U32)


def _negated(a: Exprs) -> Exprs:
    return _subtract((_ZERO, _ZERO), a)


def _multiply(a: Exprs, b: Exprs) -> Exprs:
    a_low, a_high, b_low, b_high = a[0] & 0xFFFF, a[0] >> 16, b[0] & 0xFFFF, b[0] >> 16
    middle = a_high * b_low + (a_low * b_low >> 16)
    carried = (middle >> 16) + ((middle & 0xFFFF) + a_low * b_high >> 16)
    return a[0] * b[0], a_high * b_high + carried + a[0] * b[1] + a[1] * b[0]


def _sign_of(word: Expr) -> Expr:
    return (word.bitcast(I32) >> 31).bitcast(U32)


def _by_words(count: Expr, beyond: Exprs, within: Exprs) -> Exprs:
    if count.op == "const":
        return beyond if count.value >= 32 else within
    return select_all(count >= 32, beyond, within)


def _bits_of(count: Expr) -> tuple[Expr, Expr]:
    """The shift within a word, and 31 less that."""
    if count.op == "const":
        return const(count.value & 31, U32), const(~count.value & 31, U32)
    return count & 31, ~count & 31


def _shift_left(a: Exprs, count: Expr) -> Exprs:
    bits, others = _bits_of(count)
    low = a[0] << bits
    return _by_words(count, (_ZERO, low), (low, (a[1] << bits) | (a[0] >> 1 >> others)))


def _shift_right(a: Exprs, count: Expr, signed: bool) -> Exprs:
    bits, others = _bits_of(count)
    high = (a[1].bitcast(I32) >> bits.cast(I32)).bitcast(U32) if signed else a[1] >> bits
    beyond = high, _sign_of(a[1]) if signed else _ZERO
    return _by_words(count, beyond, ((a[0] >> bits) | (a[1] << 1 << others), high))


def _compared(op: str, a: Exprs, b: Exprs, signed: bool) -> Expr:
    if op in ("eq", "ne"):
        return apply(op, (a[0] ^ b[0]) | (a[1] ^ b[1]), 0)
    less = a[1].bitcast(I32) < b[1].bitcast(I32) if signed else a[1] < b[1]
    return select(a[1].eq(b[1]), apply(op, a[0], b[0]), less)


def _to_float(a: Exprs, signed: bool) -> Expr:
    negative = a[1].bitcast(I32) < 0 if signed else const(False, BOOL)
    low, high = select_all(negative, _negated(a), a)
    size = high.cast(F32) * _WORD + low.cast(F32)
    return select(negative, -size, size)


def _from_float(x: Expr) -> Exprs:
    """The words of a float that is within the long integer's range."""
    high = apply("trunc", abs(x) * (1 / _WORD))
    size = (abs(x) - high * _WORD).cast(U32), high.cast(U32)
    return select_all(x < 0, _negated(size), size)


def _converted(x: Exprs, source: DType, target: DType) -> Exprs:
    if is_long(source) and is_long(target):
        return x
    if is_long(source) and target == F32:
        return (_to_float(x, source.kind == "i"),)
    if not is_long(target):
        return (_wrapped(x[0].cast(_word(target)), target),)
    if source == F32:
        return _from_float(x[0])
    low = x[0].cast(U32)
    return low, _sign_of(low) if source.kind == "i" else _ZERO


def _long_operation(op: str, args: list[Exprs], signed: bool) -> Exprs:
    match op:
        case "and" | "or" | "xor" | "not":
            return tuple(apply(op, *words) for words in zip(*args, strict=True))
        case "lt" | "le" | "eq" | "ne":
            return (_compared(op, args[0], args[1], signed),)
        case "shl":
            return _shift_left(args[0], args[1][0])
        case "shr":
            return _shift_right(args[0], args[1][0], signed)
        case "neg":
            return _negated(args[0])
    return {"add": _add, "sub": _subtract, "mul": _multiply}[op](*args)


class Words:
    """The `Representation` of integers."""

    def parts(self, dtype: DType) -> DTypes:
        return (U32, U32) if is_long(dtype) else (_word(dtype),)

    def split(self, x: Expr) -> Exprs:
        return (_wrapped(x.cast(_word(x.dtype)), x.dtype),)

    def joined(self, parts: Exprs, dtype: DType) -> Expr:
        return parts[0].cast(dtype)

    def operation(self, node: Expr, args: list[Exprs]) -> Exprs:
        op, dtype = node.op, node.dtype
        if op == "const" and is_long(dtype):
            return tuple(const(word, U32) for word in np.frombuffer(node.detail, "<u4"))
        if op == "const":
            return (const(node.value, _word(dtype)),)
        source = node.args[0].dtype
        if op == "cast" or (op == "bitcast" and F32 not in (source, dtype)):
            return _converted(args[0], source, dtype)
        if is_long(source):
            return _long_operation(op, args, source.kind == "i")
        return (_wrapped(Expr(op, _word(dtype), tuple(x for (x,) in args)), dtype),)
