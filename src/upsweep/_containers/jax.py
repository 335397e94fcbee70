"""JAX arrays: a job is a primitive, which XLA runs by calling the kernel directly."""

import functools
from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from upsweep._backends import registry
from upsweep._backends.cpu import xla
from upsweep._backends.protocol import BackendUnavailable
from upsweep._calls import road
from upsweep._calls.call import Call, Outcome, replaced
from upsweep._containers import numpy
from upsweep._core import dtypes
from upsweep._core.dtypes import Array
from upsweep._core.expr import U16, DType
from upsweep._core.forms import Shape
from upsweep._core.job import Job, Operands
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Window
from upsweep._gradients.pullback import pullback, spread
from upsweep._gradients.tangent import tangent_job
from upsweep._run import device, host, problems
from upsweep._run.runner import Runner
from upsweep._run.threads import get_num_threads

_TARGET = "upsweep"
# It takes a job's arrays, and then the bytes of each number, as JAX may lack the number's dtype.
_primitive = Primitive("upsweep")
_primitive.multiple_results = True


def _split(given: Sequence[Any], job: Job, window: Window | None) -> Operands:
    return Operands(tuple(given[: len(job.slots)]), tuple(given[len(job.slots) :]), window)


def _results(*given: Any, job: Job, window: Window | None) -> list[Any]:
    shapes = job.result_shapes(job.shape(_split(given, job, window).arrays), window)
    return list(map(jax.core.ShapedArray, shapes, (result.dtype for result in job.results)))


@functools.lru_cache(CACHE_SIZE)
def _compiled(job: Job, window: Window | None, threads: int) -> Any:
    return jax.jit(functools.partial(_primitive.bind, job=job, window=window))


def _eagerly(*given: Any, job: Job, window: Window | None) -> Any:
    with jax.disable_jit(False):
        return _compiled(job, window, get_num_threads())(*given)


def _placement(given: Sequence[Any], job: Job, window: Window | None) -> problems.Placement:
    """The job on XLA's arrays, which are all in C order."""
    arrays = tuple(problems.packed(x.dtype, x.shape) for x in _split(given, job, window).arrays)
    return problems.placement_of(job, arrays, window)


def _on_cpu(*given: Any, job: Job, window: Window | None) -> Any:
    placement = _placement(given, job, window)
    launches, results = host.launches(placement, get_num_threads()), placement.results
    expected = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    if not launches:
        return [jnp.zeros(result.shape, result.dtype) for result in results]

    def on_host(*xs: Any) -> Any:
        return host.HOST.run(job, _split(list(map(np.asarray, xs)), job, window))

    if not registry.is_cpu(job.backend):
        return jax.pure_callback(on_host, tuple(expected), *given)
    return jax.ffi.ffi_call(_TARGET, expected)(*given, **xla.attributes(launches))


def _as_stored(dtype: DType) -> DType:
    """CUDA's array interface has no name for bfloat16."""
    return U16 if dtypes.is_half(dtype) else dtype


def _on_stream(context: Any, buffers: Sequence[Any]) -> tuple[list[int], int, int]:
    """The buffers' addresses, their device, and XLA's stream."""
    addresses = [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]
    return addresses, buffers[-1].__dlpack_device__()[1], context.stream


def _on_gpu(*given: Any, job: Job, window: Window | None) -> Any:
    placement = _placement(given, job, window)
    launches, results = device.launches(placement, numbers_on_host=False), placement.results
    if not launches:
        return [jnp.zeros(result.shape, result.dtype) for result in results]

    def queue(context: Any, written: Sequence[Any], *read: Any) -> None:
        (*addresses, scratch), ordinal, stream = _on_stream(context, [*read, *written])
        for launch in launches:
            launch(addresses, scratch, ordinal, stream)

    layouts = *results, device.scratch(launches)
    expected = [jax.ShapeDtypeStruct(x.shape, _as_stored(x.dtype)) for x in layouts]
    stored = buffer_callback(queue, expected)(*(x.view(_as_stored(x.dtype)) for x in given))
    return [x.view(result.dtype) for x, result in zip(stored[:-1], results, strict=True)]


