"""Scanning the columns of a frame, as one matrix or as one for each dtype."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._calls import arrays
from upsweep._calls.call import Call, Outcome, members, replaced
from upsweep._containers import gapped
from upsweep._containers.columns import (
    ALL,
    Library,
    by_column,
    dtype_of,
    read_block,
    read_matrix,
    scanned_values,
    wrapped,
)
from upsweep._containers.gapped import Gapped
from upsweep._containers.labels import kept_labels, require_labels
from upsweep._core.axes import broadcasts_to
from upsweep._core.dtypes import Array
from upsweep._core.expr import Shape
from upsweep._run.host import HOST

# A column this long has the threads to itself, and gathering it with others would only cost a copy.
LONG = 2**16
# Up to this many columns take less time by a shortcut each than together by the road.
FEW = 8


def takes_apart(shape: Shape, has_index: bool) -> bool:
    """Whether a frame's columns are scanned one by one, in which case each reads any index."""
    return shape[0] >= LONG or (shape[1] <= FEW and not has_index)


def _beside_a_frame(library: Library, x: Any) -> Gapped:
    """A Series is one column."""
    if isinstance(x, library.series_type):
        return read_block(library, [library.column(x)], x.name)
    if np.ndim(x) > 2:
        raise ValueError("an array beside a frame must have at most two dimensions")
    return gapped.read(x)


def as_matrix(library: Library, call: Call, like: Any, axis: int) -> Outcome:
    def read(x: Any) -> Gapped:
        is_frame = isinstance(x, library.frame_type)
        return read_matrix(library, x) if is_frame else _beside_a_frame(library, x)

    outcome = scanned_values(
        call, list(map(read, call.items)), axis=axis, dtype=library.dtype(call, None)
    )
    kept, missing = kept_labels(call, like.shape[axis]), outcome.missing
    rows, names = (ALL, kept) if axis else (kept, ALL)

    def wrap(values: Array, like: Any) -> Any:
        require_labels(values.shape[1], range(like.shape[1])[names])
        needs_masks = values.dtype.kind in "biu" and missing is not None and missing.any()
        if not needs_masks and library.is_matrix(like):
            return library.frame(values, like, rows, names)
        found = by_column(values, gapped.gaps_of(call, values, missing))
        pairs = zip(found, library.columns(like)[names], strict=True)
        columns = (library.written(*each, column) for each, column in pairs)
        return library.frame(list(columns), like, rows, names)

    return wrapped(call, outcome, like, wrap)


def _chosen(value: Any, shape: Shape, chosen: list[int], argument: str) -> Any:
    """A frame's companions broadcast against it by NumPy's rules."""
    array = np.asanyarray(value)
    if not array.ndim:
        return value
    if not broadcasts_to(array.shape, shape):
        raise ValueError(f"{argument} has shape {array.shape}, which does not fit {shape}")
    if array.shape[-1] == 1 or len(chosen) == shape[-1]:
        return value
    if argument == "initial" and isinstance(value, list):
        return [value[i] for i in chosen]  # in the array, a fraction would have rounded integers
    return array[..., chosen] if chosen[1:] else array[..., chosen[0], None]


def _alike(
    library: Library, call: Call, frames: Sequence[list[Any]], shape: Shape
) -> list[list[int]]:
    """The places of the columns that are scanned together. `frames` has each one's columns."""
    whole = call.carry is not None or call.out is not None
    has_index = call.has_resets or call.by is not None or call.times is not None
    if takes_apart(shape, has_index) and not whole:
        return [[i] for i in range(shape[1])]
    traits = [[column.dtype for column in columns] for columns in frames]
    if call.follows_gaps and not whole:
        traits += ([x and x[1] is None for x in map(library.read, each)] for each in frames)
    groups: dict[Any, list[int]] = {}
    for i, kind in enumerate(zip(*traits, strict=True)):
        groups.setdefault(kind, []).append(i)
    if whole and len(groups) != 1:
        raise TypeError(
            "out and Stream take a frame only if its columns have one dtype; "
            "take the columns one by one"
        )
    return list(groups.values())


def by_dtype(library: Library, call: Call, like: Any) -> Outcome:
    """Scan each group of columns that have the same dtypes as one matrix, in one launch."""
    shape, names = like.shape, list(like.columns)
    frames = {id(x): library.columns(x) for x in call.items if isinstance(x, library.frame_type)}
    groups = _alike(library, call, list(frames.values()), shape)
    # Labels are compared only once.
    if (
        len(groups) > 1
        and call.by is None
        and (flags := arrays.reset_operands(HOST, call, shape, 0))
    ):
        call = call._replace(
            reset=functools.reduce(np.logical_or, (x for _, x in flags)), segments=None
        )

    def scanned(chosen: list[int]) -> Outcome:
        def read(x: Any) -> Gapped:
            if id(x) in frames:
                return read_block(library, [frames[id(x)][i] for i in chosen], names[chosen[0]])
            if not isinstance(x, library.series_type):
                x = _chosen(x, shape, chosen, "an array beside the frame")
            return _beside_a_frame(library, x)

        items, own = list(map(read, call.items)), dict[str, Any]()
        if len(groups) > 1:
            if np.ndim(call.reset) > 1:  # a vector goes down the rows
                own["reset"] = _chosen(call.reset, shape, chosen, "reset")
            own["initial"] = replaced(
                call.initial, object, lambda x: _chosen(x, shape[1:], chosen, "initial")
            )
        try:
            dtype = library.dtype(call, dtype_of(like, call, items))
            return scanned_values(call, items, axis=0, dtype=dtype, **own)
        except TypeError as error:
            raise TypeError(f"column {names[chosen[0]]!r}: {error}") from None

    outcomes, rows = list(map(scanned, groups)), kept_labels(call, shape[0])
    if not outcomes:
        return Outcome(library.frame([], like, rows, ALL))

    def wrap(member: int, like: Any) -> Any:
        columns = list(frames[id(like)])
        for chosen, (value, missing, *_) in zip(groups, outcomes, strict=True):
            values = members(value)[member]
            found = library.split(values, gapped.gaps_of(call, values, missing), columns[chosen[0]])
            for i, column in zip(chosen, found, strict=True):
                columns[i] = column
        return library.frame(columns, like, rows, ALL)

    first = outcomes[0]
    places = tuple(range(len(first.value))) if isinstance(first.value, tuple) else 0
    return wrapped(
        call, first if call.out is not None else first._replace(value=places), like, wrap
    )
