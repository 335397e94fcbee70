"""JAX arrays: a job is a primitive, which XLA runs by calling the kernel directly."""

import functools
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from upsweep._calls import road
from upsweep._calls.call import Call, Outcome, replaced
from upsweep._containers import numpy
from upsweep._containers.jax import meshes
from upsweep._containers.jax.primitive import PRIMITIVE, split
from upsweep._core import words
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType
from upsweep._core.forms import Shape
from upsweep._core.job import Job, Operands
from upsweep._core.window import Windows
from upsweep._gradients.pullback import pullback, spread
from upsweep._gradients.tangent import tangent_job
from upsweep._run import indexed
from upsweep._run.runner import Runner


def _batched(
    given: Sequence[Any], axes: Sequence[int | None], *, job: Job, window: Windows | None
) -> Any:
    pairs = zip(given, axes, strict=True)
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    operands = split(moved, job, window)
    results = RUNNER.run(job, operands._replace(numbers=tuple(x[0] for x in operands.numbers)))
    return results, [0] * len(results)


def _jvp(given: Sequence[Any], tangents: Sequence[Any], *, job: Job, window: Windows | None) -> Any:
    operands, inexact = split(given, job, window), [result.is_inexact for result in job.results]
    results, pairs = RUNNER.run(job, operands), zip(tangents, job.slots, strict=False)
    active = tuple(type(t) is not ad.Zero and slot.is_inexact for t, slot in pairs)
    moved = [None] * len(results)
    if any(active) and any(inexact):
        both = operands.with_arrays((*operands.arrays, *compress(tangents, active)))
        moved = spread(inexact, RUNNER.run(tangent_job(job, active), both))
    found = zip(results, moved, strict=True)
    return results, [ad.Zero(jax.typeof(y).to_tangent_aval()) if t is None else t for y, t in found]


def _transpose(cotangents: Sequence[Any], *given: Any, job: Job, window: Windows | None) -> Any:
    """A linear job's transpose is its gradient at any point. JAX's does not conjugate."""
    operands = split(given, job, window)
    linear = tuple(map(ad.is_undefined_primal, operands.arrays))
    cotangents = [None if type(x) is ad.Zero else jnp.conj(x) for x in cotangents]
    if job.tangent_of and not any(linear[: len(job.tangent_of[1])]):
        base, active = job.tangent_of
        wanted = tuple(map(bool, spread(active, linear[len(active) :])))
        cotangents = spread([result.is_inexact for result in base.results], cotangents)
        point = operands.with_arrays(operands.arrays[: len(active)])
        found = pullback(RUNNER, base, point, wanted, cotangents)
        gradients = [*[None] * len(active), *compress(found, active)]
    else:
        point = operands.with_arrays(
            jnp.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x
            for x in operands.arrays
        )
        gradients = pullback(RUNNER, job, point, linear, cotangents)
    pairs = zip(operands.arrays, gradients, strict=True)
    found = [None if y is None else meshes.gradient_for(x.aval, jnp.conj(y)) for x, y in pairs]
    return found + [None] * len(operands.numbers)


batching.primitive_batchers[PRIMITIVE] = _batched
ad.primitive_jvps[PRIMITIVE] = _jvp
ad.primitive_transposes[PRIMITIVE] = _transpose


def _is_on_host(x: Any) -> bool:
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
        return list(PRIMITIVE.bind(*arrays, *numbers, job=job, window=operands.window))

    def _with_index_placed(self, job: Job, operands: Operands) -> tuple[Job, Operands]:
        """What `index_array` left becomes JAX's, in words if it would otherwise be cut."""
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

    def sum_at(self, x: Any, rows: Any, axis: int) -> Any:
        return jax.linear_transpose(lambda y: self.take(y, rows, axis), x)(x)[0]

    def concatenated(self, xs: Sequence[Any], axis: int) -> Any:
        return jnp.concatenate(xs, axis)

    def index_array(self, x: Array) -> Array:
        """It stays NumPy's until it is run, as JAX might cut it to 32 bits."""
        return x

    def pad(self, x: Any, axis: int, before: int, after: int) -> Any:
        return jnp.pad(x, [(before, after) if i == axis else (0, 0) for i in range(x.ndim)])

    def dtype_of(self, x: Any) -> DType:
        dtype: DType = np.dtype(x.dtype)
        return dtype

    def values_of(self, x: Any) -> Array | None:
        return np.asarray(x) if _is_on_host(x) else None

    def constant(self, x: Array) -> Any:
        return jnp.asarray(x)

    def result_dtype(self, dtype: DType, widened_from: DType | None = None) -> DType:
        narrow = widened_from is not None and widened_from.kind in "iu" and dtype.kind in "iu"
        found: DType = jax.dtypes.canonicalize_dtype(widened_from if narrow else dtype)
        return found

    def assign(self, out: Any, result: Any) -> None:
        raise TypeError("out cannot be a JAX array, which is immutable; use the result instead")


RUNNER = Jax()


def _placed_like(arrays: Sequence[Any], result: Array) -> Any:
    """A result from the host, on the devices of the first placed array that has its shape."""
    shardings = (x.sharding for x in arrays if x.committed and x.shape == result.shape)
    return jax.device_put(result, next(shardings, None))


def run(call: Call) -> Outcome:
    # A stream's carry of floats stays wide only on the host, unless JAX has 64 bits.
    if call.carry is not None and call.out is None:
        arrays = list(filter(RUNNER.owns, call.data))
        if all(map(_is_on_host, arrays)) and not any(
            x.dtype.kind in "iu" for x in call.items if RUNNER.owns(x)
        ):
            outcome = numpy.run(call.mapped(jax.Array, lambda _, x: np.asarray(x)))
            placed = functools.partial(_placed_like, arrays)
            return outcome._replace(value=replaced(outcome.value, np.ndarray, placed))
    return road.run(RUNNER, call)
