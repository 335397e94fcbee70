"""What JAX's types say of a job on a mesh: its explicit shardings, and the axes it varies over.

A mesh's Auto axes are in no type. XLA shards those after lowering, which `native.py` allows for.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from upsweep._containers.jax.versions import cotangent_type, manual_axes, partitions
from upsweep._core.expr import Shape
from upsweep._core.job import Job
from upsweep._core.window import Windows


def mesh_of(types: Sequence[Any]) -> Any:
    """The mesh of the first array that has one, or else the context's, which may be empty."""
    meshes = (x.sharding.mesh for x in types if not x.sharding.mesh.empty)
    return next(meshes, jax.sharding.get_abstract_mesh())


def row_axes(job: Job, shape: Shape) -> list[int]:
    """The leading axes other than the job's own, along which it can be cut freely."""
    return [axis for axis in range(len(shape)) if axis != len(shape) + job.axis]


def _row_spec(job: Job, types: Sequence[Any]) -> list[Any]:
    """The explicit mesh axes of each leading axis. Where arrays disagree, the first decides."""
    types = types[: len(job.slots)]
    shape, taken = job.shape(types), set[Any]()
    spec: list[Any] = [None] * len(shape)
    for x in types:
        for axis in row_axes(job, shape):
            entry = partitions(x.sharding.spec)[axis] if x.shape[axis] == shape[axis] else None
            names = entry if isinstance(entry, tuple) else (entry,)
            if entry is not None and spec[axis] is None and taken.isdisjoint(names):
                spec[axis] = entry
                taken.update(names)
    return spec


def whole_axes(job: Job, arrays: Sequence[Any]) -> tuple[int, ...]:
    """The leading axes, counted from the last, that no explicit axis of a mesh cuts."""
    spec = _row_spec(job, list(map(jax.typeof, arrays)))
    return tuple(axis for axis, entry in enumerate(spec, -len(spec)) if entry is None)


def _operand_specs(job: Job, types: Sequence[Any]) -> list[Any]:
    """Each operand's `PartitionSpec`. Broadcast axes are whole, and numbers are replicated."""
    types = types[: len(job.slots)]
    shape, spec = job.shape(types), _row_spec(job, types)
    arrays = [
        PartitionSpec(*(spec[i] if x.shape[i] == n else None for i, n in enumerate(shape)))
        for x in types
    ]
    return arrays + [PartitionSpec()] * len(job.numbers)


def _varying(types: Sequence[Any]) -> frozenset[Any]:
    """The axes of `shard_map` over which any of the arrays is not simply replicated."""
    return frozenset().union(*(axes for x in types for axes in manual_axes(x)))


def result_types(*types: Any, job: Job, window: Windows | None) -> list[Any]:
    """The types of a job's results: sharded as the rows are, and varying as the arrays do."""
    sharding = NamedSharding(mesh_of(types), PartitionSpec(*_row_spec(job, types)))
    shapes = job.result_shapes(job.shape(types[: len(job.slots)]), window)
    return [
        types[0].update(shape=shape, dtype=result.dtype, weak_type=False, sharding=sharding)
        for shape, result in zip(shapes, job.results, strict=True)
    ]


def _resharded(x: Any, spec: Any) -> Any:
    """The array with this spec, unless it is on no mesh: outside `jit` it could not join one."""
    sharding = jax.typeof(x).sharding
    wanted = spec.update(partitions=(*partitions(spec), *[None] * (x.ndim - len(spec))))
    if sharding.mesh.empty or sharding.spec == wanted:
        return x
    return jax.reshard(x, NamedSharding(sharding.mesh, wanted))


def whole(x: Any) -> Any:
    """The array, gathered if its type shards it."""
    return _resharded(x, PartitionSpec())


def gradient_for(primal: Any, gradient: Any) -> Any:
    """The gradient, sharded as JAX expects for a primal of this type."""
    return _resharded(gradient, cotangent_type(primal).sharding.spec)


def alike(job: Job, arrays: Sequence[Any]) -> Sequence[Any]:
    """The arrays, cast to one sharding and one set of varying axes.

    JAX transposes these casts, and so sums the gradient of a replicated array over the devices.
    """
    types = list(map(jax.typeof, arrays))
    mesh = mesh_of(types)
    if mesh.empty:
        return arrays
    varying, cast = _varying(types), []
    for x, own, spec in zip(arrays, types, _operand_specs(job, types), strict=False):
        lacking = varying - manual_axes(own)[0]
        names = tuple(name for name in mesh.axis_names if name in lacking)
        cast.append(_resharded(jax.lax.pcast(x, names, to="varying"), spec))
    return cast


def on_each_shard(run: Callable[..., Any], job: Job, *given: Any) -> Any:
    """`run` of the job's operands, mapped over the explicit axes of their mesh."""
    types = list(map(jax.typeof, given))
    mesh, specs = mesh_of(types), tuple(_operand_specs(job, types))
    mapped = jax.shard_map(
        run,
        mesh=mesh,
        in_specs=specs,
        out_specs=PartitionSpec(*_row_spec(job, types)),
        axis_names=frozenset(mesh.explicit_axes),
        check_vma=False,
    )
    return mapped(*jax.reshard(given, tuple(NamedSharding(mesh, spec) for spec in specs)))
