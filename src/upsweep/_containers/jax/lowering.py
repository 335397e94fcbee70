"""How each platform runs the primitive."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.interpreters import mlir

from upsweep import _locks
from upsweep._backends import registry
from upsweep._backends.protocol import BackendUnavailable
from upsweep._containers.jax import meshes
from upsweep._containers.jax.primitive import PRIMITIVE, split
from upsweep._containers.jax.runner import RUNNER
from upsweep._core import dtypes
from upsweep._core.expr import U16, DType
from upsweep._core.job import Job
from upsweep._core.window import Windows
from upsweep._gradients import unfused
from upsweep._run import backward, device, host, problems


def _placement(given: Sequence[Any], job: Job, window: Windows | None) -> problems.Placement:
    """The job on XLA's arrays, which are all in C order."""
    arrays = tuple(problems.packed(x.dtype, x.shape) for x in split(given, job, window).arrays)
    return problems.placement_of(job, arrays, window)


def _zeros(*given: Any, job: Job, window: Windows | None) -> Any:
    return [jnp.zeros(x.shape, x.dtype) for x in _placement(given, job, window).results]


def _in_chunks(*given: Any, job: Job, window: None) -> Any:
    """A fused backward pass where no kernel fuses it."""
    operands = split(given, job, window)
    if backward.is_one_chunk(job, operands, budget := backward.DEVICE_BYTES):
        return unfused.run(RUNNER, job, operands)
    found = zip(*backward.in_chunks(RUNNER, job, operands, budget), job.results, strict=True)
    return [
        pieces[-1][1]
        if job.axis in slot.summed
        else jnp.concatenate(
            [x for _, x in pieces][:: -1 if job.reverse else 1], job.axis - len(slot.item)
        )
        for *pieces, slot in found
    ]


def _summing_rows_after(*given: Any, job: Job, window: None) -> Any:
    """A fused backward pass that leaves sums over rows to XLA, which may cut them among devices."""
    found = RUNNER.run(unfused.summing_only(job, (job.axis,)), split(given, job, window))
    return unfused.summed(RUNNER, job, found)


def native_call() -> Any:
    """The module of XLA's call on the CPU. It registers the handler, which a GPU does not need."""
    registry.require("cpu")
    return _locks.imported(f"{__package__}.native")


def on_cpu(ctx: Any, *given: Any, job: Job, window: Windows | None) -> Any:
    """The lowering of a job on a CPU: XLA's call of a kernel, or plainer jobs that stand for it."""
    native = native_call()
    if job.program.primal and not native.is_symbolic(ctx.avals_in):
        if not backward.takes_one_kernel(job, split(ctx.avals_in, job, window)):
            return mlir.lower_fun(_in_chunks)(ctx, *given, job=job, window=window)
        if native.devices_of(ctx) > 1 and unfused.summing_only(job, (job.axis,)) != job:
            return mlir.lower_fun(_summing_rows_after)(ctx, *given, job=job, window=window)
    may_be_empty = not job.is_indexed and not native.is_symbolic(ctx.avals_in)
    is_empty = may_be_empty and not problems.problems_of(_placement(ctx.avals_in, job, window))
    rule = mlir.lower_fun(_zeros) if is_empty else native.call
    return rule(ctx, *given, job=job, window=window)


def _as_stored(dtype: DType) -> DType:
    """The dtype that a buffer is passed as. CUDA's array interface has no name for bfloat16."""
    return U16 if dtypes.is_half(dtype) else dtype


def _on_stream(context: Any, buffers: Sequence[Any]) -> tuple[list[int], int, int]:
    """The buffers' addresses, their device, and XLA's stream."""
    addresses = [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]
    return addresses, buffers[-1].__dlpack_device__()[1], context.stream


def _through_the_host(*given: Any, job: Job, window: Windows | None) -> Any:
    """The results of an indexed job on a GPU, by way of the host, where its index is read."""
    on_gpu = replace(job, backend=job.backend or "cuda")

    def on_host(*read: Any) -> Any:
        return list(host.HOST.run(on_gpu, split(list(map(np.asarray, read)), job, window)))

    results = _placement(given, job, window).results
    return jax.pure_callback(
        on_host, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results], *given
    )


def _queued(*given: Any, job: Job, window: Windows | None) -> Any:
    """A job's results on a GPU, from a callback that launches its kernels on XLA's stream."""
    if job.program.primal:
        return _in_chunks(*given, job=job, window=None)
    if job.is_indexed:
        return _through_the_host(*given, job=job, window=window)
    placement = _placement(given, job, window)
    launches, results = device.launches(placement, numbers_on_host=False), placement.results
    if not launches:
        return _zeros(*given, job=job, window=window)

    def queue(context: Any, written: Sequence[Any], *read: Any) -> None:
        (*addresses, scratch), ordinal, stream = _on_stream(context, [*read, *written])
        for launch in launches:
            launch(addresses, scratch, ordinal, stream)

    layouts = *results, device.scratch(launches)
    expected = [jax.ShapeDtypeStruct(x.shape, _as_stored(x.dtype)) for x in layouts]
    stored = buffer_callback(queue, expected)(*(x.view(_as_stored(x.dtype)) for x in given))
    return [x.view(result.dtype) for x, result in zip(stored[:-1], results, strict=True)]


on_gpu = mlir.lower_fun(_queued)


def _elsewhere(*given: Any, job: Job, window: Windows | None) -> Any:
    raise BackendUnavailable(
        "upsweep runs JAX arrays only on CPUs and NVIDIA GPUs; move them with jax.device_put"
    )


def lower_with(rule: Callable[..., Any], platform: str) -> None:
    """Have `rule` lower the job on each shard of a mesh's explicit axes, or else as a whole."""

    def lowering(ctx: Any, *given: Any, job: Job, window: Windows | None) -> Any:
        if not meshes.mesh_of(ctx.avals_in).explicit_axes:
            return rule(ctx, *given, job=job, window=window)
        bound = functools.partial(PRIMITIVE.bind, job=job, window=window)
        return mlir.lower_fun(functools.partial(meshes.on_each_shard, bound, job))(ctx, *given)

    mlir.register_lowering(PRIMITIVE, lowering, platform=platform)


def register() -> None:
    mlir.register_lowering(PRIMITIVE, mlir.lower_fun(_elsewhere))
    lower_with(on_cpu, "cpu")
    lower_with(on_gpu, "cuda")
