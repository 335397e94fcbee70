"""Copying scalars between arrays of any strides: into scratch memory, within it, and out."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from upsweep._codegen.llvm.builder import POINTER, VOID, WORD, Function, Index, Module, Val
from upsweep._codegen.llvm.loops.memory import Bases, Memory, Place, bytes_of, offsets_of
from upsweep._codegen.llvm.lowering import type_of
from upsweep._codegen.llvm.strands import BLOCK, LANES, Strand
from upsweep._core import shaped
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, DType, Expr

_BANDS = 64, 16  # bytes that are copied at a time where both sides are dense


class Axis(NamedTuple):
    """A count of scalars, and their stride on each side."""

    count: Index  # type: ignore[assignment]
    target: Index
    source: Index


class _Rectangle(NamedTuple):
    target: Val
    source: Val
    outer: Axis
    inner: Axis

    def at(self, outer: Index, inner: Index) -> tuple[Val, Val]:
        target = self.target + outer * self.outer.target + inner * self.inner.target
        return target, self.source + outer * self.outer.source + inner * self.inner.source

    def part(self, outer: Index, inner: Index, height: "Index | None" = None) -> "_Rectangle":
        """From that index on, and of that height."""
        height = self.outer.count - outer if height is None else height
        narrower = self.inner._replace(count=self.inner.count - inner)
        return _Rectangle(*self.at(outer, inner), self.outer._replace(count=height), narrower)

    def copy_with(self, name: str) -> None:
        fn = self.target.fn
        fn.call(VOID, name, self.target, self.source, *map(fn.word, (*self.outer, *self.inner)))


def _begun(module: Module, name: str) -> tuple[Function, _Rectangle]:
    words = {f"{axis}_{part}": WORD for axis in ("outer", "inner") for part in Axis._fields}
    fn = module.function(name, VOID, target=POINTER, source=POINTER, **words)
    fn.internal = True
    target, source, *sizes = fn.parameters
    return fn, _Rectangle(target, source, Axis(*sizes[:3]), Axis(*sizes[3:]))


def _one_by_one(module: Module, dtype: DType) -> str:
    fn, whole = _begun(module, f"upsweep_each_{dtype.itemsize}")
    with (
        fn.when(fn.word(whole.inner.count) > 0),
        fn.loop(0, whole.outer.count) as outer,
        fn.loop(0, whole.inner.count) as inner,
    ):
        target, source = whole.at(outer, inner)
        target.store(source.load(type_of(dtype)))
    fn.finish()
    return fn.name


def _in_bands(fn: Function, whole: _Rectangle, dtype: DType) -> _Rectangle:
    """Copy what fills vectors, and return the rest."""
    whole = whole._replace(inner=Axis(whole.inner.count, dtype.itemsize, dtype.itemsize))
    for lanes in (size // dtype.itemsize for size in _BANDS):
        width = fn.word(whole.inner.count) & -lanes
        with (
            fn.when(width > 0),
            fn.loop(0, whole.outer.count) as outer,
            fn.loop(0, width, lanes) as inner,
        ):
            target, source = whole.at(outer, inner)
            target.store(source.load(type_of(dtype, lanes)))
        whole = whole.part(0, width)
    return whole


def _transposing(fn: Function, whole: _Rectangle, dtype: DType, reads: bool) -> list[_Rectangle]:
    """The source is dense along the outer axis if it `reads`, and else the target is."""
    size, (outer, inner) = dtype.itemsize, whole[2:]
    height, width = fn.word(outer.count) & -BLOCK, fn.word(inner.count) & -LANES
    pitch, stride = (inner.source, outer.target) if reads else (inner.target, outer.source)
    strand = Strand(whole.source, dtype, size, pitch).with_pitch(pitch)
    with fn.loop(0, width, LANES) as lane, fn.loop(0, height, BLOCK) as position:
        target, source = whole.at(position, lane)
        if reads:
            for i, vector in enumerate(strand._replace(address=source).read(LANES, BLOCK)):
                (target + stride * i).store(vector)
        else:
            vectors = [(source + stride * i).load(type_of(dtype, LANES)) for i in range(BLOCK)]
            strand._replace(address=target).write(vectors)
    return [whole.part(0, width, height), whole.part(height, 0)]


def _ascending(fn: Function, whole: _Rectangle) -> _Rectangle:
    count, target, source = map(fn.word, whole.outer)
    sign = ((target < 0) | (source < 0)).choose(-1, 1)
    last = (sign < 0).choose(count - 1, 0)
    return _Rectangle(*whole.at(last, 0), Axis(count, target * sign, source * sign), whole.inner)


def _mover(module: Module, size: int) -> str:
    name = f"upsweep_move_{size}"
    if name in module.parts:
        return name
    dtype = np.dtype(f"{'f' if size >= 4 else 'u'}{size}")
    one_by_one, (fn, whole) = _one_by_one(module, dtype), _begun(module, name)
    whole = _ascending(fn, whole)
    outer, inner = ([fn.word(stride).eq(size) for stride in axis[1:]] for axis in whole[2:])
    with fn.when(inner[0] & inner[1]):
        _in_bands(fn, whole, dtype).copy_with(one_by_one)
        fn.finish()
    for reads, condition in ((True, inner[0] & outer[1]), (False, inner[1] & outer[0])):
        with fn.when(condition):
            for rest in _transposing(fn, whole, dtype, reads):
                rest.copy_with(one_by_one)
            fn.finish()
    whole.copy_with(one_by_one)
    fn.finish()
    return name


def move(target: Val, source: Val, axes: Sequence[Axis], size: int) -> None:
    """Copy scalars of that many bytes. The last two axes are vectorised if either is dense."""
    fn, (first, *others) = target.fn, [Axis(1, 0, 0)] * (2 - len(axes)) + list(axes)
    if len(others) == 1:
        _Rectangle(target, source, first, others[0]).copy_with(_mover(fn.module, size))
        return
    with fn.loop(0, first.count) as index:
        move(target + index * first.target, source + index * first.source, others, size)


class Patches(NamedTuple):
    """A table of rectangles to copy from one source: two offsets and two `Axis` for each."""

    source: Place
    table: Place
    length: int


class Rearrangement(NamedTuple):
    """The IR's `take`."""

    target: Place
    type: DType
    has_zeros: bool
    patches: Sequence[Patches]

    def emit(self, fn: Function, bases: Bases) -> None:
        target = self.target.address(bases)
        if self.has_zeros:
            target.clear(fn.word(bytes_of(self.type)))
        for source, table, length in self.patches:
            with fn.loop(0, length) as index:
                row = table.address(bases) + index * 64
                to, start, *sizes = row.words(8)
                axes = Axis(*sizes[:3]), Axis(*sizes[3:])
                move(target + to, source.address(bases) + start, axes, self.type.base.itemsize)


