"""From times in any container to plain numbers."""

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from upsweep._calls import dispatch, durations
from upsweep._calls.checks import converted
from upsweep._core import dtypes
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I64, U64, DType
from upsweep._run.indexed.codes import is_missing

_ZONED = "zoned"  # in a dtype's metadata, so that a stream can tell what its container knew


def of_object(time: Any) -> Any:
    """A time as NumPy's, in UTC if it has a zone. What is missing is None, and all else stays."""
    if is_missing(time):
        return None
    if hasattr(time, "to_numpy"):  # pandas', which is then in UTC
        return time.to_numpy()
    if isinstance(time, datetime) and (offset := time.utcoffset()) is not None:
        time = time.replace(tzinfo=None) - offset
    if isinstance(time, date | timedelta):
        return np.datetime64(time) if isinstance(time, date) else np.timedelta64(time)
    return time


def refuse_missing(position: int) -> ValueError:
    return ValueError(f"times is missing at position {position}; drop or fill that row")


def _of_objects(given: list[Any]) -> Array:
    times = list(map(of_object, given))
    if missing := [position for position, time in enumerate(times) if time is None]:
        raise refuse_missing(missing[0])
    if len({x.utcoffset() is None for x in given if isinstance(x, datetime)}) > 1:
        raise ValueError("times holds datetimes with a zone and others without; give all one")
    return np.array(times)


def _has_zone(value: Any) -> bool | None:
    """That of the first time, if it is one of Python's, as those of pandas and Polars are."""
    if hasattr(value, "to_pylist"):  # PyArrow's
        value = value[:1].to_pylist()
    is_vector = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1
    first = (
        next(iter(value.head(1) if hasattr(value, "head") else value[:1]), None)
        if is_vector
        else None
    )
    return first.utcoffset() is not None if isinstance(first, datetime) and first == first else None


def as_times(value: Any) -> Array:
    """Numbers, datetime64 or timedelta64. Times in a zone become those of UTC."""
    if isinstance(value, str):
        raise ValueError(
            f"times is the name {value!r}, but the input has no columns; pass the times"
        )
    if reader := dispatch.reader(value, "times"):
        value = reader(value)
    times = converted(dispatch.constant(value, "times"), "times")
    times = _of_objects(times.tolist()) if times.dtype == object and times.ndim == 1 else times
    is_in_months = times.dtype.kind == "M" and durations.tick_of(times.dtype) is None
    return times.astype("M8[D]" if is_in_months else dtypes.native(times.dtype), copy=False)


def noting_zone(value: Any) -> Array:
    """The same for a stream, which must know whether each chunk's times came with a zone."""
    times = as_times(value)
    if times.dtype.kind != "M" or (zoned := _has_zone(value)) is None:
        return times
    noted: Array = times.view(np.dtype(times.dtype.str, metadata={_ZONED: zoned}))
    return noted


def had_zone(times: Array) -> bool | None:
    """Whether the times from `noting_zone` came with a zone, or None if they were NumPy's."""
    try:
        zoned: bool | None = (times.dtype.metadata or {}).get(_ZONED)
    except TypeError:  # NumPy 2.1 cannot show the empty metadata of times that were unpickled
        return None
    return zoned


def require_times(dtype: DType) -> None:
    if dtypes.kind(dtype) not in "iufmM":
        raise TypeError(
            f"times has dtype {dtype}; it must hold datetimes, timedeltas or real numbers"
        )
    if dtype.kind in "mM" and durations.tick_of(dtype) is None:
        raise ValueError(f"times has dtype {dtype}, whose unit has no one length; give it in days")


def as_numbers(times: Any) -> Any:
    """An array of times as int64 or float64, with NaT as the least integer."""
    if times.dtype.kind in "mM":
        return times.view(I64) if times.dtype.isnative else times.astype(I64)
    if times.dtype == U64 and isinstance(times, np.ndarray) and (times >= 2**63).any():
        raise ValueError("times holds integers from 2**63 on; subtract the first from all")
    return times.astype(F64 if dtypes.kind(times.dtype) == "f" else I64, copy=False)
