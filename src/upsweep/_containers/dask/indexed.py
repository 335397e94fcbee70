"""Tasks for a row of chunks of an indexed job. Only a few rows of a group go to the next."""

from collections.abc import Iterator
from typing import Any

from upsweep._containers.dask import totals
from upsweep._containers.dask.graph import Chunk, Graph
from upsweep._core import chunks
from upsweep._core.job import Job, Operands
from upsweep._core.window import Extent
from upsweep._run import carried
from upsweep._run.carried import Lasts, Rows


def _total(job: Job, operands: Operands) -> Lasts:
    return carried.lasts_after(chunks.alone(job), operands, None)


def _joined(job: Job, numbers: Any, earlier: Lasts, later: Lasts) -> Lasts:
    return carried.joined(
        job, lambda job, *both: totals.joined(job, numbers, *both), earlier, later
    )


def _add_scans(graph: Graph, row: list[Chunk]) -> None:
    """Add a scan's tasks. A chunk waits for the one before if it has a guard or a seed."""
    program, lasts = graph.job.program, None
    regrouped = program.combine is not None and not (program.guard or program.seeded)
    for chunk in row:
        place, operands = chunk.place, graph.operands(chunk)
        graph.finish(
            chunk, graph.on_job("scan", place, carried.outputs, operands, lasts, regrouped)
        )
        if not regrouped:
            lasts = graph.on_job("carry", place, carried.lasts_after, operands, lasts)
            continue
        own = graph.on_job("total", place, _total, operands)
        lasts = graph.on_job("carry", place, _joined, graph.numbers, lasts, own) if lasts else own


def _own(job: Job, ahead: bool, operands: Operands) -> Rows:
    """The chunk's rows that others may reach: all, if times may start again at a reset."""
    rows, extent = carried.own_rows(job, operands), operands.window
    assert type(extent) is Extent
    has_resets = any(slot.role == "reset" for slot in job.slots)
    return rows if has_resets else carried.reached(job, extent, ahead, rows)


def _reached(job: Job, extent: Extent, ahead: bool, others: Rows | None, own: Rows) -> Rows:
    return carried.reached(job, extent, ahead, *((own, others) if ahead else (others, own)))


def _edges(graph: Graph, row: list[Chunk], ahead: bool) -> Iterator[Any]:
    """For each chunk in turn, the rows that its windows reach in the chunks that came before."""
    side, rows = "ahead" if ahead else "behind", None
    for chunk in row:
        yield rows
        own = graph.on_job(f"edge-{side}", chunk.place, _own, ahead, graph.operands(chunk))
        rows = graph.on_job(f"reach-{side}", chunk.place, _reached, graph.window, ahead, rows, own)


def _add_windows(graph: Graph, row: list[Chunk]) -> None:
    assert type(graph.window) is Extent
    afters = (
        list(_edges(graph, row[::-1], True))[::-1]
        if graph.window.looks_ahead
        else [None] * len(row)
    )
    for chunk, before, after in zip(row, _edges(graph, row, False), afters, strict=False):
        arguments = graph.operands(chunk), before, after
        graph.finish(chunk, graph.on_job("roll", chunk.place, carried.rolled, *arguments))


def add_row(graph: Graph, row: list[Chunk]) -> None:
    (_add_windows if graph.job.ranged else _add_scans)(
        graph, row[::-1] if graph.job.reverse else row
    )
