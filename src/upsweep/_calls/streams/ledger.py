"""A stream's account of its rows, on the host: their groups, their times and their positions."""

from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import groups, index, times
from upsweep._calls.call import Call, Ledger
from upsweep._core import dtypes
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I64, DType
from upsweep._core.job import Role
from upsweep._run.indexed.index import Index


class Rows(NamedTuple):
    """A vector for each, or None if the stream has no such thing."""

    codes: Any
    times: Any
    positions: Any

    def at(self, rows: Any) -> "Rows":
        return Rows._make(None if x is None else x[rows] for x in self)

    def then(self, later: "Rows") -> "Rows":
        if self.positions is None:
            return later
        pairs = zip(self, later, strict=True)
        return Rows._make(None if a is None else np.concatenate([a, b]) for a, b in pairs)

    def indexed(self, resets: Array | None) -> Index:
        """Their index, checked."""
        numbers = None if self.times is None else times.as_numbers(self.times)
        roles: dict[Role, Any] = {"label": self.codes, "time": numbers, "reset": resets}
        vectors = [(role, x) for role, x in roles.items() if x is not None]
        found = Index(len(self.positions), [*vectors, ("position", self.positions)])
        found.require_order()
        return found


def _coded(known: dict[Any, int], by: Any, length: int) -> tuple[dict[Any, int], Array]:
    """The stream's codes, with any new labels added to a copy of them, and those of the rows."""
    found = groups.joint(groups.keys_in(by))
    index.require_vector("by", groups.codes_of(found).shape, length)
    own, rows = groups.distinct(found)
    labels = groups.labels_at(found, rows)
    if new := [label for label in dict.fromkeys(labels) if label not in known]:
        known = known | {label: code for code, label in enumerate(new, len(known))}
    return known, np.array([known[label] for label in labels], I64)[own]


def _exactly(given: Array, clock: DType) -> Array | None:
    if clock.kind == "f" and given.dtype.kind in "iu" and (abs(given.astype(F64)) >= 2**53).any():
        return None
    with np.errstate(all="ignore"):
        try:
            converted = given.astype(clock)
        except OverflowError:
            return None
        same = (converted.astype(given.dtype) == given) | (given != given)
    return converted if same.all() else None


def _on_clock(value: Any, clock: DType | None, length: int) -> Array:
    """Times in one unit for all chunks: nanoseconds or floats, unless the first do not fit."""
    given = times.as_times(value)
    index.require_vector("times", given.shape, length)
    times.require_times(given.dtype)
    kind = given.dtype.kind if given.dtype.kind in "mM" else None
    if clock is not None and kind != (clock.kind if clock.kind in "mM" else None):
        raise TypeError(f"times holds {given.dtype}, which does not go with the earlier times")
    usual = np.dtype(f"{kind}8[ns]") if kind else F64
    for each in [usual, dtypes.native(given.dtype)] if clock is None else [clock]:
        if (converted := _exactly(given, each)) is not None:
            return converted
    raise ValueError(f"times has a time that {clock} cannot hold, in which this stream counts them")


def entered(ledger: Ledger, call: Call, length: int) -> tuple[Ledger, Rows]:
    """The ledger that knows a chunk's labels and times, and the chunk's rows. It is not empty."""
    for name, before in (("by", ledger.labels), ("times", ledger.times)):
        if ledger.items and (before is None) != (getattr(call, name) is None):
            had = "had none" if before is None else "had it"
            raise ValueError(f"pass {name} with every chunk or with none; the earlier ones {had}")
    labels = codes = own_times = positions = None
    if call.by is not None:
        labels, codes = _coded(ledger.labels or {}, call.by, length)
    if call.times is not None:
        own_times = _on_clock(
            call.times, None if ledger.times is None else ledger.times.dtype, length
        )
    if call.rules.windowed or call.by is not None or call.times is not None:
        positions = np.arange(ledger.items, ledger.items + length, dtype=I64)
    return ledger._replace(items=ledger.items + length, labels=labels), Rows(
        codes, own_times, positions
    )
