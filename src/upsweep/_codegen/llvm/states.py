"""Where states are kept between items: in registers, or in scratch memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from upsweep._codegen.llvm import masks
from upsweep._codegen.llvm.builder import Cell, Function, Index, Val
from upsweep._codegen.llvm.lowering import Values, type_of
from upsweep._codegen.llvm.strands import LANES, times
from upsweep._core.expr import BOOL, DType

Parts = dict[int, DType]


def parts_of(state: Sequence[DType], indices: Iterable[int]) -> Parts:
    return {i: state[i] for i in indices}


def _bytes(dtype: DType) -> int:
    return masks.BYTES if dtype == BOOL else dtype.itemsize


def entry_bytes(parts: Parts, lanes: int) -> int:
    return lanes * sum(map(_bytes, parts.values()))


def record_bytes(parts: Parts) -> int:
    return entry_bytes(parts, LANES)


def zeros(fn: Function, parts: Parts, lanes: int) -> Values:
    return {i: fn.constant("zeroinitializer", type_of(t, lanes)) for i, t in parts.items()}


class Kept(Protocol):
    """A place for a state."""

    def get(self) -> Values: ...

    def set(self, values: Values) -> None: ...


class Registers:
    def __init__(self, fn: Function, initial: Values) -> None:
        self._flags = {i for i, value in initial.items() if value.type.scalar == "i1"}
        self._cells = {i: Cell(fn, masks.stored(value)) for i, value in initial.items()}

    def get(self) -> Values:
        held = {i: cell.get() for i, cell in self._cells.items()}
        return {i: masks.Mask(value) if i in self._flags else value for i, value in held.items()}

    def set(self, values: Values) -> None:
        for i, cell in self._cells.items():
            cell.set(masks.stored(values[i]))


class Series(NamedTuple):
    """An array of `capacity` values for each part of a state, one after another."""

    address: Val
    parts: Parts
    capacity: Index

    def following(self) -> "Series":
        size = sum(map(_bytes, self.parts.values()))
        return self._replace(address=self.address + self.capacity * size)

    def _places(self, index: Index) -> dict[int, Val]:
        places, offset = {}, 0
        for i, dtype in sorted(self.parts.items(), key=lambda part: -_bytes(part[1])):
            places[i] = self.address + times(self.capacity, offset) + index * _bytes(dtype)
            offset += _bytes(dtype)
        return places

    def get(self, index: Index, lanes: int) -> Values:
        flags = masks.signs_type(lanes)
        return {
            i: masks.Mask(at.load(flags))
            if self.parts[i] == BOOL
            else at.load(type_of(self.parts[i], lanes))
            for i, at in self._places(index).items()
        }

    def set(self, index: Index, values: Values) -> None:
        """Store those of its parts that `values` has."""
        for i, place in self._places(index).items():
            if i in values:
                place.store(masks.stored(values[i]))


class Table(NamedTuple):
    """An array of states, each of which lies in one place and has `lanes` lanes."""

    address: Val
    parts: Parts
    lanes: int

    def __call__(self, index: Index) -> "Table":
        return self._replace(address=self.address + index * entry_bytes(self.parts, self.lanes))

    def get(self) -> Values:
        return Series(self.address, self.parts, self.lanes).get(0, self.lanes)

    def set(self, values: Values) -> None:
        Series(self.address, self.parts, self.lanes).set(0, values)


class Record(NamedTuple):
    """A vector for each part of a state, or, given a `lane`, that many `lanes` from it on."""

    address: Val
    parts: Parts
    lane: Val | int | None = None
    lanes: int = 1

    def __call__(self, index: Index, lane: Val | int | None = None, lanes: int = 1) -> "Record":
        """The record that is `index` further on in an array of them."""
        return Record(self.address + index * record_bytes(self.parts), self.parts, lane, lanes)

    def get(self) -> Values:
        series = Series(self.address, self.parts, LANES)
        return series.get(0, LANES) if self.lane is None else series.get(self.lane, self.lanes)

    def set(self, values: Values) -> None:
        Series(self.address, self.parts, LANES).set(0 if self.lane is None else self.lane, values)
