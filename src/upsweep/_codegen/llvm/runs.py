"""Long rows. A tile is a run of consecutive items for each lane, and goes through three phases.

1. Each lane scans its run alone, and keeps every local state.
2. The runs' totals are chained in order, which gives each run its prefix.
3. Each output is `prefix` combined with a local state.

Only the second phase waits for earlier tiles, so threads share a row; and it is the same chain
however many there are. A few items at the head of a row go through the plain loop, so that every
run has a prefix and a whole number of blocks.

A narrow inner axis is `interleaved`: a run then covers all its columns, in the order of memory.
"""

from upsweep._codegen.llvm import inorder, traffic
from upsweep._codegen.llvm.builder import Cell, Val, joined
from upsweep._codegen.llvm.chain import Chain
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Bindings, Values
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.states import Parts, Record, Registers, record_bytes, zeros
from upsweep._codegen.llvm.strands import BLOCK, LANES
from upsweep._codegen.llvm.tiles import Tile, Unit, needs
from upsweep._core.expr import walk
from upsweep._core.program import Program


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


def _lanes_that_fit(machine: Machine, state: Parts) -> int:
    is_wide = any(dtype.itemsize == 8 for dtype in state.values())
    return LANES // 2 if is_wide and machine.has_few_registers else LANES


class Runs(Unit):
    """Writes the first and the third phase for one unit's tiles."""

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
        # A light loop keeps to the registers if it has no branch on the first item, which would
        # part the loads from their uses, and takes no more lanes at once than fit them.
        is_tight = inorder.is_light(program) and not self.interleaved
        count = _lanes_that_fit(self.kernel.spec.machine, self.parts.total) if is_tight else LANES
        held = {
            x: Registers(fn, zeros(fn, self.parts.total, count)) for x in range(0, LANES, count)
        }

        def scan_block(block: Val, may_start: bool) -> None:
            traffic.prefetch(flat.inputs, tile.following + block * LANES, BLOCK * LANES)
            for lane, registers in held.items():
                some = runs.at(block, lane).with_lanes(count)
                for i, item in enumerate(some.read([program.lift, program.step], BLOCK)):
                    kept = tile.totals(self._next_column(column)) if self.interleaved else registers
                    starts = may_start and (self.interleaved or i == 0)
                    first = block + i < self.width if starts else None
                    kept.set(state := inorder.stepped(program, some, kept.get(), item, first))
                    tile.locals(block + i, lane, count).set(state)

        if is_tight:
            scan_block(fn.word(0), may_start=True)
        with fn.loop(BLOCK if is_tight else 0, tile.run * self.width, BLOCK) as block:
            scan_block(block, may_start=not is_tight)
        if not self.interleaved:
            for lane, registers in held.items():
                tile.totals(0, lane, count).set(registers.get())

    def write_outputs(self, tile: Tile) -> None:
        if self.program.guard is None:
            self._write(tile, has_redone=False)
            return
        # Few tiles have a run that was done again, and choosing its lane costs a tenth of a scan.
        redone, found = self.parts.redone, Cell(self.fn, 0)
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
                        redone = prefix[self.parts.redone]
                        shown = {part: redone.choose(own[part], x) for part, x in shown.items()}
                    if program.exclusive:
                        shown, after = waiting.get(), shown
                        waiting.set(after)
                    outputs.append(runs.compute(program.project, {"left": shown, "item": item}))
                runs.write(outputs)

    def _fetch_while_writing(self, tile: Tile, flat: Cursor, done: Val) -> None:
        if not self.kernel.spec.streaming:
            traffic.prefetch(flat.outputs, tile.following + done, BLOCK * LANES)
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
        runs, chain = Runs(kernel, unit, piece, row), Chain(kernel, unit, piece, row)
        with runs.tiles() as tile:
            runs.scan_runs(tile)
            if guard := kernel.program.guard:
                chain.measure_runs(tile, guard)
        chain.pass_prefixes()
        with runs.tiles() as tile:
            runs.write_outputs(tile)
