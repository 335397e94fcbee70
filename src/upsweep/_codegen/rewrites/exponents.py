"""The exponents of floats, by their bits."""

from upsweep._codegen.elementary.formats import FORMATS
from upsweep._core.expr import I32, DType, Expr, select


class Exponents:
    """Reading and changing the exponents of one dtype's floats."""

    def __init__(self, dtype: DType) -> None:
        self._format = FORMATS[dtype]
        self.bias = self._format.bias
        self.top = 2 * self.bias + 1  # the exponent field of inf and NaN

    def field(self, x: Expr) -> Expr:
        form = self._format
        return (x.bitcast(form.unsigned) >> form.fraction_bits).cast(I32) & self.top

    def mantissa(self, x: Expr) -> Expr:
        """`x` with an exponent of 0."""
        form = self._format
        others = ~form.unsigned.type(self.top << form.fraction_bits)
        return ((x.bitcast(form.unsigned) & int(others)) | form.bits(1)).bitcast(form.dtype)

    def power_of_two(self, exponent: Expr) -> Expr:
        return self._format.power_of_two((exponent + self.bias).cast(self._format.unsigned))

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
