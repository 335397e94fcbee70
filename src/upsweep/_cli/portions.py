"""A call on an array too large for memory, whose job is run on one portion of it at a time."""

import math
from collections.abc import Iterator
from typing import Any

from upsweep._backends import registry
from upsweep._calls.call import Call
from upsweep._calls.checks import as_array, as_axis
from upsweep._calls.lower import lower
from upsweep._core import chunks
from upsweep._core.axes import along, with_length
from upsweep._core.dtypes import Array
from upsweep._core.expr import Shape
from upsweep._core.job import Operands
from upsweep._core.window import Extent, Window
from upsweep._run import carried, chunked, segments
from upsweep._run.host import HOST, Host

PORTION_ITEMS = 2**19
_STRIP = 2**14  # columns; their states are held while a strip is scanned


class _Starts:
    """Where segments start, found only for the positions that are asked for."""

    def __init__(self, labels: Array, reverse: bool, rank: int, axis: int) -> None:
        self._labels, self._reverse, self._axis = labels, reverse, axis
        self.shape = with_length((1,) * rank, axis, len(labels))

    def __getitem__(self, selection: chunked.Selection) -> Any:
        start, stop, _ = selection[self._axis].indices(len(self._labels))
        starts = segments.segment_starts(self._labels, self._reverse, start, stop)
        return along(starts, len(self.shape), self._axis)


class _Files(Host):
    def reads_later(self, vector: Any) -> bool:
        return True

    def segment_starts(self, labels: Any, reverse: bool, rank: int, axis: int) -> Any:
        return _Starts(labels, reverse, rank, axis)


class Portions:
    """Iterating gives each portion of a call's result, after the index of its corner.

    The call is checked at once. `shape`, the corners and the portions are in the order of memory:
    where `transposed` is set, they are those of the result's transpose.
    """

    def __init__(self, call: Call) -> None:
        x = as_array(call.x, "the input")
        self.transposed = x.flags.fnc and not (call.rules.flattens and call.axis is None)
        registry.load(call.backend)
        self._job, self._operands, *_ = lower(_Files(), call)
        if self.transposed:
            axis, reset = x.ndim - 1 - as_axis(call.axis, x.ndim), call.reset
            call = call._replace(x=x.T, axis=axis, reset=None if reset is None else reset.T)
            self._job, self._operands, *_ = lower(_Files(), call)
        shape = self._job.shape(self._operands.arrays)
        self._axis, self._length = len(shape) + self._job.axis, shape[self._job.axis]
        (self.shape,) = self._job.result_shapes(shape, self._operands.window)
        self.dtype = self._job.results[0].dtype

    def __iter__(self) -> Iterator[tuple[Shape, Array]]:
        if not all(self.shape):
            return
        axis, length, window = self._axis, self.shape[self._axis], self._operands.window
        least = min(window.size if type(window) is Window else 1, max(self._length, 1))
        columns = min(math.prod(self.shape[axis + 1 :]), _STRIP, PORTION_ITEMS // least)
        rows = max(columns, PORTION_ITEMS // max(length, least), 1)
        portions = self._rolled if window else self._scanned
        if self._job.is_indexed:
            portions = self._ranged if window else self._grouped
        for group in chunked.row_groups(self.shape, axis, rows):
            corner = tuple(part.start for part in group)
            for first, portion in portions(group, max(PORTION_ITEMS // rows, least)):
                yield with_length(corner, axis, first), portion

    def _read(self, group: chunked.Selection, items: slice) -> Operands:
        selection = (*group[: self._axis], items, *group[self._axis + 1 :])
        return chunked.sliced(self._operands, selection)._replace(start=items.start)

    def _scanned(self, group: chunked.Selection, step: int) -> Iterator[tuple[int, Array]]:
        job, length = self._job, self._length
        if length <= step:
            yield 0, HOST.run(job, self._read(group, slice(0, length)))[0]
            return
        if opens := job.prologue is not None:
            (first,) = HOST.run(chunks.prologue(job), self._read(group, slice(0, 1)))
            yield length if job.reverse else 0, first
        state = None
        for start in range(0, length, step)[:: -1 if job.reverse else 1]:
            operands = self._read(group, slice(start, start + step))
            (portion,), state = chunked.advance(HOST, chunks.body(job), operands, state)
            yield start + (opens and not job.reverse), portion

    def _rolled(self, group: chunked.Selection, step: int) -> Iterator[tuple[int, Array]]:
        window, outputs = self._operands.window, self.shape[self._axis]
        assert type(window) is Window
        for first in range(0, outputs, step):
            items, _ = window.cut(first, count := min(step, outputs - first), self._length)
            edge = self._read(group, items)
            yield first, chunked.windows(HOST, self._job, edge, first - items.start, count)[0]

    def _grouped(self, group: chunked.Selection, step: int) -> Iterator[tuple[int, Array]]:
        job, lasts = self._job, None
        starts = range(0, self._length, step)[:: -1 if job.reverse else 1]
        for start in starts:
            operands = self._read(group, slice(start, start + step))
            yield start, carried.outputs(job, operands, lasts)[0]
            if start != starts[-1]:
                lasts = carried.lasts_after(job, operands, lasts)

    def _ranged(self, group: chunked.Selection, step: int) -> Iterator[tuple[int, Array]]:
        """A first pass, from the end, finds the later rows that each portion's windows reach."""
        job, extent, starts = self._job, self._operands.window, range(0, self._length, step)
        assert type(extent) is Extent
        afters: list[Any] = [None]
        for start in starts[:0:-1] if extent.looks_ahead else ():
            own = carried.own_rows(job, self._read(group, slice(start, start + step)))
            afters.append(carried.reached(job, extent, True, own, afters[-1]))
        before = None
        for start in starts:
            operands = self._read(group, slice(start, start + step))
            yield start, carried.rolled(job, operands, before, afters.pop() if afters else None)[0]
            if start != starts[-1]:
                own = carried.own_rows(job, operands)
                before = carried.reached(job, extent, False, before, own)