def _progressions(rows: Array) -> Iterator[list[int]]:
    """Join, by an `Axis`, rows whose two offsets advance evenly and whose others are equal."""
    steps = np.diff(rows, axis=0)
    changes = [*np.flatnonzero((steps[1:] != steps[:-1]).any(1)) + 1, len(steps)]
    first, ends = 0, iter(changes)
    end = 0
    while first < len(rows):
        joins = first < len(steps) and not steps[first, 2:].any()
        while joins and end <= first:
            end = next(ends)
        axis = [end - first + 1, *steps[first, :2]] if joins else [1, 0, 0]
        yield [*rows[first, :2], *axis, *rows[first, 2:]]
        first += axis[0]


def _rectangles(targets: Array, sources: Array, breaks: Array) -> Array:
    """No run goes on where `breaks` changes, so that a matrix's rows make one rectangle."""
    runs = np.array(list(_progressions(np.stack([targets, sources, breaks], 1))), I64)
    return np.array(list(_progressions(runs[:, :-1])), I64)


def rearrangement(
    node: Expr, target: Place, sources: Sequence[Place], memory: Memory
) -> Rearrangement:
    picked, targets, patches = shaped.picks(node).ravel(), offsets_of(node.type), []
    rows = np.arange(node.size) // (node.shape[-1] if node.shape else 1)
    firsts = itertools.accumulate((x.size for x in node.args), initial=1)
    for operand, source, first in zip(node.args, sources, firsts, strict=False):
        if (own := np.flatnonzero((picked >= first) & (picked < first + operand.size))).size:
            table = _rectangles(
                targets[own], offsets_of(operand.type)[picked[own] - first], rows[own]
            )
            patches.append(Patches(source, memory.constant(table.tobytes()), len(table)))
    return Rearrangement(target, node.type, not picked.all(), patches)