def _elsewhere(*given: Any, job: Job, window: Window | None) -> Any:
    raise BackendUnavailable(
        "upsweep runs JAX arrays only on CPUs and NVIDIA GPUs; move them with jax.device_put"
    )


def _batched(
    given: Sequence[Any], axes: Sequence[int | None], *, job: Job, window: Window | None
) -> Any:
    pairs = zip(given, axes, strict=True)
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    operands = _split(moved, job, window)
    results = RUNNER.run(job, operands._replace(numbers=tuple(x[0] for x in operands.numbers)))
    return results, [0] * len(results)


def _jvp(given: Sequence[Any], tangents: Sequence[Any], *, job: Job, window: Window | None) -> Any:
    operands, inexact = _split(given, job, window), [result.is_inexact for result in job.results]
    results, pairs = RUNNER.run(job, operands), zip(tangents, job.slots, strict=False)
    active = tuple(type(t) is not ad.Zero and slot.is_inexact for t, slot in pairs)
    moved = [None] * len(results)
    if any(active) and any(inexact):
        both = operands.with_arrays((*operands.arrays, *compress(tangents, active)))
        moved = spread(inexact, RUNNER.run(tangent_job(job, active), both))
    found = zip(results, moved, strict=True)
    return results, [ad.Zero(jax.typeof(y).to_tangent_aval()) if t is None else t for y, t in found]


def _transpose(cotangents: Sequence[Any], *given: Any, job: Job, window: Window | None) -> Any:
    """A linear job's transpose is its gradient at any point. JAX's does not conjugate."""
    operands = _split(given, job, window)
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
    return [None if x is None else jnp.conj(x) for x in gradients] + [None] * len(operands.numbers)


_primitive.def_impl(_eagerly)
_primitive.def_abstract_eval(_results)
mlir.register_lowering(_primitive, mlir.lower_fun(_elsewhere))
mlir.register_lowering(_primitive, mlir.lower_fun(_on_cpu), platform="cpu")
mlir.register_lowering(_primitive, mlir.lower_fun(_on_gpu), platform="cuda")
batching.primitive_batchers[_primitive] = _batched
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(xla.handler()), platform="cpu")


def _is_on_host(x: Any) -> bool:
    concrete = not isinstance(x, jax.core.Tracer)
    return concrete and all(device.platform == "cpu" for device in x.devices())


class Jax(Runner):
    @property
    def has_64_bits(self) -> bool:
        return bool(jax.dtypes.canonicalize_dtype(np.float64) == np.float64)

    def owns(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def is_weakly_typed(self, x: Any) -> bool:
        return self.owns(x) and not x.ndim and bool(x.weak_type)

    def run(self, job: Job, operands: Operands) -> Sequence[Any]:
        numbers = (x if x.ndim else np.frombuffer(x.tobytes(), np.uint8) for x in operands.numbers)
        return list(_primitive.bind(*operands.arrays, *numbers, job=job, window=operands.window))

    def broadcast(self, x: Any, shape: Shape) -> Any:
        return jnp.broadcast_to(x, shape)

    def sum_to(self, x: Any, shape: Shape, dtype: DType) -> Any:
        axes = [axis for axis, size in enumerate(shape) if size != x.shape[axis]]
        return (x.sum(axes, keepdims=True) if axes else x).astype(dtype)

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


def run(call: Call) -> Outcome:
    # A stream's carry of floats stays wide only on the host, unless JAX has 64 bits.
    if call.carry is not None and call.out is None:
        arrays = filter(RUNNER.owns, call.data)
        if all(_is_on_host(x) and x.dtype.kind not in "iu" for x in arrays):
            outcome = numpy.run(call.mapped(jax.Array, lambda _, x: np.asarray(x)))
            return outcome._replace(value=replaced(outcome.value, np.ndarray, RUNNER.constant))
    return road.run(RUNNER, call)
