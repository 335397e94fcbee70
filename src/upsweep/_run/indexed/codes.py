"""Small integers that are equal where labels of any dtype are. Missing labels are equal."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from upsweep._core import dtypes
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I64, U8
from upsweep._core.symbols import LIMIT
from upsweep._run.indexed import native
from upsweep._run.workspace import ON_HOST, Workspace

_SPARE_CODES = 2**12  # that may never occur, beyond one for each row


class Codes(NamedTuple):
    """Each of `values` is from `least` on, and under `least + count`. Some may never occur."""

    values: Array
    least: int
    count: int  # type: ignore[assignment]

    def from_zero(self) -> Array:
        return np.subtract(self.values, self.least, dtype=I64)

    def last_rows(self, reverse: bool = False) -> Array:
        """For each code, its last row in that direction, or -1."""
        rows, step = np.full(self.count, -1), -1 if reverse else 1
        rows[self.from_zero()[::step]] = np.arange(len(self.values))[::step]
        return rows


def is_missing(label: Any) -> bool:
    """None, NaN, NaT, and pandas' NA, whose comparisons give NA again."""
    itself = label == label
    return label is None or (not itself if isinstance(itself, bool | np.bool_) else itself is label)


def comparable(label: Any) -> Any:
    """What equals the same label, as NaN in a tuple and a tensor of one number do not."""
    if isinstance(label, tuple):
        return tuple(map(comparable, label))
    if hasattr(label, "__dlpack__") and not label.ndim:
        label = label.item()
    return None if is_missing(label) else label


def _of_integers(labels: Array, space: Workspace = ON_HOST) -> Codes:
    """Labels that lie near each other serve as they are, if a symbol can stand for them."""
    least, greatest = native.extremes(space, labels)
    if least > -LIMIT and greatest < LIMIT and greatest - least < labels.shape[0] + _SPARE_CODES:
        return Codes(labels, least, greatest - least + 1)
    codes, count = native.hashed(space, labels)
    return Codes(codes, 0, count)


def _of_objects(labels: list[Any]) -> Codes:
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise TypeError(f"by holds labels that cannot be compared: {error}") from None
    found: dict[Any, int] = {}
    codes = {label: found.setdefault(comparable(label), len(found)) for label in distinct}
    return Codes(np.fromiter(map(codes.__getitem__, labels), I64, len(labels)), 0, len(found))


def _words(text: Array) -> Iterator[Array]:
    """Text of a fixed width as columns of integers."""
    raw = np.ascontiguousarray(text)[:, None].view(U8)
    words = np.pad(raw, ((0, 0), (0, -text.itemsize % 8))).view(I64)
    return iter(words.T)


def _coded(labels: Array, space: Workspace = ON_HOST) -> Codes:
    labels, kind = labels.astype(dtypes.native(labels.dtype), copy=False), dtypes.kind(labels.dtype)
    if kind == "f":
        labels = np.where(labels != labels, np.nan, labels.astype(F64) + 0.0)  # -0.0 becomes 0.0
    if kind in "biufmM":
        dtype = I64 if labels.dtype.itemsize == 8 else U8 if kind == "b" else labels.dtype
        return _of_integers(labels.view(dtype), space)
    if kind in "SU" and labels.itemsize:
        return coded(_words(labels))
    if labels.dtype.names:
        return coded(labels[name] for name in labels.dtype.names)
    return _of_objects(labels.tolist())


def _joint(a: Codes, b: Codes) -> Codes:
    if a.count * b.count >= 2**63:
        return _coded(a.from_zero() + 1j * b.from_zero())
    return _of_integers(a.from_zero() * b.count + b.from_zero())


def coded(keys: Iterable[Array], space: Workspace = ON_HOST) -> Codes:
    """The codes of one key, or of several together. They are vectors of one length, not 0."""
    return functools.reduce(_joint, (_coded(key, space) for key in keys))
