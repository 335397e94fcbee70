"""Ways to hold a float64: with its exponent apart, and as a float32 with its rounding error."""

from abc import ABC, abstractmethod

import numpy as np

from upsweep._codegen.rewrites.exponents import Exponents, clamped, opaque
from upsweep._core.algebra import DTypes
from upsweep._core.expr import F32, F64, I32, I64, U32, U64, DType, Expr, Exprs, const, select

EXPONENTS = Exponents(F32)
_NO_ERROR = const(-0.0, F32)  # adding it changes nothing, not even the sign of a zero
_FAR = 2**20  # an exponent from which no product that matters comes back


class Doubles(ABC):
    """A `Representation` of float64. What it has no rule for is done on the nearest `base`."""

    base: DType
    held_as: DTypes

    @abstractmethod
    def of(self, x: Expr) -> Exprs: ...

    @abstractmethod
    def nearest(self, parts: Exprs) -> Expr: ...

    @abstractmethod
    def arithmetic(self, op: str, args: list[Exprs]) -> Exprs | None: ...

    def from_integer(self, x: Expr) -> Exprs:
        return self.of(x.cast(self.base))

    def from_bits(self, bits: Expr) -> Exprs:
        if self.base == F64:
            return self.of(bits.bitcast(F64))
        high, low, exponent = _digits(bits)
        return self.of(EXPONENTS.scaled(high + low, exponent))

    def to_bits(self, parts: Exprs) -> Expr:
        x = self.nearest(parts)
        return x.bitcast(U64) if self.base == F64 else _widened_bits(x)

    def parts(self, dtype: DType) -> DTypes:
        return self.held_as if dtype == F64 else (dtype,)

    def split(self, x: Expr) -> Exprs:
        return self.of(x) if x.dtype == F64 else (x,)

    def joined(self, parts: Exprs, dtype: DType) -> Expr:
        return self.nearest(parts) if dtype == F64 else parts[0]

    def operation(self, node: Expr, args: list[Exprs]) -> Exprs:
        op, is_double = node.op, node.dtype == F64
        if op == "const":
            with np.errstate(over="ignore"):
                return self.of(const(node.value, self.base)) if is_double else (node,)
        if op == "bitcast" and is_double:
            return self.from_bits(args[0][0].bitcast(U64))
        if op == "bitcast" and node.args[0].dtype == F64:
            return (self.to_bits(args[0]).bitcast(node.dtype),)
        if op == "cast" and is_double and node.args[0].dtype.kind in "iu":
            return self.from_integer(args[0][0])
        if is_double and (found := self.arithmetic(op, args)):
            return found
        plain = tuple(map(self.joined, args, (arg.dtype for arg in node.args)))
        dtype = self.base if is_double else node.dtype
        result = plain[0].cast(dtype) if op == "cast" else Expr(op, dtype, plain, node.detail)
        return self.of(result) if is_double else (result,)


class Scaled(Doubles):
    """(m, e) stands for `m * 2**e`, so no product of part of a row overflows or underflows."""

    def __init__(self, base: DType) -> None:
        self.base, self.held_as, self._exponents = base, (base, I32), Exponents(base)

    def _normalised(self, x: Expr, exponent: Expr) -> Exprs:
        exponents = self._exponents
        field = exponents.field(x)
        mantissa = select(field.eq(0) | field.eq(exponents.top), x, exponents.mantissa(x))
        return mantissa, select(
            field.eq(0), -_FAR, clamped(exponent + field - exponents.bias, _FAR)
        )

    def of(self, x: Expr) -> Exprs:
        subnormal = self._exponents.field(x).eq(0)
        return self._normalised(
            select(subnormal, x * 2.0**64, x), select(subnormal, const(-64, I32), 0)
        )

    def nearest(self, parts: Exprs) -> Expr:
        return self._exponents.scaled(*parts)

    def arithmetic(self, op: str, args: list[Exprs]) -> Exprs | None:
        if op == "neg":
            return -args[0][0], args[0][1]
        if op not in ("mul", "add", "sub"):
            return None
        (a, a_exponent), (b, b_exponent) = args
        if op == "mul":
            return self._normalised(a * b, a_exponent + b_exponent)
        lead = select(a_exponent > b_exponent, a_exponent, b_exponent)
        a, b = self.nearest((a, a_exponent - lead)), self.nearest((b, b_exponent - lead))
        return self._normalised(a + b if op == "add" else a - b, lead)


