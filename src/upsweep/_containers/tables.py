"""What the Series and frames of pandas and Polars share. A frame runs down its rows."""

import functools
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, Protocol

import numpy as np

from upsweep._calls import arrays, dispatch
from upsweep._calls.call import NAN, Call, Outcome, members, replaced
from upsweep._calls.checks import as_axis
from upsweep._containers import masked
from upsweep._containers.labels import kept_labels, like_inputs, refuse_extra_output
from upsweep._containers.masked import Gapped
from upsweep._core.dtypes import Array
from upsweep._core.forms import Shape, broadcasts_to
from upsweep._run.host import HOST

_AXES = {"index": 0, "rows": 0, "columns": 1}
# A column this long has the threads to itself, and gathering it with others would only cost a copy.
LONG = 2**16


class Library(Protocol):
    """Made for one call. A column is the library's own 1-D array, with a `dtype` and slices."""

    series_type: type[Any]
    frame_type: type[Any]

    def require_aligned(self, tables: Sequence[Any], axis: int) -> None: ...

    def codes(self, labels: Any) -> Array:
        """Numbers that are equal where neighbouring labels are."""

    def column(self, series: Any) -> Any: ...

    def columns(self, frame: Any) -> list[Any]: ...

    def joined(self, columns: Sequence[Any]) -> Any:
        """Columns of one dtype, end to end."""

    def read(self, column: Any) -> Gapped | None:
        """None if its dtype cannot be scanned."""

    def matrix(self, frame: Any) -> Gapped | None:
        """None unless the frame is one NumPy array already."""

    def dtype(self, column: Any) -> Any:
        """The dtype to compute in, or None for NumPy's choice. Across columns, no `column`."""

    def written(self, values: Array, missing: Any, like: Any) -> Any:
        """A column of the same family as `like`. `missing` is as in an `Outcome`."""

    def series(self, column: Any, like: Any, rows: slice) -> Any: ...

    def frame(self, columns: Sequence[Any] | Array, like: Any, rows: slice, names: slice) -> Any:
        """From its columns, or from a matrix if `like` is one."""


def _read(library: Library, column: Any, name: Any) -> Gapped:
    if (found := library.read(column)) is None:
        subject = "the Series" if name in (None, "") else f"column {name!r}"
        raise TypeError(
            f"{subject} has dtype {column.dtype}, which cannot be scanned; "
            "leave it out, or convert it to numbers"
        )
    return found


def _vector(library: Library, series: Any) -> Gapped:
    return _read(library, library.column(series), series.name)


def _block(library: Library, columns: Sequence[Any], name: Any) -> Gapped:
    """Columns of one dtype as a matrix. One alone is read in place."""
    parts = _read(library, library.joined(columns) if columns[1:] else columns[0], name)
    shape = len(columns), len(columns[0])
    return replaced(parts, np.ndarray, lambda x: x.reshape(shape).T)  # type: ignore[no-any-return]


def _matrix(library: Library, frame: Any) -> Gapped:
    """A frame in its columns' common dtype."""
    if (whole := library.matrix(frame)) is not None:
        return whole
    parts = [
        _read(library, *pair) for pair in zip(library.columns(frame), frame.columns, strict=True)
    ]
    if not parts:
        return np.empty(frame.shape), None
    if len({x.dtype.kind if x.dtype.kind in "mM" else None for x, _ in parts}) > 1:
        raise TypeError("the columns hold times beside other types, and cannot be scanned together")
    values, masks = np.stack([x for x, _ in parts]).T, [masked.mask_of(*part) for part in parts]
    if not any(map(np.any, masks)):
        return values, None
    return values, np.stack([np.zeros(len(frame), bool) if x is None else x for x in masks]).T


