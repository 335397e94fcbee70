"""Running a job that has an index, as jobs that have none.

The CPU looks up each row's group in a table of states, and each window's bounds among rows that
are sorted by group. Any other back end scans the sorted rows in segments, and its windows are
`_core.ranged`'s. The index itself is always read on the host.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from upsweep._core import chunks, ranged
from upsweep._core.axes import along, first_row, with_length
from upsweep._core.expr import I64, U8, DType
from upsweep._core.job import Job, Number, Operands, Position, Slot, Source
from upsweep._core.program import CACHE_SIZE, with_inputs
from upsweep._core.symbols import stored
from upsweep._core.window import Extent, Window
from upsweep._run import chunked
from upsweep._run.indexed import blocks
from upsweep._run.indexed.index import Index
from upsweep._run.runner import Runner


def index_of(runner: Runner, job: Job, operands: Operands) -> Index:
    length = job.shape(operands.arrays)[job.axis]
    place = job.axis, length, operands.window, runner.workspace
    return Index.of(job.slots, operands.arrays, runner.fetched, *place)


def check_if_at_hand(runner: Runner, job: Job, operands: Operands) -> None:
    """Raise now for bad times, if a runner that works later has their values already."""
    if not any(slot.role == "time" for slot in job.slots):
        return
    pairs = [(s, x) for s, x in zip(job.slots, operands.arrays, strict=True) if s.role]
    values = [x if isinstance(x, np.ndarray) else runner.values_of(x) for _, x in pairs]
    length, slots = job.shape(operands.arrays)[job.axis], [slot for slot, _ in pairs]
    if all(x is not None and x.size for x in values):
        Index.of(slots, values, np.asarray, job.axis, length, operands.window).require_order()


def with_positions(
    runner: Runner, job: Job, operands: Operands, positions: Any = None
) -> tuple[Job, Operands]:
    """The job with its positions in an array, by default those from the operands' `start` on."""
    (changed, place), arrays = chunks.positioned(job), operands.arrays
    if place is None:
        return job, operands
    if positions is None:
        shape, start = job.shape(arrays), operands.start
        vector = np.arange(start, start + shape[job.axis], dtype=I64)
        positions = runner.index_array(along(vector, len(shape), len(shape) + job.axis))
    return changed, operands._replace(arrays=(*arrays[:place], positions, *arrays[place:]), start=0)


@functools.lru_cache(CACHE_SIZE)
def _unindexed(job: Job) -> Job:
    return replace(job.without(), ranged=False)


@functools.lru_cache(CACHE_SIZE)
def _with_table(job: Job, code: DType) -> Job:
    """It takes an array of codes, and the least of them."""
    program, (given, least) = with_inputs(job.program, (code, I64))
    program = replace(program, lookup=(given.cast(I64) - least,), guard=None)
    return replace(job, program=program, sources=(*job.sources, Slot(code), Number(I64)))


@functools.lru_cache(CACHE_SIZE)
def _with_bounds(job: Job, *rows: DType | None) -> Job:
    """It takes an array for each end of the windows that is not at their own rows."""
    sources: list[Source] = [Position() if row is None else Slot(row) for row in rows]
    program, (low, high) = with_inputs(job.program, [I64 if row is None else row for row in rows])
    lookup = low.cast(I64), high + 1 if rows[1] is None else high.cast(I64)
    return replace(job, program=replace(program, lookup=lookup), sources=(*job.sources, *sources))


