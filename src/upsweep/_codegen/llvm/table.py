"""Scans within groups: the plain loop, with a table that holds a state for each group."""

import functools
import operator
from typing import NamedTuple

from upsweep._codegen.llvm import inorder, traffic
from upsweep._codegen.llvm.builder import WORD, Cell, Type, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Registers, Table, entry_bytes
from upsweep._codegen.llvm.strands import LANES

_BYTE = Type("i8")
_STRETCH = 256  # items whose outputs may be buffered together


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    entry = entry_bytes(inorder.live_parts(spec.program), spec.lanes)
    return {"states": sizes.window * entry, "begun": sizes.window} | traffic.buffers(spec, _STRETCH)


def strip_at(kernel: Kernel, origin: Cursor, strip: Val) -> Cursor:
    """A cursor at a strip of rows. The last overlaps another, and writes the same values again."""
    lanes = kernel.spec.lanes
    return origin.at(0, (strip * lanes).at_most(kernel.sizes.width - lanes)).with_lanes(lanes)


def looked_up(kernel: Kernel, here: Cursor, which: int) -> Val:
    roots, scalar = (kernel.program.lookup[which],), here.with_lanes(1)
    return scalar.compute(roots, {"item": scalar.read([roots])[0]})[0]


class _Entries(NamedTuple):
    """The states of as many different groups as there are lanes."""

    entries: list[Table]

    def get(self) -> Values:
        states = [entry.get() for entry in self.entries]
        fn = self.entries[0].address.fn
        return {i: fn.vector([state[i] for state in states]) for i in states[0]}

    def set(self, values: Values) -> None:
        for lane, entry in enumerate(self.entries):
            entry.set({i: value.lane(lane) for i, value in values.items()})


def _repeats(groups: Val) -> Val:
    """Whether two lanes are equal. Half the rotations make every pair."""
    turns = ([(lane + turn) % LANES for lane in range(LANES)] for turn in range(1, LANES // 2 + 1))
    equal = (groups.eq(groups.shuffle(groups, x)) for x in turns)
    return functools.reduce(operator.or_, equal).any()


def _differ(groups: Val) -> Val:
    return groups.ne(groups.shuffle(groups, [0] * LANES)).any()


def _advance_group(kernel: Kernel, first: Cursor, entry: Table) -> None:
    """Scan eight items of one group, as sorted keys give them, with its state in registers."""
    state = Registers(kernel.fn, entry.get())
    with kernel.fn.loop(0, LANES) as position:
        inorder.advance(kernel.program, first.at(position), state, kernel.fn.word(1))
    entry.set(state.get())


def _advance_together(
    kernel: Kernel, row: Cursor, states: Table, upcoming: Cell, stop: Val
) -> None:
    """Scan eight items at a time, for as long as their groups have begun.

    Those of eight groups make a vector. A cheap operator has them one by one, as gathering and
    scattering its states would cost more than the vector saves.
    """
    fn, program = kernel.fn, kernel.program
    with fn.repeat() as leave_if:
        leave_if((position := upcoming.get()) + LANES > stop)
        first = row.at(position)
        traffic.prefetch(traffic.through_cache(kernel, first), traffic.ITEMS_AHEAD, LANES)
        groups = [looked_up(kernel, first.at(lane), 0) for lane in range(LANES)]
        flags = ((kernel.scratch["begun"] + x).load(_BYTE) for x in groups)
        leave_if(functools.reduce(operator.and_, flags).eq(0))
        here = first.folded(LANES, 1)
        (vector,) = here.compute(program.lookup, {"item": here.read([program.lookup])[0]})
        for several in fn.cases(_differ(vector).convert("zext", WORD), 2):
            if not several:
                _advance_group(kernel, first, states(groups[0]))
            elif inorder.is_light(program):
                for lane, group in enumerate(groups):
                    inorder.advance(program, first.at(lane), states(group), fn.word(1))
            else:
                leave_if(_repeats(vector))
                inorder.advance(program, here, _Entries([states(x) for x in groups]), fn.word(1))
        upcoming.set(position + LANES)


def _advance(kernel: Kernel, here: Cursor, states: Table) -> None:
    fn, program, group = kernel.fn, kernel.program, looked_up(kernel, here, 0)
    begun = kernel.scratch["begun"] + group
    # A branch, as a choice would cost every item what only a group's first needs.
    for is_first in fn.cases(begun.load(_BYTE).eq(0).convert("zext", _BYTE), 2):
        if is_first:
            begun.store(fn.constant(1, _BYTE))
            states(group).set(inorder.opening(program, here))
        inorder.advance(program, here, states(group), fn.word(1 - is_first))


def _advance_stretch(kernel: Kernel, rows: Cursor, states: Table, count: Val) -> None:
    fn, upcoming = kernel.fn, Cell(kernel.fn, 0)
    with fn.repeat() as leave_if:
        if rows.lanes == 1:
            _advance_together(kernel, rows, states, upcoming, count)
        leave_if((start := upcoming.get()) >= count)
        upcoming.set((start + LANES).at_most(count))
        with fn.loop(start, upcoming.get()) as position:
            _advance(kernel, rows.at(position), states)


def build(kernel: Kernel) -> None:
    fn, sizes, lanes = kernel.fn, kernel.sizes, kernel.spec.lanes
    states = Table(kernel.scratch["states"], inorder.live_parts(kernel.program), lanes)
    with kernel.units() as (_, piece, origin):
        kernel.scratch["begun"].clear(sizes.window)
        strip = strip_at(kernel, origin, piece)
        with fn.loop(0, sizes.length, _STRETCH) as start:
            count = (sizes.length - start).at_most(_STRETCH)
            with traffic.buffered(kernel, strip.at(start), count) as rows:
                _advance_stretch(kernel, rows, states, count)
