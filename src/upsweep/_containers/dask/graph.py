"""A job's operands cut into the same chunks, and the tasks that are made for them."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from upsweep._calls.checks import as_array
from upsweep._containers.dask import parcels
from upsweep._core.axes import with_length
from upsweep._core.expr import Shape
from upsweep._core.job import Job, Operands, Slot

Index = tuple[int, ...]
Chunks = tuple[tuple[int, ...], ...]


class Chunk(NamedTuple):
    place: Index
    start: int  # along the axis
    stop: int


def _read(block: Any, slot: Slot) -> Any:
    if slot.role == "label":  # of any dtype, and text may be longer than Dask was told
        return np.asarray(block)
    return np.asarray(as_array(block, "a chunk"), slot.dtype, order="C")


class Blocks(NamedTuple):
    """The operands of one chunk, as a task receives them."""

    shapes: Sequence[Shape]
    slots: Sequence[Slot]
    others: Operands  # with no arrays

    def __call__(self, *blocks: Any) -> Operands:
        """The blocks as operands, in C order, so that their bits do not depend on spilling."""
        for block, shape in zip(blocks, self.shapes, strict=True):
            if np.shape(block) != shape:
                raise ValueError(f"a chunk has shape {np.shape(block)}, but Dask was told {shape}")
        return self.others.with_arrays(map(_read, blocks, self.slots))


def _with_job(parcel: bytes, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(parcels.unpacked(parcel), *arguments)


def _cut(x: Any, chunks: Chunks) -> Any:
    return x.rechunk(chunks) if isinstance(x, da.Array) else da.from_array(x, chunks)


def _cluster_threads() -> int:
    if dask.config.get("scheduler", None) != "dask.distributed":
        return 1
    from distributed import get_client

    # Dask 2025.3 lists every worker. Later ones list a few, and give the total.
    cluster = get_client().scheduler_info()
    listed = sum(worker["nthreads"] for worker in cluster["workers"].values())
    return int(cluster.get("total_threads", listed))


class Graph:
    """The tasks of one job.

    `wave` is how many chunks of a row a cluster works on at once, and so holds in memory.
    """

    def __init__(self, job: Job, given: Operands) -> None:
        self.job, self._parcel, operands = job, parcels.packed(job), given.arrays
        self._others, self.numbers, self.window = given.with_arrays(()), given.numbers, given.window
        self._shape = shape = job.shape(operands)
        self.axis, self.length = len(shape) + job.axis, shape[job.axis]
        lazy = [x for x in operands if isinstance(x, da.Array)]
        self._chunks: Chunks = tuple(
            next((x.chunks[axis] for x in lazy if x.shape[axis] == size), (size,))
            for axis, size in enumerate(shape)
        )
        self._arrays = [_cut(x, self._chunks_of(x.shape)) for x in operands]
        self.runs_along = [x.shape[self.axis] == self.length for x in operands]
        rows = math.prod(map(len, self._chunks)) // len(self._chunks[self.axis])
        self.wave = max(_cluster_threads() // rows, 1)
        self._token = tokenize(
            self._parcel, *self._others, self.wave, [x.name for x in self._arrays]
        )
        self._edges = [0, *itertools.accumulate(self._chunks[self.axis])]
        self.outputs = self.length - (self.window.shrink if self.window else 0)
        self._tasks: dict[Any, Any] = {}
        self._finished: dict[Index, Any] = {}

    def _chunks_of(self, shape: Shape) -> Chunks:
        """The chunks of an operand. An axis that is broadcast, or within the item, is one."""
        triples = itertools.zip_longest(shape, self._shape, self._chunks)
        return tuple(chunks if size == full else (size,) for size, full, chunks in triples)

    def rows(self) -> Iterator[list[Chunk]]:
        """For each place across the axis, the chunks along it that are not empty."""
        others = [[i for i, size in enumerate(sizes) if size] for sizes in self._chunks]
        along, others[self.axis] = others[self.axis], [0]
        for place in itertools.product(*others) if along else ():
            yield [Chunk(with_length(place, self.axis, i), *self._edges[i : i + 2]) for i in along]

    def operands(self, chunk: Chunk) -> Any:
        """A task that gives the job's operands for one chunk."""
        keys, shapes = [], []
        for x in self._arrays:
            pairs = itertools.zip_longest(chunk.place, x.numblocks, fillvalue=0)
            place = [i if count > 1 else 0 for i, count in pairs]
            keys.append(TaskRef((x.name, *place)))
            shapes.append(tuple(map(operator.getitem, x.chunks, place)))
        return Task(
            None,
            Blocks(
                shapes,
                self.job.slots,
                self._others._replace(start=self._others.start + chunk.start),
            ),
            *keys,
        )

    def task(self, name: str, place: Index, function: Callable[..., Any], *arguments: Any) -> Any:
        key = (f"upsweep-{name}-{self._token}", *place)
        nested = (List(*x) if type(x) is list else x for x in arguments)
        self._tasks[key] = Task(key, function, *nested)
        return TaskRef(key)

    def on_job(self, name: str, place: Index, function: Callable[..., Any], *arguments: Any) -> Any:
        """A task whose function takes the job first."""
        return self.task(name, place, _with_job, self._parcel, function, *arguments)

    def finish(self, chunk: Chunk, results: Any) -> None:
        self._finished[chunk.place] = results

    def results(self) -> list[Any]:
        """The job's results as Dask arrays, once every chunk has been given to `finish`."""
        edges = [min(edge, self.outputs) for edge in self._edges]
        sizes = tuple(stop - start for start, stop in itertools.pairwise(edges))
        chunks = (*self._chunks[: self.axis], sizes, *self._chunks[self.axis + 1 :])
        names = [f"upsweep-result{i}-{self._token}" for i in range(len(self.job.results))]
        for member, (name, slot) in enumerate(zip(names, self.job.results, strict=True)):
            for place in np.ndindex(*map(len, chunks)):
                key = (name, *place, *[0] * len(slot.item))
                if place in self._finished:
                    self._tasks[key] = Task(key, operator.getitem, self._finished[place], member)
                else:
                    shape = (*map(operator.getitem, chunks, place), *slot.item)
                    self._tasks[key] = Task(key, np.empty, shape, slot.dtype)
        return [self._array(*pair, chunks) for pair in zip(names, self.job.results, strict=True)]

    def _array(self, name: str, slot: Slot, chunks: Chunks) -> Any:
        graph = HighLevelGraph.from_collections(name, self._tasks, self._arrays)
        chunks += tuple((size,) for size in slot.item)
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), slot.dtype))
