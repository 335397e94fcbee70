"""The runner of JAX's arrays, which binds each job as the primitive."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from upsweep._containers.jax import meshes
from upsweep._containers.jax.primitive import PRIMITIVE
from upsweep._core import words
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType, Shape
from upsweep._core.job import Job, Operands
from upsweep._gradients import unfused
from upsweep._run import indexed
from upsweep._run.runner import Runner


def is_on_host(x: Any) -> bool:
    at_hand = not isinstance(x, jax.core.Tracer) and x.is_fully_addressable
    return at_hand and all(device.platform == "cpu" for device in x.devices())


class Jax(Runner):
    @property
    def has_64_bits(self) -> bool:
        return bool(jax.dtypes.canonicalize_dtype(np.float64) == np.float64)

    def owns(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def is_weakly_typed(self, x: Any) -> bool:
        return self.owns(x) and not x.ndim and bool(x.weak_type)

    def run(self, job: Job, operands: Operands) -> Sequence[Any]:
        if operands.start:  # the primitive has none
            job, operands = indexed.with_positions(self, job, operands)
        if np.ndarray in map(type, operands.arrays):
            job, operands = self._with_index_placed(job, operands)
        numbers = (x if x.ndim else np.frombuffer(x.tobytes(), np.uint8) for x in operands.numbers)
        arrays = meshes.alike(job, operands.arrays)
        if job.program.primal:  # JAX itself adds up the rows that lie on several devices
            local = unfused.summing_only(job, meshes.whole_axes(job, arrays))
            if local != job:
                return unfused.summed(self, job, self.run(local, operands))
        return list(PRIMITIVE.bind(*arrays, *numbers, job=job, window=operands.window))

    def _with_index_placed(self, job: Job, operands: Operands) -> tuple[Job, Operands]:
        """The job with its index as JAX's arrays, in 32-bit words if JAX would cut it."""
        arrays, is_narrow = operands.arrays, not self.has_64_bits
        split = tuple(is_narrow and type(x) is np.ndarray and x.itemsize == 8 for x in arrays)
        stored = (words.in_words(x) if long else x for x, long in zip(arrays, split, strict=True))
        return words.taking_words(job, split), operands.with_arrays(map(jnp.asarray, stored))

    # JAX refuses to slice or merge axes that a type shards, so the next three gather those first.
    def deliver(self, job: Job, operands: Operands, outs: Sequence[Any]) -> Sequence[Any]:
        indexed.check_if_at_hand(self, job, operands)  # in a callback, XLA would rename the error
        if job.stop is not None:
            operands = operands.with_arrays(meshes.alike(job, operands.arrays))
        return super().deliver(job, operands, outs)

    def flattened(self, x: Any) -> Any:
        return meshes.whole(x).reshape(-1)

    def segment_starts(self, labels: Any, reverse: bool, rank: int, axis: int) -> Any:
        whole = meshes.whole(labels) if self.owns(labels) else labels
        return super().segment_starts(whole, reverse, rank, axis)

    def broadcast(self, x: Any, shape: Shape) -> Any:
        return jnp.broadcast_to(x, shape)

    def sum_to(self, x: Any, shape: Shape, dtype: DType) -> Any:
        axes = [axis for axis, size in enumerate(shape) if size != x.shape[axis]]
        return (x.sum(axes, keepdims=True) if axes else x).astype(dtype)

    def take(self, x: Any, rows: Any, axis: int) -> Any:
        return jnp.take_along_axis(x, rows, axis)

    def if_empty(self, length: int, x: Any) -> Any:
        if jax.export.is_symbolic_dim(length):
            return jnp.where(jnp.asarray(length) == 0, x, 0)
        return None if length else x

    def sum_at(self, x: Any, rows: Any, axis: int) -> Any:
        return jax.linear_transpose(lambda y: self.take(y, rows, axis), x)(x)[0]

    def concatenated(self, xs: Sequence[Any], axis: int) -> Any:
        return jnp.concatenate(xs, axis)

    def index_array(self, x: Array) -> Array:
        """The array itself. It stays NumPy's until it is run, as JAX might cut it to 32 bits."""
        return x

    def pad(self, x: Any, axis: int, before: int, after: int) -> Any:
        return jnp.pad(x, [(before, after) if i == axis else (0, 0) for i in range(x.ndim)])

    def dtype_of(self, x: Any) -> DType:
        dtype: DType = np.dtype(x.dtype)
        return dtype

    def values_of(self, x: Any) -> Array | None:
        return np.asarray(x) if is_on_host(x) else None

    def constant(self, x: Array) -> Any:
        return jnp.asarray(x)

    def result_dtype(self, dtype: DType, widened_from: DType | None = None) -> DType:
        narrow = widened_from is not None and widened_from.kind in "iu" and dtype.kind in "iu"
        found: DType = jax.dtypes.canonicalize_dtype(widened_from if narrow else dtype)
        return found

    def assign(self, out: Any, result: Any) -> None:
        raise TypeError("out cannot be a JAX array, which is immutable; use the result instead")


RUNNER = Jax()
