"""The adapter for Dask. A call is checked at once, and its job becomes a graph of tasks."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from upsweep._calls import road
from upsweep._calls.call import Call, Outcome
from upsweep._containers.dask import indexed, scans, windows
from upsweep._containers.dask.graph import Graph
from upsweep._core import chunks
from upsweep._core.axes import along, on_axis
from upsweep._core.expr import I64, DType, Shape
from upsweep._core.job import Job, Operands, Position, shifted
from upsweep._run.indexed import check_if_at_hand, with_positions
from upsweep._run.runner import Runner


def _without_empty_chunks(x: Any) -> Any:
    """The array with no empty chunk, as some of Dask's own operations fail on one."""
    if not isinstance(x, da.Array):
        return x
    if not x.size:
        return da.empty_like(x, chunks=-1)
    return x.rechunk(tuple(tuple(filter(None, sizes)) for sizes in x.chunks))


def _results(job: Job, operands: Operands) -> list[Any]:
    graph = Graph(job, operands)
    for row in graph.rows():
        (indexed if job.is_indexed else windows if job.windowed else scans).add_row(graph, row)
    return graph.results()


def _positions(job: Job, operands: Operands) -> Any:
    """Each item's position, as an array: windows put items from far apart side by side."""
    shape, start = job.shape(operands.arrays), operands.start
    axis, length = len(shape) + job.axis, shape[job.axis]
    sizes = (
        x.chunks[axis]
        for x in operands.arrays
        if isinstance(x, da.Array) and x.shape[axis] == length
    )
    positions = da.arange(start, start + length, chunks=(next(sizes, (length,)),), dtype=I64)
    return along(positions, len(shape), axis)


class Dask(Runner):
    def owns(self, x: Any) -> bool:
        return isinstance(x, da.Array)

    def run(self, job: Job, operands: Operands) -> Sequence[Any]:
        check_if_at_hand(self, job, operands)
        if job.windowed and not job.ranged and Position() in job.sources:
            job, operands = with_positions(self, job, operands, _positions(job, operands))
        axis, results = (
            len(job.shape(operands.arrays)) + job.axis,
            _results(chunks.body(job), operands),
        )

        def firsts() -> Operands:
            return operands.with_arrays(shifted(self, x, axis, 0, 1) for x in operands.arrays)

        if job.prologue is not None:
            pairs = zip(_results(chunks.prologue(job), firsts()), results, strict=True)
            results = [da.concatenate(pair[::-1] if job.reverse else pair, axis) for pair in pairs]
        if job.finals and not job.shape(operands.arrays)[axis]:
            results += _results(chunks.opened(job), firsts())
        elif job.finals:
            last = on_axis(axis, slice(1) if job.reverse else slice(-1, None))
            results += (x[last] for x in _results(chunks.states(job), operands))
        return results

    def dtype_of(self, x: Any) -> DType:
        if (kind := type(meta_from_array(x))) is not np.ndarray:
            raise TypeError(
                f"a Dask array's chunks must be NumPy arrays, not {kind.__name__}; "
                "convert them with map_blocks"
            )
        return super().dtype_of(x)

    def shape_of(self, x: Any) -> Shape:
        if np.isnan(x.shape).any():
            raise ValueError("a Dask array has chunks of unknown size; call compute_chunk_sizes()")
        return super().shape_of(x)

    def flattened(self, x: Any) -> Any:
        return _without_empty_chunks(x).reshape(-1)

    def segment_starts(self, labels: Any, reverse: bool, rank: int, axis: int) -> Any:
        return super().segment_starts(_without_empty_chunks(labels), reverse, rank, axis)


RUNNER = Dask()


def run(call: Call) -> Outcome:
    if call.out is not None:
        raise TypeError("out does not go with Dask arrays; assign the result, or use da.store")
    return road.run(RUNNER, call)
