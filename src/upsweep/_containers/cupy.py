"""CuPy arrays, which are scanned where they lie, on the current stream."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from upsweep._calls import road
from upsweep._calls.call import Call, Outcome
from upsweep._core.dtypes import Array
from upsweep._core.expr import Shape
from upsweep._core.problem import Layout
from upsweep._run import shortcuts
from upsweep._run.device import DeviceRunner


class CuPy(DeviceRunner):
    """Runs jobs on CuPy's arrays, on the current device."""

    def owns(self, x: Any) -> bool:
        return isinstance(x, cupy.ndarray)

    def address(self, x: Any) -> int:
        return int(x.data.ptr)

    def empty(self, layout: Layout) -> Any:
        order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
        dense = cupy.empty([layout.shape[axis] for axis in order], layout.dtype)
        return dense.transpose(np.argsort(order).tolist())

    def queue(self) -> tuple[int, int]:
        return cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr

    def broadcast(self, x: Any, shape: Shape) -> Any:
        return cupy.broadcast_to(x, shape)

    def pad(self, x: Any, axis: int, before: int, after: int) -> Any:
        return cupy.pad(x, [(before, after) if i == axis else (0, 0) for i in range(x.ndim)])

    def constant(self, x: Array) -> Any:
        return cupy.asarray(x)

    def fetched(self, x: Any) -> Array:
        values: Array = cupy.asnumpy(x)
        return values

    def take(self, x: Any, rows: Any, axis: int) -> Any:
        return cupy.take_along_axis(x, rows, axis)

    def concatenated(self, xs: Sequence[Any], axis: int) -> Any:
        return cupy.concatenate(xs, axis)


RUNNER = CuPy()


def run(call: Call) -> Outcome:
    arrays = list(filter(RUNNER.owns, call.data))
    for x in arrays:
        if x.device.id != arrays[0].device.id:
            raise ValueError(
                f"the arrays are on {arrays[0].device} and {x.device}; move them to one"
            )
        if any(n % x.dtype.alignment for n in (x.data.ptr, *x.strides)):
            raise ValueError("a GPU cannot read an array that is not aligned; pass a copy of it")
    with arrays[0].device:
        outcome: Outcome = shortcuts.on_device(RUNNER, road.run, call)
    return outcome
