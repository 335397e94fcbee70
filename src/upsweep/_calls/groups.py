"""From labels in any container to groups: an integer for each row, equal where its labels are."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from upsweep._calls import dispatch
from upsweep._calls.checks import converted
from upsweep._calls.times import of_object
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64
from upsweep._run.indexed.codes import coded, comparable

KeyNames = tuple[str | None, ...]  # for each key, that of its column if it has one


class Groups:
    """The groups of some rows. It can be passed as `by` with any data that has those rows."""

    def __init__(
        self,
        codes: Array,
        labels_at: Callable[[Array], Sequence[Any]],
        names: KeyNames = (None,),
        index: Any = None,  # pandas', which must be that of any other key
    ) -> None:
        self._codes, self._labels_at, self._names, self._index = codes, labels_at, names, index

    def __repr__(self) -> str:
        return f"<the groups of {len(self._codes)} rows>"


class Listed:
    """The labels of rows, from a sequence that has one for each code. A code of -1 is missing."""

    def __init__(self, codes: Array, distinct: Any) -> None:
        self._codes, self._distinct = codes, distinct

    def __call__(self, rows: Array) -> list[Any]:
        return [None if code < 0 else self._distinct[code] for code in self._codes[rows].tolist()]


def codes_of(groups: Groups) -> Array:
    return groups._codes


def names_of(groups: Groups) -> KeyNames:
    return groups._names


def named(groups: Groups, names: Iterable[Any], index: Any = None) -> Groups:
    """The same groups, with the names that a container has for their keys."""
    texts = tuple([None if name is None else str(name) for name in names]) or (None,)
    return Groups(groups._codes, groups._labels_at, texts, index)


def _plain(label: Any) -> Any:
    """What equals the same label from any other container, and pickles without that."""
    if isinstance(label, tuple | list | dict):
        return tuple(map(_plain, label.values() if isinstance(label, dict) else label))
    if isinstance(label := of_object(comparable(label)), np.datetime64 | np.timedelta64):
        exact = label.astype(f"{label.dtype.kind}8[us]")
        label = exact if exact == label else label.astype(f"{label.dtype.kind}8[ns]")
        return label.item() if exact == label else str(label)
    return comparable(label.item()) if isinstance(label, np.generic) else label


def labels_at(groups: Groups, rows: Array) -> list[Any]:
    return list(map(_plain, groups._labels_at(rows)))


def of_array(labels: Array) -> Groups:
    if labels.ndim != 1:
        raise ValueError(
            f"by has shape {labels.shape}; it needs one label for each item along the axis, "
            "or a tuple of such arrays for several keys"
        )
    serves_as_it_is = labels.dtype.kind == "i" and labels.dtype.isnative
    codes = (
        labels if serves_as_it_is else coded([labels]).values if len(labels) else np.empty(0, I64)
    )
    return Groups(codes, lambda rows: list(labels[rows]), labels.dtype.names or (None,))


def _of_key(key: Any) -> Groups:
    if isinstance(key, Groups):
        return key
    if isinstance(key, str):
        raise ValueError(f"by is the name {key!r}, but the input has no columns; pass the labels")
    if isinstance(key, list | tuple):  # NumPy would make some different labels equal
        return of_array(np.fromiter(key, object, len(key)))
    if reader := dispatch.reader(key, "groups"):
        found: Groups = reader(key)
        return found
    return of_array(converted(dispatch.constant(key, "by"), "by"))


def keys_in(by: Any) -> tuple[Any, ...]:
    """Each of the keys. A tuple of lone values is one key's labels."""
    if not isinstance(by, tuple):
        return (by,)
    is_array = (
        isinstance(x, Groups) or (hasattr(x, "__len__") and not isinstance(x, str | bytes | tuple))
        for x in by
    )
    return by if any(is_array) else (list(by),)


def joint(keys: Sequence[Any]) -> Groups:
    """The groups of rows that agree in every key."""
    if not keys:
        raise ValueError("by has no keys; pass at least one, or leave it out")
    first, *others = each = list(map(_of_key, keys))
    if len({len(x._codes) for x in each}) > 1:
        raise ValueError(
            f"the keys in by must have one length, not {[len(x._codes) for x in each]}"
        )
    indexes = [x._index for x in each if x._index is not None]
    if not all(indexes[0].equals(other) for other in indexes[1:]):
        raise ValueError("the keys in by have different indexes; align them first")
    if not others or not len(first._codes):
        return first
    codes = coded(x._codes for x in each).values

    def labels(rows: Array) -> list[Any]:
        return list(zip(*(x._labels_at(rows) for x in each), strict=True))

    return Groups(codes, labels, tuple(None if x._names[1:] else x._names[0] for x in each))


def distinct(groups: Groups) -> tuple[Array, Array]:
    """Codes from 0 with none left out, in the order of their first rows; and those rows."""
    if not len(groups._codes):
        return np.empty(0, I64), np.empty(0, I64)
    codes = coded([groups._codes])
    firsts, values = codes.last_rows(reverse=True), codes.from_zero()
    rows = np.sort(firsts[firsts >= 0])
    renamed = np.empty(codes.count, np.min_scalar_type(-codes.count))
    renamed[values[rows]] = np.arange(len(rows))
    return renamed[values], rows


def settled(groups: Groups) -> Groups:
    """The same groups with narrow codes, and no hold on the arrays that they came from."""
    codes, rows = distinct(groups)
    return Groups(codes, Listed(codes, groups._labels_at(rows)), groups._names)
