"""Long rows of integers under one instruction, such as sums: a network inside each vector.

No order of combination changes such a result. So items are scanned as they lie in memory, straight
from the prefix, and nothing is transposed or kept: a lane's state is the one that it had a vector
ago, joined to the items since. Threads that share a row first reduce their pieces, to pass the
prefixes on.
"""

import functools
from typing import NamedTuple

from upsweep._codegen.llvm import inorder, traffic, turns
from upsweep._codegen.llvm.builder import Cell, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import type_of
from upsweep._codegen.llvm.states import Record, record_bytes
from upsweep._codegen.llvm.strands import LANES
from upsweep._codegen.llvm.turns import STRIDE
from upsweep._core.expr import substitute, var
from upsweep._core.program import Program

_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "and": -1}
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
    carry = record_bytes(inorder.live_parts(spec.program))
    return {"carry": carry, **traffic.buffers(spec, _BUFFERED)}


class _Last(NamedTuple):
    """What is kept of the vector before."""

    items: Cell
    recent: Cell
    states: Cell


class _Piece:
    """Writes the passes over one unit's items."""

    def __init__(self, kernel: Kernel, piece: Val, row: Cursor) -> None:
        self.kernel, self.fn, self.program = kernel, kernel.fn, kernel.program
        assert self.program.combine is not None
        self.op, (dtype,), sizes = self.program.combine[0].op, self.program.state, kernel.sizes
        # A shift by 16 bytes is one shuffle, so a vector is two halves of at most that.
        self.half = min(16 // dtype.itemsize, LANES // 2)
        self.lanes = 2 * self.half
        self.neutral = self.fn.constant(_NEUTRAL[self.op], type_of(dtype, self.lanes))
        self.ahead = _BYTES_AHEAD // dtype.itemsize
        (lift,) = self.program.lift
        source = row.inputs[lift.detail[1]] if lift.op == "var" else None
        # Lanes keep the order of memory, which spares a row that runs backwards its reversals.
        self.descends = isinstance(step := row.outputs[0].step, int) and step < 0
        self.is_plain = source is not None and source.step == dtype.itemsize * (-1) ** self.descends
        first = turns.head_length(sizes.length) + piece * sizes.span
        self.start, self.count = row.at(first), (sizes.length - first).at_most(sizes.span)

    def joined(self, left: Val, right: Val) -> Val:
        return self.fn.emit(left.type, f"{self.op} {left}, {right.ref}")

    def _vectors(self, here: Cursor) -> list[Cursor]:
        first = (
            here.at(self.lanes - 1).folded(self.lanes, -1)
            if self.descends
            else here.folded(self.lanes, 1)
        )
        return [first.at(i) for i in range(0, STRIDE, self.lanes)]

    def total(self) -> Val:
        sums = [Cell(self.fn, self.neutral) for _ in range(2)]
        with self.fn.loop(0, self.count, STRIDE) as position:
            traffic.prefetch(self.start.inputs, position + self.ahead, STRIDE)
            for i, vector in enumerate(self._vectors(self.start.at(position))):
                sums[i % 2].set(self.joined(sums[i % 2].get(), self._lifted(vector)))
        both = self.joined(*(each.get() for each in sums))
        return functools.reduce(self.joined, map(both.lane, range(self.lanes)))

    def _shifted(self, before: Val, vector: Val, distance: int) -> Val:
        """The lanes that lie some positions earlier than those of `vector`."""
        if self.descends:
            return vector.shuffle(before, range(distance, self.lanes + distance))
        return before.shuffle(vector, range(self.lanes - distance, 2 * self.lanes - distance))

    def _lifted(self, vector: Cursor) -> Val:
        (item,) = vector.read([self.program.lift])
        return vector.compute(self.program.lift, {"item": item})[0]

    def _recent(self, vector: Cursor, last: Cell, may_load: bool) -> Val:
        """For each lane, the total of the half vector of items that ends there."""
        before, own = last.get(), self._lifted(vector)
        last.set(own)
        earlier = (
            self._lifted(vector.at(-back)) if may_load else self._shifted(before, own, back)
            for back in range(1, self.half)
        )
        return functools.reduce(self.joined, earlier, own)

    def _scan_round(self, here: Cursor, last: _Last) -> None:
        program, vectors = self.program, self._vectors(here)
        # Loads are cheaper than shuffles, but in place, the last round's items are gone.
        recents = [
            self._recent(x, last.items, self.is_plain and i > 0) for i, x in enumerate(vectors)
        ]
        for vector, recent in zip(vectors, recents, strict=True):
            whole = self.joined(self._shifted(last.recent.get(), recent, self.half), recent)
            before = last.states.get()
            last.states.set(after := self.joined(before, whole))
            last.recent.set(recent)
            shown = self._shifted(before, after, 1) if program.exclusive else after
            (item,) = vector.read([program.project])
            vector.write([vector.compute(program.project, {"left": {0: shown}, "item": item})])

    def scan(self, prefix: Val) -> Val:
        """Write the outputs, and return the state after them."""
        fn, streaming = self.fn, self.kernel.spec.streaming
        last = _Last(*(Cell(fn, x) for x in (self.neutral, self.neutral, prefix.splat(self.lanes))))
        batch = _BUFFERED if streaming else self.count
        with fn.loop(0, self.count, batch) as done:
            here, count = self.start.at(done), (self.count - done).at_most(batch)
            fetched = traffic.through_cache(self.kernel, here)
            with (
                traffic.buffered(self.kernel, here, count) as target,
                fn.loop(0, count, STRIDE) as position,
            ):
                traffic.prefetch(fetched, position + self.ahead, STRIDE)
                self._scan_round(target.at(position), last)
        return last.states.get().lane(0 if self.descends else self.lanes - 1)


def build(kernel: Kernel) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    with kernel.units() as (unit, piece, row):
        items, is_last = _Piece(kernel, piece, row), piece.eq(sizes.pieces - 1)
        total = Cell(fn, items.neutral.lane(0))
        with fn.when(piece < sizes.pieces - 1):
            total.set(items.total())
        with turns.turn(kernel, unit) as home:
            carry = Record(home, inorder.live_parts(program), lane=0)
            with fn.when(piece.eq(0)):
                carry.set(turns.walk_head(kernel, row))
            prefix = carry.get()[0]
            carry.set({0: items.joined(prefix, total.get())})
        last = items.scan(prefix)
        with fn.when(is_last):
            inorder.close(program, row, {0: last})
