"""Finding where segments start, from a label for each item."""

from typing import Any

import numpy as np

from upsweep._core import dtypes
from upsweep._core.dtypes import Array


def label_changes(labels: Any, kind: str) -> Any:
    """Whether each label differs from the next, in any library. Missing ones equal each other."""
    changes = labels[1:] != labels[:-1]
    if kind not in "fcmMOT":
        return changes
    present = labels == labels
    return changes & (present[1:] | present[:-1])


def _comparable(labels: Array) -> Array:
    """NaN in the place of each label whose comparisons have no truth value, as pandas' NA."""
    itself = np.equal(labels, labels, dtype=object)
    undecided = np.fromiter((not isinstance(x, bool | np.bool_) for x in itself), bool, len(labels))
    return np.where(undecided, np.nan, labels)


def segment_starts(labels: Array, reverse: bool, start: int, stop: int) -> Array:
    """For the positions from `start` to `stop`, whether each begins a segment in scan order."""
    compared = labels[start : stop + 1] if reverse else labels[max(start - 1, 0) : stop]
    try:
        changes = label_changes(compared, dtypes.kind(labels.dtype))
    except TypeError:
        changes = label_changes(_comparable(compared), "O")
    starts = np.zeros(stop - start, bool)
    starts[slice(len(changes)) if reverse else slice(len(starts) - len(changes), None)] = changes
    return starts
