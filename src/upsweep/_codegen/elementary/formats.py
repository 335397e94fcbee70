"""The bits of float32 and float64, and the arithmetic that depends on them."""

from typing import NamedTuple

import numpy as np

from upsweep._core.expr import F32, F64, U32, U64, DType, Expr


class Format(NamedTuple):
    dtype: DType
    unsigned: DType
    fraction_bits: int
    bias: int
    ln2_high: float  # its multiples by any exponent are exact
    ln2_low: float

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, and leaves that in the low bits."""
        return 1.5 * 2.0**self.fraction_bits

    def bits(self, x: float) -> int:
        return int(np.array(x, self.dtype).view(self.unsigned))

    def power_of_two(self, biased: Expr) -> Expr:
        """The float whose exponent is in the low bits of `biased`."""
        return (biased.bitcast(self.unsigned) << self.fraction_bits).bitcast(self.dtype)

    def leading(self, x: Expr, bits: int) -> Expr:
        """x cut to that many significant bits, so that its products can be exact."""
        mask = (1 << 8 * self.dtype.itemsize) - (1 << self.fraction_bits + 1 - bits)
        return (x.bitcast(self.unsigned) & mask).bitcast(self.dtype)


SINGLE = Format(F32, U32, 23, 127, float.fromhex("0x1.62e4p-1"), float.fromhex("0x1.7f7d1cp-20"))
DOUBLE = Format(
    F64, U64, 52, 1023, float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
)
FORMATS = {F32: SINGLE, F64: DOUBLE}


def sum_and_error(larger: Expr, smaller: Expr) -> tuple[Expr, Expr]:
    """The rounded sum, and exactly what the rounding lost."""
    total = larger + smaller
    return total, larger - total + smaller
