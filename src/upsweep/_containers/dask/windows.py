"""Windows over a row of chunks. Each chunk takes the edges of the others that its windows reach.

Chunks that lie whole within all those windows send only their totals, and count as one item.
"""

import bisect
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import List

from upsweep._containers.dask.graph import Chunk, Graph
from upsweep._containers.dask.totals import joined, total
from upsweep._core.chunks import with_summary
from upsweep._core.dtypes import Array
from upsweep._core.forms import on_axis, with_length
from upsweep._core.job import Job, Operands
from upsweep._core.window import Window
from upsweep._run import chunked
from upsweep._run.host import HOST
from upsweep._run.segments import along

# Among the edges that make up a stretch: the chunk itself, and an item that stands for others.
_OWN, _SUMMARY = "own", "summary"


class _Stretch(NamedTuple):
    """A chunk with what its windows reach on either side, as one row of items."""

    axis: int
    runs_along: Sequence[bool]  # for each operand, that it is not broadcast along the axis
    behind: int  # how far a window reaches there
    ahead: int
    first: int  # the chunk's own items that have outputs
    outputs: int
    summarised: Sequence[int]  # the items that stand for whole chunks


def _edge(operands: Operands, axis: int, start: int, stop: int) -> list[Array]:
    return [x[on_axis(axis, slice(start, stop))].copy() for x in operands.arrays]


def _gathered(stretch: _Stretch, own: Sequence[Array], parts: Sequence[Any]) -> list[Array]:
    def member(i: int) -> Array:
        blank = np.zeros(with_length(own[i].shape, stretch.axis, 1), own[i].dtype)
        blocks = [
            own[i] if part == _OWN else blank if part == _SUMMARY else part[i] for part in parts
        ]
        if len(blocks) == 1:
            return own[i]
        # NumPy would otherwise change the byte order, which the job has fixed.
        return np.concatenate(blocks, stretch.axis, dtype=own[i].dtype)

    return [member(i) if runs else own[i] for i, runs in enumerate(stretch.runs_along)]


def _rolled(
    job: Job,
    stretch: _Stretch,
    own: Operands,
    parts: Sequence[Any],
    totals: Sequence[Sequence[chunked.State]],
) -> Sequence[Array]:
    arrays = _gathered(stretch, own.arrays, parts)
    shape, join = job.shape(arrays), functools.partial(joined, job, own.numbers)
    for position, states in zip(stretch.summarised, totals, strict=True):
        marks = np.zeros(shape[stretch.axis], bool)
        marks[position] = True
        arrays += along(marks, len(shape), stretch.axis), *functools.reduce(join, states)
        job = with_summary(job)
    window = Window(stretch.behind + 1 + stretch.ahead, stretch.ahead).within(shape[stretch.axis])
    operands = Operands(tuple(arrays), own.numbers, window)
    return chunked.windows(HOST, job, operands, stretch.first, stretch.outputs)


class _Side(NamedTuple):
    """What lies on one side of a chunk, nearest first."""

    totals: list[Any]
    edges: list[Any]
    items: int  # in the stretch
    reach: int  # of a window, counted in those items


def _side(
    graph: Graph, others: Sequence[Chunk], reach: int, reached: range, covered: range
) -> _Side:
    totals: list[Any] = []
    edges: list[Any] = []
    items = summarised = 0
    for other in others:
        operands = graph.operands(other)
        start, stop = max(other.start, reached.start), min(other.stop, reached.stop)
        if other.start in covered and other.stop - 1 in covered and not edges:
            totals.append(graph.on_job("total", other.place, total, operands))
            summarised += stop - start
        else:
            bounds = start - other.start, stop - other.start
            edges.append(
                graph.task("edge", (*other.place, *bounds), _edge, operands, graph.axis, *bounds)
            )
            items += stop - start
    return _Side(totals, edges, items + bool(totals), reach - summarised + bool(totals))


def _add_chunk(graph: Graph, chunk: Chunk, outputs: int, before: _Side, after: _Side) -> None:
    parts = [*before.edges[::-1], *[_SUMMARY] * bool(before.totals), _OWN]
    parts += [*[_SUMMARY] * bool(after.totals), *after.edges]
    first, end = before.items, before.items + chunk.stop - chunk.start
    sides = {first - 1: before.totals[::-1], end: after.totals}
    totals = {position: List(*states) for position, states in sides.items() if states}
    stretch = _Stretch(
        graph.axis, graph.runs_along, before.reach, after.reach, first, outputs, [*totals]
    )
    arguments = stretch, graph.operands(chunk), parts, [*totals.values()]
    graph.finish(chunk, graph.on_job("roll", chunk.place, _rolled, *arguments))


def add_row(graph: Graph, row: list[Chunk]) -> None:
    assert graph.window is not None
    back, lead, starts = graph.window.back, graph.window.lead, [chunk.start for chunk in row]
    for i, chunk in enumerate(row):
        start, stop = chunk.start, min(chunk.stop, graph.outputs)
        if stop <= start:
            break
        reached = range(max(start - back, 0), stop + lead)  # by any of the chunk's windows
        covered = range(stop - 1 - back, start + lead + 1)  # by every one
        earlier = row[bisect.bisect(starts, reached.start) - 1 : i]
        later = row[i + 1 : bisect.bisect_left(starts, reached.stop)]
        before = _side(graph, earlier[::-1], back, reached, covered)
        after = _side(graph, later, lead, reached, covered)
        _add_chunk(graph, chunk, stop - start, before, after)