class Compensated(Doubles):
    """(x, error), after Kahan. A sum of any length keeps its accuracy.

    A sum never falls as its right operand rises, which double-float addition cannot promise.
    """

    base, held_as = F32, (F32, F32)

    def of(self, x: Expr) -> Exprs:
        return x, _NO_ERROR

    def nearest(self, parts: Exprs) -> Expr:
        return parts[0]

    def arithmetic(self, op: str, args: list[Exprs]) -> Exprs | None:
        if op == "neg":
            return -args[0][0], -args[0][1]
        if op not in ("add", "sub"):
            return None
        (a, a_error), (b, b_error) = args
        if op == "add":
            return _exact_sum(a, b if a_error is _NO_ERROR else opaque(b + a_error))
        return self.of(a - b if a_error is b_error else opaque(a - b) + opaque(a_error - b_error))

    def from_integer(self, x: Expr) -> Exprs:
        if x.dtype.itemsize < 4:
            return super().from_integer(x)
        return _exact_sum((x >> 24 << 24).cast(F32), (x & 0xFFFFFF).cast(F32))

    def from_bits(self, bits: Expr) -> Exprs:
        high, low, exponent = _digits(bits)
        return _exact_sum(EXPONENTS.scaled(high, exponent), EXPONENTS.scaled(low, exponent))

    def to_bits(self, parts: Exprs) -> Expr:
        x, error = parts
        bits = _widened_bits(x)
        units = EXPONENTS.scaled(error, 52 + EXPONENTS.bias - EXPONENTS.field(x)).cast(I32)
        units = select(x.bitcast(I32) < 0, -units, units)
        # Below a power of two, float64 is twice as dense.
        units = select((x.bitcast(U32) << 9).eq(0) & (units < 0), units * 2, units)
        return bits + select(EXPONENTS.field(x).eq(0), 0, units).cast(I64).cast(U64)


class Paired(Compensated):
    """Keeps the errors of both operands, for a scan whose running state is the right one."""

    def arithmetic(self, op: str, args: list[Exprs]) -> Exprs | None:
        if op != "add":
            return super().arithmetic(op, args)
        (a, a_error), (b, b_error) = args
        total, error = _exact_sum(a, b)
        return _exact_sum(total, opaque(error + opaque(a_error + b_error)))


def _exact_sum(a: Expr, b: Expr) -> Exprs:
    """The rounded sum, and what the rounding lost, after Dekker."""
    a_leads = (a.bitcast(U32) << 1) >= (b.bitcast(U32) << 1)
    total = opaque(a + b)
    error = select(a_leads, b, a) - opaque(total - select(a_leads, a, b))
    return total, select(EXPONENTS.field(total).eq(EXPONENTS.top), _NO_ERROR, error)


def _digits(bits: Expr) -> Exprs:
    """A float64 as `(high + low) * 2**exponent`, in float32."""
    field = (bits >> 52).cast(I32) & 0x7FF
    sign = (bits >> 32).cast(U32) & 0x80000000
    leading, trailing = (bits >> 29).cast(U32) & 0x7FFFFF, bits.cast(U32) & 0x1FFFFFFF
    special = select((leading | trailing).eq(0), 0x7F800000, const(0x7FC00000, U32))
    high = select(field.eq(0), 0, select(field.eq(0x7FF), special, leading | 0x3F800000))
    low = select(field.eq(0), 0, trailing.cast(F32) * 2.0**-52).bitcast(U32)
    exponent = select(field.eq(0x7FF), 0, field - 1023)
    return (high | sign).bitcast(F32), (low | sign).bitcast(F32), exponent


def _widened_bits(x: Expr) -> Expr:
    bits, field = x.bitcast(U32), EXPONENTS.field(x)
    exponent = select(field.eq(EXPONENTS.top), 0x7FF, field + (1023 - EXPONENTS.bias)).cast(U64)
    size = (exponent << 52) | ((bits & 0x7FFFFF).cast(U64) << 29)
    return ((bits >> 31).cast(U64) << 63) | select(field.eq(0), 0, size)
