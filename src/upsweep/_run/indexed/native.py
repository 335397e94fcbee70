"""The kernels that prepare an index, as functions of vectors. They run on the CPU for any job.

Lengths and findings may be symbols, and vectors may be stand-ins.
"""

import functools
from typing import Any

import numpy as np

from upsweep._core.counts import ceil_div, either, greatest
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I32, I64, U64, DType, Expr, select, variables
from upsweep._core.symbols import stored
from upsweep._run.threads import get_num_threads
from upsweep._run.workspace import Pieces, Workspace

# Edges say where each segment starts, and where the last ends. A segment may be empty.
ONE_SEGMENT = np.array([0, 2**62], I64)  # a kernel ends it with the rows

_SHARED_FROM = 2**17  # rows; fewer are not worth waking a thread for
_SHORT = 2**8  # labels, all of which fit the smallest hash table
_LARGE_BITS = 20  # a smaller hash table grows eightfold, and from here it doubles
_SIGN = 2**63


def row_dtype(length: int) -> DType:
    return I32 if length < 2**31 - 1 else I64


def _piece(length: int) -> int:
    """The rows that a thread claims at a time. Few rows are one piece, so a script can serve."""
    piece: int = either(length < _SHARED_FROM, _SHARED_FROM, _SHARED_FROM // 4)
    return piece


def _in_pieces(kernel: tuple[Any, ...], length: int, *words: int) -> Pieces:
    return Pieces(kernel, length, _piece(length), words)


def _findings(space: Workspace, length: int) -> Array:
    return space.empty(ceil_div(length, _piece(length)), I64)


def extremes(space: Workspace, labels: Array) -> tuple[int, int]:
    """The least and the greatest of some integers, which int64 must hold."""
    (length,) = labels.shape
    lows, highs = _findings(space, length), _findings(space, length)
    space.launch(_in_pieces(("ranging", labels.dtype), length), space.dense(labels), lows, highs)
    return space.read(lows, min), space.read(highs)


def hashed(space: Workspace, labels: Array) -> tuple[Array, int]:
    """A code from 0 for each of some integers, and how many there are."""
    (length,), labels = labels.shape, space.dense(labels)
    codes, count = space.empty(length, row_dtype(length)), space.empty(1, I64)
    kernel, bits = ("hashing", labels.dtype, codes.dtype), 10 if length <= _SHORT else 14
    while True:
        entries = space.empty(2 << bits, I64)
        space.launch(Pieces(kernel, length, length, [bits]), labels, entries, codes, count)
        if found := space.read(count):
            return codes, found
        del entries
        for _ in range(3 if bits < _LARGE_BITS else 1):  # or until any labels would fit
            bits += bool(2**bits <= 4 * length)


def sorted_places(space: Workspace, codes: Array, least: int, count: int) -> tuple[Array, Array]:
    """Where a stable sort would put each row, and the edges of the codes' rows there."""
    (length,), codes = codes.shape, space.dense(codes)
    piece = greatest(greatest(ceil_div(length, get_num_threads()), 4 * count), _piece(length))
    pieces, row = ceil_div(length, piece), row_dtype(length)
    counters, places = space.empty(pieces * count, row), space.empty(length, row)
    edges, sizes = space.empty(count + 1, I64), (length, piece, [least, count])
    space.launch(Pieces(("counting", codes.dtype, row, False), *sizes), codes, counters)
    space.launch(Pieces(("offsetting", row), count, count, [pieces]), counters, edges)
    space.launch(Pieces(("counting", codes.dtype, row, True), *sizes), codes, counters, places)
    return places, edges


def moved(space: Workspace, x: Array, places: Array, back: bool = False) -> Array:
    """A vector of items of up to 8 bytes, with each moved to its place, or `back` from there."""
    (length,), item = x.shape, np.dtype(f"u{x.dtype.itemsize}")
    vectors = space.dense(x), places, space.empty(length, x.dtype)
    space.launch(_in_pieces(("moving", item, places.dtype, back), length), *vectors)
    return vectors[-1]


def are_in_order(space: Workspace, edges: Array, times: Array) -> bool:
    """Whether no time is absent, or less than the one before in its segment."""
    (length,) = times.shape
    vectors = edges, space.dense(times), _findings(space, length)
    space.launch(_in_pieces(("ordering", times.dtype), length, *edges.shape, length), *vectors)
    return not space.read(vectors[-1])


def bounds_in_rows(space: Workspace, edges: Array, length: int, offset: int) -> Array:
    """For each row, the one `offset` further on, or else the edge of its segment."""
    bounds, words = space.empty(length, row_dtype(length)), [*edges.shape, length, offset]
    space.launch(_in_pieces(("bounding_rows", bounds.dtype), length, *words), edges, bounds)
    return bounds


def pivots(space: Workspace, low: Array, high: Array) -> Array:
    """For each window, where its suffix ends. One that starts at a pivot or later sets the next."""
    low, high = (np.ascontiguousarray(x, I64) for x in (low, high))
    space.launch(Pieces(("pivoting",), len(low), len(low)), low, high, found := np.empty_like(low))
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


def _span(span: Any, times: DType) -> Any:
    """A span that is not negative, as a kernel reads it beside such times."""
    if times == F64:
        return stored(span, F64)
    return stored(min(span, 2 * _SIGN - 1) if type(span) is int else span, U64)


def bounds_in_time(
    space: Workspace, edges: Array, times: Array, offset: float, inclusive: bool
) -> tuple[Array, int]:
    """For each row, the first of its segment from its time plus `offset` on, or past that if
    `inclusive`; and a distance in rows that none exceeds. The times are int64 or float64."""
    (length,), span = times.shape, _span(abs(offset), times.dtype)
    bounds, farthest = space.empty(length, row_dtype(length)), _findings(space, length)
    precedes = _precedes(times.dtype, bool(offset > 0), inclusive)
    kernel = "bounding_times", precedes, times.dtype, bounds.dtype
    vectors = edges, space.dense(times), span, bounds, farthest
    space.launch(_in_pieces(kernel, length, *edges.shape, length), *vectors)
    return bounds, space.read(farthest)
