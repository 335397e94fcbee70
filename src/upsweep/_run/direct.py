"""Runners that hand their arrays' memory straight to a back end."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from upsweep import _locks
from upsweep._core.axes import with_length
from upsweep._core.job import Job, Operands
from upsweep._core.problem import Layout, Layouts
from upsweep._run import indexed, problems
from upsweep._run.problems import Placement
from upsweep._run.runner import Runner


@functools.cache
def _backward_module() -> Any:
    """The module `backward`, imported late so that only a gradient waits for the calculus."""
    return _locks.imported(f"{__package__}.backward")


def _overlaps_itself(x: Layout) -> bool:
    extent = x.dtype.itemsize
    distances = (stride if stride >= 0 else -stride for stride in x.strides)
    for stride, size in sorted(zip(distances, x.shape, strict=True)):
        if stride < extent and size > 1 and all(x.shape):
            return True
        extent += stride * (size - 1)
    return False


class Direct(Runner):
    """A runner that finds where its arrays lie, makes the results, and launches the kernels."""

    has_values = True  # on the host, where a check can read them

    def layout(self, x: Any) -> Layout:
        return Layout(x.dtype, x.shape, x.strides)

    def address(self, x: Any) -> int:
        raise NotImplementedError

    def empty(self, layout: Layout) -> Any:
        raise NotImplementedError

    def copy(self, x: Any) -> Any:
        return x.copy()

    def prepare(self, placement: Placement) -> Any:
        """The launches for `launch`. It raises any error that a back end has for the job."""
        raise NotImplementedError

    def launch(self, prepared: Any, operands: Sequence[Any]) -> None:
        """Run what `prepare` made. Only addresses are read, so a view may stand for its base."""
        raise NotImplementedError

    def launched(self, job: Job, operands: Operands, outs: Sequence[Any] = ()) -> Sequence[Any]:
        """The results of one launch. The first are `outs`, which must be safe to write."""
        arrays, given = tuple(map(self.layout, operands.arrays)), tuple(map(self.layout, outs))
        placement = problems.placement_of(
            job, arrays, operands.window, given, operands.start, operands.groups
        )
        prepared = self.prepare(placement)
        results = (*outs, *map(self.empty, placement.results[len(outs) :]))
        self.launch(prepared, problems.launch_operands(operands, results))
        return results

    def run(self, job: Job, operands: Operands) -> Sequence[Any]:
        if job.program.primal:
            return self._backward(job, operands)
        if not job.is_indexed:
            return self.launched(job, operands)
        layouts = self._result_layouts(job, operands)
        return tuple(map(self._laid_out, indexed.run(self, job, operands), layouts))

    def _result_layouts(self, job: Job, operands: Operands) -> Layouts:
        return problems.result_layouts(job, tuple(map(self.layout, operands.arrays)), None)

    def _backward(self, job: Job, operands: Operands) -> Sequence[Any]:
        """The results of a fused backward pass: by one kernel, two plain jobs, or chunks."""
        backward = _backward_module()
        if self.has_values:
            arrays = tuple(map(self.layout, operands.arrays))
            order = problems.memory_order(job, arrays, job.shape(arrays))
            if backward.takes_one_kernel(job, operands, order):
                return self.launched(job, operands)
        layouts = self._result_layouts(job, operands)
        budget = backward.HOST_BYTES if self.has_values else backward.DEVICE_BYTES
        if backward.is_one_chunk(job, operands, budget):
            return tuple(map(self._laid_out, backward.unfused.run(self, job, operands), layouts))
        return self.backward_in_chunks(job, operands, budget)

    def backward_in_chunks(self, job: Job, operands: Operands, budget: int) -> Sequence[Any]:
        results = tuple(map(self.empty, self._result_layouts(job, operands)))
        outs = () if any(slot.summed for slot in job.results) else results
        for pieces in _backward_module().in_chunks(self, job, operands, budget, outs):
            if outs:  # the chunk was written in place
                continue
            for result, (place, piece) in zip(results, pieces, strict=True):
                self.assign(result[place], piece)
        return results

    def _laid_out(self, x: Any, layout: Layout) -> Any:
        """`x` in that layout, copied if need be, so that results lie as the input does."""
        triples = zip(self.layout(x).strides, layout.strides, layout.shape, strict=True)
        if all(found == wanted or size <= 1 for found, wanted, size in triples):
            return x
        self.assign(result := self.empty(layout), x)
        return result

    def deliver(self, job: Job, operands: Operands, outs: Sequence[Any]) -> Sequence[Any]:
        if job.stop is not None or job.is_indexed:
            self.protected(job, operands.with_arrays(()), outs, False)
            return super().deliver(job, operands, outs)
        return self.launched(job, self.protected(job, operands, outs, not job.windowed), outs)

    def protected(
        self, job: Job, operands: Operands, outs: Sequence[Any], in_place: bool
    ) -> Operands:
        """The operands, with a copy of each that `outs` could change before it is read.

        With `in_place`, an output is written only after the item at its own position was read.
        """
        if any(self.overlap(a, b) for a, b in itertools.combinations(outs, 2)):
            raise ValueError("the arrays in out overlap each other")
        if any(map(_overlaps_itself, map(self.layout, outs))):
            raise ValueError(
                "out overlaps itself, as a broadcast view does; pass an ordinary array"
            )

        def is_safe(x: Any) -> bool:
            if not any(self.overlap(x, out) for out in outs):
                return True
            pairs = zip(outs, job.results, strict=False)
            return in_place and any(self._coincides(job, x, out, len(r.item)) for out, r in pairs)

        if not outs:
            return operands
        return operands.with_arrays(x if is_safe(x) else self.copy(x) for x in operands.arrays)

    def overlap(self, x: Any, y: Any) -> bool:
        def bounds(array: Any) -> tuple[int, int]:
            (dtype, shape, strides), start = self.layout(array), self.address(array)
            ends = [start, start + dtype.itemsize]
            for size, stride in zip(shape, strides, strict=True):
                ends[bool(stride >= 0)] += (size - 1) * stride
            return ends[0], ends[1]

        (x_start, x_stop), (y_start, y_stop) = bounds(x), bounds(y)
        return bool((x_start < y_stop) & (y_start < x_stop))

    def _coincides(self, job: Job, x: Any, out: Any, item_ndim: int) -> bool:
        """Whether each item of `x` lies just where its own output does."""
        given, (dtype, shape, strides), start = self.layout(x), self.layout(out), self.address(out)
        if job.prologue is not None:
            axis = job.axis - item_ndim
            shape = with_length(shape, axis, shape[axis] - 1)
            start += 0 if job.reverse else strides[axis]
        same_layout = (given.shape, given.strides) == (shape, strides)
        return (
            same_layout
            and given.dtype.itemsize == dtype.itemsize
            and bool(self.address(x) == start)
        )
