"""Every use of Polars' private names. Each has a public way that costs more than a short scan."""

from typing import Any

import numpy as np
import polars as pl
from polars._plr import PyDataFrame, PySeries

from upsweep._core.dtypes import Array

_CONSTRUCTORS = {
    np.dtype(bool): PySeries.new_bool,
    **{np.dtype(f"f{size}"): getattr(PySeries, f"new_f{8 * size}") for size in (4, 8)},
    **{
        np.dtype(f"{kind}{size}"): getattr(PySeries, f"new_{kind}{8 * size}")
        for kind in "iu"
        for size in (1, 2, 4, 8)
    },
}


def series_of(name: str, values: Array, nan_to_null: bool = False) -> Any:
    """A Series of a new vector's values, with none of the constructor's checks."""
    if (new := _CONSTRUCTORS.get(values.dtype)) is None:
        return pl.Series(name, values, nan_to_null=nan_to_null)
    return pl.Series._from_pyseries(new(name, np.ascontiguousarray(values), nan_to_null))


def frame_of(columns: dict[str, Any]) -> Any:
    """A frame of those very Series, which are renamed in place."""
    for name, column in columns.items():
        column._s.rename(name)
    return pl.DataFrame._from_pydf(PyDataFrame([column._s for column in columns.values()]))


def gathered(series: Any, rows: Array) -> Any:
    """Its items at those rows, with no query made."""
    indexes = series_of("", rows).cast(pl.get_index_type())
    return pl.Series._from_pyseries(series._s.gather_with_series(indexes._s))