def _with_options_unwrapped(library: Library, call: Call) -> Call:
    if call.initial is call.reset is call.segments is call.out is None:
        return call

    def unwrapped(name: str, table: Any) -> Any:
        if name == "x":
            return table
        if name == "out":
            raise TypeError(f"out cannot be a {type(table).__name__}; assign the result instead")
        if isinstance(table, library.frame_type):
            return masked.option(name, *_matrix(library, table))
        if name == "segments":
            return library.codes(table)
        if name == "initial" and isinstance(table.dtype, np.dtypes.ObjectDType):
            return table.to_list()  # a row of a frame of several dtypes
        values, missing = _vector(library, table)
        is_value = missing is NAN and call.skipna
        return masked.option(name, values, None if is_value else missing)

    def moment(value: Any) -> Any:  # such as the last item of an earlier result
        return _vector(library, library.series_type([value]))[0][0]

    call = call._replace(initial=replaced(call.initial, datetime | timedelta, moment))
    return masked.without_masks(call.mapped((library.series_type, library.frame_type), unwrapped))


def _alone(call: Call, tables: Sequence[Any]) -> Call:
    """The call with nothing of another library, though `reset` and `segments` may have been."""
    if dispatch.library_among((call.reset, call.segments)) == "polars":
        bare = call._replace(x=None, initial=None, out=None)
        marks = _with_options_unwrapped(dispatch.adapter("polars").Polars(bare), bare)
        call = call._replace(reset=marks.reset, segments=marks.segments)
    others = (x for x in call.data if not any(x is table for table in tables))
    if dispatch.library_among(others) not in (None, "masked"):
        raise TypeError("a Series or a frame goes only with its own library's, and NumPy arrays")
    return call


def _wrapped(call: Call, outcome: Outcome, like: Any, wrap: Callable[[Any, Any], Any]) -> Outcome:
    value = outcome.value if call.out is not None else like_inputs(outcome.value, call, like, wrap)
    return Outcome(value, None, outcome.carry)


def _as_series(library: Library, call: Call, like: Any) -> Outcome:
    def read(x: Any) -> Gapped:
        if isinstance(x, library.series_type):
            return _vector(library, x)
        if np.ndim(x) > 1:
            raise ValueError("an array beside a Series must be a scalar or 1-D")
        return masked.read(x)

    dtype = library.dtype(library.column(like))
    outcome = masked.scanned(call, list(map(read, call.items)), axis=0, dtype=dtype)

    def wrap(values: Array, like: Any) -> Any:
        column = library.written(values, outcome.missing, library.column(like))
        return library.series(column, like, kept_labels(call, len(like)))

    return _wrapped(call, outcome, like, wrap)


def _beside_a_frame(library: Library, x: Any) -> Gapped:
    """A Series is one column."""
    if isinstance(x, library.series_type):
        return _block(library, [library.column(x)], x.name)
    return masked.read(x)


def _as_matrix(library: Library, call: Call, like: Any, axis: int) -> Outcome:
    def read(x: Any) -> Gapped:
        is_frame = isinstance(x, library.frame_type)
        return _matrix(library, x) if is_frame else _beside_a_frame(library, x)

    outcome = masked.scanned(
        call, list(map(read, call.items)), axis=axis, dtype=library.dtype(None)
    )
    kept, missing = kept_labels(call, like.shape[axis]), outcome.missing
    rows, names = (slice(None), kept) if axis else (kept, slice(None))

    def wrap(values: Array, like: Any) -> Any:
        needs_masks = values.dtype.kind in "biu" and missing is not None and missing.any()
        if not needs_masks and library.matrix(like) is not None:
            return library.frame(values, like, rows, names)
        gaps = [None] * values.shape[1] if missing is None else missing.T
        columns = map(library.written, values.T, gaps, library.columns(like)[names])
        return library.frame(list(columns), like, rows, names)

    return _wrapped(call, outcome, like, wrap)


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


