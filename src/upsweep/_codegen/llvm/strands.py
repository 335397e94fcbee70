"""Moving one scalar of each item between memory and vectors, whatever the strides.

A vector holds one position of several lanes. Where memory is contiguous along a lane instead, a
block of positions is loaded for each lane and transposed in registers.
"""

from collections.abc import Sequence
from typing import NamedTuple

from upsweep._codegen.llvm import masks
from upsweep._codegen.llvm.builder import POINTER, Index, Type, Val, joined
from upsweep._codegen.llvm.lowering import cast, type_of
from upsweep._core.expr import BOOL, DType

LANES = 8
BLOCK = 4  # positions that are transposed together
_SHUFFLE_BYTES = 16  # shuffles that stay within this many bytes are the cheap ones everywhere


def times(a: Index, b: Index) -> Index:
    """A product that stays known at compile time if either factor is zero."""
    return 0 if a == 0 or b == 0 else a * b


class Strand(NamedTuple):
    """`step` bytes lead to the next position, and `pitch` bytes to the next lane.

    Where `address` is an integer and not a pointer, it is itself the value.
    """

    address: Val
    dtype: DType
    step: Index
    pitch: Index
    bundle: int = 1  # as in `Access`
    converted: DType | None = None  # the only dtype in which the program meets it
    lane_offsets: tuple[Index, ...] = ()

    def at(self, position: Index = 0, lane: Index = 0) -> "Strand":
        offsets = self.lane_offsets
        across = offsets[lane] if offsets and isinstance(lane, int) else times(lane, self.pitch)
        return self._replace(address=self.address + times(position, self.step) + across)

    def with_pitch(self, pitch: Index) -> "Strand":
        """The multiples are worked out here, outside the loops that use them."""
        return self._replace(pitch=pitch, lane_offsets=tuple(times(i, pitch) for i in range(LANES)))

    @property
    def item_bytes(self) -> int:
        return self.bundle * self.dtype.itemsize

    def is_dense(self, stride: Index) -> bool:
        in_memory = self.address.type == POINTER
        return in_memory and isinstance(stride, int) and abs(stride) == self.dtype.itemsize

    def read(self, lanes: int, count: int) -> list[Val]:
        """A vector for each of the next `count` positions."""
        if self.step == 0:
            return [self._read_across(lanes)] * count
        if not self._transposes(lanes, count):
            return [self.at(position)._read_across(lanes) for position in range(count)]
        if self.converted == BOOL and self.dtype.itemsize == 1:
            vectors = self._read_flags(lanes)
        elif self._wide_lanes:
            vectors = self._read_widened(lanes)
        else:
            vectors = self._read_block(lanes)
        return vectors if self.step > 0 else vectors[::-1]

    def _read_block(self, lanes: int) -> list[Val]:
        vectors: list[Val] = []
        for piece in self._pieces(size := self._piece_size):
            rows = [piece.at(0, i).address.load(type_of(self.dtype, size)) for i in range(lanes)]
            vectors += _transposed([joined(rows[i::size]) for i in range(size)])
        return vectors

    def _read_widened(self, lanes: int) -> list[Val]:
        """Widen each piece and then transpose, as a load that converts needs no shuffle."""
        assert self.converted is not None
        size, vectors = self._wide_lanes, list[Val]()
        for piece in self._pieces(size):
            loaded = (piece.at(0, i).address.load(type_of(self.dtype, size)) for i in range(lanes))
            rows = [cast(row, self.dtype, self.converted) for row in loaded]
            squares = [_transposed_wide(rows[i : i + size]) for i in range(0, lanes, size)]
            vectors += map(joined, zip(*squares, strict=True))
        return vectors

    def _read_flags(self, lanes: int) -> list[Val]:
        """A lane's block of flags is one word, so each flag is a test of that, with no shuffle."""
        (block,), fn = self._pieces(BLOCK), self.address.fn
        loaded = [block.at(0, lane).address.load(Type(f"i{8 * BLOCK}")) for lane in range(lanes)]
        return [*masks.of_bytes(fn.vector(loaded), BLOCK)]

    def write(self, vectors: Sequence[Val]) -> None:
        lanes, size = vectors[0].type.lanes, self._piece_size
        if not self._transposes(lanes, len(vectors)):
            for position, vector in enumerate(vectors):
                self.at(position)._write_across(vector)
            return
        ascending = vectors if self.step > 0 else vectors[::-1]
        pieces = self._pieces(size)
        if self._wide_lanes == BLOCK < lanes:
            # They were narrowed half a vector at a time, and joining the halves would cost more.
            for first in range(0, lanes, BLOCK):
                self.at(0, first).write([x.part(first, BLOCK) for x in vectors])
            return
        squares = [_transposed(ascending[i : i + size]) for i in range(0, BLOCK, size)]
        for lane in range(lanes):
            for piece, rows in zip(pieces, squares, strict=True):
                row, first = rows[lane % size], lane - lane % size
                piece.at(0, lane).address.store(row.part(first, size))

    def _transposes(self, lanes: int, count: int) -> bool:
        across = self.pitch == 0 or self.is_dense(self.pitch)
        return lanes > 1 and count == BLOCK and self.is_dense(self.step) and not across

    @property
    def _wide_lanes(self) -> int:
        """How many items to widen together before they are transposed, or 0 for afterwards.

        AVX2 has one port for the shuffles that widening a register takes, and WebAssembly's engines
        spend three shuffles on each. Elsewhere narrow items take fewer shuffles than wide ones.
        """
        machine = self.address.fn.module.machine
        wide = self.dtype if self.converted is None else self.converted
        if not self.dtype.itemsize < wide.itemsize == 8:
            return 0
        return machine.vector_bytes // 8 if machine.is_wasm or machine.vector_bytes == 32 else 0

    @property
    def _piece_size(self) -> int:
        return min(BLOCK, _SHUFFLE_BYTES // self.dtype.itemsize)

    def _pieces(self, size: int) -> list["Strand"]:
        """Where each piece of a block starts, in the order of memory."""
        lowest = self.at(0 if self.step > 0 else BLOCK - 1).address
        offsets = range(0, BLOCK, size)
        return [self._replace(address=lowest + i * self.dtype.itemsize) for i in offsets]

    def _scalar(self) -> Val:
        address = self.address
        return address.load(type_of(self.dtype)) if address.type == POINTER else address

    def _read_across(self, lanes: int) -> Val:
        fn = self.address.fn
        if lanes == 1 or self.pitch == 0:
            return self._scalar().splat(lanes)
        if self.address.type != POINTER:
            offsets = [
                fn.word(self.lane_offsets[i] if self.lane_offsets else times(i, self.pitch))
                for i in range(lanes)
            ]
            return self.address.splat(lanes) + fn.vector(offsets)
        if not self.is_dense(self.pitch):
            return fn.vector([self.at(0, lane)._scalar() for lane in range(lanes)])
        if self.pitch > 0:
            return self.address.load(type_of(self.dtype, lanes))
        return _reversed(self.at(0, lanes - 1).address.load(type_of(self.dtype, lanes)))

    def _write_across(self, vector: Val) -> None:
        lanes = vector.type.lanes
        if lanes == 1 or not self.is_dense(self.pitch):
            for lane in range(lanes):
                self.at(0, lane).address.store(vector.lane(lane))
        elif self.pitch > 0:
            self.address.store(vector)
        else:
            self.at(0, lanes - 1).address.store(_reversed(vector))


def _reversed(vector: Val) -> Val:
    return vector.shuffle(vector, range(vector.type.lanes)[::-1])


def _transposed(vectors: Sequence[Val]) -> list[Val]:
    """Transpose each square of n lanes by n vectors, in log2(n) rounds of interleaving."""
    size, lanes = len(vectors), vectors[0].type.lanes
    half = size // 2
    low = [
        square + i + source
        for square in range(0, lanes, size)
        for i in range(half)
        for source in (0, lanes)
    ]
    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.shuffle(b, [i + skip for i in low]) for a, b in pairs for skip in (0, half)]
    return list(vectors)


def _transposed_wide(rows: Sequence[Val]) -> list[Val]:
    """Transpose a square of 8-byte lanes, with at most one round that crosses 16 bytes."""
    if len(rows) == 2:
        return _transposed(rows)
    upper, lower = _transposed(rows[:2]), _transposed(rows[2:])
    pairs = list(zip(upper, lower, strict=True))
    return [a.shuffle(b, picks) for picks in ((0, 1, 4, 5), (2, 3, 6, 7)) for a, b in pairs]
