"""`reset` and `segments` as one mask: true where the scan starts afresh."""

from typing import Any

import numpy as np

from upsweep._api.arguments import Array, broadcasts_to
from upsweep._core import dtypes
from upsweep._core.forms import Shape


def along(vector: Any, rank: int, axis: int) -> Array:
    turned: Array = vector[tuple(slice(None) if i == axis else None for i in range(rank))]
    return turned


def _given_mask(reset: Any, shape: Shape, axis: int) -> Array:
    mask = np.asarray(reset)
    if mask.dtype != bool and mask.size:
        raise TypeError(f"reset must hold booleans, not {mask.dtype}; pass reset != 0")
    mask = mask.astype(bool, copy=False)
    if mask.shape == (shape[axis],):
        return along(mask, len(shape), axis)
    if mask.ndim != len(shape) or not broadcasts_to(mask.shape, shape):
        raise ValueError(
            f"reset has shape {mask.shape}; it must have shape ({shape[axis]},), along the axis, "
            f"or have the input's rank and broadcast to {shape}"
        )
    return mask


def label_changes(labels: Any, kind: str) -> Any:
    """Between each label and the next, in any array library. Missing labels equal each other."""
    changes = labels[1:] != labels[:-1]
    if kind not in "fcmMOT":
        return changes
    present = labels == labels
    return changes & (present[1:] | present[:-1])


def _segment_starts(segments: Any, shape: Shape, axis: int, reverse: bool) -> Array:
    # A list may mix types, which NumPy would make equal by turning them all into text.
    labels = (
        np.fromiter(segments, object)
        if isinstance(segments, list | tuple)
        else np.asarray(segments)
    )
    if labels.shape != (shape[axis],):
        raise ValueError(
            f"segments has shape {labels.shape}; it needs one label for each item along the "
            f"axis, shape ({shape[axis]},)"
        )
    starts = np.zeros(len(labels), bool)
    starts[slice(-1) if reverse else slice(1, None)] = label_changes(
        labels, dtypes.kind(labels.dtype)
    )
    return along(starts, len(shape), axis)


def reset_mask(reset: Any, segments: Any, shape: Shape, axis: int, reverse: bool) -> Array | None:
    given = None if reset is None else _given_mask(reset, shape, axis)
    if segments is None:
        return given
    starts = _segment_starts(segments, shape, axis, reverse)
    return starts if given is None else given | starts