def _by_dtype(library: Library, call: Call, like: Any) -> Outcome:
    """Each group of columns that have the same dtypes is one matrix, and so one launch."""
    shape, names = like.shape, list(like.columns)
    frames = {id(x): library.columns(x) for x in call.items if isinstance(x, library.frame_type)}
    whole = call.carry is not None or call.out is not None
    groups: dict[Any, list[int]] = {}
    for i, columns in enumerate(zip(*frames.values(), strict=True)):
        alone = shape[0] >= LONG and not whole
        groups.setdefault(i if alone else tuple([x.dtype for x in columns]), []).append(i)
    if whole and len(groups) != 1:
        raise TypeError(
            "out and Stream take a frame only if its columns have one dtype; "
            "take the columns one by one"
        )
    # Labels are compared only once.
    if len(groups) > 1 and (flags := arrays.reset_operands(HOST, call, shape, 0)):
        call = call._replace(
            reset=functools.reduce(np.logical_or, (x for _, x in flags)), segments=None
        )

    def scanned(chosen: list[int]) -> Outcome:
        def read(x: Any) -> Gapped:
            if id(x) in frames:
                return _block(library, [frames[id(x)][i] for i in chosen], names[chosen[0]])
            if not isinstance(x, library.series_type):
                x = _chosen(x, shape, chosen, "an array beside the frame")
            return _beside_a_frame(library, x)

        items, own = list(map(read, call.items)), dict[str, Any]()
        if len(groups) > 1:
            own["reset"] = _chosen(call.reset, shape, chosen, "reset")
            own["initial"] = replaced(
                call.initial, object, lambda x: _chosen(x, shape[1:], chosen, "initial")
            )
        try:
            dtype = library.dtype(frames[id(like)][chosen[0]])
            return masked.scanned(call, items, axis=0, dtype=dtype, **own)
        except TypeError as error:
            raise TypeError(f"column {names[chosen[0]]!r}: {error}") from None

    outcomes, rows = list(map(scanned, groups.values())), kept_labels(call, shape[0])
    if not outcomes:
        return Outcome(library.frame([], like, rows, slice(None)))

    def wrap(member: int, like: Any) -> Any:
        columns = list(frames[id(like)])
        for chosen, (value, missing, _) in zip(groups.values(), outcomes, strict=True):
            values = members(value)[member]
            flat, gaps = replaced((values, missing), np.ndarray, lambda x: x.T.reshape(-1))
            joined, count = library.written(flat, gaps, columns[chosen[0]]), len(values)
            for n, i in enumerate(chosen):
                columns[i] = joined[n * count : (n + 1) * count]
        return library.frame(columns, like, rows, slice(None))

    first = outcomes[0]
    places = tuple(range(len(first.value))) if isinstance(first.value, tuple) else 0
    return _wrapped(
        call, first if call.out is not None else first._replace(value=places), like, wrap
    )


def run(make: Callable[[Call], Library], given: Call) -> Outcome:
    library = make(given)
    call = _with_options_unwrapped(library, given)
    frames = [x for x in call.items if isinstance(x, library.frame_type)]
    tables = frames + [x for x in call.items if isinstance(x, library.series_type)]
    if not tables:
        return dispatch.run(call)
    if call is not given or len(tables) < len(call.items):
        call = _alone(call, tables)
    if call.item_ndim:
        raise ValueError("item_ndim does not go with a Series or a frame; pass a tuple of columns")
    like, axis = (
        tables[0],
        _AXES.get(call.axis, call.axis) if isinstance(call.axis, str) else call.axis,
    )
    axis = 0 if axis is None else as_axis(axis, len(like.shape))
    library.require_aligned(tables, axis)
    if not frames:
        return _as_series(library, call, like)
    if any(frame.shape != like.shape for frame in frames):
        raise ValueError(f"the frames must have one shape, not {[x.shape for x in frames]}")
    if axis:
        refuse_extra_output(call, "the columns' names")
    if axis or all(library.matrix(frame) is not None for frame in frames):
        return _as_matrix(library, call, like, axis)
    return _by_dtype(library, call, like)
