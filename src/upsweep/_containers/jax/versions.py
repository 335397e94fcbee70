"""What differs among the versions of JAX that upsweep works with."""

from typing import Any

import jax

# XLA refuses a handler for a later interface than its own, and in time drops the older ones.
FFI_VERSION = (0, 3) if jax.__version_info__ >= (0, 10) else (0, 2)


def manual_axes(x: Any) -> tuple[frozenset[Any], frozenset[Any]]:
    """The axes of `shard_map` that a type varies over, and those with a sum still to be taken."""
    if hasattr(x, "manual_axis_type"):
        sums = x.manual_axis_type
        return sums.varying, sums.reduced | sums.unreduced
    sums, manual = x.sharding.spec, frozenset(x.sharding.mesh.manual_axes)
    return x.vma, manual & (sums.reduced | sums.unreduced)


def partitions(spec: Any) -> tuple[Any, ...]:
    """The entries of a `PartitionSpec`. Later versions do not iterate over one that has sums."""
    return tuple(getattr(spec, "partitions", spec))


def cotangent_type(x: Any) -> Any:
    return x.to_ct_aval() if hasattr(x, "to_ct_aval") else x.to_cotangent_aval()
