"""Keeping memory busy: fetching ahead, and writing large outputs past the cache."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from upsweep._codegen.llvm.builder import BIT, INT, VOID, WORD, Index, Type, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Spec
from upsweep._codegen.llvm.tracks import Track

ITEMS_AHEAD = 1024  # the least distance at which to fetch
_CACHE_LINE = 64
_CHUNK = Type("i32", 4)  # the widest store that NumPy's alignment of arrays always allows
_CHUNK_BYTES = 16


def prefetch(tracks: Iterable[Track], first: Index, count: int) -> None:
    """Ask for `count` positions from `first` on. An address past the end does no harm."""
    for track in tracks:
        if track.is_dense(track.step):
            fn, start = track.address.fn, track.at(first)
            hints = [fn.constant(hint, INT) for hint in (0, 3, 1)]
            for position in range(0, count, _CACHE_LINE // track.dtype.itemsize):
                fn.call(VOID, "llvm.prefetch.p0", start.at(position).address, *hints)


def staging(spec: Spec, items: Index) -> Regions:
    parts = spec.program.project if spec.streaming else ()
    return {f"stage {i}": items * part.dtype.itemsize for i, part in enumerate(parts)}


@contextmanager
def staged(kernel: Kernel, cursor: Cursor, items: Val, *, across: bool = False) -> Iterator[Cursor]:
    """Collect the next `items` outputs in scratch memory, and then stream them out in order.

    They are dense along the positions or, with `across`, along the lanes. Non-temporal stores are
    fast only when each fills its cache line before the next begins, which lanes do not.
    """
    if not kernel.spec.streaming:
        yield cursor
        return
    stand_ins, copies = [], []
    for i, track in enumerate(cursor.outputs):
        stage, size = kernel.scratch[f"stage {i}"], track.dtype.itemsize
        below = 0 if (track.pitch if across else track.step) > 0 else (items - 1) * size
        stand_ins.append(track._replace(address=stage + below))
        copies.append((track.address + -below, stage, items * size))
    yield cursor._replace(outputs=tuple(stand_ins))
    for copy in copies:
        _stream(*copy)


def _stream(target: Val, source: Val, size: Val) -> None:
    fn = target.fn
    fn.module.parts["nontemporal"] = "!0 = !{i32 1}"
    first = (-target.convert("ptrtoint", WORD) & (_CHUNK_BYTES - 1)).at_most(size)
    end = size - (size - first) % _CHUNK_BYTES
    lines_end = size - (size - first) % _CACHE_LINE
    for start, stop, step in ((first, lines_end, _CACHE_LINE), (lines_end, end, _CHUNK_BYTES)):
        with fn.loop(start, stop, step) as offset:
            for within in range(0, step, _CHUNK_BYTES):
                chunk, place = (source + offset + within).load(_CHUNK), target + offset + within
                fn.do(f"store {chunk}, {place}, align {_CHUNK_BYTES}, !nontemporal !0")
    for edge, length in ((fn.word(0), first), (end, size - end)):
        with fn.when(length > 0):
            arguments = (target + edge, source + edge, length, fn.constant(0, BIT))
            fn.call(VOID, "llvm.memcpy.p0.p0.i64", *arguments)
