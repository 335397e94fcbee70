"""Every use of pandas' private names. Each has a public way that costs more than a short scan."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.internals.managers import create_block_manager_from_column_arrays

from upsweep._core.dtypes import Array


def columns_of(frame: Any) -> list[Any]:
    """Its arrays, with no Series made for each."""
    return list(frame._iter_column_arrays())


def numpy_dtype_of(frame: Any) -> Any:
    """That of all its columns, or else None. `dtypes` would make a Series."""
    dtypes = (block.dtype for block in frame._mgr.blocks)
    first = next(dtypes, None)
    return first if isinstance(first, np.dtype) and all(x == first for x in dtypes) else None


def array_of(series: Any) -> Any:
    """Its NumPy array of numbers or objects, or else its extension array."""
    return series._values


def joined(arrays: Sequence[Any]) -> Any:
    """Extension arrays of one dtype, end to end."""
    return arrays[0]._concat_same_type(arrays)


def filled(array: Any) -> Any:
    """A copy of an extension array, with the last value in each gap."""
    return array._pad_or_backfill(method="pad")


def values_of(nullable: Any) -> Array:
    """Its numbers, with no copy, and so with anything at all in its gaps."""
    values: Array = nullable._data
    return values


def mask_of(nullable: Any) -> Array:
    """Where it is missing, with no copy."""
    mask: Array = nullable._mask
    return mask


def rows_of(nullable: Any, shape: Iterable[int]) -> Iterator[Any]:
    """Views of it, as the rows of a matrix of that shape."""
    parts = (x.reshape(shape) for x in (nullable._data, nullable._mask))
    return map(nullable._simple_new, *parts)


def series_like(like: Any, column: Any, index: Any) -> Any:
    """A Series with that one's name, and none of the constructor's checks."""
    series = pd.Series._from_mgr(like._mgr.from_array(column, index), axes=[index])
    object.__setattr__(series, "_name", like._name)
    return series


def frame_of(arrays: Sequence[Any], labels: Any, index: Any) -> Any:
    """A frame of those very arrays, with none of the constructor's checks."""
    blocks = create_block_manager_from_column_arrays(
        list(arrays), [labels, index], consolidate=False, refs=[None] * len(arrays)
    )
    return pd.DataFrame._from_mgr(blocks, axes=blocks.axes)
