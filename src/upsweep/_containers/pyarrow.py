"""Bare PyArrow arrays and tables. They are read as NumPy reads them, which would lose any null."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from upsweep._calls import dispatch
from upsweep._calls.call import Call, Outcome

_TABLES = pa.RecordBatch, pa.Table


def _count_nulls(x: Any) -> int:
    columns = x.columns if isinstance(x, _TABLES) else [x]
    return sum(pc.sum(pc.is_null(column), min_count=0).as_py() for column in columns)


def _unwrapped(name: str, x: Any) -> Any:
    if name == "out":
        raise TypeError("out cannot be a PyArrow array, which is immutable; use the result instead")
    values = np.asarray(x)
    if not (nulls := _count_nulls(x)):
        return values
    if name != "segments" or isinstance(x, _TABLES):
        container = "DataFrame" if isinstance(x, _TABLES) else "Series"
        raise ValueError(
            f"{name} is a PyArrow {type(x).__name__} with nulls ({nulls}), which an array cannot "
            f"hold; fill them, or pass a {container}, from polars.from_arrow(x) or "
            "x.to_pandas(types_mapper=pandas.ArrowDtype)"
        )
    is_rounded = values.dtype.kind == "f" and not pa.types.is_floating(x.type)
    return x.to_pylist() if is_rounded else values


def run(call: Call) -> Outcome:
    return dispatch.run(call.mapped((pa.Array, pa.ChunkedArray, *_TABLES), _unwrapped))
