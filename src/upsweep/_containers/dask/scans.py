"""Tasks that scan a row of chunks: total each, chain the totals, scan each after its prefix."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from upsweep._containers.dask import totals
from upsweep._containers.dask.graph import Chunk, Graph
from upsweep._core.job import Job, Operands
from upsweep._run import chunked
from upsweep._run.host import HOST


def _advance(job: Job, operands: Operands, state: chunked.State | None) -> Any:
    return chunked.advance(HOST, job, operands, state)


def _add_in_order(graph: Graph, row: list[Chunk]) -> None:
    state = None
    for chunk in row:
        place, operands = chunk.place, graph.operands(chunk)
        both = graph.on_job("scan", place, _advance, operands, state)
        graph.finish(chunk, graph.task("outputs", place, operator.getitem, both, 0))
        state = graph.task("carry", place, operator.getitem, both, 1)


def _guarded_carries(graph: Graph, state: Any, row: list[Chunk]) -> Iterator[Any]:
    """The prefixes, each found where its chunk is, in case that must be scanned in order."""
    for chunk in row:
        place, operands = chunk.place, graph.operands(chunk)
        own = graph.on_job("total", place, totals.summary, operands)
        state = graph.on_job("carry", place, totals.passed, state, own, operands)
        yield state


def _chained(job: Job, numbers: Any, states: Sequence[chunked.State]) -> list[chunked.State]:
    return list(itertools.accumulate(states, functools.partial(totals.joined, job, numbers)))


def _carries(graph: Graph, state: Any, row: list[Chunk]) -> Iterator[Any]:
    """The prefixes. One task chains a wave's totals, and the bits do not depend on its size."""
    for first in range(0, len(row), graph.wave):
        wave = row[first : first + graph.wave]
        own = [graph.on_job("total", x.place, totals.total, graph.operands(x)) for x in wave]
        states = graph.on_job("chain", wave[0].place, _chained, graph.numbers, [state, *own])
        for i, chunk in enumerate(wave, 1):
            state = graph.task("carry", chunk.place, operator.getitem, states, i)
            yield state


def _add_regrouped(graph: Graph, row: list[Chunk]) -> None:
    first, middle = row[0], row[1:-1]
    operands = graph.operands(first)
    state = graph.on_job("total", first.place, totals.last_state, operands, None)
    carries = (_guarded_carries if graph.job.program.guard else _carries)(graph, state, middle)
    for chunk, prefix in zip(row, [None, state, *carries], strict=False):
        arguments = graph.operands(chunk), prefix
        graph.finish(chunk, graph.on_job("scan", chunk.place, totals.finished, *arguments))


def add_row(graph: Graph, row: list[Chunk]) -> None:
    add = _add_in_order if graph.job.program.combine is None else _add_regrouped
    add(graph, row[::-1] if graph.job.reverse else row)
