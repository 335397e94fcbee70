"""The kernels that prepare an index, as functions of vectors. They run on the CPU for any job."""

import functools
from typing import Any

import numpy as np

from upsweep import _locks
from upsweep._backends import registry
from upsweep._core.counts import ceil_div
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I32, I64, U64, DType, Expr, select, variables
from upsweep._run.threads import get_num_threads

_PIECE = 2**15  # rows that a thread claims at a time
_FIRST_BITS = 14  # of a hash table's size, which grows eightfold whenever it is too small
_SIGN = 2**63


@functools.cache
def _kernels() -> Any:
    registry.load("cpu")
    return _locks.imported("upsweep._backends.cpu.indexing")


def _launch(name: str, spec: Any, length: int, piece: int, words: Any, *arrays: Array) -> None:
    _kernels().launch((name, *spec), length, piece, get_num_threads(), words, *arrays)


def row_dtype(length: int) -> DType:
    return I32 if length < 2**31 - 1 else I64


def extremes(labels: Array) -> tuple[int, int]:
    """The least and the greatest of some integers, which int64 must hold."""
    least, greatest = np.empty((2, ceil_div(len(labels), _PIECE)), I64)
    _launch(
        "ranging",
        [labels.dtype],
        len(labels),
        _PIECE,
        [],
        np.ascontiguousarray(labels),
        least,
        greatest,
    )
    return int(least.min()), int(greatest.max())


def hashed(labels: Array) -> tuple[Array, int]:
    """A code from 0 for each of some int64 labels, and how many there are."""
    labels, bits, length = np.ascontiguousarray(labels), _FIRST_BITS, len(labels)
    codes, progress = np.empty(length, row_dtype(length)), np.zeros(2, I64)
    while progress[0] < length:
        entries = np.zeros(2 << bits, I64)
        _launch("hashing", [codes.dtype], length, length, [bits], labels, entries, codes, progress)
        bits = min(bits + 3, (4 * length).bit_length())
    return codes, int(progress[1])


def sorted_places(codes: Array, least: int, count: int) -> tuple[Array, Array]:
    """Where a stable sort would put each row, and how many rows have each code."""
    codes, length, row = np.ascontiguousarray(codes), len(codes), row_dtype(len(codes))
    piece = max(ceil_div(length, get_num_threads()), 4 * count, _PIECE)
    counts, places = np.zeros((ceil_div(length, piece), count), row), np.empty(length, row)
    sizes = length, piece, [least, count]
    _launch("counting", [codes.dtype, row, False], *sizes, codes, counts)
    totals, earlier = counts.sum(0, row), np.zeros_like(counts)
    np.cumsum(totals[:-1], out=earlier[0, 1:])
    for i in range(1, len(counts)):
        earlier[i] = earlier[i - 1] + counts[i - 1]
    _launch("counting", [codes.dtype, row, True], *sizes, codes, earlier, places)
    return places, totals


def moved(x: Array, places: Array, back: bool = False) -> Array:
    """A vector of items of up to 8 bytes, with each moved to its place, or `back` from there."""
    source, target = np.ascontiguousarray(x), np.empty(len(x), x.dtype)
    spec = np.dtype(f"u{x.itemsize}"), places.dtype, back
    _launch("moving", spec, len(x), _PIECE, [], source, places, target)
    return target


def is_ascending(times: Array) -> bool:
    """Whether no time is NaN or less than the one before. They are int64 or float64."""
    faults = np.empty(ceil_div(pairs := len(times) - 1, _PIECE), I64)
    _launch("ordering", [times.dtype], pairs, _PIECE, [], np.ascontiguousarray(times), faults)
    return not faults.any()


def bounds_in_rows(edges: Array, offset: int) -> Array:
    """For each row, the one `offset` further on, or else the edge of its segment."""
    length = int(edges[-1])
    bounds, words = np.empty(length, row_dtype(length)), [len(edges), offset]
    _launch("bounding_rows", [bounds.dtype], length, _PIECE, words, edges, bounds)
    return bounds


def pivots(low: Array, high: Array) -> Array:
    """For each window, where its suffix ends. One that starts at a pivot or later sets the next."""
    low, high = (np.ascontiguousarray(x, I64) for x in (low, high))
    _launch("pivoting", [], len(low), len(low), [], low, high, found := np.empty_like(low))
    return found


@functools.cache
def _precedes(dtype: DType, ahead: bool, inclusive: bool) -> Expr:
    """Whether another row's time comes before a row's own, once that is moved by a span."""
    other, own, bits = variables("item", (dtype, dtype, I64))
    if dtype == I64:
        span, room = bits.bitcast(U64), (own ^ (_SIGN - 1 if ahead else -_SIGN)).bitcast(U64)
        step = select(span < room, span, room).bitcast(I64)  # so that nothing overflows
        bound = own + step if ahead else own - step
        return other <= bound if inclusive else other < bound
    span = bits.bitcast(F64)
    bound = own + span if ahead else own - span
    if ahead == inclusive:
        return other <= bound if ahead else other < bound
    # A span too small to change a time still covers the rows that have that time.
    return (
        (other < bound) | ((other <= own) & (span > 0))
        if ahead
        else (other <= bound) & ((other < own) | span.eq(0))
    )


def bounds_in_time(edges: Array, times: Array, offset: float, inclusive: bool) -> tuple[Array, int]:
    """For each row, the first of its segment from its time plus `offset` on, or past that if
    `inclusive`; and a distance in rows that none exceeds. The times are int64 or float64."""
    length, size = len(times), abs(offset)
    span = np.float64(size) if times.dtype == F64 else np.uint64(min(size, 2 * _SIGN - 1))
    bounds, farthest = np.empty(length, row_dtype(length)), np.empty(ceil_div(length, _PIECE), I64)
    spec = _precedes(times.dtype, offset > 0, inclusive), times.dtype, bounds.dtype
    words, arrays = [len(edges), span.view(I64)], (edges, np.ascontiguousarray(times))
    _launch("bounding_times", spec, length, _PIECE, words, *arrays, bounds, farthest)
    return bounds, int(farthest.max())
