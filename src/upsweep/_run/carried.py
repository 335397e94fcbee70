"""Running an indexed job on one chunk of its axis, on the host.

What goes from chunk to chunk is a few rows: for a scan, each group's last with its state; for
windows, those that a window of another chunk may reach. They keep their labels, so each chunk can
find its groups by itself.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upsweep._core import chunks
from upsweep._core.axes import along, on_axis, with_length
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64
from upsweep._core.job import Job, Operands, Slot
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Extent
from upsweep._run import indexed
from upsweep._run.host import HOST
from upsweep._run.indexed.index import Index

Rows = Sequence[Array]  # a job's arrays at some rows


class Lasts(NamedTuple):
    """The last row of each group so far."""

    keys: Rows  # the arrays of the index
    state: Rows  # that of `chunks.optional`


@functools.lru_cache(CACHE_SIZE)
def _with_position(job: Job) -> Job:
    return replace(job, sources=(*job.sources, Slot(I64, role="position")))


def _axis(job: Job, arrays: Rows) -> int:
    return len(job.shape(arrays)) + job.axis


def _located(job: Job, operands: Operands) -> tuple[Job, Operands]:
    """The job whose every array runs along the axis, and whose rows each know their position."""
    shape, axis = job.shape(operands.arrays), _axis(job, operands.arrays)
    positions = along(np.arange(shape[axis], dtype=I64) + operands.start, len(shape), axis)
    job, operands = indexed.with_positions(HOST, job, operands, positions)
    arrays = (np.broadcast_to(x, with_length(x.shape, axis, shape[axis])) for x in operands.arrays)
    return _with_position(job), operands.with_arrays((*arrays, positions))


def _stacked(axis: int, *parts: Rows | None) -> list[Array]:
    """Each array's parts, joined along the axis in the byte order that the job has fixed."""
    columns = zip(*filter(None, parts), strict=True)
    return [
        np.concatenate(xs, axis, dtype=xs[0].dtype if xs[0].dtype.kind not in "SU" else None)
        for xs in columns
    ]


def _taken(arrays: Rows, rows: Array, axis: int) -> list[Array]:
    return [x[on_axis(axis, rows)] for x in arrays]


def own_rows(job: Job, operands: Operands) -> Rows:
    """The job's arrays at every row of the chunk, and last, those rows' positions."""
    return _located(job, operands)[1].arrays


def reached(job: Job, extent: Extent, ahead: bool, *parts: Rows | None) -> Rows:
    """Of rows that follow each other, those that later windows reach, or earlier ones `ahead`."""
    job = _with_position(chunks.positioned(job)[0])
    arrays = _stacked(axis := _axis(job, next(filter(None, parts))), *parts)
    index = indexed.index_of(HOST, job, Operands(tuple(arrays), (), extent))
    index.require_order()
    return _taken(arrays, index.reached(extent, ahead), axis)


def rolled(job: Job, operands: Operands, before: Rows | None, after: Rows | None) -> Rows:
    """The windows of a chunk, given the rows that they reach before it and after it."""
    job, operands = _located(job, operands)
    axis = _axis(job, own := operands.arrays)
    first = before[0].shape[axis] if before else 0
    results = HOST.run(job, operands.with_arrays(_stacked(axis, before, own, after)))
    return [x[on_axis(axis, slice(first, first + own[0].shape[axis]))] for x in results]


def _keys(job: Job, operands: Operands) -> list[Array]:
    job, operands = _located(job, operands)
    return [x for x, slot in zip(operands.arrays, job.slots, strict=True) if slot.role]


def _index(job: Job, keys: Rows) -> Index:
    slots = [slot for slot in _with_position(job).slots if slot.role]
    return Index.of(slots, keys, np.asarray, job.axis, keys[0].shape[job.axis])


def _matches(job: Job, earlier: Rows, later: Rows) -> Array:
    """For each of the later rows, the earlier one of its group, or -1."""
    index, count = _index(job, _stacked(job.axis, earlier, later)), earlier[0].shape[job.axis]
    if index.codes is None:
        return np.zeros(index.length - count, I64)
    rows, codes = np.full(index.codes.count, -1), index.codes.from_zero()
    rows[codes[:count]] = np.arange(count)
    return rows[codes[count:]]


def _prefixes(job: Job, lasts: Lasts, keys: Rows) -> list[Array]:
    """For each row, the state of its group, which is zero and so absent if it has none."""
    axis, rows = keys[0].ndim + job.axis, _matches(job, lasts.keys, keys)
    return _taken([HOST.pad(x, axis, 0, 1) for x in lasts.state], rows, axis)


def _continued(
    job: Job, operands: Operands, lasts: Lasts | None, go_on: Callable[[Job], Job]
) -> tuple[Job, Operands]:
    """The job that starts each group from its state. Times are checked here, by position."""
    keys, optional = _keys(job, operands), chunks.optional(job.without("time", "reset"))
    _index(job, _stacked(job.axis, lasts and lasts.keys, keys)).require_order()
    pairs = zip(operands.arrays, job.slots, strict=True)
    arrays = [x for x, slot in pairs if slot.role in (None, "label")]
    if lasts is None:
        return optional, operands.with_arrays(arrays)
    return go_on(optional), operands.with_arrays((*arrays, *_prefixes(job, lasts, keys)))


def outputs(job: Job, operands: Operands, lasts: Lasts | None, regrouped: bool = False) -> Rows:
    """A scan's outputs for a chunk, going on from `lasts`.

    If it is `regrouped`, each is the prefix joined to its group's own state so far.
    """
    return HOST.run(
        *_continued(job, operands, lasts, chunks.after_prefix if regrouped else chunks.resumed)
    )


def _merged(job: Job, earlier: Lasts | None, later: Lasts) -> Lasts:
    if earlier is None:
        return later
    axis, rows = later.keys[0].ndim + job.axis, _matches(job, later.keys, earlier.keys)
    others = (_taken(arrays, np.flatnonzero(rows < 0), axis) for arrays in earlier)
    return Lasts(*map(functools.partial(_stacked, axis), others, later))


def lasts_after(job: Job, operands: Operands, lasts: Lasts | None) -> Lasts:
    """The last row of each group after a chunk, as the plain loop would leave them."""
    keys, (going_on, given) = _keys(job, operands), _continued(job, operands, lasts, chunks.resumed)
    states, axis = HOST.run(chunks.states(chunks.closed(going_on)), given), keys[0].ndim + job.axis
    codes = _index(job, keys).codes
    rows = (
        np.array([0 if job.reverse else keys[0].shape[axis] - 1])
        if codes is None
        else codes.last_rows(job.reverse)
    )
    own = Lasts(*(_taken(arrays, rows[rows >= 0], axis) for arrays in (keys, states)))
    return _merged(job, lasts, own)


def joined(job: Job, join: Callable[[Job, Rows, Rows], Any], earlier: Lasts, later: Lasts) -> Lasts:
    """The lasts after both, where the later ones count only from the start of their own chunk."""
    state = join(chunks.optional(job), _prefixes(job, earlier, later.keys), later.state)
    return _merged(job, earlier, later._replace(state=state))
