"""A wide inner axis: a strip of columns moves down together, its states in scratch memory."""

from collections.abc import Iterator

from upsweep._codegen.llvm import inorder, traffic
from upsweep._codegen.llvm.builder import BIT, Index, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.states import Record, record_bytes
from upsweep._codegen.llvm.strands import BLOCK, LANES

_WAYS = 8  # lines in a set of a first-level cache
_CROWDING_BYTES = 1024  # lines that lie a multiple of this apart share at most four sets


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    states = (sizes.span // LANES + 1) * record_bytes(inorder.live_parts(spec.program))
    return {"states": states, **traffic.buffers(spec, sizes.span)}


def build(kernel: Kernel) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    with kernel.units() as (_, piece, origin):
        first = piece * sizes.span
        strip, count = origin.at(0, first), (sizes.width - first).at_most(sizes.span)
        ahead = fn.word(traffic.ITEMS_AHEAD) // count
        for columns, state in _with_states(kernel, strip, count):
            state.set(inorder.opening(program, columns))
        in_blocks: Index = 0
        # Several positions at a time spare the states' trips to memory, but cannot be streamed.
        if inorder.is_light(program) and not kernel.spec.streaming:
            is_crowded = _crowds_the_cache(kernel, strip)
            in_blocks = is_crowded.choose(0, sizes.length - sizes.length % BLOCK)
            with fn.loop(0, in_blocks, BLOCK) as position:
                _advance(kernel, strip.at(position), count, position, BLOCK, ahead + BLOCK)
        with (
            fn.loop(in_blocks, sizes.length) as position,
            traffic.buffered(kernel, strip.at(position), count, across=True) as here,
        ):
            _advance(kernel, here, count, position, 1, ahead + 1)
        if program.closing:
            for columns, state in _with_states(kernel, strip, count):
                inorder.close(program, columns, state.get())


def _crowds_the_cache(kernel: Kernel, strip: Cursor) -> Val:
    """Whether the positions of a block fall in so few sets that they evict each other."""
    lines = BLOCK * (len(kernel.program.read_throughout) + len(strip.outputs))
    if kernel.spec.machine.is_wasm and lines <= _WAYS:  # elsewhere, prefetching doubles them
        return kernel.fn.constant(0, BIT)
    near = abs(kernel.fn.word(strip.outputs[0].step)) + traffic.CACHE_LINE // 2
    return (near >= _CROWDING_BYTES) & (near % _CROWDING_BYTES <= traffic.CACHE_LINE)


def _advance(
    kernel: Kernel, here: Cursor, count: Val, position: Val, rows: int, ahead: Val
) -> None:
    for columns, state in _with_states(kernel, here, count):
        for row in range(rows if columns.lanes > 1 else 0):
            later = columns.at(ahead).at(row).flattened()
            traffic.prefetch(traffic.through_cache(kernel, later), 0, LANES)
        inorder.advance(kernel.program, columns, state, position, rows)


def across(strip: Cursor, count: Val) -> Iterator[tuple[Cursor, Val, Val | None]]:
    """Loop over whole vectors of columns, and then over the lanes of the one that is not whole."""
    vectors = count // LANES
    with strip.fn.loop(0, vectors) as vector:
        yield strip.at(0, vector * LANES).with_lanes(LANES), vector, None
    with strip.fn.loop(0, count % LANES) as lane:
        yield strip.at(0, vectors * LANES + lane), vectors, lane


def _with_states(kernel: Kernel, strip: Cursor, count: Val) -> Iterator[tuple[Cursor, Record]]:
    states = Record(kernel.scratch["states"], inorder.live_parts(kernel.program))
    return ((columns, states(vector, lane)) for columns, vector, lane in across(strip, count))
