"""Scans within groups: the plain loop, with a table that holds a state for each group."""

import functools
import operator
from typing import NamedTuple

from upsweep._codegen.llvm import inorder
from upsweep._codegen.llvm.builder import BIT, VOID, Cell, Type, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Table, entry_bytes
from upsweep._codegen.llvm.strands import LANES

_BYTE = Type("i8")


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    entry = entry_bytes(inorder.live_parts(spec.program), spec.lanes)
    return {"states": sizes.window * entry, "begun": sizes.window}


def strip_at(kernel: Kernel, origin: Cursor, strip: Val) -> Cursor:
    """The last strip overlaps the one before, and writes the same values there again."""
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
    equal = (
        groups.fn.emit(Type("i1", LANES), f"icmp eq {groups}, {groups.shuffle(groups, x).ref}")
        for x in turns
    )
    return functools.reduce(operator.or_, equal).any()


def _advance_together(kernel: Kernel, row: Cursor, states: Table, upcoming: Cell) -> None:
    """Scan a vector of items at a time, for as long as their groups differ and have begun."""
    fn, program = kernel.fn, kernel.program
    with fn.repeat() as leave_if:
        leave_if((position := upcoming.get()) + LANES > kernel.sizes.length)
        here = row.at(position).folded(LANES, 1)
        groups = [looked_up(kernel, row.at(position).at(lane), 0) for lane in range(LANES)]
        begun = functools.reduce(
            operator.and_, ((kernel.scratch["begun"] + x).load(_BYTE) for x in groups)
        )
        (vector,) = here.compute(program.lookup, {"item": here.read([program.lookup])[0]})
        leave_if(begun.eq(0) | _repeats(vector))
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


def build(kernel: Kernel) -> None:
    fn, sizes, lanes = kernel.fn, kernel.sizes, kernel.spec.lanes
    states = Table(kernel.scratch["states"], inorder.live_parts(kernel.program), lanes)
    # Gathering and scattering states would cost a cheap operator more than vectors save it.
    together = lanes == 1 and not inorder.is_light(kernel.program)
    with kernel.units() as (_, piece, origin):
        zeroed = kernel.scratch["begun"], fn.constant(0, _BYTE), sizes.window
        fn.call(VOID, "llvm.memset.p0.i64", *zeroed, fn.constant(0, BIT))
        rows, upcoming = strip_at(kernel, origin, piece), Cell(fn, 0)
        with fn.repeat() as leave_if:
            if together:
                _advance_together(kernel, rows, states, upcoming)
            leave_if((start := upcoming.get()) >= sizes.length)
            upcoming.set((start + LANES).at_most(sizes.length) if together else sizes.length)
            with fn.loop(start, upcoming.get()) as position:
                _advance(kernel, rows.at(position), states)
