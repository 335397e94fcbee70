"""Checks on what callers pass. Each error names the argument and says what to do.

A number may be a `Symbol`, and then so is what comes back.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from numbers import Number
from typing import Any

import numpy as np

from upsweep._calls import dispatch
from upsweep._core import dtypes, symbols
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType, Shape
from upsweep._core.symbols import Symbol, example_of

# What no adapter has taken. Converting one would drop its mask, index or device in silence.
_TAKEN_INSTEAD = {
    "numpy.ma.": "its data",
    "cupy.": "a NumPy array",
    "dask.": "a Dask array, from to_dask_array(lengths=True)",
    "pandas.": "a Series or a DataFrame",
    "polars.": "a Series, a DataFrame or an expression",
    "xarray.": "a DataArray or a Dataset",
}


def converted(value: Any, argument: str) -> Array:
    """`np.asarray` of the value, with an error that names the cause if NumPy cannot read it."""
    array = np.asarray(value)
    if array.dtype != object or array.ndim or array[()] is not value or isinstance(value, Number):
        return array
    if hasattr(value, "toarray"):
        what, remedy = f"a sparse {type(value).__name__}", f"pass {argument}.toarray()"
    elif isinstance(value, Iterable):
        values = f"{argument}.values()" if isinstance(value, Mapping) else argument
        what, remedy = f"a {type(value).__name__}", f"pass list({values})"
    else:
        what = "None" if value is None else f"a {type(value).__name__}"
        remedy = "pass a number, or one of NumPy's scalars or arrays"
    raise TypeError(f"{argument} is {what}, which is not an array; {remedy}")


def as_array(value: Any, argument: str) -> Array:
    """A value that no adapter has taken, as a NumPy array that a back end can scan."""
    if type(value) not in (np.ndarray, list, int, float):
        for base, prefix in itertools.product(type(value).__mro__, _TAKEN_INSTEAD):
            if f"{base.__module__}.".startswith(prefix):
                raise TypeError(
                    f"{argument} is a {type(value).__name__}, which cannot be scanned here; "
                    f"pass {_TAKEN_INSTEAD[prefix]}"
                )
    array = converted(value, argument)
    dtypes.require_supported(array.dtype, argument)
    return array


def as_dtype(dtype: Any) -> DType:
    of_pytorch = type(dtype).__module__ == "torch"
    converted: DType = np.dtype(str(dtype).removeprefix("torch.") if of_pytorch else dtype)
    dtypes.require_supported(converted, "dtype")
    return dtypes.native(converted)


def as_number(value: Any, dtype: DType, argument: str) -> Any:
    """What a job takes for a `Number` of that dtype."""
    if type(value) is Symbol:
        if (stored := value.stored_as(dtype)) is not None:
            return stored
        value.sheet.fix(value)
    return dtypes.exactly(example_of(value), dtype, argument)


def _scalar(value: Any, argument: str) -> Any:
    if type(value) is Symbol:
        return value.item()
    value = dispatch.constant(value, argument)
    value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
    if isinstance(value, np.timedelta64 | timedelta):  # NumPy's would pass for an integer
        raise TypeError(f"{argument} is the duration {value}, but must be a plain number")
    return value


def as_integer(value: Any, argument: str, least: int | None = None) -> int:
    if type(value) is not int:
        example = example_of(value := _scalar(value, argument))
        if isinstance(example, bool | np.bool_) or not isinstance(example, int | np.integer):
            raise TypeError(f"{argument} must be an integer, not {value!r}")
    if least is not None and value < least:
        raise ValueError(f"{argument} must be at least {least}, not {value}")
    integer: int = value if type(value) is Symbol else operator.index(value)  # type: ignore[assignment]
    return integer


def as_real(value: Any, argument: str) -> float:
    example = example_of(value := _scalar(value, argument))
    if isinstance(example, bool) or not isinstance(example, int | float | np.integer | np.floating):
        raise TypeError(f"{argument} must be a number, not {value!r}")
    if isinstance(example, int) and example.bit_length() > 1023:
        raise ValueError(f"{argument} is too large for a float")
    real: float = symbols.as_float(value) if type(value) is Symbol else float(value)
    if not abs(real) < math.inf:
        raise ValueError(f"{argument} must be finite, not {value}")
    return real


def as_flag(value: Any, argument: str) -> bool:
    if type(value) is bool:
        return value
    example = example_of(value := _scalar(value, argument))
    if not isinstance(example, int | float | np.bool_ | np.number) or value not in (0, 1):
        raise TypeError(f"{argument} must be True or False, not {value!r}")
    return bool(value)


def as_axis(axis: Any, rank: int, item_ranks: Sequence[int] = (0,)) -> int:
    """An index among the `rank` axes that come before those of each member of the item."""
    if axis is None:
        if rank > 1:
            raise ValueError(f"the input has {rank} axes to scan along; choose one with axis=")
        return 0
    index, item_ndim = operator.index(as_integer(axis, "axis")), max(item_ranks)
    if index < 0 and min(item_ranks) != item_ndim:
        raise ValueError(
            f"axis {axis} is a different one in each array of xs, as item_ndim differs; "
            "count it from the first"
        )
    ndim = rank + item_ndim
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim)
    if (index := index % ndim) >= rank:
        raise np.exceptions.AxisError(
            f"axis {axis} lies within the item, which item_ndim makes the last {item_ndim} axes"
        )
    return index


def require_vector(argument: str, found: Shape, length: int) -> None:
    if found != (length,):
        entry = "time" if argument == "times" else "label"
        raise ValueError(
            f"{argument} has shape {found}; it needs one {entry} for each item along the axis, "
            f"shape ({length},)"
        )
