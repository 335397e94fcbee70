"""What pandas and Polars each provide, and reading their columns as NumPy arrays."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from upsweep._calls.call import Call, Outcome, members, replaced
from upsweep._containers import gapped
from upsweep._containers.gapped import Gapped
from upsweep._containers.labels import like_inputs
from upsweep._core.dtypes import KIND_NAMES, Array
from upsweep._core.expr import DType

ALL = slice(None)


class Library(Protocol):
    """pandas or Polars, for calls that ask for one `dtype`.

    A column is the library's own 1-D array, with a `dtype` and slices.
    """

    series_type: type[Any]
    frame_type: type[Any]
    nan_is_missing: bool  # in a result

    def require_aligned(self, call: Call, tables: Sequence[Any], axis: int) -> None: ...

    def codes(self, labels: Any) -> Array:
        """Numbers that are equal where neighbouring labels are."""

    def labels(self, table: Any, axis: int) -> Any:
        """Those along one axis, as a sequence, or None if it has none."""

    def find(self, table: Any, name: Any) -> Any:
        """The column or the level of the index that has that name, or else None."""

    def without(self, frame: Any, names: Sequence[Any]) -> Any:
        """The frame less any columns of those names."""

    def own_times(self, table: Any, axis: int) -> Any:
        """The labels along one axis if they are times, or else None."""

    def bare_times(self, table: Any) -> Array | None:
        """The labels of its rows, if they are datetimes."""

    def bare(self, option: str, series: Any, like: Any) -> Any:
        """`by` or `times` as an array; or as it is, if the road would refuse or convert it."""

    def copied(self, column: Any) -> Any: ...

    def is_immutable(self, column: Any) -> bool:
        """Whether its memory is never written, so that a copy of it costs nothing."""

    def filled(self, column: Any) -> Any:
        """A column that cannot be scanned, with the last value in each gap; or else None."""

    def numbered(self, column: Any) -> Any:
        """A column with the number of each row, missing where this one is."""

    def taken(self, column: Any, rows: Any) -> Any:
        """The items at the rows in such a column."""

    def column(self, series: Any) -> Any: ...

    def columns(self, frame: Any) -> list[Any]: ...

    def joined(self, columns: Sequence[Any]) -> Any:
        """Columns of one dtype, end to end."""

    def read(self, column: Any) -> Gapped | None:
        """The column's values and gaps, or None if its dtype cannot be scanned."""

    def is_matrix(self, frame: Any) -> bool:
        """Whether its columns have one of NumPy's dtypes, and so will the result's."""

    def matrix(self, frame: Any) -> Gapped:
        """The values and gaps of such a frame."""

    def dtype(self, call: Call, read: DType | None) -> Any:
        """The dtype to compute in, or None for NumPy's choice. Across columns, none is `read`."""

    def written(self, values: Array, missing: Any, like: Any) -> Any:
        """A column of the same family as `like`. `missing` is as `gapped.gaps_of` gives it."""

    def split(self, values: Array, missing: Any, like: Any) -> list[Any]:
        """The same for each column of a matrix."""

    def series(self, column: Any, like: Any, rows: slice) -> Any: ...

    def frame(self, columns: Sequence[Any] | Array, like: Any, rows: slice, names: slice) -> Any:
        """A frame from its columns, or from a matrix if `like` is one."""


def is_plain(dtype: Any) -> bool:
    """Whether it is one of NumPy's dtypes, and can be scanned."""
    return isinstance(dtype, np.dtype) and dtype.kind in KIND_NAMES


def end_to_end(values: Array, missing: Any) -> Gapped:
    return replaced((values, missing), np.ndarray, lambda x: x.T.reshape(-1))  # type: ignore[no-any-return]


def by_column(values: Array, missing: Any) -> Iterator[Gapped]:
    gaps = missing.T if isinstance(missing, np.ndarray) else itertools.repeat(missing)
    return zip(values.T, gaps, strict=False)


def read_column(library: Library, column: Any, name: Any) -> Gapped:
    if (found := library.read(column)) is None:
        subject = "the Series" if name in (None, "") else f"column {name!r}"
        raise TypeError(
            f"{subject} has dtype {column.dtype}, which cannot be scanned; "
            "leave it out, or convert it to numbers"
        )
    return found


def read_series(library: Library, series: Any) -> Gapped:
    return read_column(library, library.column(series), series.name)


def read_block(library: Library, columns: Sequence[Any], name: Any) -> Gapped:
    """Columns of one dtype as a matrix. One alone is read in place."""
    parts = read_column(library, library.joined(columns) if columns[1:] else columns[0], name)
    shape = len(columns), len(columns[0])
    return replaced(parts, np.ndarray, lambda x: x.reshape(shape).T)  # type: ignore[no-any-return]


def read_matrix(library: Library, frame: Any) -> Gapped:
    """A frame in its columns' common dtype."""
    if library.is_matrix(frame):
        return library.matrix(frame)
    parts = [
        read_column(library, *pair)
        for pair in zip(library.columns(frame), frame.columns, strict=True)
    ]
    if not parts:
        return np.empty(frame.shape), None
    if len({x.dtype.kind if x.dtype.kind in "mM" else None for x, _ in parts}) > 1:
        raise TypeError("the columns hold times beside other types, and cannot be scanned together")
    values, masks = np.stack([x for x, _ in parts]).T, [gapped.mask_of(*part) for part in parts]
    if not any(map(np.any, masks)):
        return values, None
    return values, np.stack([np.zeros(len(frame), bool) if x is None else x for x in masks]).T


def dtype_of(table: Any, call: Call, items: list[Gapped]) -> DType:
    """That in which one of the call's items was read."""
    values = items[list(map(id, call.items)).index(id(table))][0]
    dtype: DType = values.dtype
    return dtype


def scanned_values(call: Call, items: list[Gapped], **options: Any) -> Outcome:
    """The outcome of a call on a table's values, which must fit a table again."""
    outcome = gapped.scanned(call, items, **options)
    if max(map(np.ndim, members(outcome.value))) > max(np.ndim(values) for values, _ in items):
        raise ValueError(
            "a Series or a frame holds scalars, but the outputs are arrays; give an output that "
            "returns scalars, or scan the bare values"
        )
    return outcome


def wrapped(call: Call, outcome: Outcome, like: Any, wrap: Callable[[Any, Any], Any]) -> Outcome:
    value = outcome.value if call.out is not None else like_inputs(outcome.value, call, like, wrap)
    return outcome._replace(value=value, missing=None)
