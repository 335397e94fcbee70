"""Polars, where null is missing and NaN is a value."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from upsweep._calls.call import Call
from upsweep._calls.groups import Groups, codes_of, joint, named, of_array
from upsweep._calls.times import refuse_missing
from upsweep._containers import arrow, masked, tables
from upsweep._containers.columns import end_to_end
from upsweep._containers.masked import Gapped
from upsweep._core.dtypes import Array

_EXACT = (
    pl.Boolean,
    *(getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
)
_TIMES = pl.Date, pl.Datetime, pl.Duration
_METHODS = {"sum": "cum_sum", "product": "cum_prod"}


@functools.cache
def _numpy_dtype(dtype: Any) -> Any:
    return pl.Series(dtype=dtype).to_numpy().dtype


@functools.cache
def _null(dtype: Any) -> Any:
    return pl.Series([None], dtype=dtype)


@functools.cache
def _widened(method: str, dtype: Any) -> Any:
    return _numpy_dtype(getattr(pl.Series(dtype=dtype), method)().dtype)


class Polars:
    """A column is a Series."""

    series_type, frame_type = pl.Series, pl.DataFrame

    def __init__(self, call: Call) -> None:
        self._call = call

    def require_aligned(self, tables: Sequence[Any], axis: int) -> None:
        frames = [table for table in tables if isinstance(table, pl.DataFrame)]
        if any(frame.columns != frames[0].columns for frame in frames):
            raise ValueError("the frames' columns differ; select the same ones in both")
        reset = self._call.reset
        if frames and isinstance(reset, pl.DataFrame) and reset.columns != frames[0].columns:
            raise ValueError("reset has other columns than the input; select the same ones in both")
        if any(len(table) != len(tables[0]) for table in tables):
            raise ValueError(f"the inputs must have one length, not {list(map(len, tables))}")

    def codes(self, labels: Any) -> Array:
        codes: Array = labels.rle_id().to_numpy()
        return codes

    def labels(self, table: Any, axis: int) -> Any:
        return table.columns if axis else None

    def named(self, table: Any, name: Any) -> Any:
        return table[name] if isinstance(table, pl.DataFrame) and name in table.columns else None

    def without(self, frame: Any, names: Sequence[Any]) -> Any:
        return frame.drop(set(names), strict=False)

    def own_times(self, table: Any, axis: int) -> None:
        return None

    def numbered(self, column: Any) -> Any:
        rows = pl.Series(column.name, np.arange(len(column)))
        return rows.zip_with(column.is_not_null(), _null(rows.dtype))

    def taken(self, column: Any, rows: Any) -> Any:
        return column.gather(rows)

    def column(self, series: Any) -> Any:
        return series

    def columns(self, frame: Any) -> list[Any]:
        return list(frame.get_columns())

    def joined(self, columns: Sequence[Any]) -> Any:
        return pl.concat(columns, rechunk=True)

    def read(self, column: Any) -> Gapped | None:
        if not ((dtype := column.dtype).is_float() or dtype in (*_EXACT, *_TIMES)):
            return None
        if not column.has_nulls():
            return column.to_numpy(), None
        if dtype.is_numeric():
            return arrow.read(column.rechunk(), _numpy_dtype(dtype))
        filled = column if dtype in _TIMES else column.fill_null(False)
        return filled.to_numpy(), column.is_null().to_numpy()

    def matrix(self, frame: Any) -> None:
        return None

    def dtype(self, column: Any) -> Any:
        asked, widens = self._call.dtype, self._call.rules.widens
        if isinstance(asked, pl.DataType | type(pl.DataType)):
            return _numpy_dtype(asked)
        chooses = asked is None and self._call.out is None and column is not None
        if chooses and widens and column.dtype in _EXACT:
            return _widened(_METHODS[widens], column.dtype)
        return asked

    def written(self, values: Array, missing: Any, like: Any) -> Any:
        if values.dtype.kind == "c":
            raise TypeError("the result is complex, which Polars cannot hold; pass NumPy arrays")
        series = pl.Series(like.name, values)
        if values.dtype.kind == "M" and (zone := getattr(like.dtype, "time_zone", None)):
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        missing = None if values.dtype.kind in "mM" else masked.gaps_in(self._call, values, missing)
        if missing is None:
            return series
        return series.zip_with(pl.Series(~missing), _null(series.dtype))

    def split(self, values: Array, missing: Any, like: Any) -> list[Any]:
        joined, rows = self.written(*end_to_end(values, missing), like), len(values)
        return [joined.slice(i * rows, rows) for i in range(values.shape[1])]

    def series(self, column: Any, like: Any, rows: slice) -> Any:
        return column

    def frame(self, columns: Sequence[Any] | Array, like: Any, rows: slice, names: slice) -> Any:
        labels = like.columns[names]
        if "" in labels:  # the quicker way would give that column a name
            return pl.DataFrame(dict(zip(labels, columns, strict=True)))
        return pl.DataFrame(list(map(pl.Series.alias, columns, labels)))


run = functools.partial(tables.run, Polars)


def _codes(labels: Any) -> Array:
    if labels.dtype == pl.Struct:
        return codes_of(joint([*labels.struct.unnest(), labels.is_null()]))
    if labels.dtype in (pl.String, pl.Categorical, pl.Enum):
        if labels.dtype == pl.String:  # categories of its own, so that the global ones do not grow
            labels = labels.cast(pl.Categorical(pl.Categories.random()))
        labels = labels.to_physical().cast(pl.Int64).fill_null(-1)
    if not (labels.dtype.is_float() or labels.dtype in _EXACT):
        labels = labels.rank("dense").fill_null(0)
    if labels.dtype.is_float() or not labels.has_nulls():  # null and NaN are both missing
        return codes_of(of_array(labels.to_numpy()))
    values = labels.to_physical().fill_null(strategy="zero").to_numpy()
    return codes_of(joint([values, labels.is_null().to_numpy()]))


def _of_series(labels: Any) -> Groups:
    if labels.dtype == pl.Object:
        return joint([labels.to_list()])
    if labels.dtype in _TIMES:  # Python's would lose nanoseconds
        return of_array(labels.to_numpy())
    return Groups(_codes(labels), lambda rows: labels.gather(rows).to_list())


def groups(labels: Any) -> Groups:
    if isinstance(labels, pl.DataFrame):
        return joint(labels.get_columns())
    if not isinstance(labels, pl.Series):
        raise TypeError(f"by is a {type(labels).__name__}; collect it first")
    names = labels.struct.fields if labels.dtype == pl.Struct else [labels.name or None]
    return named(_of_series(labels), names)


def times(given: Any) -> Any:
    if isinstance(given, pl.Series) and given.has_nulls() and given.dtype not in _TIMES:
        raise refuse_missing(given.is_null().arg_max() or 0)
    if getattr(given, "dtype", None) == pl.Time:  # of day
        return given.to_physical().to_numpy().view("m8[ns]")
    return np.asarray(given)
