"""Filling columns that cannot be scanned, such as text: their rows' numbers are scanned instead."""

from collections.abc import Callable
from typing import Any

import numpy as np

from upsweep._calls.call import Call, Outcome
from upsweep._containers.columns import ALL, Library
from upsweep._core import dtypes
from upsweep._core.dtypes import Array


def only_fills(call: Call) -> bool:
    """Whether it changes nothing but gaps and NaN, and has no index whose values need a check."""
    return call.rules.selects and call.by is call.times is None and not call.has_resets


def is_full(values: Array, missing: Any) -> bool:
    """Whether there is nothing to fill. The least of some values is NaN if any is."""
    may_have_nan = dtypes.holds_nan(values.dtype) and values.size
    return missing is None and not (may_have_nan and np.isnan(values.min()))


def run(library: Library, call: Call, scan: Callable[[Call], Outcome]) -> Outcome:
    """For a call on one table, down its rows, each of whose outputs is one of its items."""
    table, is_frame = call.x, isinstance(call.x, library.frame_type)

    def columns_of(x: Any) -> list[Any]:
        return library.columns(x) if is_frame else [library.column(x)]

    def like_table(columns: list[Any]) -> Any:
        return (
            library.frame(columns, table, ALL, ALL)
            if is_frame
            else library.series(columns[0], table, ALL)
        )

    columns = columns_of(table)
    samples = {column.dtype: column for column in columns}
    unread = [dtype for dtype, column in samples.items() if library.read(column[:0]) is None]
    others = {i: x for i, x in enumerate(columns) if x.dtype in unread} if unread else {}
    if not others:
        return scan(call)
    for i, column in others.items():
        columns[i] = library.numbered(column)
    columns = columns_of(scan(call._replace(x=like_table(columns))).value)
    for i, column in others.items():
        columns[i] = library.taken(column, columns[i])
    return Outcome(like_table(columns))
