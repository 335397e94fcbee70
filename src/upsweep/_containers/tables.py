"""The adapter that the Series and frames of pandas and Polars share."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from upsweep._calls import dispatch, index
from upsweep._calls.call import NAN, Call, Outcome, members, replaced
from upsweep._calls.checks import as_axis
from upsweep._containers import gapped, selections
from upsweep._containers.carries import in_order, matched
from upsweep._containers.columns import (
    Library,
    dtype_of,
    read_matrix,
    read_series,
    scanned_values,
    wrapped,
)
from upsweep._containers.frames import as_matrix, by_dtype
from upsweep._containers.gapped import Gapped
from upsweep._containers.labels import kept_labels, refuse_arrays, refuse_extra_output
from upsweep._containers.named import Finder, needs_times
from upsweep._core.dtypes import Array

_AXES = {"index": 0, "rows": 0, "columns": 1}


def _with_options_unwrapped(library: Library, call: Call) -> Call:
    if gapped.has_only_items(call):
        return call

    def unwrapped(name: str, table: Any) -> Any:
        if name == "x":
            return table
        if name in ("by", "times"):
            return index.read(call, name, table)
        if name == "out":
            raise TypeError(f"out cannot be a {type(table).__name__}; assign the result instead")
        if isinstance(table, library.frame_type):
            return gapped.option(name, *read_matrix(library, table))
        if name == "segments":
            return library.codes(table)
        if name == "initial" and isinstance(table.dtype, np.dtypes.ObjectDType):
            return table.to_list()  # a row of a frame of several dtypes
        values, missing = read_series(library, table)
        is_value = missing is NAN and call.skipna
        return gapped.option(name, values, None if is_value else missing)

    def moment(value: Any) -> Any:  # such as the last item of an earlier result
        return read_series(library, library.series_type([value]))[0][0]

    call = call._replace(initial=replaced(call.initial, datetime | timedelta, moment))
    return gapped.without_masks(call.mapped((library.series_type, library.frame_type), unwrapped))


def _require_no_other_library(call: Call, tables: Sequence[Any]) -> None:
    own = set(map(id, (None, *tables)))
    others = [x for x in call.data if id(x) not in own]
    marks = call.reset, call.segments, *members(call.by), call.times
    for x in others:
        allowed = ["polars"] * any(x is each for each in marks)
        if dispatch.library_among([x]) not in (None, "masked", *allowed):
            raise TypeError(
                "a Series or a frame goes only with its own library's, and NumPy arrays"
            )


def _as_series(library: Library, call: Call, like: Any) -> Outcome:
    def read(x: Any) -> Gapped:
        if isinstance(x, library.series_type):
            return read_series(library, x)
        if np.ndim(x) > 1:
            raise ValueError("an array beside a Series must be a scalar or 1-D")
        return gapped.read(x)

    items = list(map(read, call.items))
    dtype = library.dtype(call, dtype_of(like, call, items))
    outcome = scanned_values(call, items, axis=0, dtype=dtype)

    def wrap(values: Array, like: Any) -> Any:
        missing = gapped.gaps_of(call, values, outcome.missing)
        column = library.written(values, missing, library.column(like))
        return library.series(column, like, kept_labels(call, len(like)))

    return wrapped(call, outcome, like, wrap)


def _tables(library: Library, call: Call) -> list[Any]:
    """Those among the items, with the frames first."""
    frames = [x for x in call.items if isinstance(x, library.frame_type)]
    return frames + [x for x in call.items if isinstance(x, library.series_type)]


def _with_index(library: Library, call: Call, tables: Sequence[Any], axis: int) -> Call:
    """The call with columns in the place of their names, and no longer among its items."""
    if needs_times(call) and (own := library.own_times(tables[0], axis)) is not None:
        call = call._replace(times=index.read(call, "times", own))
    if axis or (call.by is None and call.times is None):
        return call

    def find(name: Any) -> Any:
        return next((x for each in tables if (x := library.find(each, name)) is not None), None)

    call = (names := Finder(find, "a column of the input", len(tables[0]))).resolved(call)
    if not names.used:
        return call
    return call._replace(
        x=replaced(call.x, library.frame_type, lambda x: library.without(x, names.used))
    )


def run(make: Callable[[Any], Library], given: Call) -> Outcome:
    library = make(given.dtype)
    if not (tables := _tables(library, given)):
        return dispatch.run(_with_options_unwrapped(library, given))
    axis = _AXES.get(given.axis, given.axis) if isinstance(given.axis, str) else given.axis
    axis = 0 if axis is None else as_axis(axis, len(tables[0].shape))
    if (indexed := _with_index(library, given, tables, axis)) is not given:
        tables = _tables(library, given := indexed)
    call = _with_options_unwrapped(library, given)
    if call is not given or len(tables) < len(call.items):
        _require_no_other_library(call, tables)
    refuse_arrays(call, any(isinstance(x, library.frame_type) for x in tables))
    library.require_aligned(given, tables, axis)
    if call.rules.selects and not axis and call.carry is None:
        return selections.run(library, call, lambda call: _scanned(library, call, [call.x], axis))
    return _scanned(library, call, tables, axis, given.initial)


def _scanned(
    library: Library, call: Call, tables: Sequence[Any], axis: int, initial: Any = None
) -> Outcome:
    """`initial` is as it was given, with any labels."""
    like, frames = tables[0], [x for x in tables if isinstance(x, library.frame_type)]
    if not frames:
        return _as_series(library, call, like)
    if any(frame.shape != like.shape for frame in frames):
        raise ValueError(f"the frames must have one shape, not {[x.shape for x in frames]}")
    if axis:
        refuse_extra_output(call, "the columns' names")

    def scanned(call: Call) -> Outcome:
        if axis or all(map(library.is_matrix, frames)):
            return as_matrix(library, call, like, axis)
        return by_dtype(library, call, like)

    if call.carry is None:
        return scanned(call)
    names = library.labels(like, 1 - axis)
    if has_labels := isinstance(initial, library.series_type):
        call = call._replace(initial=in_order(call.initial, library.labels(initial, 0), names))
    return matched(call, [(None, names)], scanned, has_labels)
