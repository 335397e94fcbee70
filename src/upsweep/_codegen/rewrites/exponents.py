"""The exponents of floats, by their bits."""

import numpy as np

from upsweep._core.dtypes import unsigned_like
from upsweep._core.expr import I32, DType, Expr, select


class Format:
    def __init__(self, dtype: DType) -> None:
        info = np.finfo(dtype)
        self.dtype, self.unsigned = dtype, unsigned_like(dtype)
        self.fraction_bits, self.bias = int(info.nmant), int(info.maxexp) - 1
        self.top = 2 * self.bias + 1  # the exponent field of inf and NaN

    def field(self, x: Expr) -> Expr:
        return (x.bitcast(self.unsigned) >> self.fraction_bits).cast(I32) & self.top

    def mantissa(self, x: Expr) -> Expr:
        """`x` with an exponent of 0."""
        others = ~self.unsigned.type(self.top << self.fraction_bits)
        bits = (x.bitcast(self.unsigned) & int(others)) | (self.bias << self.fraction_bits)
        return bits.bitcast(self.dtype)

    def power_of_two(self, exponent: Expr) -> Expr:
        return ((exponent + self.bias).cast(self.unsigned) << self.fraction_bits).bitcast(
            self.dtype
        )

    def scaled(self, x: Expr, exponent: Expr) -> Expr:
        """`x * 2**exponent`, in two steps, as the factor may be out of range where that is not."""
        exponent = clamped(exponent, 2 * (self.bias - 1))
        half = exponent >> 1
        return opaque(x * self.power_of_two(half)) * self.power_of_two(exponent - half)


def clamped(x: Expr, limit: float) -> Expr:
    return select(x > limit, limit, select(x < -limit, -limit, x))


def opaque(x: Expr) -> Expr:
    """`x`, where a shader compiler cannot see it to simplify or regroup what is done with it."""
    return Expr("opaque", x.dtype, (x,))
