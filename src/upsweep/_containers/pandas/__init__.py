"""pandas: columns backed by NumPy, where NaN is missing; nullable ones; and Arrow's."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from upsweep._calls.call import NAN, Call, members
from upsweep._calls.groups import codes_of
from upsweep._calls.times import refuse_missing
from upsweep._containers import quick, tables
from upsweep._containers.columns import ALL, by_column, end_to_end, is_plain
from upsweep._containers.gapped import Gapped
from upsweep._containers.labels import of_index, refuse_extra_output, require_labels
from upsweep._containers.pandas import arrow_backed, private
from upsweep._containers.pandas.grouping import groups
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType
from upsweep._run.keys import unchanging

_NULLABLE = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray} | dict.fromkeys(
    "iu", pd.arrays.IntegerArray
)

unchanging(pd.Timedelta)


def _with_nan(values: Array) -> Gapped:
    return values, NAN if values.dtype.kind in "fcmM" else None


def _with_attrs(table: Any, like: Any) -> Any:
    if like.attrs:
        table.attrs = copy.deepcopy(like.attrs)
    return table


def _part(index: Any, kept: slice) -> Any:
    """A view at least, so that renaming a result's axis leaves the input's as it is."""
    return index.view() if kept == ALL else index[kept]


def _instants(times: Any) -> Array:
    """An index or an array of datetimes as NumPy's, in UTC if they have a zone, with no copy."""
    instants: Array = times.asi8.view(times.dtype.base)
    return instants


