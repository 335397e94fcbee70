"""The few operations that a GPU computes by iterating, and the IR node that stands for a loop."""

from typing import NamedTuple

import numpy as np

from upsweep._codegen.rewrites.exponents import opaque
from upsweep._core.dtypes import unsigned_like
from upsweep._core.expr import (
    F32,
    I32,
    U32,
    U64,
    Expr,
    Exprs,
    apply,
    const,
    select,
    select_all,
    variables,
    walk,
)


class Loop(NamedTuple):
    """A loop of at `most` so many rounds: until `done`, the `left` variables become `update`."""

    update: Exprs
    done: Expr
    most: int


def iterate(loop: Loop, initial: Exprs) -> Exprs:
    return tuple(Expr("iterate", x.dtype, initial, (loop, i)) for i, x in enumerate(initial))


def most_rounds(roots: Exprs) -> int:
    loops = {(node.detail[0], node.args) for node in walk(roots) if node.op == "iterate"}
    return sum(loop.most + 1 for loop, _ in loops)


def magnitude(x: Expr) -> Expr:
    return x if x.dtype.kind == "u" else select(x < 0, -x, x).cast(unsigned_like(x.dtype))


def gcd(first: Expr, second: Expr) -> Expr:
    """The greatest common divisor, by Stein's algorithm, which needs no division."""
    start = magnitude(first), magnitude(second)
    a, b, twos = variables("left", [start[0].dtype] * 3)
    a_even, b_even = (a & 1).eq(0), (b & 1).eq(0)
    odd = select_all(a < b, (a, (b - a) >> 1), ((a - b) >> 1, b))
    halved = select(a_even, a >> 1, a), select(b_even, b >> 1, b)
    update = *select_all(a_even | b_even, halved, odd), select(a_even & b_even, twos + 1, twos)
    loop = Loop(update, a.eq(0) | b.eq(0), 16 * first.dtype.itemsize)
    a, b, twos = iterate(loop, (*start, const(0, twos.dtype)))
    return ((a | b) << twos).cast(first.dtype)


def long_division(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """The truncated quotient and the remainder of 64-bit integers, a bit at a time."""
    bits, rest, by, left = variables("left", (U64, U64, U64, U32))
    raised = (rest << 1) | (bits >> 63)
    fits = (rest >> 63).ne(0) | (raised >= by)
    update = (bits << 1) | fits.cast(U64), select(fits, raised - by, raised), by, left - 1
    initial = magnitude(dividend), const(0, U64), magnitude(divisor), const(64, U32)
    quotient, rest, *_ = (
        x.cast(dividend.dtype) for x in iterate(Loop(update, left.eq(0), 64), initial)
    )
    if dividend.dtype == U64:
        return quotient, rest
    return select((dividend ^ divisor) < 0, -quotient, quotient), select(dividend < 0, -rest, rest)


def fmod(x: Expr, y: Expr) -> Expr:
    """The exact remainder of float32, found on the mantissas eight bits at a time."""
    x_bits, y_bits = abs(x).bitcast(U32), abs(y).bitcast(U32)
    x_digits, y_digits = ((bits & 0x7FFFFF) | 0x800000 for bits in (x_bits, y_bits))
    rest, by, gap = variables("left", (U32, U32, I32))
    stride = select(gap < 8, gap, 8)
    loop = Loop((apply("rem", rest << stride.cast(U32), by), by, gap - stride), gap <= 0, 32)
    gap = (x_bits >> 23).cast(I32) - (y_bits >> 23).cast(I32)
    rest = iterate(loop, (apply("rem", x_digits, y_digits), y_digits, gap))[0]
    size = opaque(rest.cast(F32) * 2.0**-23) * (y_bits & 0x7F800000).bitcast(F32)
    signed = (size.bitcast(U32) | (x.bitcast(U32) & 0x80000000)).bitcast(F32)
    defined = (abs(x) < np.inf) & (abs(y) > 0)
    return select(defined, select(x_bits < y_bits, x, signed), np.nan)
