"""Passing states from one kernel to the next through arrays, which may have only 32 bits."""

import math
from collections.abc import Iterator

from upsweep._core.expr import F32, F64, I32, I64, U32, DType, Expr, Exprs, select
from upsweep._core.program import carrier
from upsweep._core.words import low_and_high, of_words

_ORDINARY = 2.0**60  # sizes within this factor of 1 are not scaled
_BIAS, _FRACTION_BITS = 1023, 52


def carriers(dtype: DType, has_64_bits: bool) -> tuple[DType, ...]:
    """The dtypes of the arrays for one part.

    A float64 can go as (high + low) * 2**exponent, and a long integer as its two words.
    """
    if has_64_bits or dtype.itemsize < 8:
        return (carrier(dtype),)
    return (F32, F32, I32) if dtype == F64 else (U32, U32)


def _power_of_two(exponent: Expr) -> Expr:
    return ((exponent.cast(I64) + _BIAS) << _FRACTION_BITS).bitcast(F64)


def _split(x: Expr) -> Exprs:
    if x.dtype != F64:
        return low_and_high(x)
    size = abs(x)
    extreme = ((size > 0) & (size < 1 / _ORDINARY)) | ((size > _ORDINARY) & (size < math.inf))
    exponent = (size.bitcast(I64) >> _FRACTION_BITS).cast(I32) - _BIAS
    exponent = select(extreme, select(exponent < 0, exponent + 1, exponent - 1), 0)
    scaled = x * _power_of_two(-exponent)
    high = scaled.cast(F32)
    return high, select(size < math.inf, scaled - high.cast(F64), 0).cast(F32), exponent


def sent(parts: Exprs, has_64_bits: bool) -> Exprs:
    """The scalars to store for the parts of a state, in the dtypes of their `carriers`."""
    stored: list[Expr] = []
    for part in parts:
        first, *others = carriers(part.dtype, has_64_bits)
        stored += _split(part) if others else [part.cast(first)]
    return tuple(stored)


def received(dtype: DType, has_64_bits: bool, stored: Iterator[Expr]) -> Expr:
    """One part of a state, from the next of the scalars that were `sent`."""
    if len(carriers(dtype, has_64_bits)) == 1:
        return next(stored).cast(dtype)
    if dtype != F64:
        return of_words(next(stored), next(stored), dtype)
    return (next(stored).cast(F64) + next(stored).cast(F64)) * _power_of_two(next(stored))
