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
from upsweep._codegen.llvm.builder import Index, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Parts, Record, Registers, parts_of, record_bytes, zeros
from upsweep._codegen.llvm.tracks import BLOCK, LANES
from upsweep._core.expr import substitute
from upsweep._core.program import Program


def state_parts(program: Program) -> Parts:
    return parts_of(program.state, range(len(program.state)))


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    record = record_bytes(state_parts(spec.program))
    lanes = sizes.span if spec.schedule == "strips" else LANES
    states = (lanes // LANES + 1) * record
    return {"states": states, "suffixes": (sizes.block + 1) * lanes // LANES * record + record}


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
            (own,) = output.read([program.combine or (), program.project])
            before, after = suffix(opening - low).get(), state.get()
            whole = _choose(
                pivot < sizes.length, _joined(program, cursor, before, after, own), before
            )
            whole = _choose(opening < high, whole, after)
            output.write([cursor.compute(program.project, {"left": whole, "item": own})])


def _inner_blocks(kernel: Kernel, row: Cursor, first: Val) -> None:
    """A block for each lane, from output `first` on, with every window inside the row."""
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    sliding = kernel.spec.schedule == "sliding"
    block: Index = 1 if sliding else sizes.block
    outputs = row.at(first).folded(LANES, block)
    items = outputs.at(sizes.lead - sizes.window + 1)
    pivot = items.at(sizes.window - 1)
    suffixes = Record(kernel.scratch["suffixes"], state_parts(program))

    state = Registers(fn, _lifted(program, items, *_items(program, pivot.at(-1))))
    with fn.loop(2, sizes.window - (0 if sliding else block)) as back:
        (item,) = _items(program, pivot.at(-back))
        state.set(_prepended(program, items, item, state.get()))
    if sliding:
        (own,) = outputs.read([program.combine or (), program.project])
        last = _lifted(program, items, *_items(program, pivot))
        whole = _joined(program, items, state.get(), last, own)
        outputs.write([outputs.compute(program.project, {"left": whole, "item": own})])
        return

    next_tile = (sizes.block * LANES).at_least(1024)
    with fn.loop(0, block, BLOCK) as done:
        traffic.prefetch(row.at(first).outputs, next_tile + done * LANES, BLOCK * LANES)
        index = sizes.block - done - BLOCK
        for i, item in reversed(list(enumerate(_items(program, items.at(index), BLOCK)))):
            state.set(_prepended(program, items, item, state.get()))
            suffixes(index)(i).set(state.get())
    with fn.loop(0, block, BLOCK) as index:
        traffic.prefetch(
            row.at(first + sizes.lead).inputs, next_tile + index * LANES, BLOCK * LANES
        )
        owns, results = outputs.at(index).read([program.combine or (), program.project], BLOCK), []
        for i, item in enumerate(_items(program, pivot.at(index), BLOCK)):
            state.set(
                inorder.stepped(program, items, state.get(), item, None if i else index.eq(0))
            )
            whole = _joined(program, items, suffixes(index)(i).get(), state.get(), owns[i])
            results.append(outputs.compute(program.project, {"left": whole, "item": owns[i]}))
        outputs.at(index).write(results)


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
        _inner_blocks(kernel, row, block.at_most(high - LANES) * sizes.block)
    with fn.when(piece.eq(0)):
        state = Registers(fn, zeros(fn, state_parts(kernel.program), 1))
        alone = [Lanes(row, state, lambda index: _packed(kernel, index))]
        with fn.loop(0, (sizes.outputs - 1) // sizes.block + 1 - (high - low)) as edge:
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
