"""Windows over many rows: lanes lie across a strip of them, which moves on together."""

from upsweep._codegen.llvm import columns, inorder
from upsweep._codegen.llvm.builder import Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.states import Record, record_bytes
from upsweep._codegen.llvm.strands import LANES
from upsweep._codegen.llvm.windows import steps
from upsweep._codegen.llvm.windows.steps import state_parts


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    record = record_bytes(state_parts(spec.program))
    suffixes = (sizes.block + 1) * sizes.span // LANES + 1
    return {"states": (sizes.span // LANES + 1) * record, "suffixes": suffixes * record}


def _roll_block(kernel: Kernel, block: steps.Block, strip: Cursor, width: Val) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    states, suffixes = (
        Record(kernel.scratch[name], state_parts(program)) for name in ("states", "suffixes")
    )

    def suffix(index: Val, vector: Val, lane: Val | None) -> Record:
        if lane is None:
            return suffixes(index * (sizes.span // LANES) + vector)
        single = index * sizes.span + vector * LANES + lane
        return suffixes(single // LANES, single % LANES)

    first, count, pivot, start, low, high = block
    with fn.loop(0, high - low) as done:
        position = high - done - 1
        for cursor, vector, lane in columns.across(strip, width):
            state = states(vector, lane)
            (item,) = steps.items(program, cursor.at(position))
            longer = steps.prepended(program, cursor, item, state.get())
            state.set(steps.chosen(done.eq(0), steps.lifted(program, cursor, item), longer))
            suffix((position - low).at_most(sizes.block), vector, lane).set(state.get())
    with fn.loop(0, count) as index:
        opening = (start + index).at_least(0)
        for cursor, vector, lane in columns.across(strip, width):
            state = states(vector, lane)
            with fn.when(pivot + index < sizes.length):
                (item,) = steps.items(program, cursor.at(pivot + index))
                state.set(inorder.stepped(program, cursor, state.get(), item, index.eq(0)))
            before = suffix(opening - low, vector, lane).get()
            steps.write_window(kernel, block, cursor.at(first + index), before, state.get())


def _across_rows(kernel: Kernel, piece: Val, origin: Cursor) -> None:
    sizes = kernel.sizes
    strips = (sizes.width - 1) // sizes.span + 1
    first, low = piece % strips * sizes.span, piece // strips * sizes.tiles
    strip, width = origin.at(0, first), (sizes.width - first).at_most(sizes.span)
    blocks = (sizes.outputs - 1) // sizes.block + 1
    with kernel.fn.loop(low, (low + sizes.tiles).at_most(blocks)) as index:
        block = steps.block_at(sizes, index)
        with steps.unless_all_blank(kernel, block):
            rows = (cursor for cursor, _, _ in columns.across(strip, width))
            for version in steps.sparing_block(kernel, block, rows):
                _roll_block(version, block, strip, width)
        for position in steps.blank_outputs(kernel, block):
            for cursor, _, _ in columns.across(strip.at(position), width):
                steps.write_blank(kernel.program, cursor)


def build(kernel: Kernel) -> None:
    with kernel.units() as (_, piece, origin):
        _across_rows(kernel, piece, origin)
