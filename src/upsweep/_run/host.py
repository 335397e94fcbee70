"""The runner of NumPy arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._backends import registry
from upsweep._backends.protocol import Launch
from upsweep._core.axes import on_axis
from upsweep._core.counts import round_up
from upsweep._core.dtypes import Array
from upsweep._core.job import Job, Operands
from upsweep._core.problem import Layout
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Window
from upsweep._run import chunked, problems, shortcuts
from upsweep._run.direct import Direct
from upsweep._run.problems import Placement
from upsweep._run.threads import get_num_threads

_OVERLAP_EFFORT = 10_000  # past this, NumPy's exact search gives up and says that they may overlap
_CHUNK_ITEMS = 2**17


@functools.lru_cache(CACHE_SIZE)
def launches(placement: Placement, threads: int) -> tuple[Launch, ...]:
    backend = registry.load(placement.job.backend)
    return tuple(backend.prepare(problem, threads) for problem in problems.problems_of(placement))


class Flattened:
    """An array read in C order, of which no view is flat. Its items are gathered late."""

    ndim = 1

    def __init__(self, array: Array) -> None:
        self.array, self.dtype, self.shape = array, array.dtype, (array.size,)

    def __getitem__(self, selection: chunked.Selection) -> Array:
        return self.array.flat[selection[0]]


def _gathered_copy(x: Any) -> Any:
    return x.array.flatten() if type(x) is Flattened else x


class Host(Direct):
    """Runs jobs on NumPy's arrays, by a shortcut where the CPU back end has one."""

    def owns(self, x: Any) -> bool:
        return type(x) is np.ndarray or type(x) is Flattened

    def require_output(self, out: Any) -> None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if not out.flags.writeable:
            raise ValueError("out is read-only")

    def values_of(self, x: Array) -> Array:
        return x

    def storable(self, x: Array) -> Array:
        return x

    def looks_up(self, job: Job) -> bool:
        return registry.looks_up(job)

    def flattened(self, x: Array) -> Array | Flattened:
        try:
            return x.reshape(-1, copy=False)
        except ValueError:
            return Flattened(x)

    def address(self, x: Array) -> int:
        return int(x.__array_interface__["data"][0])

    def overlap(self, x: Array, y: Array) -> bool:
        return np.may_share_memory(x, y, _OVERLAP_EFFORT)  # type: ignore[arg-type]

    def empty(self, layout: Layout) -> Array:
        strides = layout.strides if all(layout.shape) else None
        return np.ndarray(layout.shape, layout.dtype, None, 0, strides)

    def copy(self, x: Array) -> Array:
        return x.copy(order="K")

    def prepare(self, placement: Placement) -> Any:
        return launches(placement, get_num_threads())

    def launch(self, prepared: Sequence[Launch], operands: Sequence[Array]) -> None:
        for launch in prepared:
            launch(*operands)

    def run(self, job: Job, operands: Operands) -> Sequence[Any]:
        results = None
        if job.is_indexed and registry.is_cpu(job.backend):
            results = shortcuts.started()(Direct.run, (job, operands), {})
        return results or super().run(job, operands)

    def launched(self, job: Job, operands: Operands, outs: Sequence[Any] = ()) -> Sequence[Any]:
        results = None
        if registry.is_cpu(job.backend):
            results = shortcuts.started()(Direct.launched, (job, operands, tuple(outs)), {})
        return results or super().launched(job, operands, outs)

    def deliver(self, job: Job, operands: Operands, outs: Sequence[Any]) -> Sequence[Any]:
        if job.is_indexed:
            flat = map(_gathered_copy, operands.arrays)
            return super().deliver(job, operands.with_arrays(flat), outs)
        if Flattened in map(type, operands.arrays):
            return self._gathered(job, operands, outs)
        # A GPU's windows would round otherwise in chunks, so it gets a copy of what is overwritten.
        in_place = not job.windowed or job.backend not in registry.ON_GPUS
        operands = self.protected(job, operands, outs, in_place)
        overwrites = (self.overlap(x, out) for x in operands.arrays for out in outs)
        if job.windowed and (job.stop is not None or any(overwrites)):
            return self._in_chunks(job, operands, outs)
        return self.launched(job, operands, outs)

    def _gathered(self, job: Job, operands: Operands, outs: Sequence[Any]) -> Sequence[Any]:
        """Gather the items in the first result's memory if they fit, and scan them there."""
        x, *others = operands.arrays
        others = list(map(_gathered_copy, others))
        fits = x.dtype.itemsize <= job.results[0].dtype.itemsize and registry.is_cpu(job.backend)
        if type(x) is not Flattened or not fits:
            return self.deliver(job, operands.with_arrays((_gathered_copy(x), *others)), outs)
        others = list(self.protected(job, operands.with_arrays(others), outs, False).arrays)
        extra = int(job.prologue is not None)
        out = outs[0] if outs else np.empty(x.shape[0] + extra, job.results[0].dtype)
        body = out[: len(out) - extra] if job.reverse else out[extra:]
        items = body[:, None].view(np.uint8)[:, : x.dtype.itemsize].view(x.dtype)[:, 0]
        np.copyto(items.reshape(x.array.shape), x.array)
        return self.launched(job, operands.with_arrays((items, *others)), (out,))

    def _in_chunks(self, job: Job, operands: Operands, outs: Sequence[Any]) -> Sequence[Any]:
        """The results of windows, found a chunk at a time, so that they may overwrite the items."""
        shape, window = job.shape(operands.arrays), operands.window
        assert type(window) is Window
        layouts = problems.result_layouts(job, tuple(map(self.layout, operands.arrays)), window)
        results = (*outs, *map(self.empty, layouts[len(outs) :]))
        axis, count = len(shape) + job.axis, results[0].shape[job.axis]
        least = round_up(window.size, chunked.block_of(job, window))
        rows = _CHUNK_ITEMS // max(min(least, count), 1)
        for group in chunked.row_groups(results[0].shape, axis, rows) if results[0].size else ():
            targets = [result[group] for result in results]
            part = chunked.sliced(operands, (*group[:axis], slice(None), *group[axis + 1 :]))
            step = least * max(_CHUNK_ITEMS * count // (targets[0].size * least), 1)
            # A chunk is written only after the next has read the items that they share.
            waiting: list[tuple[Array, Array]] = []
            for first in range(0, count, step):
                chunks = chunked.windows(self, job, part, first, min(step, count - first))
                _copy_all(waiting)
                along = on_axis(axis, slice(first, first + step))
                waiting = [(x[along], chunk) for x, chunk in zip(targets, chunks, strict=True)]
            _copy_all(waiting)
        return results


def _copy_all(pairs: list[tuple[Array, Array]]) -> None:
    for target, source in pairs:
        np.copyto(target, source)


HOST = Host()
