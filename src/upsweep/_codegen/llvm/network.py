"""Long rows of integers under one instruction, such as sums: a network inside each vector.

No order of combination changes such a result. So items are scanned as they lie in memory, straight
from the prefix, and nothing is transposed or kept. Threads that share a row first reduce their
pieces, to pass the prefixes on.
"""

import functools

from upsweep._codegen.llvm import inorder, traffic, turns
from upsweep._codegen.llvm.builder import Cell, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import type_of
from upsweep._codegen.llvm.states import Record, record_bytes
from upsweep._codegen.llvm.strands import BLOCK, LANES
from upsweep._core.expr import substitute, var
from upsweep._core.program import Program

_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "and": -1}
_STRIDE = LANES * BLOCK  # items in a round of a loop
_BYTES_AHEAD = 2048  # fetched; any further, and lines leave the first-level cache before their use
_BUFFERED = 512  # items that are streamed out together


def suits(program: Program) -> bool:
    if program.combine is None or len(program.state) != 1 or program.state[0].kind not in "iu":
        return False
    (combine,), operands = program.combine, {var(x, 0, *program.state) for x in ("left", "right")}
    is_kept = bool(inorder.live_parts(program))  # it is not, if no output shows it
    steps_alike = program.step == substitute(program.combine, {"right": program.lift})
    return combine.op in _NEUTRAL and set(combine.args) == operands and steps_alike and is_kept


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    carry = record_bytes(dict(enumerate(spec.program.state)))
    return {"carry": carry, **traffic.buffers(spec, _BUFFERED)}


class _Piece:
    """Writes the passes over one unit's items."""

    def __init__(self, kernel: Kernel, piece: Val, row: Cursor) -> None:
        self.kernel, self.fn, self.program = kernel, kernel.fn, kernel.program
        assert self.program.combine is not None
        self.op, (dtype,), sizes = self.program.combine[0].op, self.program.state, kernel.sizes
        # Shuffles are cheap only within 16 bytes, so a vector is two halves of at most that.
        self.half = min(16 // dtype.itemsize, LANES // 2)
        self.lanes = 2 * self.half
        self.neutral = self.fn.constant(_NEUTRAL[self.op], type_of(dtype, self.lanes))
        self.ahead = _BYTES_AHEAD // dtype.itemsize
        first = turns.head_length(sizes.length) + piece * sizes.span
        self.start, self.count = row.at(first), (sizes.length - first).at_most(sizes.span)

    def joined(self, left: Val, right: Val) -> Val:
        return self.fn.emit(left.type, f"{self.op} {left}, {right.ref}")

    def _vectors(self, here: Cursor) -> list[Cursor]:
        return [here.folded(self.lanes, 1).at(i) for i in range(0, _STRIDE, self.lanes)]

    def total(self) -> Val:
        sums = [Cell(self.fn, self.neutral) for _ in range(2)]
        with self.fn.loop(0, self.count, _STRIDE) as position:
            traffic.prefetch(self.start.inputs, position + self.ahead, _STRIDE)
            for i, vector in enumerate(self._vectors(self.start.at(position))):
                (item,) = vector.read([self.program.lift])
                (lifted,) = vector.compute(self.program.lift, {"item": item})
                sums[i % 2].set(self.joined(sums[i % 2].get(), lifted))
        both = self.joined(*(each.get() for each in sums))
        return functools.reduce(self.joined, map(both.lane, range(self.lanes)))

    def _shifted(self, x: Val, distance: int) -> Val:
        """Each half of `x`, moved up by some lanes."""
        picks = [
            i - distance if i % self.half >= distance else self.lanes for i in range(self.lanes)
        ]
        return x.shuffle(self.neutral, picks)

    def _scan_vector(self, vector: Cursor, prefixes: Cell, totals: Cell) -> None:
        """Each half has a prefix and a total, in all its lanes. The cells hold the last ones."""
        program, half, lanes = self.program, self.half, range(self.lanes)
        (item,) = vector.read([program.lift, program.project])
        (local,) = vector.compute(program.lift, {"item": item})
        for level in range(half.bit_length() - 1):
            local = self.joined(self._shifted(local, 2**level), local)
        earlier, own = totals.get(), local.shuffle(local, [i | half - 1 for i in lanes])
        between = self.joined(earlier, earlier.shuffle(own, [i + half for i in lanes]))
        prefixes.set(self.joined(prefixes.get(), between))
        totals.set(own)
        shown = self.joined(prefixes.get(), self._shifted(local, 1) if program.exclusive else local)
        vector.write([vector.compute(program.project, {"left": {0: shown}, "item": item})])

    def scan(self, prefix: Val) -> Val:
        """Write the outputs, and return the state after them."""
        fn, streaming = self.fn, self.kernel.spec.streaming
        prefixes, totals = Cell(fn, prefix.splat(self.lanes)), Cell(fn, self.neutral)
        batch = _BUFFERED if streaming else self.count
        with fn.loop(0, self.count, batch) as done:
            here, count = self.start.at(done), (self.count - done).at_most(batch)
            fetched = here.inputs if streaming else here.inputs + here.outputs
            with (
                traffic.buffered(self.kernel, here, count) as target,
                fn.loop(0, count, _STRIDE) as position,
            ):
                traffic.prefetch(fetched, position + self.ahead, _STRIDE)
                for vector in self._vectors(target.at(position)):
                    self._scan_vector(vector, prefixes, totals)
        return self.joined(prefixes.get(), totals.get()).lane(self.lanes - 1)


def build(kernel: Kernel) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    with kernel.units() as (unit, piece, row):
        items, is_last = _Piece(kernel, piece, row), piece.eq(sizes.pieces - 1)
        total = Cell(fn, items.neutral.lane(0))
        with fn.when(piece < sizes.pieces - 1):
            total.set(items.total())
        with turns.turn(kernel, unit) as home:
            carry = Record(home, dict(enumerate(program.state)), lane=0)
            with fn.when(piece.eq(0)):
                carry.set(turns.walk_head(kernel, row))
            prefix = carry.get()[0]
            carry.set({0: items.joined(prefix, total.get())})
        last = items.scan(prefix)
        with fn.when(is_last):
            inorder.close(program, row, {0: last})
