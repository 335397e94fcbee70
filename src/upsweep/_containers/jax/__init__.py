"""The adapter for JAX. A job is a primitive, which XLA runs by calling the kernel directly."""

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
from upsweep._containers.jax import lowering, meshes
from upsweep._containers.jax.primitive import PRIMITIVE, split
from upsweep._containers.jax.runner import RUNNER as RUNNER
from upsweep._containers.jax.runner import is_on_host
from upsweep._core.dtypes import Array
from upsweep._core.job import Job
from upsweep._core.window import Windows
from upsweep._gradients.pullback import pullback, spread
from upsweep._gradients.tangent import of_each_result, tangent_job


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
        moved = of_each_result(job, RUNNER.run(tangent_job(job, active), both))
    found = zip(results, moved, strict=True)
    return results, [ad.Zero(jax.typeof(y).to_tangent_aval()) if t is None else t for y, t in found]


def _transpose(cotangents: Sequence[Any], *given: Any, job: Job, window: Windows | None) -> Any:
    """The transpose of a linear job: its gradient at any point, which JAX does not conjugate."""
    operands = split(given, job, window)
    linear = tuple(map(ad.is_undefined_primal, operands.arrays))
    cotangents = [None if type(x) is ad.Zero else jnp.conj(x) for x in cotangents]
    if job.tangent_of and not any(linear[: len(job.tangent_of[1])]):
        base, active = job.tangent_of
        wanted = tuple(map(bool, spread(active, linear[len(active) :])))
        cotangents = of_each_result(base, cotangents)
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
lowering.register()


def _placed_like(arrays: Sequence[Any], result: Array) -> Any:
    """A result from the host, on the devices of the first placed array that has its shape."""
    shardings = (x.sharding for x in arrays if x.committed and x.shape == result.shape)
    return jax.device_put(result, next(shardings, None))


def run(call: Call) -> Outcome:
    # A stream's carry of floats stays wide only on the host, unless JAX has 64 bits.
    if call.carry is not None and call.out is None:
        arrays = list(filter(RUNNER.owns, call.data))
        if all(map(is_on_host, arrays)) and not any(
            x.dtype.kind in "iu" for x in call.items if RUNNER.owns(x)
        ):
            outcome = numpy.run(call.mapped(jax.Array, lambda _, x: np.asarray(x)))
            placed = functools.partial(_placed_like, arrays)
            return outcome._replace(value=replaced(outcome.value, np.ndarray, placed))
    return road.run(RUNNER, call)
