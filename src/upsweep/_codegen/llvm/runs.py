"""Long rows. A tile is a run of consecutive items for each lane, and goes through three phases.

1. Each lane scans its run alone, and keeps every local state.
2. The runs' totals are chained in order, which gives each run its prefix.
3. Each output is `prefix` combined with a local state.

Only the second phase waits for earlier tiles, so threads share a row; and it is the same chain
however many there are. A few items at the head of a row go through the plain loop, so that every
run has a prefix and a whole number of blocks.

A narrow inner axis is `interleaved`: a run then covers all its columns, in the order of memory.
"""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from upsweep._codegen.llvm import inorder, traffic, turns
from upsweep._codegen.llvm.builder import BIT, Cell, Index, Val, joined
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Bindings, Values
from upsweep._codegen.llvm.states import Parts, Record, Registers, parts_of, record_bytes, zeros
from upsweep._codegen.llvm.strands import BLOCK, LANES
from upsweep._core.expr import BOOL, const, used, var, variables, walk
from upsweep._core.program import CACHE_SIZE, Guard, Program


class Needs(NamedTuple):
    """Which parts of a state each phase keeps."""

    carry: Parts  # of the state after everything so far
    shown: Parts  # of that, for an output
    total: Parts  # of a run's own state, as it is scanned
    local: Parts  # of that, for an output
    prefix: Parts  # as `carry`; with a guard, one more part tells that the run was done again
    extremes: Parts  # of a run's states, for a guard


@functools.lru_cache(CACHE_SIZE)
def needs(program: Program) -> Needs:
    assert program.combine is not None
    state, guard = program.state, program.guard
    carry, shown = inorder.live_parts(program), used(program.project, "left")
    local = used([program.combine[i] for i in shown], "right")
    measures = (guard.low, guard.high) if guard else ()
    local += [*shown, *used(measures, "left")] if guard else []
    total = used([*(program.combine[i] for i in carry), *([guard.safe] if guard else [])], "right")
    total = program.live(tuple(var("left", i, state[i]) for i in total + local))
    prefix = {**carry, len(state): BOOL} if guard else carry
    kept = parts_of(state, shown), parts_of(state, total), parts_of(state, local)
    return Needs(carry, *kept, prefix, {i: x.dtype for i, x in enumerate(measures)})


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    parts, runs = needs(spec.program), sizes.tiles * sizes.width
    return {
        "locals": runs * sizes.span * record_bytes(parts.local),
        "totals": runs * record_bytes(parts.total),
        "prefixes": runs * record_bytes(parts.prefix),
        "extremes": runs * record_bytes(parts.extremes),
        "delayed": sizes.width * record_bytes(parts.shown),
        "carry": sizes.width * record_bytes(parts.carry),
        **traffic.buffers(spec, LANES * sizes.span * sizes.width),
    }


def _is_deep(program: Program) -> bool:
    """Whether `combine` is so long a chain that a core cannot overlap two by itself."""
    return any(node.op == "exp" for node in walk(program.combine or ()))


class Tile(NamedTuple):
    start: Val  # the position of its first item
    run: Val  # positions in each of its runs
    following: Val  # items from here to the tile that this thread is likely to take next
    locals: Record  # by position and column
    totals: Record  # by column
    prefixes: Record  # by column
    extremes: Record  # by column


