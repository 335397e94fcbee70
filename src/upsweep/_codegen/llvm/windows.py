"""Windows by the method of van Herk, and of Gil and Werman.

The windows of a block of outputs all contain one item, the end of the first. Each is a suffix of
the items before that one, joined to a prefix of the items from it on. So a block is a pass backward
that keeps its states, and a pass forward that uses them while they are still in the cache.

Along a long row, lanes take consecutive blocks: `blocks`, or `sliding` where a block is one output.
Otherwise they take `strips` of rows. Every output is grouped alike whichever way it is computed.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from upsweep._codegen.llvm import columns, inorder, traffic
from upsweep._codegen.llvm.builder import Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Parts, Record, Registers, parts_of, record_bytes, zeros
from upsweep._codegen.llvm.tracks import BLOCK, LANES, Track
from upsweep._core.expr import substitute
from upsweep._core.program import Program

SECTION = 128


def state_parts(program: Program) -> Parts:
    return parts_of(program.state, range(len(program.state)))


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    record = record_bytes(state_parts(spec.program))
    if spec.schedule == "strips":
        suffixes = (sizes.block + 1) * sizes.span // LANES + 1
        return {"states": (sizes.span // LANES + 1) * record, "suffixes": suffixes * record}
    suffixes = sizes.span + sizes.block // LANES + 1  # the ends of a row keep single states
    return {"checkpoints": (sizes.block // sizes.span + 1) * record, "suffixes": suffixes * record}


class Lanes(NamedTuple):
    """Some rows, with a place for their running state and one for each suffix of a block."""

    cursor: Cursor
    state: Registers | Record
    suffix: Callable[[Val], Record]


def _prepended(program: Program, cursor: Cursor, item: Values, suffix: Values) -> Values:
    assert program.combine is not None
    joined = substitute(program.combine, {"left": program.lift})
    return cursor.compute_parts(joined, suffix, {"item": item, "right": suffix})


def _lifted(program: Program, cursor: Cursor, item: Values) -> Values:
    return cursor.compute_parts(program.lift, state_parts(program), {"item": item})


def _joined(
    program: Program, cursor: Cursor, suffix: Values, prefix: Values, item: Values
) -> Values:
    assert program.combine is not None
    return cursor.compute_parts(
        program.combine, suffix, {"left": suffix, "right": prefix, "item": item}
    )


def _items(program: Program, cursor: Cursor, count: int = 1) -> list[Values]:
    return cursor.read([program.lift, program.step], count)


def _own_items(program: Program, cursor: Cursor, count: int = 1) -> list[Values]:
    """What is read at an output's own position."""
    return cursor.read([program.combine or (), program.project], count)


def _choose(condition: Val, chosen: Values, otherwise: Values) -> Values:
    return {i: condition.choose(value, otherwise[i]) for i, value in chosen.items()}


def _clipped_block(kernel: Kernel, block: Val, across: Callable[[], Iterable[Lanes]]) -> None:
    """One block of each row, anywhere: its windows may reach past either end."""
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    first = block * sizes.block
    pivot = first + sizes.lead
    start = pivot - sizes.window + 1
    low, high = start.at_least(0), pivot.at_most(sizes.length)
    with fn.loop(0, high - low) as done:
        position = high - done - 1
        for cursor, state, suffix in across():
            (item,) = _items(program, cursor.at(position))
            longer = _prepended(program, cursor, item, state.get())
            state.set(_choose(done.eq(0), _lifted(program, cursor, item), longer))
            suffix((position - low).at_most(sizes.block)).set(state.get())
    with fn.loop(0, (sizes.outputs - first).at_most(sizes.block)) as index:
        opening = (start + index).at_least(0)
        for cursor, state, suffix in across():
            with fn.when(pivot + index < sizes.length):
                (item,) = _items(program, cursor.at(pivot + index))
                state.set(inorder.stepped(program, cursor, state.get(), item, index.eq(0)))
            output = cursor.at(first + index)
            (own,) = _own_items(program, output)
            before, after = suffix(opening - low).get(), state.get()
            whole = _choose(
                pivot < sizes.length, _joined(program, cursor, before, after, own), before
            )
            whole = _choose(opening < high, whole, after)
            output.write([cursor.compute(program.project, {"left": whole, "item": own})])


