"""pandas: columns backed by NumPy, where NaN is missing; nullable ones; and Arrow's."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from upsweep._calls.call import NAN, Call
from upsweep._containers import masked, tables
from upsweep._containers.labels import refuse_extra_output
from upsweep._containers.masked import Gapped
from upsweep._core import dtypes
from upsweep._core.dtypes import Array

_NULLABLE = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray} | dict.fromkeys(
    "iu", pd.arrays.IntegerArray
)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in dtypes.KIND_NAMES


def _with_nan(values: Array) -> Gapped:
    return values, NAN if values.dtype.kind in "fcmM" else None


def _from_arrow(array: Any) -> Gapped | None:
    import pyarrow as pa

    column = pa.array(array)
    kinds = pa.types.is_integer, pa.types.is_boolean
    others = pa.types.is_floating, pa.types.is_timestamp, pa.types.is_duration, pa.types.is_date
    if not any(is_kind(column.type) for is_kind in (*kinds, *others)):
        return None
    mask = array.isna() if column.null_count else None
    if column.null_count and any(is_kind(column.type) for is_kind in kinds):
        column = column.fill_null(pa.scalar(0).cast(column.type))
    return column.to_numpy(zero_copy_only=False), mask


def _to_arrow(values: Array, mask: Any, like: Any) -> Any:
    import pyarrow as pa

    column = pa.array(values, mask=mask, from_pandas=True)
    return pd.arrays.ArrowExtensionArray(
        column.cast(like.pyarrow_dtype) if values.dtype.kind == "M" else column
    )


def _with_attrs(table: Any, like: Any) -> Any:
    if like.attrs:
        table.attrs = copy.deepcopy(like.attrs)
    return table


def _part(index: Any, kept: slice) -> Any:
    """A view at least, so that renaming a result's axis leaves the input's as it is."""
    return index.view() if kept == slice(None) else index[kept]


class Pandas:
    """A column is a NumPy array or an extension array.

    Three of pandas' private names are used, as a Series for each column would cost more than its
    scan: `_values`, `_iter_column_arrays`, and the `_data` of a nullable array.
    """

    series_type, frame_type = pd.Series, pd.DataFrame

    def __init__(self, call: Call) -> None:
        self._call, given = call, call.dtype
        asked = pd.api.types.pandas_dtype(given) if isinstance(given, str) else given
        self._asked = asked if hasattr(asked, "numpy_dtype") else None  # nullable, or Arrow's
        self._matrices: dict[int, Gapped | None] = {}

    def require_aligned(self, tables: Sequence[Any], axis: int) -> None:
        first, call = tables[0], self._call
        for other in tables[1:]:
            if not all(map(pd.Index.equals, first.axes, other.axes)):
                raise ValueError("the inputs' indexes or columns differ; align them first")
        for name, marks in (("reset", call.reset), ("segments", call.segments)):
            if marks is not None and isinstance(marks, pd.Series | pd.DataFrame):
                along = [first.axes[axis]] if isinstance(marks, pd.Series) else first.axes
                if not all(map(pd.Index.equals, along, marks.axes)):
                    raise ValueError(f"{name} has another index than the input; align them first")
        labelled = isinstance(call.initial, pd.Series) and call.carry is None
        if labelled and not first.axes[-1 - axis].equals(call.initial.index):
            raise ValueError("initial must be labelled as the frame's other axis; reindex it first")
        refuse_extra_output(call, "the index")

    def codes(self, labels: Any) -> Array:
        codes: Array = labels.to_numpy() if _is_plain(labels.dtype) else pd.factorize(labels)[0]
        return codes

    def column(self, series: Any) -> Any:
        return series._values

    def columns(self, frame: Any) -> list[Any]:
        return list(frame._iter_column_arrays())

    def joined(self, columns: Sequence[Any]) -> Any:
        if isinstance(columns[0], np.ndarray):
            return np.concatenate(columns)
        return columns[0]._concat_same_type(columns)

    def read(self, column: Any) -> Gapped | None:
        if _is_plain(dtype := column.dtype):
            return _with_nan(np.asarray(column))
        if isinstance(dtype, pd.DatetimeTZDtype):
            return _with_nan(column.to_numpy(dtype.base))
        if isinstance(dtype, pd.ArrowDtype):
            return _from_arrow(column)
        if type(column) not in _NULLABLE.values():
            return None
        return column._data, mask if (mask := column.isna()).any() else None

    def matrix(self, frame: Any) -> Gapped | None:
        if id(frame) not in self._matrices:
            found = set(frame.dtypes.to_numpy())
            is_one = len(found) == 1 and _is_plain(*found) and self._asked is None
            self._matrices[id(frame)] = _with_nan(frame.to_numpy()) if is_one else None
        return self._matrices[id(frame)]

    def dtype(self, column: Any) -> Any:
        return self._call.dtype if self._asked is None else self._asked.numpy_dtype

    def _mask(self, values: Array, missing: Any) -> Array:
        missing = masked.gaps_in(self._call, values, missing)
        return np.zeros(len(values), bool) if missing is None else np.array(missing)

    def written(self, values: Array, missing: Any, like: Any) -> Any:
        """Where that family cannot hold the result, it is of one that can."""
        family, kind = like.dtype if self._asked is None else self._asked, values.dtype.kind
        if isinstance(family, pd.ArrowDtype) and kind != "c":
            return _to_arrow(values, self._mask(values, missing), family)
        nullable = not _is_plain(family) and family.kind != "M" and values.dtype != np.float16
        if kind == "f" and nullable:
            return _NULLABLE[kind](values, np.isnan(values))
        if kind in "biu" and (nullable or (missing is not None and missing.any())):
            return _NULLABLE[kind](values, self._mask(values, missing))
        if kind == "M" and isinstance(family, pd.DatetimeTZDtype):
            return pd.array(values).tz_localize("UTC").tz_convert(family.tz)
        return values

    def series(self, column: Any, like: Any, rows: slice) -> Any:
        series = pd.Series(column, _part(like.index, rows), name=like.name, copy=False)
        return _with_attrs(series, like)

    def frame(self, columns: Sequence[Any] | Array, like: Any, rows: slice, names: slice) -> Any:
        data = columns if isinstance(columns, np.ndarray) else dict(enumerate(columns))
        frame = pd.DataFrame(data, _part(like.index, rows), copy=False)
        frame.columns = _part(like.columns, names)
        return _with_attrs(frame, like)


run = functools.partial(tables.run, Pandas)
