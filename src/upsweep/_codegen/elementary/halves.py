"""Conversions between float32 and the bits of half floats."""

from upsweep._core.expr import F32, U16, U32, Expr, const, select


def from_float16(half: Expr) -> Expr:
    magnitude = (half.cast(U32) & 0x7FFF) << 13
    normal = magnitude + (112 << 23)
    subnormal = ((normal + (1 << 23)).bitcast(F32) - 2.0**-14).bitcast(U32)
    finite = select(magnitude < 1 << 23, subnormal, normal)
    unsigned = select(magnitude >= 31 << 23, magnitude | 0x7F800000, finite)
    return (unsigned | (half.cast(U32) >> 15 << 31)).bitcast(F32)


def _round_away_bits(bits: Expr, count: int) -> Expr:
    """`bits >> count`, to the nearest, with ties to even."""
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def to_float16(x: Expr) -> Expr:
    size = abs(x)
    normal = _round_away_bits(size.bitcast(U32) - (112 << 23), 13)
    subnormal = (size + 0.5).bitcast(U32) & 0x7FF  # the last bit of 0.5 is worth 2**-24
    finite = select(size < 2.0**-14, subnormal, normal)
    unsigned = select(size < 65520, finite, select(x.ne(x), 0x7E00, const(0x7C00, U32)))
    return (unsigned | (x.bitcast(U32) >> 31 << 15)).cast(U16)


def from_bfloat16(half: Expr) -> Expr:
    return (half.cast(U32) << 16).bitcast(F32)


def to_bfloat16(x: Expr) -> Expr:
    return select(x.ne(x), 0x7FC0, _round_away_bits(x.bitcast(U32), 16)).cast(U16)
