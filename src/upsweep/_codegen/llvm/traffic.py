"""Keeping memory busy: fetching ahead, and writing large outputs past the cache."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from upsweep._codegen.llvm.builder import INT, POINTER, VOID, WORD, Index, Type, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Access, Kernel, Regions, Spec
from upsweep._codegen.llvm.strands import Strand
from upsweep._core.program import Program

ITEMS_AHEAD = 1024  # the least distance at which to fetch
CACHE_LINE = 64
_CHUNK = Type("i32", 4)  # the widest store that NumPy's alignment of arrays always allows
_CHUNK_BYTES = 16


def prefetch_line(address: Val, level: int = 1) -> None:
    """Ask for a line to be read into that level of the cache."""
    hints = [address.fn.constant(hint, INT) for hint in (0, 4 - level, 1)]
    address.fn.call(VOID, "llvm.prefetch.p0", address, *hints)


def through_cache(kernel: Kernel, cursor: Cursor) -> tuple[Strand, ...]:
    """The strands that are worth fetching: all but the outputs that are streamed."""
    return cursor.inputs if kernel.spec.streaming else cursor.inputs + cursor.outputs


def prefetch(strands: Iterable[Strand], first: Index, count: int) -> None:
    """Ask for `count` positions of the dense strands. An address past the end does no harm."""
    for strand in strands:
        is_dense = strand.step in (strand.item_bytes, -strand.item_bytes)
        if (
            is_dense
            and strand.address.type == POINTER
            and not strand.address.fn.module.machine.is_wasm
        ):
            start = strand.at(first)
            for position in range(0, count, CACHE_LINE // strand.item_bytes):
                prefetch_line(start.at(position).address)


def written_items(program: Program, access: tuple[Access, ...]) -> dict[int, int]:
    """The bytes of each output's item. A bundle counts as one, under its first."""
    sizes, i = {}, 0
    while i < len(program.project):
        bundle = access[len(program.inputs) + i].bundle
        sizes[i] = bundle * program.project[i].dtype.itemsize
        i += bundle
    return sizes


def buffers(spec: Spec, items: Index) -> Regions:
    sizes = written_items(spec.program, spec.access) if spec.streaming else {}
    return {f"buffer {i}": items * size for i, size in sizes.items()}


@contextmanager
def buffered(
    kernel: Kernel, cursor: Cursor, items: Val, *, across: bool = False
) -> Iterator[Cursor]:
    """Collect the next `items` outputs in scratch memory, and then stream them out in order.

    They are dense along the positions or, with `across`, along the lanes. Non-temporal stores are
    fast only when each fills its cache line before the next begins, which lanes do not.
    """
    if not kernel.spec.streaming:
        yield cursor
        return
    stand_ins: list[Strand] = []
    copies = []
    for i, strand in enumerate(cursor.outputs):
        if f"buffer {i}" not in kernel.scratch:  # it follows another in its bundle
            stand_ins.append(strand._replace(address=stand_ins[-1].address + strand.dtype.itemsize))
            continue
        buffer, size = kernel.scratch[f"buffer {i}"], strand.item_bytes
        below = 0 if (strand.pitch if across else strand.step) > 0 else (items - 1) * size
        stand_ins.append(strand._replace(address=buffer + below))
        copies.append((strand.address + -below, buffer, items * size))
    yield cursor._replace(outputs=tuple(stand_ins))
    for copy in copies:
        stream(*copy)


def stream(target: Val, source: Val, size: Val) -> None:
    fn = target.fn
    fn.module.parts["nontemporal"] = "!0 = !{i32 1}"
    first = (-target.convert("ptrtoint", WORD) & (_CHUNK_BYTES - 1)).at_most(size)
    end = size - (size - first) % _CHUNK_BYTES
    lines_end = size - (size - first) % CACHE_LINE
    for start, stop, step in ((first, lines_end, CACHE_LINE), (lines_end, end, _CHUNK_BYTES)):
        with fn.loop(start, stop, step) as offset:
            for within in range(0, step, _CHUNK_BYTES):
                chunk, place = (source + offset + within).load(_CHUNK), target + offset + within
                fn.do(f"store {chunk}, {place}, align {_CHUNK_BYTES}, !nontemporal !0")
    for edge, length in ((fn.word(0), first), (end, size - end)):
        with fn.when(length > 0):
            (target + edge).copy_from(source + edge, length)
