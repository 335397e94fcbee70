"""Values of users' dtypes in terms of IR scalars: casts, and the way to and from memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from upsweep._core import dtypes, shaped
from upsweep._core.expr import (
    BOOL,
    F32,
    I64,
    U8,
    U16,
    U64,
    DType,
    Expr,
    Exprs,
    Shape,
    const,
    filled,
    select,
)


class Value(NamedTuple):
    """A value of a user's dtype, as IR scalars.

    A complex value has two parts. A half float is a float32 that has been rounded, as a rule.
    """

    dtype: DType
    parts: Exprs

    @property
    def shape(self) -> Shape:
        return max((part.shape for part in self.parts), key=len)

    def arranged(self, change: Callable[[Expr], Expr]) -> "Value":
        """The value with the same change to the places of each part's scalars."""
        return Value(self.dtype, tuple(change(filled(part, self.shape)) for part in self.parts))

    def spread(self, shape: Shape) -> "Value":
        return Value(self.dtype, tuple(shaped.spread(part, shape) for part in self.parts))


def parts_of(values: Iterable[Value]) -> Exprs:
    return tuple(part for value in values for part in value.parts)


def assemble(value_dtypes: Iterable[DType], parts: Iterable[Expr]) -> list[Value]:
    """The inverse of `parts_of`."""
    source = iter(parts)
    return [Value(t, tuple(next(source) for _ in dtypes.computed_as(t))) for t in value_dtypes]


def constant(number: np.ndarray) -> Value:
    dtype = number.dtype
    pieces = (number.real, number.imag) if dtype.kind == "c" else (number,)
    pairs = zip(pieces, dtypes.computed_as(dtype), strict=True)
    return Value(dtype, tuple(shaped.table(x.astype(t)) for x, t in pairs))


def rounded(dtype: DType, parts: Exprs) -> Value:
    """The value of `dtype` nearest to `parts`."""
    if dtypes.is_half(dtype):
        narrow = Expr(f"to_{dtype.name}", U16, parts)
        parts = (Expr(f"from_{dtype.name}", F32, (narrow,)),)
    return Value(dtype, parts)


def is_missing(value: Value) -> Expr:
    """Whether the value is NaN or NaT, or for an array, whether any of it is."""
    first, last = value.parts[0], value.parts[-1]
    if value.dtype.kind in "mM":
        return shaped.any_of(first.eq(dtypes.NAT))
    if first.dtype.kind != "f":
        return const(False, BOOL)
    return shaped.any_of(first.ne(first) if first is last else first.ne(first) | last.ne(last))


def _cast_part(x: Expr, dtype: DType) -> Expr:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.cast(dtype)
    # Through int64, so that -1.0 wraps to an unsigned type as it does in NumPy.
    wrapped = x.cast(I64).cast(dtype)
    return select(x < 0, wrapped, x.cast(U64)) if dtype == U64 else wrapped


def convert(value: Value, dtype: DType) -> Value:
    dtype = dtypes.native(dtype)
    if value.dtype == dtype:
        return value
    if dtype == BOOL:
        return Value(BOOL, (value.parts[0].cast(BOOL) | value.parts[-1].cast(BOOL),))
    if not dtypes.castable(value.dtype, dtype):
        raise TypeError(f"cannot compute {value.dtype} as {dtype}; convert it with astype first")
    targets = dtypes.computed_as(dtype)
    parts = (*value.parts, const(0, targets[0]))
    return rounded(dtype, tuple(_cast_part(x, t) for x, t in zip(parts, targets, strict=False)))


def _byteswap(x: Expr) -> Expr:
    bits = x.bitcast(dtypes.unsigned_like(x.dtype))
    return Expr("byteswap", bits.dtype, (bits,)).bitcast(x.dtype)


def load(dtype: DType, stored: Iterator[Expr]) -> Value:
    """Decode a value from the next of the scalars that were read from memory."""
    parts = tuple(next(stored) for _ in dtypes.stored_as(dtype))
    if not dtype.isnative:
        parts = tuple(map(_byteswap, parts))
    if dtypes.is_half(dtype):
        parts = (Expr(f"from_{dtype.name}", F32, parts),)
    elif dtype == BOOL:
        parts = (parts[0].ne(0),)
    return Value(dtypes.native(dtype), parts)


def store(value: Value, dtype: DType) -> Exprs:
    """The scalars to write to an array of `dtype`."""
    parts = convert(value, dtype).parts
    if dtypes.is_half(dtype):
        (x,) = parts
        parts = x.args if x.op == f"from_{dtype.name}" else (Expr(f"to_{dtype.name}", U16, parts),)
    elif dtype == BOOL:
        parts = (parts[0].cast(U8),)
    return parts if dtype.isnative else tuple(map(_byteswap, parts))
