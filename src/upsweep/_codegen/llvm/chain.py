"""The second phase of long rows: each run gets its prefix, and one that fails a guard is redone."""

import math

from upsweep._codegen.llvm import inorder, turns
from upsweep._codegen.llvm.builder import BIT, Cell, Index, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.lowering import Bindings
from upsweep._codegen.llvm.states import Record, Registers, zeros
from upsweep._codegen.llvm.strands import BLOCK, LANES
from upsweep._codegen.llvm.tiles import Tile, Unit
from upsweep._core.expr import BOOL, const, var, variables
from upsweep._core.program import Guard


class Chain(Unit):
    def measure_runs(self, tile: Tile, guard: Guard) -> None:
        """Find each run's extremes. In the loop that scans, they would not fit the registers."""
        fn, lanes = self.fn, self.row.with_lanes(LANES)
        earlier = (var("extreme", *part) for part in self.parts.extremes.items())
        later = guard.extremes(variables("left", self.program.state), *earlier)
        unmet = const(math.inf, guard.low.dtype), const(-math.inf, guard.high.dtype)
        with fn.loop(0, self.width) as column:
            held = Registers(fn, lanes.compute_parts(unmet, self.parts.extremes, {}))
            with fn.loop(0, tile.run, BLOCK) as block:
                for i in range(BLOCK):
                    local = tile.locals((block + i) * self.width + column).get()
                    bindings: Bindings = {"left": local, "extreme": held.get()}
                    held.set(lanes.compute_parts(later, self.parts.extremes, bindings))
            tile.extremes(column).set(held.get())

    def pass_prefixes(self) -> None:
        fn, sizes, program = self.fn, self.sizes, self.program
        with turns.turn(self.kernel, self.number) as home, fn.loop(0, self.width) as column:
            row, carry = self.row.at(0, column), Record(home, self.parts.carry)(column, 0)
            with fn.when(self.piece.eq(0)):
                carry.set(turns.walk_head(self.kernel, row))
            state = Registers(fn, carry.get())
            with self.tiles() as tile:
                if program.guard is None:
                    self._pass_runs(tile, row, column, 0, state)
                else:
                    self._pass_guarded(tile, row, column, program.guard, state)
            carry.set(state.get())
            with fn.when(self.piece.eq(sizes.pieces - 1)):
                inorder.close(program, row, state.get())

    def _pass_runs(
        self, tile: Tile, row: Cursor, column: Val, first: Index, state: Registers
    ) -> None:
        """Give the runs from `first` on their prefixes, and move `state` to the tile's end."""
        combine = self.program.combine
        assert combine is not None
        with self.fn.loop(first, LANES) as lane:
            prefix, total = state.get(), tile.totals(column, lane).get()
            tile.prefixes(column, lane).set(prefix)
            (numbers,) = row.read([combine])
            both: Bindings = {"left": prefix, "right": total, "item": numbers}
            state.set(row.compute_parts(combine, prefix, both))

    def _pass_guarded(
        self, tile: Tile, row: Cursor, column: Val, guard: Guard, state: Registers
    ) -> None:
        """The same for all the runs. It checks them at once, and redoes the first that fails."""
        fn, program, first = self.fn, self.program, Cell(self.fn, 0)
        redone, prefixes = self.parts.redone, tile.prefixes(column)
        prefixes.set(zeros(fn, {redone: BOOL}, LANES))
        with fn.repeat() as leave_if:
            self._pass_runs(tile, row, column, first.get(), state)
            bindings: Bindings = {
                "left": prefixes.get(),
                "right": tile.totals(column).get(),
                "extreme": tile.extremes(column).get(),
            }
            (unsafe,) = row.with_lanes(LANES).compute((~guard.safe,), bindings)
            leave_if((lane := unsafe.first_set(first.get())) >= LANES)
            state.set(prefixes(0, lane).get())
            prefixes(0, lane).set({redone: fn.constant(1, BIT)})
            with fn.loop(0, tile.run) as position:
                (item,) = row.at(tile.start + lane * tile.run + position).read([program.step])
                state.set(inorder.stepped(program, row, state.get(), item, None))
                tile.locals(position * self.width + column, lane).set(state.get())
            first.set(lane + 1)
