"""The kernels that prepare a job's index, in NumPy, for a machine that has no CPU back end.

Each gives what its namesake in `_codegen.llvm.indexing` does. It takes that one's arguments, its
words and its vectors, and works in one piece, whose finding stands for those of all.
"""

from collections.abc import Sequence

import numpy as np

from upsweep._core.dtypes import NAT, Array
from upsweep._core.evaluate import Evaluator
from upsweep._core.expr import I64, DType, Expr

Words = Sequence[int]


def ranging(code: DType, words: Words, codes: Array, lows: Array, highs: Array) -> None:
    lows[:], highs[:] = codes.min(), codes.max()


def counting(code: DType, row: DType, keeps: bool, words: Words, *vectors: Array) -> None:
    (least, _), (codes, counters, *kept) = words, vectors
    for places in kept:
        places[np.argsort(codes, kind="stable")] = np.arange(len(codes))
    if not keeps:
        counters[:] = np.bincount(np.subtract(codes, least, dtype=I64), minlength=len(counters))


def offsetting(row: DType, words: Words, counters: Array, edges: Array) -> None:
    edges[:] = np.cumulative_sum(counters[: len(edges) - 1], include_initial=True)


def moving(item: DType, row: DType, back: bool, words: Words, *vectors: Array) -> None:
    source, places, target = vectors
    if back:
        target.view(item)[:] = source.view(item)[places]
    else:
        target.view(item)[places] = source.view(item)


def hashing(label_type: DType, row: DType, words: Words, *vectors: Array) -> None:
    labels, _, codes, count = vectors
    _, firsts, ranks = np.unique(labels, return_index=True, return_inverse=True)
    codes[:], count[0] = np.argsort(np.argsort(firsts))[ranks], len(firsts)


def pivoting(words: Words, lows: Array, highs: Array, pivots: Array) -> None:
    pivot = 0
    for i, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        pivots[i] = pivot = pivot if low < pivot else high


def _segments(edges: Array, length: int) -> tuple[Array, Array]:
    """For each row, where its segment starts and where it ends."""
    edges = np.minimum(edges, length)
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))


def ordering(time: DType, words: Words, edges: Array, times: Array, found: Array) -> None:
    is_present = times > NAT if time == I64 else np.isfinite(times)
    starts_segment = _segments(edges, len(times))[0] == np.arange(len(times))
    found[:] = not (is_present.all() and (starts_segment[1:] | (times[:-1] <= times[1:])).all())


def bounding_rows(row: DType, words: Words, edges: Array, bounds: Array) -> None:
    _, length, offset = words
    bounds[:] = np.clip(np.arange(length) + offset, *_segments(edges, length))


def bounding_times(precedes: Expr, time: DType, row: DType, words: Words, *vectors: Array) -> None:
    """Find one end of each window in time. All rows bisect their segments at once."""
    edges, times, span, bounds, farthest = vectors
    (low, high), compare = _segments(edges, len(times)), Evaluator((precedes,))
    while (is_open := low < high).any():
        middle = (low + high) // 2
        (before,) = compare({"item": (times.take(middle, mode="clip"), times, span.view(I64))})
        low, high = np.where(is_open & before, middle + 1, low), np.where(before, high, middle)
    bounds[:], farthest[:] = low, np.abs(low - np.arange(len(times))).max(initial=0)
