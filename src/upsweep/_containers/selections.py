"""Filling columns that cannot be scanned, such as text: their rows' numbers are scanned instead."""

from collections.abc import Callable
from typing import Any

from upsweep._calls.call import Call, Outcome
from upsweep._containers.columns import Library

_ALL = slice(None)


def run(library: Library, call: Call, scan: Callable[[Call], Outcome]) -> Outcome:
    """For a call on one table, down its rows, each of whose outputs is one of its items."""
    table, is_frame = call.x, isinstance(call.x, library.frame_type)

    def columns_of(x: Any) -> list[Any]:
        return library.columns(x) if is_frame else [library.column(x)]

    def like_table(columns: list[Any]) -> Any:
        return (
            library.frame(columns, table, _ALL, _ALL)
            if is_frame
            else library.series(columns[0], table, _ALL)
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