@unchanging
class Pandas:
    """A column is a NumPy array or an extension array."""

    series_type, frame_type, nan_is_missing = pd.Series, pd.DataFrame, True

    def __init__(self, dtype: Any) -> None:
        asked = pd.api.types.pandas_dtype(dtype) if isinstance(dtype, str) else dtype
        self._asked = asked if hasattr(asked, "numpy_dtype") else None  # nullable, or Arrow's

    def require_aligned(self, call: Call, tables: Sequence[Any], axis: int) -> None:
        first = tables[0]
        for other in tables[1:]:
            if not all(map(pd.Index.equals, first.axes, other.axes)):
                raise ValueError("the inputs' indexes or columns differ; align them first")
        given = [("reset", call.reset), ("segments", call.segments), ("times", call.times)]
        for name, marks in (*given, *(("by", key) for key in members(call.by))):
            if marks is not None and isinstance(marks, pd.Series | pd.DataFrame):
                is_whole = name == "reset" and isinstance(marks, pd.DataFrame)
                along = first.axes if is_whole else [first.axes[axis]]
                if not all(map(pd.Index.equals, along, marks.axes)):
                    raise ValueError(f"{name} has another index than the input; align them first")
        labelled = isinstance(call.initial, pd.Series) and call.carry is None
        if labelled and not first.axes[-1 - axis].equals(call.initial.index):
            raise ValueError("initial must be labelled as the frame's other axis; reindex it first")
        refuse_extra_output(call, "the index")

    def codes(self, labels: Any) -> Array:
        codes: Array = labels.to_numpy() if is_plain(labels.dtype) else pd.factorize(labels)[0]
        return codes

    def labels(self, table: Any, axis: int) -> Any:
        return of_index(table.axes[axis])

    def find(self, table: Any, name: Any) -> Any:
        if isinstance(table, pd.DataFrame) and name in table.columns:
            if isinstance(column := table[name], pd.DataFrame):
                raise ValueError(f"{name!r} names more than one column; pass the key itself")
            return column
        return table.index.get_level_values(name) if name in table.index.names else None

    def without(self, frame: Any, names: Sequence[Any]) -> Any:
        return frame.drop(columns=[name for name in names if name in frame.columns])

    def own_times(self, table: Any, axis: int) -> Any:
        return table.axes[axis] if table.axes[axis].dtype.kind in "mM" else None

    def bare_times(self, table: Any) -> Array | None:
        return _instants(index) if type(index := table.index) is pd.DatetimeIndex else None

    def bare(self, option: str, series: Any, like: Any) -> Any:
        if not like.index.equals(series.index):
            return series
        if type(dtype := series.dtype) is pd.CategoricalDtype and option == "by":
            return series.array.codes
        if type(dtype) is pd.DatetimeTZDtype:
            return _instants(series.array)
        if is_plain(dtype):
            return self.column(series)
        return codes_of(groups(series)) if option == "by" else series

    def copied(self, column: Any) -> Any:
        return column.copy()

    def is_immutable(self, column: Any) -> bool:
        return isinstance(column, pd.arrays.ArrowExtensionArray)

    def filled(self, column: Any) -> Any:
        return None if isinstance(column, np.ndarray) else private.filled(column)

    def numbered(self, column: Any) -> Any:
        return pd.arrays.IntegerArray(np.arange(len(column)), np.asarray(pd.isna(column)))

    def taken(self, column: Any, rows: Any) -> Any:
        """A gap that is left keeps its own marker, be that None or NaN."""
        return column.take(np.where(rows.isna(), np.arange(len(rows)), private.values_of(rows)))

    def column(self, series: Any) -> Any:
        if type(array := private.array_of(series)) is np.ndarray:
            return array
        return series.values if isinstance(array.dtype, np.dtype) else array

    def columns(self, frame: Any) -> list[Any]:
        return private.columns_of(frame)

    def joined(self, columns: Sequence[Any]) -> Any:
        if isinstance(columns[0], np.ndarray):
            return np.concatenate(columns)
        return private.joined(columns)

    @staticmethod
    def read(column: Any) -> Gapped | None:
        if is_plain(dtype := column.dtype):
            return _with_nan(np.asarray(column))
        if isinstance(dtype, pd.DatetimeTZDtype):
            return _with_nan(_instants(column))
        if isinstance(dtype, pd.ArrowDtype):
            return arrow_backed.read(column)
        if type(column) not in _NULLABLE.values():
            return None
        return private.values_of(column), mask if (mask := private.mask_of(column)).any() else None

    def is_matrix(self, frame: Any) -> bool:
        return self._asked is None and is_plain(private.numpy_dtype_of(frame))

    def matrix(self, frame: Any) -> Gapped:
        return _with_nan(frame.to_numpy())

    def dtype(self, call: Call, read: DType | None) -> Any:
        return call.dtype if self._asked is None else self._asked.numpy_dtype

    def written(self, values: Array, missing: Any, like: Any) -> Any:
        """Where that family cannot hold the result, it is of one that can."""
        family, kind = like.dtype if self._asked is None else self._asked, values.dtype.kind
        if isinstance(family, np.dtype) and kind not in "biu":
            return values
        if isinstance(family, pd.ArrowDtype) and kind != "c":
            return arrow_backed.written(values, missing, family)
        nullable = not is_plain(family) and family.kind != "M" and values.dtype != np.float16
        if kind == "f" and nullable:
            return _NULLABLE[kind](values, np.isnan(values))
        if kind in "biu" and (nullable or (missing is not None and missing.any())):
            mask = np.zeros(len(values), bool) if missing is None else np.array(missing)
            return _NULLABLE[kind](values, mask)
        if kind == "M" and isinstance(family, pd.DatetimeTZDtype):
            return pd.array(values, copy=False).tz_localize("UTC").tz_convert(family.tz)
        return values

    def split(self, values: Array, missing: Any, like: Any) -> list[Any]:
        if type(like) in _NULLABLE.values():
            joined = self.written(*end_to_end(values, missing), like)
            if type(joined) in _NULLABLE.values():
                return list(private.rows_of(joined, values.shape[::-1]))
        return [self.written(*gapped, like) for gapped in by_column(values, missing)]

    def series(self, column: Any, like: Any, rows: slice) -> Any:
        require_labels(len(column), index := _part(like.index, rows))
        return _with_attrs(private.series_like(like, column, index), like)

    def frame(self, columns: Sequence[Any] | Array, like: Any, rows: slice, names: slice) -> Any:
        index, labels = _part(like.index, rows), _part(like.columns, names)
        if isinstance(columns, np.ndarray):
            return _with_attrs(pd.DataFrame(columns, index, labels, copy=False), like)
        require_labels(len(columns[0] if columns else index), index)
        return _with_attrs(private.frame_of(columns, labels, index), like)


run, quickly = functools.partial(tables.run, Pandas), functools.partial(quick.quickly, Pandas(None))


def times(given: Any) -> Any:
    if (
        isinstance(given, pd.DataFrame)
        or (found := Pandas.read(getattr(given, "array", given))) is None
    ):
        return np.asarray(given)
    if isinstance(found[1], np.ndarray):
        raise refuse_missing(int(found[1].argmax()))
    return found[0]
