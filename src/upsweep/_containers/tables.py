"""The adapter that the Series and frames of pandas and Polars share."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from upsweep._calls import dispatch
from upsweep._calls.call import NAN, Call, Outcome, replaced
from upsweep._calls.checks import as_axis
from upsweep._containers import masked
from upsweep._containers.carries import in_order, matched
from upsweep._containers.columns import Library, read_matrix, read_series, wrapped
from upsweep._containers.frames import as_matrix, by_dtype
from upsweep._containers.labels import kept_labels, refuse_extra_output
from upsweep._containers.masked import Gapped
from upsweep._core.dtypes import Array

_AXES = {"index": 0, "rows": 0, "columns": 1}


def _with_options_unwrapped(library: Library, call: Call) -> Call:
    if call.initial is call.reset is call.segments is call.out is None:
        return call

    def unwrapped(name: str, table: Any) -> Any:
        if name == "x":
            return table
        if name == "out":
            raise TypeError(f"out cannot be a {type(table).__name__}; assign the result instead")
        if isinstance(table, library.frame_type):
            return masked.option(name, *read_matrix(library, table))
        if name == "segments":
            return library.codes(table)
        if name == "initial" and isinstance(table.dtype, np.dtypes.ObjectDType):
            return table.to_list()  # a row of a frame of several dtypes
        values, missing = read_series(library, table)
        is_value = missing is NAN and call.skipna
        return masked.option(name, values, None if is_value else missing)

    def moment(value: Any) -> Any:  # such as the last item of an earlier result
        return read_series(library, library.series_type([value]))[0][0]

    call = call._replace(initial=replaced(call.initial, datetime | timedelta, moment))
    return masked.without_masks(call.mapped((library.series_type, library.frame_type), unwrapped))


def _require_no_other_library(call: Call, tables: Sequence[Any]) -> None:
    others = [x for x in call.data if not any(x is table for table in tables)]
    for x in others:
        allowed = ["polars"] * (x is call.reset or x is call.segments)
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
        return masked.read(x)

    dtype = library.dtype(library.column(like))
    outcome = masked.scanned(call, list(map(read, call.items)), axis=0, dtype=dtype)

    def wrap(values: Array, like: Any) -> Any:
        column = library.written(values, outcome.missing, library.column(like))
        return library.series(column, like, kept_labels(call, len(like)))

    return wrapped(call, outcome, like, wrap)


def run(make: Callable[[Call], Library], given: Call) -> Outcome:
    library = make(given)
    call = _with_options_unwrapped(library, given)
    frames = [x for x in call.items if isinstance(x, library.frame_type)]
    tables = frames + [x for x in call.items if isinstance(x, library.series_type)]
    if not tables:
        return dispatch.run(call)
    if call is not given or len(tables) < len(call.items):
        _require_no_other_library(call, tables)
    if call.item_ndim:
        raise ValueError("item_ndim does not go with a Series or a frame; pass a tuple of columns")
    like = tables[0]
    axis = _AXES.get(call.axis, call.axis) if isinstance(call.axis, str) else call.axis
    axis = 0 if axis is None else as_axis(axis, len(like.shape))
    library.require_aligned(tables, axis)
    if not frames:
        return _as_series(library, call, like)
    if any(frame.shape != like.shape for frame in frames):
        raise ValueError(f"the frames must have one shape, not {[x.shape for x in frames]}")
    if axis:
        refuse_extra_output(call, "the columns' names")

    def scanned(call: Call) -> Outcome:
        if axis or all(library.matrix(frame) is not None for frame in frames):
            return as_matrix(library, call, like, axis)
        return by_dtype(library, call, like)

    if call.carry is None:
        return scanned(call)
    names = library.labels(like, 1 - axis)
    if isinstance(given.initial, library.series_type):
        call = call._replace(
            initial=in_order(call.initial, library.labels(given.initial, 0), names)
        )
    return matched(call, [(None, names)], scanned)
