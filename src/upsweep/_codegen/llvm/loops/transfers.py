"""A strip's traffic with memory: its items, its outputs, and the sums that it shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import Index, Val
from upsweep._codegen.llvm.kernel import TURN, Kernel, Sizes, padded
from upsweep._codegen.llvm.loops.memory import bytes_of, padded_length, strides_of
from upsweep._codegen.llvm.loops.moves import Axis, move
from upsweep._codegen.llvm.loops.storage import Storage, Transfer
from upsweep._codegen.llvm.lowering import type_of
from upsweep._codegen.llvm.traffic import CACHE_LINE, prefetch_line, stream

_TURNS = 2 * atomics.LINE  # in `shared`: for each section, how many units have added to its sums
_MOST_FETCHED = 2048  # bytes of one position; the hardware follows a longer stretch by itself


def _turn_bytes(sizes: Sizes) -> Any:
    return padded(8 * (sizes.tiles + 1))


def shared_bytes(sizes: Sizes) -> Any:
    return _turn_bytes(sizes) + padded(sizes.pooled)


class Transfers:
    def __init__(self, kernel: Kernel, storage: Storage, unit: Val, piece: Val, outer: Val) -> None:
        self._kernel, self._storage, self._unit = kernel, storage, unit
        first = piece * kernel.spec.lanes
        self.rows = (kernel.sizes.width - first).at_most(kernel.spec.lanes)
        self.fields = [field.at(0, first) for field in kernel.strands(outer)]

    def _streams(self, transfer: Transfer) -> bool:
        """Whether it is an output that bypasses the cache. Its rows then lie side by side."""
        spec = self._kernel.spec
        return spec.streaming and bool(spec.access[transfer.field].pitch)

    def _move(self, transfer: Transfer, start: Index, count: Index, outward: bool) -> None:
        kernel, (index, place, type, is_wide) = self._kernel, transfer
        field = self.fields[index].at(start)
        far, near = field.address, place.address(kernel.scratch)
        if not kernel.spec.access[index].in_memory:
            far = kernel.shared + _TURNS + _turn_bytes(kernel.sizes) + far
        counts: list[Index] = [*type.shape[: len(type.shape) - is_wide], *[self.rows] * is_wide]
        strides = zip(counts, strides_of(type), [*kernel.within(index), field.pitch], strict=False)
        axes = [Axis(*axis) for axis in strides if axis[0] != 1]
        if place.region == self._storage.items.name:
            axes.insert(0, Axis(count, self._storage.items.size, field.step))
        if outward and self._streams(transfer):
            with kernel.fn.loop(0, count) as offset:
                row = near + offset * self._storage.items.size
                stream(far + offset * field.step, row, self.rows * type.base.itemsize)
        elif outward:
            move(far, near, [Axis(n, b, a) for n, a, b in axes], type.base.itemsize)
        else:
            move(near, far, axes, type.base.itemsize)

    def read(self, transfers: Sequence[Transfer], start: Index, count: Index) -> None:
        for transfer in transfers:
            self._move(transfer, start, count, False)

    def write(self, transfers: Sequence[Transfer], start: Index, count: Index) -> None:
        for transfer in transfers:
            self._move(transfer, start, count, True)

    def read_directly(self, transfers: Sequence[Transfer], position: Index) -> None:
        """Each is stored with its padding, since LLVM keeps only whole vectors in registers."""
        rows = self._kernel.spec.lanes
        for index, place, type, _ in transfers:
            item = self.fields[index].at(position).address.load(type_of(type.base, rows))
            picks = [min(lane, rows) for lane in range(padded_length(rows))]
            zeros = self._kernel.fn.constant("zeroinitializer", item.type)
            place.address(self._kernel.scratch).store(item.shuffle(zeros, picks))

    def write_directly(self, transfers: Sequence[Transfer], position: Val) -> None:
        rows = self._kernel.spec.lanes
        for index, place, type, _ in transfers:
            item = place.address(self._kernel.scratch).load(type_of(type.base, padded_length(rows)))
            self.fields[index].at(position).address.store(item.part(0, rows))

    def prefetch(self, transfers: Sequence[Transfer], position: Val, rows: Index = 0) -> None:
        """Ask for one position's share of the lines, so that memory works while the loops do.

        They lie so many `rows` further on. Where memory runs along the rows, a line has several
        positions, and each takes some rows.
        """
        fn = self._kernel.fn
        for index, _, type, is_wide in (x for x in transfers if not self._streams(x)):
            size, field = type.base.itemsize, self.fields[index]
            in_memory = self._kernel.spec.access[index].in_memory
            if fn.module.machine.is_wasm or not in_memory or bytes_of(type) > _MOST_FETCHED:
                continue
            lines = max(bytes_of(type) // CACHE_LINE, 1)
            first, stride = field.at(position, rows).address, fn.word(CACHE_LINE)
            if is_wide and len(type.shape) == 1:
                is_along = abs(fn.word(field.step)).eq(size)
                row = (position & (CACHE_LINE // size - 1)) * lines
                first += is_along.choose(row * field.pitch, 0)
                stride = is_along.choose(field.pitch, stride)
            for line in range(lines):
                prefetch_line(first + stride * line, level=2)

    def clear_pools(self) -> None:
        kernel = self._kernel
        if any(access.pooled for access in kernel.spec.access):
            with kernel.fn.when(self._unit.eq(0)):
                (kernel.shared + _TURNS).clear(shared_bytes(kernel.sizes))
                if not kernel.spec.machine.alone:
                    atomics.store(kernel.shared + TURN, 1)

    @contextmanager
    def in_turn(self, turn: Val, is_needed: bool) -> Iterator[None]:
        """Units add to the pools in the order of their numbers, whichever threads have them."""
        machine, shared = self._kernel.spec.machine, self._kernel.shared
        waits, counter = is_needed and not machine.alone, shared + _TURNS + turn * 8
        if waits:
            atomics.wait_until(shared + TURN, lambda cleared: cleared.ne(0), machine.triple)
            atomics.wait_until(counter, lambda done: done.eq(self._unit), machine.triple)
        yield
        if waits:
            atomics.store(counter, self._unit + 1)
