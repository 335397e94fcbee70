"""Kernels that prepare a job's index, whatever its operator. Their arrays are dense vectors.

Each is called as a scan is. Its plan is its number of pieces, the rows in a piece, the rows in all,
and then its own words. No result depends on how the rows are cut.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import POINTER, WORD, Cell, Function, Module, Type, Val
from upsweep._codegen.llvm.kernel import NAME, declare
from upsweep._codegen.llvm.lowering import lower, type_of
from upsweep._codegen.llvm.strands import LANES
from upsweep._codegen.llvm.traffic import CACHE_LINE, prefetch_line
from upsweep._core.dtypes import NAT
from upsweep._core.expr import I64, DType, Expr, var

_CANDIDATES = 2 * LANES  # rows that a vector of bounds is compared with in one step
_AHEAD = 32  # the rows by which a fetch comes early
_GOLDEN = -0x61C8864680B583EB  # 2**64 over the golden ratio, as Knuth's multiplicative hash has it


class _Vector(NamedTuple):
    address: Val
    dtype: DType

    def __call__(self, index: Val, lanes: int = 1) -> Val:
        return (self.address + index * self.dtype.itemsize).load(type_of(self.dtype, lanes))

    def word(self, index: Val, lanes: int = 1) -> Val:
        read = var("item", 0, self.dtype).cast(I64)
        return lower(index.fn, lanes, (read,), {"item": {0: self(index, lanes)}})[0]

    def set(self, index: Val, value: Val) -> None:
        own = type_of(self.dtype, value.type.lanes)
        value = value if value.type == own else value.convert("trunc", own)
        (self.address + index * self.dtype.itemsize).store(value)

    def clear(self, start: Val, count: Val) -> None:
        (self.address + start * self.dtype.itemsize).clear(count * self.dtype.itemsize)

    def prefetch(self, index: Val) -> None:
        prefetch_line(self.address + index * self.dtype.itemsize)


class _Piece(NamedTuple):
    fn: Function
    number: Val
    start: Val
    stop: Val
    words: list[Val]
    vectors: list[_Vector]


@contextmanager
def _pieces(module: Module, words: int, *dtypes: DType) -> Iterator[_Piece]:
    fn = declare(module, NAME)
    plan, operands, shared, _ = fn.parameters
    pieces, size, length, *own = plan.words(3 + words)
    vectors = [_Vector((operands + 8 * i).load(POINTER), t) for i, t in enumerate(dtypes)]
    with fn.repeat() as leave_if:
        leave_if((number := atomics.update("add", shared, 1)) >= pieces)
        start = number * size
        yield _Piece(fn, number, start, (start + size).at_most(length), own, vectors)
    fn.finish()


def ranging(module: Module, code: DType) -> None:
    """Find each piece's least code and its greatest, as int64."""
    with _pieces(module, 0, code, I64, I64) as (fn, number, start, stop, _, (codes, *found)):
        first = codes.word(start).splat(LANES)
        extremes = {name: Cell(fn, first) for name in ("smin", "smax")}
        for i, lanes in _in_vectors(fn, start, stop):
            vector = codes.word(i, lanes) if lanes > 1 else codes.word(i).splat(LANES)
            for name, extreme in extremes.items():
                extreme.set(_extreme(name, extreme.get(), vector))
        for (name, extreme), each in zip(extremes.items(), found, strict=True):
            each.set(
                number,
                fn.call(WORD, f"llvm.vector.reduce.{name}.{first.type.suffix}", extreme.get()),
            )


def _in_vectors(fn: Function, start: Val, stop: Val) -> Iterator[tuple[Val, int]]:
    """Loop over whole vectors of rows, and then over the others. Yields a row and the lanes."""
    whole = stop - (stop - start) % LANES
    for lanes, first, last in ((LANES, start, whole), (1, whole, stop)):
        with fn.loop(first, last, lanes) as i:
            yield i, lanes


def _extreme(name: str, a: Val, b: Val) -> Val:
    return a.fn.call(a.type, f"llvm.{name}.{a.type.suffix}", a, b)


def counting(module: Module, code: DType, row: DType, keeps: bool) -> None:
    """Count each piece's rows by code; or count on from offsets, and keep each row's number."""
    with _pieces(module, 2, code, row, *[row] * keeps) as (fn, number, start, stop, words, vectors):
        (least, count), (codes, counters, *kept) = words, vectors
        own = number * count - least
        if not keeps:
            counters.clear(number * count, count)
        with fn.loop(start, stop) as i:
            before = counters(counter := own + codes.word(i))
            counters.set(counter, before + 1)
            for places in kept:
                places.set(i, before)


