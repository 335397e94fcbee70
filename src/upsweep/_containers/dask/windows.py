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
from upsweep._core.axes import along, on_axis, with_length
from upsweep._core.chunks import with_summary
from upsweep._core.dtypes import Array
from upsweep._core.job import Job, Operands
from upsweep._core.window import Window
from upsweep._run import chunked
from upsweep._run.host import HOST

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
    """What lies on one side of a chunk, in the order of the row."""

    totals: list[Any]
    edges: list[Any]
    items: int  # in the stretch
    reach: int  # of a window, counted in those items


class _Totals:
    """The tasks that sum up runs of whole chunks, where neither end of a run ever moves back.

    A run is a suffix of the chunks before a pivot and a prefix of those from it on, as a window is,
    so that each chunk takes part in at most two joins.
    """

    def __init__(self, graph: Graph, row: Sequence[Chunk], name: str) -> None:
        self._graph, self._row, self._name = graph, row, name
        self._suffixes: dict[int, Any] = {}
        self._prefix: Any = None
        self._stop = 0

    def _own(self, index: int) -> Any:
        chunk = self._row[index]
        return self._graph.on_job("total", chunk.place, total, self._graph.operands(chunk))

    def _joined(self, name: str, index: int, earlier: Any, later: Any) -> Any:
        if earlier is None or later is None:
            return later if earlier is None else earlier
        graph, place = self._graph, self._row[index].place
        return graph.on_job(f"{name}-{self._name}", place, joined, graph.numbers, earlier, later)

    def of(self, run: range) -> list[Any]:
        """The tasks for at most two states that make up the run, in order."""
        if not run:
            return []
        if run.start in self._suffixes:
            for i in range(self._stop, run.stop):
                self._prefix = self._joined("prefix", i, self._prefix, self._own(i))
        else:
            self._suffixes, self._prefix = {}, None
            for i in reversed(run):
                later = self._suffixes.get(i + 1)
                self._suffixes[i] = self._joined("suffix", i, self._own(i), later)
        self._stop = run.stop
        return [x for x in (self._suffixes[run.start], self._prefix) if x is not None]

    def side(self, whole: range, partial: range, reached: range, reach: int) -> _Side:
        """The side on which the chunks `whole` lie in every window, and those `partial` in some."""
        graph, row, edges, items = self._graph, self._row, [], 0
        for other in map(row.__getitem__, partial):
            start, stop = max(other.start, reached.start), min(other.stop, reached.stop)
            bounds = start - other.start, stop - other.start
            arguments = graph.operands(other), graph.axis, *bounds
            edges.append(graph.task("edge", (*other.place, *bounds), _edge, *arguments))
            items += stop - start
        if not whole:
            return _Side([], edges, items, reach)
        summarised = row[whole[-1]].stop - row[whole[0]].start
        return _Side(self.of(whole), edges, items + 1, reach - summarised + 1)


def _add_chunk(graph: Graph, chunk: Chunk, outputs: int, before: _Side, after: _Side) -> None:
    parts = [*before.edges, *[_SUMMARY] * bool(before.totals), _OWN]
    parts += [*[_SUMMARY] * bool(after.totals), *after.edges]
    first, end = before.items, before.items + chunk.stop - chunk.start
    sides = {first - 1: before.totals, end: after.totals}
    totals = {position: List(*states) for position, states in sides.items() if states}
    stretch = _Stretch(
        graph.axis, graph.runs_along, before.reach, after.reach, first, outputs, [*totals]
    )
    arguments = stretch, graph.operands(chunk), parts, [*totals.values()]
    graph.finish(chunk, graph.on_job("roll", chunk.place, _rolled, *arguments))


def add_row(graph: Graph, row: list[Chunk]) -> None:
    assert type(graph.window) is Window
    back, lead = graph.window.back, graph.window.lead
    starts, stops = [chunk.start for chunk in row], [chunk.stop for chunk in row]
    behind, ahead = _Totals(graph, row, "behind"), _Totals(graph, row, "ahead")
    for i, chunk in enumerate(row):
        start, stop = chunk.start, min(chunk.stop, graph.outputs)
        if stop <= start:
            break
        reached = range(max(start - back, 0), stop + lead)  # by any of the chunk's windows
        first = bisect.bisect(starts, reached.start) - 1
        last = bisect.bisect_left(starts, reached.stop)
        # The chunks from `low` to `high` lie within every one of them.
        low = min(bisect.bisect_left(starts, stop - 1 - back), i)
        high = max(bisect.bisect(stops, start + lead + 1), i + 1)
        before = behind.side(range(low, i), range(first, low), reached, back)
        after = ahead.side(range(i + 1, high), range(high, last), reached, lead)
        _add_chunk(graph, chunk, stop - start, before, after)