class _Run:
    """One job, all of whose rows of the batch have the same index."""

    def __init__(self, runner: Runner, job: Job, operands: Operands) -> None:
        self.runner, self.index = runner, index_of(runner, job, operands)
        self.rank = len(job.shape(operands.arrays))
        self.axis = self.rank + job.axis
        pairs = zip(operands.arrays, job.slots, strict=True)
        own = (x for x, slot in pairs if not slot.role)
        self.job, self.operands = _unindexed(job), operands.with_arrays(own)._replace(window=None)

    def along(self, vector: Any) -> Any:
        return self.runner.constant(along(vector, self.rank, self.axis))

    def _moved(self, x: Any, back: bool) -> Any:
        index = self.index
        if index.codes is None or x.shape[self.axis] == 1:
            return x
        is_vector = all(size == 1 for size in with_length(x.shape, self.axis, 1))
        if is_vector and self.runner.workspace.holds(x) and x.dtype.itemsize <= 8:
            moved = (index.unsorted if back else index.sorted)(first_row(x, self.axis))
            return along(moved, x.ndim, self.axis)
        rows = along(index.places if back else index.order, x.ndim, self.axis)
        return self.runner.take(x, self.runner.constant(rows), self.axis)

    def _sorted(self) -> tuple[Job, Operands]:
        job, operands = with_positions(self.runner, self.job, self.operands)
        return job, operands.with_arrays(self._moved(x, False) for x in operands.arrays)

    def _run(self, job: Job, operands: Operands, *vectors: Any) -> Sequence[Any]:
        more = map(self.along, vectors)
        return self.runner.run(job, operands.with_arrays((*operands.arrays, *more)))

    def unsorted(self, results: Sequence[Any]) -> list[Any]:
        return [self._moved(x, True) for x in results]

    def in_table(self) -> Sequence[Any]:
        assert self.index.codes is not None
        (codes, least, count), operands = self.index.codes, self.operands
        numbers = (*operands.numbers, stored(least, I64))
        operands = Operands(
            (*operands.arrays, self.along(codes)), numbers, None, operands.start, count
        )
        return self.runner.run(_with_table(self.job, codes.dtype), operands)

    def in_segments(self) -> Sequence[Any]:
        (job, operands), edges = self._sorted(), self.index.group_edges
        firsts = np.zeros(self.index.length, U8)
        firsts[edges[1:] - 1 if job.reverse else edges[:-1]] = True
        return self._run(chunks.restarted(job), operands, firsts)

    def in_ranges(self, extent: Extent) -> Sequence[Any]:
        (job, operands), (*ends, longest) = self._sorted(), self.index.bounds(extent)
        job = _with_bounds(job, *(None if x is None else x.dtype for x in ends))
        given = (x for x in ends if x is not None)
        return self._run(job, operands._replace(window=Window(longest), start=0), *given)


def _varying_axis(job: Job, operands: Operands) -> int | None:
    """An axis of the batch along which the index differs, as it may under `vmap` or with resets."""
    resets_bound = type(operands.window) is Extent and not operands.window.ends_at_own_row
    for slot, x in zip(job.slots, operands.arrays, strict=True):
        if slot.role and (resets_bound or slot.role != "reset"):
            sizes = with_length(slot.leading(x.shape), job.axis, 1)
            if max(sizes) > 1:
                return sizes.index(max(sizes))
    return None


def run(runner: Runner, job: Job, operands: Operands) -> Sequence[Any]:
    shape, window = job.shape(operands.arrays), operands.window
    if not all(shape):
        pairs = zip(job.result_shapes(shape, None), job.results, strict=True)
        return [runner.constant(np.empty(sizes, slot.dtype)) for sizes, slot in pairs]
    if (axis := _varying_axis(job, operands)) is not None:
        rows = ((*[slice(None)] * axis, slice(i, i + 1)) for i in range(shape[axis]))
        found = zip(*(run(runner, job, chunked.sliced(operands, row)) for row in rows), strict=True)
        return [runner.concatenated(parts, axis) for parts in found]
    if job.windowed and not runner.looks_up(job):
        return ranged.windows(runner, job, operands)
    one = _Run(runner, job, operands)
    one.index.require_order()
    if type(window) is not Extent:
        if one.index.codes is None:
            return runner.run(one.job, one.operands)
        return one.in_table() if runner.looks_up(job) else one.unsorted(one.in_segments())
    if not job.cuts:
        return one.unsorted(one.in_ranges(window))
    cuts = zip(blocks.cuts(one.index, window), job.results, strict=True)
    vectors = [one.along(x.astype(slot.dtype)) for x, slot in cuts]
    return [x if x.shape == shape else runner.broadcast(x, shape) for x in vectors]
