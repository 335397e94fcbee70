"""Polars, where null is missing and NaN is a value."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from upsweep._calls.call import NAN, Call
from upsweep._calls.groups import Groups, codes_of, joint, named, of_array
from upsweep._calls.times import refuse_missing
from upsweep._containers import arrow, quick, tables
from upsweep._containers.columns import end_to_end, read_series
from upsweep._containers.gapped import Gapped
from upsweep._containers.polars import private
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, DType
from upsweep._run.indexed import native
from upsweep._run.keys import unchanging
from upsweep._run.workspace import ON_HOST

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
def _can_scan(kind: Any) -> bool:
    """By a dtype's class, which is far quicker to look up than a dtype is to compare."""
    return bool(kind.is_float() or kind in (*_EXACT, *_TIMES))


@functools.cache
def _null(dtype: DType) -> Any:
    return pl.Series(np.empty(0, dtype)).clear(1)


@functools.cache
def _widened(method: str, dtype: DType) -> Any:
    return _numpy_dtype(getattr(_null(dtype), method)().dtype)


@unchanging
class Polars:
    """A column is a Series."""

    series_type, frame_type, nan_is_missing = pl.Series, pl.DataFrame, False

    def __init__(self, dtype: Any) -> None:
        is_own = isinstance(dtype, pl.DataType | type(pl.DataType))
        self._asked = _numpy_dtype(dtype) if is_own else dtype

    def require_aligned(self, call: Call, tables: Sequence[Any], axis: int) -> None:
        frames = [table for table in tables if isinstance(table, pl.DataFrame)]
        if any(frame.columns != frames[0].columns for frame in frames):
            raise ValueError("the frames' columns differ; select the same ones in both")
        reset = call.reset
        if frames and isinstance(reset, pl.DataFrame) and reset.columns != frames[0].columns:
            raise ValueError("reset has other columns than the input; select the same ones in both")
        if any(len(table) != len(tables[0]) for table in tables):
            raise ValueError(f"the inputs must have one length, not {list(map(len, tables))}")

    def codes(self, labels: Any) -> Array:
        codes: Array = labels.rle_id().to_numpy()
        return codes

    def labels(self, table: Any, axis: int) -> Any:
        return table.columns if axis else None

    def find(self, table: Any, name: Any) -> Any:
        return table[name] if isinstance(table, pl.DataFrame) and name in table.columns else None

    def without(self, frame: Any, names: Sequence[Any]) -> Any:
        return frame.drop(set(names), strict=False)

    def own_times(self, table: Any, axis: int) -> None:
        return None

    def bare_times(self, table: Any) -> None:
        return None

    def bare(self, option: str, series: Any, like: Any) -> Any:
        if _can_scan(series.dtype.base_type()) and not series.has_nulls():
            return series.to_numpy()
        return codes_of(groups(series)) if option == "by" else series

    def copied(self, column: Any) -> Any:
        return column.clone()

    def is_immutable(self, column: Any) -> bool:
        return True

    def filled(self, column: Any) -> Any:
        return column.forward_fill() if column.has_nulls() else column.clone()

    def numbered(self, column: Any) -> Any:
        rows = pl.Series(column.name, np.arange(len(column), dtype=I64))
        return rows.zip_with(column.is_not_null(), _null(I64))

    def taken(self, column: Any, rows: Any) -> Any:
        return column.gather(rows)

    def column(self, series: Any) -> Any:
        return series

    def columns(self, frame: Any) -> list[Any]:
        return list(frame.get_columns())

    def joined(self, columns: Sequence[Any]) -> Any:
        return pl.concat(columns, rechunk=True)

    def read(self, column: Any) -> Gapped | None:
        if not _can_scan((dtype := column.dtype).base_type()):
            return None
        if not column.has_nulls():
            return column.to_numpy(), None
        if dtype.is_numeric():
            return arrow.read(column.rechunk(), _numpy_dtype(dtype.base_type()))
        if dtype in (pl.Datetime, pl.Duration):
            return arrow.read(column.rechunk(), _numpy_dtype(dtype))
        filled = column if dtype in _TIMES else column.fill_null(False)
        return filled.to_numpy(), column.is_null().to_numpy()

    def is_matrix(self, frame: Any) -> bool:
        return False

    def matrix(self, frame: Any) -> Gapped:
        raise TypeError("a Polars frame has its columns apart")

    def dtype(self, call: Call, read: DType | None) -> Any:
        chooses = self._asked is None and call.out is None
        if chooses and call.rules.widens and read is not None and read.kind in "biu":
            return _widened(_METHODS[call.rules.widens], read)
        return self._asked

    def written(self, values: Array, missing: Any, like: Any) -> Any:
        if (kind := values.dtype.kind) == "c":
            raise TypeError("the result is complex, which Polars cannot hold; pass NumPy arrays")
        if kind in "mM":  # the constructor would look for NaT far more slowly
            numbers = self.written(values.view(I64), np.isnat(values), like)
            dtype, zone = _null(values.dtype).dtype, getattr(like.dtype, "time_zone", None)
            return numbers.cast(
                pl.Datetime(dtype.time_unit, zone) if zone and dtype == pl.Datetime else dtype
            )
        series = private.series_of(like.name, values, missing is NAN)
        if missing is None or missing is NAN:
            return series
        return series.zip_with(private.series_of("", ~missing), _null(values.dtype))

    def split(self, values: Array, missing: Any, like: Any) -> list[Any]:
        joined, (rows, count) = self.written(*end_to_end(values, missing), like), values.shape
        return [joined.slice(i * rows, rows) for i in range(count)] if count > 1 else [joined]

    def series(self, column: Any, like: Any, rows: slice) -> Any:
        return column

    def frame(self, columns: Sequence[Any] | Array, like: Any, rows: slice, names: slice) -> Any:
        return private.frame_of(dict(zip(like.columns[names], columns, strict=True)))


_READER = Polars(None)
run, quickly = functools.partial(tables.run, Polars), functools.partial(quick.quickly, _READER)


def _of_text(labels: Any) -> Array:
    """Hashing text takes a tenth of the time of encoding it, and comparing proves the hashes."""
    words = labels.to_frame().hash_rows().to_numpy()  # a Series' own method would make a query
    hashes, count = native.hashed(ON_HOST, words.view(I64))
    rows = np.empty(count, np.min_scalar_type(len(hashes)))  # one of each hash
    places = hashes.astype(np.intp)  # NumPy would convert them twice, and slowly
    rows[places] = np.arange(len(hashes), dtype=rows.dtype)
    if labels.equals(private.gathered(labels, rows.take(places))):
        return hashes
    ranks: Array = labels.rank("dense").fill_null(0).to_numpy()
    return ranks


def _codes(labels: Any) -> Array:
    if labels.dtype == pl.Struct:
        return codes_of(joint([*labels.struct.unnest(), labels.is_null()]))
    if labels.dtype == pl.String and len(labels):
        return _of_text(labels)
    if labels.dtype in (pl.Categorical, pl.Enum):
        labels = labels.to_physical()
    if not (labels.dtype.is_float() or labels.dtype in _EXACT):
        labels = labels.rank("dense")
    if labels.dtype.is_float():  # null and NaN are both missing
        return codes_of(of_array(labels.to_numpy()))
    values, missing = read_series(_READER, labels)
    return codes_of(joint([values] if missing is None else [values * ~missing, missing]))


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
    return given.to_numpy() if isinstance(given, pl.Series) else np.asarray(given)
