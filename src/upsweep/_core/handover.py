"""Passing states from one kernel to the next through arrays, which may have only 32 bits."""

import math
from collections.abc import Iterator

import numpy as np

from upsweep._core.expr import BOOL, F32, F64, U8, DType, Expr, Exprs, select


def carriers(dtype: DType, has_64_bits: bool) -> tuple[DType, ...]:
    """The dtypes of the arrays for one part. Two float32s can share a float64's digits."""
    if has_64_bits or dtype.itemsize < 8:
        return (U8 if dtype == BOOL else dtype,)
    return (F32, F32) if dtype == F64 else (np.dtype(f"{dtype.kind}4"),)


def sent(parts: Exprs, has_64_bits: bool) -> Exprs:
    stored = []
    for part in parts:
        first, *second = carriers(part.dtype, has_64_bits)
        stored.append(high := part.cast(first))
        if second:
            stored.append(select(abs(high) < math.inf, part - high.cast(F64), 0).cast(F32))
    return tuple(stored)


def received(dtype: DType, has_64_bits: bool, stored: Iterator[Expr]) -> Expr:
    high, *low = (next(stored).cast(dtype) for _ in carriers(dtype, has_64_bits))
    return high + low[0] if low else high
