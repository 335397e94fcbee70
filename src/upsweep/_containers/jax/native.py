"""A job as XLA's call of the CPU kernel, which XLA may cut by rows among the devices of a mesh.

XLA cuts a custom call only along its first axes, and all of its buffers alike. So where there are
devices to cut it among, the call's buffers have the rows' axes first. Their layouts keep the order
in memory, so operands are not moved; XLA copies a result once, unless the job's axis is its last.
XLA chooses the cut after lowering, so the call carries a plan for each shape that a shard can have,
and the handler takes the one that fits its buffers.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import sdy, stablehlo
from jax.interpreters import mlir

from upsweep._backends.cpu import xla
from upsweep._containers.jax.meshes import row_axes
from upsweep._core.forms import Shape
from upsweep._core.job import Job
from upsweep._core.problem import Layout
from upsweep._core.window import Window
from upsweep._run import host, problems
from upsweep._run.threads import get_num_threads

_TARGET = "upsweep"
jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(xla.handler()), platform="cpu")
jax.ffi.register_ffi_target_as_batch_partitionable(_TARGET)


class _Buffer(NamedTuple):
    """An operand or a result, as the call has it. Axes are numbered as the job has them.

    An operand that is broadcast over rows is repeated, so that each device gets a copy of it. The
    copies follow each other in memory, and the kernel reads only the first.
    """

    dtype: Any
    shape: Shape  # with the copies
    rows: Sequence[int]  # the axes that XLA may cut
    repeated: Sequence[int]

    @property
    def order(self) -> list[int]:
        """The axes, as XLA sees them."""
        return _first(self.rows, len(self.shape))

    @property
    def layout(self) -> list[int]:
        """XLA's axes, from the innermost in memory."""
        return [self.order.index(axis) for axis in _first(self.repeated, len(self.shape))][::-1]

    @property
    def dimensions(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def first_copy(self) -> Layout:
        shape = tuple(1 if axis in self.repeated else n for axis, n in enumerate(self.shape))
        return problems.packed(self.dtype, shape)

    def shard(self, cut: Sequence[int]) -> "_Buffer":
        """One device's part, given the count of parts for each of `rows`. XLA pads the last."""
        parts = dict(zip(self.rows, cut, strict=True))
        shape = tuple(-(-n // parts.get(axis, 1)) for axis, n in enumerate(self.shape))
        return self._replace(shape=shape)


def _first(axes: Sequence[int], rank: int) -> list[int]:
    return [*axes, *(axis for axis in range(rank) if axis not in axes)]


def _devices(ctx: Any) -> int:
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


def _buffers(ctx: Any, job: Job, devices: int) -> list[_Buffer]:
    """The call's operands, and then its results."""
    shape = job.shape(ctx.avals_in[: len(job.slots)])
    rows = row_axes(job, shape) if devices > 1 else []

    def buffer(x: Any, before: Shape = ()) -> _Buffer:
        sizes = list(before + x.shape)
        repeated = [axis for axis in rows if sizes[axis] != shape[axis]]
        for axis in repeated:
            sizes[axis] = min(shape[axis], devices)
        return _Buffer(x.dtype, tuple(sizes), rows, repeated)

    arrays, numbers = ctx.avals_in[: len(job.slots)], ctx.avals_in[len(job.slots) :]
    leading = (1,) * len(shape) if rows else ()
    return [
        *map(buffer, arrays),
        *(buffer(x, leading) for x in numbers),
        *map(buffer, ctx.avals_out),
    ]


def _plans(job: Job, window: Window | None, buffers: Sequence[_Buffer], devices: int) -> xla.Plans:
    plans = {}
    for cut in _cuts(devices, len(buffers[0].rows)):
        shards = [x.shard(cut) for x in buffers]
        arrays = tuple(x.first_copy for x in shards[: len(job.slots)])
        launches = host.launches(problems.placement_of(job, arrays, window), get_num_threads())
        plans[tuple(x.dimensions for x in shards)] = launches
    return plans


def _sharding_rule(buffers: Sequence[_Buffer], operands: int) -> Any:
    """Tells Shardy that the buffers share their rows, and that each other axis stands alone.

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


def _arranged(x: Any, buffer: _Buffer) -> Any:
    """An operand with its copies, and with its rows' axes first."""
    if not buffer.rows:
        return x
    rank, whole = len(buffer.shape), ir.RankedTensorType.get(buffer.shape, x.type.element_type)
    copies = stablehlo.broadcast_in_dim(whole, x, list(range(rank - x.type.rank, rank)))
    return stablehlo.transpose(copies, buffer.order)


def _restored(x: Any, buffer: _Buffer) -> Any:
    """A result with its axes in the job's order."""
    return stablehlo.transpose(x, np.argsort(buffer.order).tolist()) if buffer.rows else x


def call(ctx: Any, *given: Any, job: Job, window: Window | None) -> Any:
    """The lowering of a job whose results are not empty."""
    devices, count = _devices(ctx), len(given)
    buffers = _buffers(ctx, job, devices)
    operands, results = buffers[:count], buffers[count:]
    types = [jax.core.ShapedArray(x.dimensions, x.dtype) for x in buffers]
    batch = {"num_batch_dims": str(len(results[0].rows))}
    native = jax.ffi.ffi_lowering(
        _TARGET,
        operand_layouts=[x.layout for x in operands],
        result_layouts=[x.layout for x in results],
        extra_attributes={
            "mhlo.frontend_attributes": mlir.ir_attribute(batch),
            "sdy.sharding_rule": _sharding_rule(buffers, count),
        },
    )
    ctx = ctx.replace(avals_in=types[:count], avals_out=types[count:])
    attributes = xla.attributes(_plans(job, window, buffers, devices))
    found = native(ctx, *map(_arranged, given, operands), **attributes)
    return list(map(_restored, found, results))
