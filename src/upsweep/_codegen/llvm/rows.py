"""Rows that are short, or whose step is not associative: each lane takes a whole row."""

from upsweep._codegen.llvm import inorder, traffic
from upsweep._codegen.llvm.builder import Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.states import Registers
from upsweep._codegen.llvm.strands import BLOCK, LANES


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    return traffic.buffers(spec, sizes.span * sizes.length)


def build(kernel: Kernel) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    with kernel.units() as (_, piece, origin):
        first = piece * sizes.span
        count = (sizes.width - first).at_most(sizes.span)
        with traffic.buffered(kernel, origin.at(0, first), count * sizes.length) as rows:
            together = 0
            if kernel.spec.schedule == "rows":
                together = count - count % LANES
                with fn.loop(0, together, LANES) as lane:
                    _scan_together(kernel, rows.at(0, lane).with_lanes(LANES))
            with fn.loop(together, count) as lane:
                row = rows.at(0, lane)
                inorder.close(program, row, inorder.walk(program, row, sizes.length))


def _scan_together(kernel: Kernel, rows: Cursor) -> None:
    fn, program = kernel.fn, kernel.program
    length: Val = kernel.sizes.length
    state = Registers(fn, inorder.opening(program, rows))
    in_blocks = length - length % BLOCK
    fetched = traffic.through_cache(kernel, rows)
    ahead = (length * LANES).at_least(traffic.ITEMS_AHEAD)
    with fn.loop(0, in_blocks, BLOCK) as position:
        traffic.prefetch(fetched, ahead + position * LANES, BLOCK * LANES)
        inorder.advance(program, rows.at(position), state, position, BLOCK)
    with fn.loop(in_blocks, length) as position:
        inorder.advance(program, rows.at(position), state, position)
    inorder.close(program, rows, state.get())