def offsetting(module: Module, row: DType) -> None:
    """In one piece of codes, turn counts into the places where those rows start, and give edges."""
    with _pieces(module, 1, row, I64) as (fn, _, start, count, (pieces,), (counters, edges)):
        place = Cell(fn, 0)
        with fn.loop(start, count) as code:
            edges.set(code, place.get())
            with fn.loop(code, pieces * count, count) as counter:
                rows = counters.word(counter)
                counters.set(counter, place.get())
                place.set(place.get() + rows)
        edges.set(count, place.get())


def moving(module: Module, item: DType, row: DType, back: bool) -> None:
    """Move each item to its place, or `back` from there."""
    with _pieces(module, 0, item, row, item) as (fn, _, start, stop, _, vectors):
        source, places, target = vectors
        with fn.loop(start, stop) as i:
            place, later = places.word(i), places.word((i + _AHEAD).at_most(stop - 1))
            # Each group's places are a stream of their own, too many for the hardware to follow.
            (source if back else target).prefetch(later + CACHE_LINE // item.itemsize - 1)
            target.set(i if back else place, source(place if back else i))


def hashing(module: Module, label_type: DType, row: DType) -> None:
    """Number labels as they first appear, in one piece, until the table is a quarter full.

    An entry is a label, and one more than its code. The last array gets how many labels were
    found, or 0 if the table was too small.
    """
    with _pieces(module, 1, label_type, I64, row, I64) as (fn, _, start, stop, (bits,), vectors):
        labels, entries, codes, count = vectors
        size = fn.emit(WORD, f"shl i64 1, {bits.ref}")
        entries.clear(start, size * 2)
        done, found = Cell(fn, start), Cell(fn, 0)
        with fn.repeat() as leave_if:
            leave_if(((i := done.get()) >= stop) | (found.get() * 4 > size))
            label = labels.word(i)
            folded = fn.emit(WORD, f"xor {label}, {fn.emit(WORD, f'lshr {label}, 32').ref}")
            slot = Cell(fn, fn.emit(WORD, f"lshr {folded * _GOLDEN}, {(64 - bits).ref}"))
            with fn.repeat() as leave_probe_if:
                with fn.when(entries((at := slot.get() * 2) + 1).eq(0)):
                    found.set(found.get() + 1)
                    entries.set(at, label)
                    entries.set(at + 1, found.get())
                leave_probe_if(entries(at).eq(label))
                slot.set(slot.get() + 1 & size - 1)
            codes.set(i, entries(slot.get() * 2 + 1) - 1)
            done.set(i + 1)
        count.set(fn.word(0), (done.get() < stop).choose(0, found.get()))


def pivoting(module: Module) -> None:
    """Give each window the last pivot, or its own end if it does not start before that."""
    with _pieces(module, 0, I64, I64, I64) as (fn, _, start, stop, _, (lows, highs, pivots)):
        pivot = Cell(fn, 0)
        with fn.loop(start, stop) as i:
            pivot.set((lows(i) < pivot.get()).choose(pivot.get(), highs(i)))
            pivots.set(i, pivot.get())


@contextmanager
def _bisection(fn: Function, low: Cell, high: Val) -> Iterator[tuple[Val, Cell]]:
    """Move `low` past all that come before. Yields a middle, and a cell for whether that does."""
    end, precedes = Cell(fn, high), Cell(fn, fn.constant(0, Type("i1")))
    with fn.repeat() as leave_if:
        leave_if(low.get() >= end.get())
        middle = (low.get() + end.get()) // 2
        yield middle, precedes
        low.set(precedes.get().choose(middle + 1, low.get()))
        end.set(precedes.get().choose(end.get(), middle))


@contextmanager
def _segments(piece: _Piece) -> Iterator[tuple[Val, Val, Val, Val]]:
    """Loop over the segments in a piece. Yields each one's range, and its part in the piece.

    Their edges are the first vector. The first words are how many edges there are, and rows.
    """
    fn, following = piece.fn, Cell(piece.fn, 1)
    edges, (count, length, *_) = piece.vectors[0], piece.words
    with _bisection(fn, following, count) as (middle, precedes):
        precedes.set(edges(middle) <= piece.start)
    with fn.repeat() as leave_if:
        low, high = edges(following.get() - 1), edges(following.get()).at_most(length)
        yield low, high, low.at_least(piece.start), high.at_most(piece.stop)
        leave_if(high >= piece.stop)
        following.set(following.get() + 1)


def ordering(module: Module, time: DType) -> None:
    """Tell for each piece whether a time is absent, or later than the next of its segment."""
    own, following = var("item", 0, time), var("item", 1, time)
    is_present = own > NAT if time == I64 else (own > -math.inf) & (own < math.inf)
    with _pieces(module, 2, I64, time, I64) as piece:
        fn, (_, times, found) = piece.fn, piece.vectors
        faults = Cell(fn, 0)

        def require(condition: Expr, *items: Val) -> None:
            (fails,) = lower(
                fn, items[0].type.lanes, (~condition,), {"item": dict(enumerate(items))}
            )
            faults.set(faults.get() | fails.any().convert("zext", WORD))

        with _segments(piece) as (_, high, start, stop), fn.when(start < stop):
            for end in (start, stop - 1):  # times that are in order lie between these
                require(is_present, times(end))
            for i, lanes in _in_vectors(fn, start, stop.at_most(high - 1)):
                require(own <= following, times(i, lanes), times(i + 1, lanes))
        found.set(piece.number, faults.get())


def bounding_rows(module: Module, row: DType) -> None:
    """For each row, the one that is so many further on, within its segment's edges."""
    with _pieces(module, 3, I64, row) as piece:
        fn, offset, bounds = piece.fn, piece.words[-1], piece.vectors[-1]
        with _segments(piece) as (low, high, start, stop):
            for i, lanes in _in_vectors(fn, start, stop):
                steps = fn.vector([fn.word(lane) for lane in range(lanes)])
                wanted, least, most = (x.splat(lanes) for x in (i + offset, low, high))
                bounds.set(i, _extreme("smin", _extreme("smax", wanted + steps, least), most))


def bounding_times(module: Module, precedes: Expr, time: DType, row: DType) -> None:
    """For each row, the first of its segment that does not precede it; and each piece's farthest.

    `precedes` reads another row's time, the row's own, and the bits of a span. A vector of rows
    counts the next candidates that precede each, so no branch depends on a single time.
    """
    with _pieces(module, 2, I64, time, I64, row, I64) as piece:
        fn, (_, times, spans, bounds, farthest) = piece.fn, piece.vectors
        reach, span = Cell(fn, 0), spans(fn.word(0))

        def compared(candidate: Val, own: Val) -> Val:
            lanes = own.type.lanes
            items = {0: candidate.splat(lanes), 1: own, 2: span.splat(lanes)}
            return lower(fn, lanes, (precedes,), {"item": items})[0]

        with _segments(piece) as (low, high, start, stop):
            bound, upcoming = Cell(fn, low), Cell(fn, start)
            with _bisection(fn, bound, high) as (middle, found):
                found.set(compared(times(middle), times(start)))
            with fn.repeat() as leave_if:
                leave_if((i := upcoming.get()) + LANES > stop)
                own, counted = times(i, LANES), Cell(fn, bound.get().splat(LANES))
                first, base = bound.get(), Cell(fn, bound.get())
                with fn.repeat() as leave_step_if:
                    leave_step_if(base.get() + _CANDIDATES > high)
                    hits = [compared(times(base.get() + j), own) for j in range(_CANDIDATES)]
                    counted.set(
                        counted.get() - _sum([x.convert("sext", Type("i64", LANES)) for x in hits])
                    )
                    leave_step_if(hits[-1].lane(LANES - 1).eq(0))
                    base.set(base.get() + _CANDIDATES)
                leave_if(base.get() + _CANDIDATES > high)
                bounds.set(i, counted.get())
                bound.set(counted.get().lane(LANES - 1))
                reach.set(reach.get().at_least(i + LANES - first).at_least(bound.get() - i))
                upcoming.set(i + LANES)
            with fn.loop(upcoming.get(), stop) as i:
                with fn.repeat() as leave_if:
                    leave_if(bound.get() >= high)
                    leave_if(compared(times(bound.get()), times(i)).eq(0))
                    bound.set(bound.get() + 1)
                bounds.set(i, bound.get())
                reach.set(reach.get().at_least(abs(bound.get() - i)))
        farthest.set(piece.number, reach.get())


def _sum(terms: list[Val]) -> Val:
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]
