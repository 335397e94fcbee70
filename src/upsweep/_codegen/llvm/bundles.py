"""Items of a few scalars that lie side by side, such as complex numbers.

Each scalar alone would have to be gathered. Together they are dense, and move as vectors.
"""

from collections.abc import Sequence

from upsweep._codegen.llvm.builder import Val, joined
from upsweep._codegen.llvm.lowering import type_of
from upsweep._codegen.llvm.strands import BLOCK, Strand

MOST_SCALARS = 4


def _spans_an_item(first: Strand, stride: object) -> bool:
    return isinstance(stride, int) and abs(stride) == first.item_bytes


def moves_together(first: Strand, lanes: int, count: int) -> bool:
    along = count == BLOCK and _spans_an_item(first, first.step)
    return first.bundle > 1 and lanes > 1 and (along or _spans_an_item(first, first.pitch))


def _scalars_along(first: Strand) -> tuple[list[Strand], int]:
    """The blocks of scalars that make up a block of items, and the direction in which they run."""
    size, direction = first.dtype.itemsize, 1 if first.step > 0 else -1
    start = first.address + (0 if direction > 0 else (first.bundle - 1) * size)
    scalars = first._replace(address=start, step=direction * size)
    return [scalars.at(i * BLOCK) for i in range(first.bundle)], direction


def _lanes_in_memory(first: Strand, lanes: int) -> range:
    return range(lanes) if first.pitch > 0 else range(lanes)[::-1]


def read(first: Strand, lanes: int, count: int) -> list[list[Val]]:
    """For each scalar of an item, a vector for each of the next `count` positions."""
    size = first.bundle
    if not _spans_an_item(first, first.pitch):
        blocks, direction = _scalars_along(first)
        vectors = [vector for block in blocks for vector in block.read(lanes, BLOCK)]
        return [vectors[i::size] for i in range(size)[::direction]]
    order, whole = _lanes_in_memory(first, lanes), type_of(first.dtype, lanes * size)
    loaded = [first.at(position, order[0]).address.load(whole) for position in range(count)]
    return [
        [x.shuffle(x, [lane * size + i for lane in order]) for x in loaded] for i in range(size)
    ]


def write(first: Strand, items: Sequence[Sequence[Val]]) -> None:
    """`items` has the scalars of each of the next positions."""
    size, lanes = first.bundle, items[0][0].type.lanes
    if not _spans_an_item(first, first.pitch):
        blocks, direction = _scalars_along(first)
        vectors = [vector for item in items for vector in item[::direction]]
        for i, block in enumerate(blocks):
            block.write(vectors[i * BLOCK : (i + 1) * BLOCK])
        return
    order = _lanes_in_memory(first, lanes)
    picks = [i * lanes + lane for lane in order for i in range(size)]
    for position, item in enumerate(items):
        whole = joined([*item, *item[: size % 2]])
        first.at(position, order[0]).address.store(whole.shuffle(whole, picks))
