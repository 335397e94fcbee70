"""A job as XLA's call of the CPU kernel, which XLA may cut by rows among the devices of a mesh.

XLA cuts a custom call only along its first axes, and all of its buffers alike. So where there are
devices to cut it among, the call's buffers have the rows' axes first. Their layouts keep the order
in memory, so operands are not moved; XLA copies a result once, unless the job's axis is its last.
XLA chooses the cut after lowering, so the handler finds a plan by the shapes of its buffers. A job
that Python runs is not cut, nor is one whose sizes are symbolic.
"""

import atexit
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy, stablehlo
from jax.interpreters import mlir

from upsweep import _saved
from upsweep._backends.cpu.xla import frames
from upsweep._containers.jax import serving
from upsweep._containers.jax.buffers import Buffer, spelt
from upsweep._containers.jax.meshes import row_axes
from upsweep._core.expr import Shape
from upsweep._core.job import Job, Operands
from upsweep._core.window import Windows

TARGET = "upsweep"
jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(serving.HANDLER.entry), platform="cpu")
jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)
atexit.register(serving.HANDLER.close)
atexit.register(jax.effects_barrier)  # runs first, as an effect may be waiting for a scan


def is_symbolic(types: Sequence[Any]) -> bool:
    return any(jax.export.is_symbolic_dim(size) for x in types for size in x.shape)


def devices_of(ctx: Any) -> int:
    """How many devices XLA may still cut the call among."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.ShardingContext):
        return int(context.num_devices)
    sizes = context.mesh.shape.items()
    return math.prod(size for name, size in sizes if name not in context.manual_axes)


def _cuts(devices: int, axes: int) -> Iterator[tuple[int, ...]]:
    """Each count of parts along `axes` axes that a mesh of so many devices can give."""
    if not axes:
        yield ()
        return
    for parts in range(1, devices + 1):
        if devices % parts == 0:
            yield from ((parts, *rest) for rest in _cuts(devices // parts, axes - 1))


def _buffers(ctx: Any, job: Job, devices: int) -> list[Buffer]:
    """The call's operands, and then its results."""
    shape = job.shape(ctx.avals_in[: len(job.slots)])
    rows = row_axes(job, shape) if devices > 1 else []

    def buffer(x: Any, before: Shape = ()) -> Buffer:
        sizes = list(before + x.shape)
        repeated = [axis for axis in rows if sizes[axis] != shape[axis]]
        for axis in repeated:
            sizes[axis] = min(shape[axis], devices)
        return Buffer(x.dtype, tuple(sizes), rows, repeated)

    arrays, numbers = ctx.avals_in[: len(job.slots)], ctx.avals_in[len(job.slots) :]
    leading = (1,) * len(shape) if rows else ()
    return [
        *map(buffer, arrays),
        *(buffer(x, leading) for x in numbers),
        *map(buffer, ctx.avals_out),
    ]


def _plan_ahead(whole: frames.Request, buffers: Sequence[Buffer], devices: int) -> None:
    """Compile with the function, so that its first run does not, and errors are Python's own."""
    count = len(whole.operands)
    for cut in _cuts(devices, len(buffers[0].rows)):
        shards = tuple((x.dtype, x.shard(cut).dimensions) for x in buffers)
        serving.plan_for(whole._replace(operands=shards[:count], results=shards[count:]))


def _sharding_rule(buffers: Sequence[Buffer], operands: int) -> Any:
    """The rule that tells Shardy that the buffers share their rows, and no other axis.

    Copies count as rows, since XLA would gather the others to suit an operand that is not cut.
    """
    shared = len(buffers[-1].rows)
    sizes, mappings = list(buffers[-1].dimensions[:shared]), []
    for x in buffers:
        own = x.dimensions[shared:]
        factors = [*range(shared), *range(len(sizes), len(sizes) + len(own))]
        sizes += own
        mappings.append(sdy.TensorMappingAttr.get([sdy.DimMappingAttr.get([i]) for i in factors]))
    return sdy.OpShardingRuleAttr.get(
        factor_sizes=sizes,
        operand_mappings=mappings[:operands],
        result_mappings=mappings[operands:],
        is_custom=True,
    )


def _arranged(x: Any, buffer: Buffer) -> Any:
    """An operand with its copies, and with its rows' axes first."""
    if not buffer.rows:
        return x
    rank, whole = len(buffer.shape), ir.RankedTensorType.get(buffer.shape, x.type.element_type)
    copies = stablehlo.broadcast_in_dim(whole, x, list(range(rank - x.type.rank, rank)))
    return stablehlo.transpose(copies, buffer.order)


def _restored(x: Any, buffer: Buffer) -> Any:
    """A result with its axes in the job's order."""
    return stablehlo.transpose(x, np.argsort(buffer.order).tolist()) if buffer.rows else x


def call(ctx: Any, *given: Any, job: Job, window: Windows | None) -> Any:
    """The lowering of a job on the CPU. The call holds no address, and so can be saved."""
    if any(map(jax.export.is_symbolic_dim, window or ())):
        raise ValueError(
            "window is longer than the axis, whose length is symbolic; constrain that length to "
            "be at least the window's, or fix it"
        )
    has_sizes = not is_symbolic(ctx.avals_in)
    is_planned = has_sizes and serving.is_native(job)
    devices, count = devices_of(ctx) if is_planned else 1, len(given)
    buffers = _buffers(ctx, job, devices)
    operands, results = buffers[:count], buffers[count:]
    shapes = tuple((x.dtype, x.dimensions) for x in buffers)
    text = _saved.text_of(job, Operands((), (), window))
    request = frames.Request(text, spelt(buffers), shapes[:count], shapes[count:])
    if is_planned:
        _plan_ahead(request, buffers, devices)
    batch = {"num_batch_dims": str(len(results[0].rows))}
    rule = {"sdy.sharding_rule": _sharding_rule(buffers, count)} if has_sizes else {}
    native = jax.ffi.ffi_lowering(
        TARGET,
        operand_layouts=[x.layout for x in operands],
        result_layouts=[x.layout for x in results],
        extra_attributes={"mhlo.frontend_attributes": mlir.ir_attribute(batch), **rule},
    )
    types = [jax.core.ShapedArray(shape, dtype) for dtype, shape in shapes]
    ctx = ctx.replace(avals_in=types[:count], avals_out=types[count:])
    found = native(ctx, *map(_arranged, given, operands), **request.attributes)
    return list(map(_restored, found, results))
