"""pandas' columns that Arrow backs. PyArrow is imported only once one is seen."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from upsweep import _locks
from upsweep._containers import arrow
from upsweep._containers.gapped import Gapped, mask_of
from upsweep._core.dtypes import Array


@functools.cache
def _pyarrow() -> Any:
    return _locks.imported("pyarrow")


def read(array: Any) -> Gapped | None:
    """Numbers in one chunk are read in place, with anything at all in their gaps."""
    types, chunks = _pyarrow().types, array.__arrow_array__()
    column, kind = (
        chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks(),
        chunks.type,
    )
    is_number = types.is_floating(kind) or types.is_integer(kind)
    others = types.is_boolean, types.is_timestamp, types.is_duration, types.is_date
    if not (is_number or any(is_kind(kind) for is_kind in others)):
        return None
    if not column.null_count:
        return column.to_numpy(zero_copy_only=False), None
    (validity, data), offset, length = column.buffers(), column.offset, len(column)
    if is_number:
        values = np.frombuffer(data, array.dtype.numpy_dtype, offset + length)[offset:]
    else:
        filled = column.fill_null(False) if types.is_boolean(kind) else column
        values = filled.to_numpy(zero_copy_only=False)
    return values, arrow.mask(validity, offset, length)


def written(values: Array, missing: Any, like: Any) -> Any:
    """A column of values with gaps. NaT is missing too, and datetimes take the dtype `like`."""
    pa = _pyarrow()
    missing = np.isnan(values) if values.dtype.kind in "mM" else mask_of(values, missing)
    if values.dtype.kind in "iuf":
        validity = None if missing is None else pa.py_buffer(arrow.validity(missing))
        buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
        column = pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    else:
        column = pa.array(values, mask=missing)
    return pd.arrays.ArrowExtensionArray(
        column.cast(like.pyarrow_dtype) if values.dtype.kind == "M" else column
    )