class _InnerBlocks:
    """A block for each lane, from output `first` on, with every window inside the row.

    The suffixes of a long block would not stay in the cache. It is cut into sections, a first pass
    keeps one suffix for each, and the others are found again just before they are used.
    """

    def __init__(self, kernel: Kernel, row: Cursor, first: Val) -> None:
        fn, sizes, program = self.fn, self.sizes, self.program = (
            kernel.fn,
            kernel.sizes,
            kernel.program,
        )
        self.sliding = kernel.spec.schedule == "sliding"
        self.row = row.at(first)
        self.outputs = self.row.folded(LANES, 1 if self.sliding else sizes.block)
        self.pivots = self.outputs.at(sizes.lead)
        self.starts = self.pivots.at(-sizes.window + 1)
        parts = state_parts(program)
        self.suffixes = Record(kernel.scratch["suffixes"], parts)
        self.checkpoints = Record(kernel.scratch["checkpoints"], parts)
        self.prefix = Registers(fn, zeros(fn, parts, LANES))
        self.suffix = Registers(fn, self._lifted(self.pivots.at(-1)))
        with fn.loop(2, sizes.window - (0 if self.sliding else sizes.block)) as back:
            self._prepend(*_items(program, self.pivots.at(-back)))

    def _lifted(self, cursor: Cursor) -> Values:
        return _lifted(self.program, cursor, *_items(self.program, cursor))

    def _prepend(self, item: Values) -> None:
        self.suffix.set(_prepended(self.program, self.starts, item, self.suffix.get()))

    def _shown(self, suffix: Values, prefix: Values, own: Values) -> list[Val]:
        whole = _joined(self.program, self.outputs, suffix, prefix, own)
        return self.outputs.compute(self.program.project, {"left": whole, "item": own})

    def run(self) -> None:
        fn, block, section = self.fn, self.sizes.block, self.sizes.span
        if self.sliding:
            (own,) = _own_items(self.program, self.outputs)
            self.outputs.write([self._shown(self.suffix.get(), self._lifted(self.pivots), own)])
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

    def _prefetch(self, tracks: Iterable[Track], first: Val, done: Val) -> None:
        """Over a section, fetch as much for each lane, or a whole tile if blocks are not cut."""
        distance = (self.sizes.span < self.sizes.block).choose(self.sizes.block, SECTION)
        lane, within = done // (SECTION // LANES), done % (SECTION // LANES)
        traffic.prefetch(tracks, first + lane * distance + within * LANES, BLOCK * LANES)

    def _backward(self, start: Val, count: Val, keep: bool) -> Iterator[Val]:
        with self.fn.loop(0, count, BLOCK) as done:
            yield done
            index = count - done - BLOCK
            items = _items(self.program, self.starts.at(start).at(index), BLOCK)
            for i in reversed(range(BLOCK)):
                self._prepend(items[i])
                if keep:
                    self.suffixes(index)(i).set(self.suffix.get())

    def _forward(self, start: Val, count: Val) -> Iterator[Val]:
        program, prefix = self.program, self.prefix
        with self.fn.loop(0, count, BLOCK) as index:
            yield index
            outputs, pivots = (cursor.at(start).at(index) for cursor in (self.outputs, self.pivots))
            owns, results = _own_items(program, outputs, BLOCK), []
            for i, item in enumerate(_items(program, pivots, BLOCK)):
                first = None if i else (start + index).eq(0)
                prefix.set(inorder.stepped(program, pivots, prefix.get(), item, first))
                results.append(self._shown(self.suffixes(index)(i).get(), prefix.get(), owns[i]))
            outputs.write(results)


def _packed(kernel: Kernel, index: Val) -> Record:
    """The `index`th single state in the suffixes' memory."""
    records = Record(kernel.scratch["suffixes"], state_parts(kernel.program))
    return records(index // LANES, index % LANES)


def _along_row(kernel: Kernel, piece: Val, row: Cursor) -> None:
    fn, sizes = kernel.fn, kernel.sizes
    low, high = sizes.inner_start, sizes.inner_stop
    first = low + piece * sizes.tiles * LANES
    with fn.loop(first, (first + sizes.tiles * LANES).at_most(high), LANES) as block:
        # The last tile overlaps the one before, and writes the same values there again.
        _InnerBlocks(kernel, row, block.at_most(high - LANES) * sizes.block).run()
    # The last pieces are the other blocks, one each.
    edge = piece - sizes.pieces + (sizes.outputs - 1) // sizes.block + 1 - (high - low)
    with fn.when(edge >= 0):
        state = Registers(fn, zeros(fn, state_parts(kernel.program), 1))
        alone = [Lanes(row, state, lambda index: _packed(kernel, index))]
        _clipped_block(kernel, (edge < low).choose(edge, edge + (high - low)), lambda: alone)


def _across_rows(kernel: Kernel, piece: Val, origin: Cursor) -> None:
    sizes, parts = kernel.sizes, state_parts(kernel.program)
    strips = (sizes.width - 1) // sizes.span + 1
    first, low = piece % strips * sizes.span, piece // strips * sizes.tiles
    strip, count = origin.at(0, first), (sizes.width - first).at_most(sizes.span)
    states, suffixes = (Record(kernel.scratch[name], parts) for name in ("states", "suffixes"))

    def across() -> Iterator[Lanes]:
        for cursor, vector, lane in columns.across(strip, count):

            def suffix(index: Val, vector: Val = vector, lane: Val | None = lane) -> Record:
                if lane is None:
                    return suffixes(index * (sizes.span // LANES) + vector)
                return _packed(kernel, index * sizes.span + vector * LANES + lane)

            yield Lanes(cursor, states(vector, lane), suffix)

    blocks = (sizes.outputs - 1) // sizes.block + 1
    with kernel.fn.loop(low, (low + sizes.tiles).at_most(blocks)) as block:
        _clipped_block(kernel, block, across)


def build(kernel: Kernel) -> None:
    with kernel.units() as (_, piece, origin):
        (_across_rows if kernel.spec.schedule == "strips" else _along_row)(kernel, piece, origin)
