"""Windows along a row: lanes take consecutive blocks, or `sliding` outputs if a block is one.

The blocks at the ends, and those of a row that has too few, go one at a time.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from upsweep._codegen.llvm import columns, inorder, traffic
from upsweep._codegen.llvm.builder import Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Record, Registers, Series, record_bytes, zeros
from upsweep._codegen.llvm.strands import BLOCK, LANES, Strand
from upsweep._codegen.llvm.windows import steps
from upsweep._codegen.llvm.windows.steps import state_parts

SECTION = 128


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    record, singles = record_bytes(state_parts(spec.program)), sizes.block // LANES + 1
    sections = sizes.block // sizes.span + 1 if spec.schedule == "blocks" else 0
    return {"checkpoints": sections * record, "suffixes": (sizes.span + 2 * singles) * record}


def _capacity(sizes: Sizes) -> Any:
    """A state for each output of a block, and a spare one, in whole vectors."""
    return (sizes.block // LANES + 1) * LANES


class _Tile(NamedTuple):
    """A block for each lane, with every window inside the row."""

    row: Cursor  # at the first output
    outputs: Cursor
    pivots: Cursor
    starts: Cursor  # of each block's first window


class _InnerBlocks:
    """The passes over a tile, from the `suffix` that all the windows of each block share.

    The suffixes of a long block would not stay in the cache. It is cut into sections, a first pass
    keeps one suffix for each, and the others are found again just before they are used.
    """

    def __init__(self, kernel: Kernel, tile: _Tile, suffix: Values) -> None:
        fn, parts = kernel.fn, state_parts(kernel.program)
        self.fn, self.sizes, self.program = fn, kernel.sizes, kernel.program
        self.sliding, self.short = (kernel.spec.schedule == name for name in ("sliding", "short"))
        self.row, self.outputs, self.pivots, self.starts = tile
        self.suffixes = Record(kernel.scratch["suffixes"], parts)
        self.checkpoints = Record(kernel.scratch["checkpoints"], parts)
        self.prefix = Registers(fn, zeros(fn, parts, LANES))
        self.suffix = Registers(fn, {i: suffix[i] for i in parts})

    def _prepend(self, item: Values) -> None:
        self.suffix.set(steps.prepended(self.program, self.starts, item, self.suffix.get()))

    def _shown(self, suffix: Values, prefix: Values, own: Values) -> list[Val]:
        whole = steps.joined(self.program, self.outputs, suffix, prefix, own)
        return self.outputs.compute(self.program.project, {"left": whole, "item": own})

    def run(self) -> None:
        fn, block, section = self.fn, self.sizes.block, self.sizes.span
        if self.sliding:
            (own,) = steps.own_items(self.program, self.outputs)
            prefix = steps.alone(self.program, self.pivots)
            self.outputs.write([self._shown(self.suffix.get(), prefix, own)])
            return
        if self.short:
            for done in self._backward(fn.word(0), block, keep=True):
                traffic.prefetch(
                    self.row.outputs, done * LANES + traffic.ITEMS_AHEAD, BLOCK * LANES
                )
            for done in self._forward(fn.word(0), block):
                traffic.prefetch(self.row.inputs, done * LANES + traffic.ITEMS_AHEAD, BLOCK * LANES)
            return
        last = (block - 1) // section
        with fn.loop(0, last) as done:
            index, start = last - done, (last - done) * section
            self.checkpoints(index).set(self.suffix.get())
            for position in self._backward(start, (block - start).at_most(section), keep=False):
                self._prefetch(
                    self.row.inputs,
                    self.sizes.lead - self.sizes.window + start - 2 * SECTION,
                    position,
                )
        self.checkpoints.set(self.suffix.get())
        with fn.loop(0, last + 1) as index:
            start, count = index * section, (block - index * section).at_most(section)
            ahead = last.eq(0).choose(
                (block * LANES).at_least(traffic.ITEMS_AHEAD), start + SECTION
            )
            self.suffix.set(self.checkpoints(index).get())
            for position in self._backward(start, count, keep=True):
                self._prefetch(self.row.outputs, ahead, position)
            for position in self._forward(start, count):
                self._prefetch(self.row.inputs, self.sizes.lead + ahead, position)

    def _prefetch(self, strands: Iterable[Strand], first: Val, done: Val) -> None:
        """Over a section, fetch as much for each lane, or a whole tile if blocks are not cut."""
        distance = (self.sizes.span < self.sizes.block).choose(self.sizes.block, SECTION)
        lane, within = done // (SECTION // LANES), done % (SECTION // LANES)
        traffic.prefetch(strands, first + lane * distance + within * LANES, BLOCK * LANES)

    def _backward(self, start: Val, count: Val, keep: bool) -> Iterator[Val]:
        with self.fn.loop(0, count, BLOCK) as done:
            yield done
            index = count - done - BLOCK
            items = steps.items(self.program, self.starts.at(start).at(index), BLOCK)
            for i in reversed(range(BLOCK)):
                self._prepend(items[i])
                if keep:
                    self.suffixes(index)(i).set(self.suffix.get())

    def _forward(self, start: Val, count: Val) -> Iterator[Val]:
        program, prefix = self.program, self.prefix
        with self.fn.loop(0, count, BLOCK) as index:
            yield index
            outputs, pivots = (cursor.at(start).at(index) for cursor in (self.outputs, self.pivots))
            owns, results = steps.own_items(program, outputs, BLOCK), []
            for i, item in enumerate(steps.items(program, pivots, BLOCK)):
                first = None if i else (start + index).eq(0)
                prefix.set(inorder.stepped(program, pivots, prefix.get(), item, first))
                results.append(self._shown(self.suffixes(index)(i).get(), prefix.get(), owns[i]))
            outputs.write(results)


def _inner_blocks(kernel: Kernel, row: Cursor) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    sliding = kernel.spec.schedule == "sliding"
    outputs = row.folded(LANES, 1 if sliding else sizes.block)
    pivots = outputs.at(sizes.lead)
    tile = _Tile(row, outputs, pivots, pivots.at(-sizes.window + 1))
    # The suffix starts with the items before this one, counted back from the pivot.
    stop, count = sizes.window - (0 if sliding else sizes.block), 1 if sliding else BLOCK
    last, *earlier = reversed(steps.items(program, pivots.at(-count), count))
    suffix = Registers(fn, steps.lifted(program, pivots, last))

    def prepend(item: Values) -> None:
        suffix.set(steps.prepended(program, pivots, item, suffix.get()))

    for back, item in enumerate(earlier, 2):
        with fn.when(stop > back):
            prepend(item)
    with fn.loop(count + 1, stop) as further:
        prepend(*steps.items(program, pivots.at(-further)))
    if sliding or not program.settles:
        _InnerBlocks(kernel, tile, suffix.get()).run()
        return
    # The second item before the pivot is in every window too, and counting it twice does no harm.
    shared = steps.prepended(program, pivots, earlier[0], suffix.get())
    for version in steps.sparing(kernel, steps.amends(program, pivots, shared)):
        _InnerBlocks(version, tile, suffix.get()).run()


def _lone_block(kernel: Kernel, row: Cursor, block: steps.Block) -> None:
    """Both passes are scalar chains, so they share a loop and hide each other's latency.

    They keep a state for each output, and then lanes take consecutive outputs.
    """
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    first, count, pivot, start, low, high = block
    parts, capacity = state_parts(program), _capacity(sizes)
    suffixes = Series(kernel.scratch["suffixes"], parts, capacity)
    prefixes = suffixes.following()

    def opened(position: Val) -> Registers:
        cursor = row.at(position.at_least(0).at_most(sizes.length - 1))
        return Registers(fn, steps.alone(program, cursor))

    suffix, prefix, nearest = opened(high - 1), opened(pivot), (high - 1 - start).at_least(0)
    backward, forward = (high - low).at_least(1), (sizes.length - pivot).at_most(count).at_least(1)

    def step_back(done: Val) -> None:
        (item,) = steps.items(program, row.at(high - 1).at(-done))
        suffix.set(steps.prepended(program, row, item, suffix.get()))
        suffixes.set((nearest - done).at_most(count), suffix.get())

    def step_forward(done: Val) -> None:
        (item,) = steps.items(program, row.at(pivot).at(done))
        prefix.set(inorder.stepped(program, row, prefix.get(), item, None))
        prefixes.set(done, prefix.get())

    suffixes.set(nearest.at_most(count), suffix.get())
    prefixes.set(0, prefix.get())
    with fn.loop(1, together := backward.at_most(forward)) as done:
        step_back(done)
        step_forward(done)
    with fn.loop(together, backward) as done:
        step_back(done)
    with fn.loop(together, forward) as done:
        step_forward(done)
    # Windows that reach past an end of the row share the last state on that side.
    with fn.loop(0, (low < high).choose((low - start).at_most(count), 0)) as index:
        suffixes.set(index, suffix.get())
    with fn.loop(forward, count) as index:
        prefixes.set(index, prefix.get())
    outputs = row.at(first).folded(LANES, 1).with_lanes(1)
    for output, vector, lane in columns.across(outputs, count):
        index = vector * LANES + (0 if lane is None else lane)
        states = (series.get(index, output.lanes) for series in (suffixes, prefixes))
        steps.write_window(kernel, block, output, *states)


def _along_row(kernel: Kernel, piece: Val, row: Cursor) -> None:
    fn, sizes = kernel.fn, kernel.sizes
    low, high = sizes.inner_start, sizes.inner_stop
    first = low + piece * sizes.tiles * LANES
    with fn.loop(first, (first + sizes.tiles * LANES).at_most(high), LANES) as block:
        # The last tile overlaps the one before, and writes the same values there again.
        _inner_blocks(kernel, row.at(block.at_most(high - LANES) * sizes.block))
    # The last pieces are the other blocks, one each.
    edge = piece - sizes.pieces + (sizes.outputs - 1) // sizes.block + 1 - (high - low)
    with fn.when(edge >= 0):
        index = (edge < low).choose(edge, edge + (high - low))
        lone = steps.block_at(sizes, index)
        with steps.unless_all_blank(kernel, lone):
            for version in steps.sparing_block(kernel, lone, [row]):
                _lone_block(version, row, lone)
        for position in steps.blank_outputs(kernel, lone):
            steps.write_blank(kernel.program, row.at(position))


def build(kernel: Kernel) -> None:
    with kernel.units() as (_, piece, origin):
        _along_row(kernel, piece, origin)
