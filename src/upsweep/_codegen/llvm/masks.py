"""Booleans that are also kept as the sign bits of 64-bit lanes, as most states are that wide.

Without AVX-512, LLVM packs a vector of booleans into 16-bit lanes for any logic on it, and unpacks
it for each use. Logic on sign bits needs neither, and a blend reads them as they are.
"""

from upsweep._codegen.llvm.builder import Type, Val

BYTES = 8


class Mask(Val):
    """The booleans of some sign bits."""

    __slots__ = ("signs",)

    def __init__(self, signs: Val) -> None:
        bits = signs < 0
        super().__init__(bits.fn, bits.type, bits.ref)
        self.signs = signs


def signs_type(lanes: int) -> Type:
    return Type(f"i{8 * BYTES}", lanes)


def stored(value: Val) -> Val:
    """Any value as a state keeps it: booleans as sign bits, and others as they are."""
    if isinstance(value, Mask):
        return value.signs
    is_boolean = value.type.scalar == "i1"
    return value.convert("sext", signs_type(value.type.lanes)) if is_boolean else value


def chosen(condition: Val, these: Val, otherwise: Val) -> Val:
    if isinstance(these, Mask) or isinstance(otherwise, Mask):
        return Mask(condition.choose(stored(these), stored(otherwise)))
    return condition.choose(these, otherwise)


def of_bytes(words: Val, count: int) -> list[Mask]:
    """For each of the `count` bytes of a lane's word, whether it is not zero."""
    fn, lanes = words.fn, words.type.lanes
    each = words.convert("bitcast", Type("i8", count * lanes))
    filled = each.ne(0).convert("sext", each.type).convert("bitcast", words.type)
    wide = filled.convert("zext", signs_type(lanes))
    shifts = (wide.like(8 * (BYTES - 1 - i)) for i in range(count))
    return [Mask(fn.emit(wide.type, f"shl {wide}, {shift.ref}")) for shift in shifts]