class Runs:
    """Writes the three phases for one unit's tiles."""

    def __init__(self, kernel: Kernel, unit: Val, piece: Val, row: Cursor) -> None:
        self.kernel, self.fn, self.sizes = kernel, kernel.fn, kernel.sizes
        self.program, self.parts = kernel.program, needs(kernel.program)
        self.unit, self.piece, self.row = unit, piece, row
        self.interleaved = kernel.spec.schedule == "interleaved"
        self.width: Index = self.sizes.width if self.interleaved else 1
        self.tile_items: Val = self.sizes.span * self.width * LANES
        # Threads that share a row take its units in turn.
        others = (self.sizes.threads - 1) * self.sizes.chained
        self.skipped: Val = others * self.sizes.tiles * self.tile_items

    @contextmanager
    def tiles(self) -> Iterator[Tile]:
        sizes, scratch, parts = self.sizes, self.kernel.scratch, self.parts
        stride = sizes.span * LANES
        first = turns.head_length(sizes.length) + self.piece * sizes.tiles * stride
        slot = Cell(self.fn, 0)
        stop = (first + sizes.tiles * stride).at_most(sizes.length)
        with self.fn.loop(first, stop, stride) as start:
            yield Tile(
                start,
                ((sizes.length - start) // LANES).at_most(sizes.span),
                self._following(start, start + stride >= stop),
                Record(scratch["locals"], parts.local)(slot.get() * sizes.span),
                Record(scratch["totals"], parts.total)(slot.get()),
                Record(scratch["prefixes"], parts.prefix)(slot.get()),
                Record(scratch["extremes"], parts.extremes)(slot.get()),
            )
            slot.set(slot.get() + self.width)

    def _following(self, start: Val, ends_unit: Val) -> Val:
        """How far ahead to fetch. Lanes that take turns in a page defeat the CPU's own fetching."""
        if not self.kernel.spec.machine.is_wasm:
            return self.tile_items + ends_unit.choose(self.skipped, 0)
        # There fetching is loading, which must stay within the row.
        beyond: Val = (self.sizes.length - start) * self.width - self.tile_items
        return beyond.at_most(self.tile_items).at_least(0)

    def _in_memory_order(self, tile: Tile) -> Cursor:
        here = self.row.at(tile.start)
        return here.flattened() if self.interleaved else here

    def _next_column(self, counter: Cell) -> Val:
        column = counter.get()
        counter.set((column + 1).eq(self.width).choose(0, column + 1))
        return column

    def scan_runs(self, tile: Tile) -> None:
        fn, program, flat = self.fn, self.program, self._in_memory_order(tile)
        runs, column = flat.folded(LANES, tile.run * self.width), Cell(fn, 0)
        held = Registers(fn, zeros(fn, self.parts.total, LANES))
        with fn.loop(0, tile.run * self.width, BLOCK) as block:
            traffic.fetch(flat.inputs, tile.following + block * LANES, BLOCK * LANES)
            items, local = (
                runs.at(block).read([program.lift, program.step], BLOCK),
                tile.locals(block),
            )
            for i, item in enumerate(items):
                kept = tile.totals(self._next_column(column)) if self.interleaved else held
                first = block + i < self.width if self.interleaved or i == 0 else None
                state = inorder.stepped(program, runs, kept.get(), item, first)
                kept.set(state)
                local(i).set(state)
        if not self.interleaved:
            tile.totals.set(held.get())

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

    def chain(self) -> None:
        fn, sizes, program = self.fn, self.sizes, self.program
        with turns.turn(self.kernel, self.unit) as home, fn.loop(0, self.width) as column:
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
        redone, prefixes = len(program.state), tile.prefixes(column)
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

    def write_outputs(self, tile: Tile) -> None:
        if self.program.guard is None:
            self._write(tile, has_redone=False)
            return
        # Few tiles have a run that was done again, and choosing its lane costs a tenth of a scan.
        redone, found = len(self.program.state), Cell(self.fn, 0)
        with self.fn.loop(0, self.width) as column:
            found.set(tile.prefixes(column).get()[redone].any().choose(1, found.get()))
        for case in self.fn.cases(found.get(), 2):
            self._write(tile, has_redone=bool(case))

    def _write(self, tile: Tile, has_redone: bool) -> None:
        fn, program, flat = self.fn, self.program, self._in_memory_order(tile)
        assert program.combine is not None
        run_items, column = tile.run * self.width, Cell(fn, 0)
        prefix = tile.prefixes.get()
        held = Registers(fn, {i: prefix[i] for i in self.parts.shown})
        delayed = Record(self.kernel.scratch["delayed"], self.parts.shown)
        if self.interleaved and program.exclusive:
            with fn.loop(0, self.width) as each:
                delayed(each).set(tile.prefixes(each).get())
        with traffic.buffered(self.kernel, flat, run_items * LANES) as target:
            lanes = target.folded(LANES, run_items)
            with fn.loop(0, run_items, BLOCK) as block:
                self._fetch_while_writing(tile, flat, block * LANES)
                runs, local, outputs = lanes.at(block), tile.locals(block), []
                is_plain = not (self.interleaved or program.exclusive or has_redone)
                if abreast := is_plain and _is_deep(program):
                    outputs = self._abreast(runs, prefix, local)
                items = [] if abreast else runs.read([program.combine, program.project], BLOCK)
                for i, item in enumerate(items):
                    waiting: Registers | Record = held
                    if self.interleaved:
                        index = self._next_column(column)
                        prefix, waiting = tile.prefixes(index).get(), delayed(index)
                    shown = self._joined(runs, prefix, own := local(i).get(), item)
                    if has_redone:
                        redone = prefix[len(program.state)]
                        shown = {part: redone.choose(own[part], x) for part, x in shown.items()}
                    if program.exclusive:
                        shown, after = waiting.get(), shown
                        waiting.set(after)
                    outputs.append(runs.compute(program.project, {"left": shown, "item": item}))
                runs.write(outputs)

    def _fetch_while_writing(self, tile: Tile, flat: Cursor, done: Val) -> None:
        if not self.kernel.spec.streaming:
            traffic.fetch(flat.outputs, tile.following + done, BLOCK * LANES)
            return
        # Memory would idle in this phase, so it brings half of a tile of this thread's next unit.
        later = self.skipped + (self.sizes.tiles + 1) * self.tile_items
        traffic.prefetch(flat.inputs, later + done // 2, BLOCK * LANES // 2)

    def _abreast(self, runs: Cursor, prefix: Values, local: Record) -> list[list[Val]]:
        """A block's outputs as one long vector, so that their chains of operations overlap."""
        program, wide = self.program, runs.with_lanes(LANES * BLOCK)

        def together(each: list[Values]) -> Values:
            return {i: joined([values[i] for values in each]) for i in each[0]}

        item = together(runs.read([program.combine or (), program.project], BLOCK))
        states = together([prefix] * BLOCK), together([local(i).get() for i in range(BLOCK)])
        shown = self._joined(wide, *states, item)
        outputs = wide.compute(program.project, {"left": shown, "item": item})
        starts = range(0, LANES * BLOCK, LANES)
        return [[x.part(i, LANES) for x in outputs] for i in starts]

    def _joined(self, runs: Cursor, prefix: Values, local: Values, item: Values) -> Values:
        program = self.program
        assert program.combine is not None
        bindings: Bindings = {"left": prefix, "right": local, "item": item}
        return runs.compute_parts(program.combine, self.parts.shown, bindings)


def build(kernel: Kernel) -> None:
    with kernel.units() as (unit, piece, row):
        runs = Runs(kernel, unit, piece, row)
        with runs.tiles() as tile:
            runs.scan_runs(tile)
            if guard := kernel.program.guard:
                runs.measure_runs(tile, guard)
        runs.chain()
        with runs.tiles() as tile:
            runs.write_outputs(tile)
