"""A stream's account of its rows, on the host: their groups, their times and their positions."""

from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import groups, times
from upsweep._calls.call import Call, Ledger
from upsweep._calls.checks import require_vector
from upsweep._calls.groups import KeyNames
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


def _require_as_many_keys(ledger: Ledger, names: KeyNames, labels: list[Any]) -> None:
    """One key whose labels are tuples may stand for several."""
    count, others = len(ledger.keys or names), labels if ledger.keys else ledger.labels or ()
    for label in others if count > 1 else ():
        if label is not None and (width := len(label) if type(label) is tuple else 1) != count:
            now, before = (width, count) if ledger.keys else (count, width)
            raise ValueError(f"the number of keys in by is {now}, not {before} as before")


def _in_order_of(keys: KeyNames, names: KeyNames, labels: list[Any]) -> list[Any]:
    """The labels in the stream's order of keys, if they have the same distinct names."""
    places = [names.index(key) for key in keys if key is not None and key in names]
    if sorted(places) != list(range(len(names))) or len(names) != len(keys):
        return labels
    return [label and tuple([label[i] for i in places]) for label in labels]


def _coded(ledger: Ledger, by: Any, length: int) -> tuple[Ledger, Array]:
    """The ledger with any new labels added to a copy of its own, and the codes of the rows."""
    found = groups.joint(groups.keys_in(by))
    require_vector("by", groups.codes_of(found).shape, length)
    own, rows = groups.distinct(found)
    names, labels = groups.names_of(found), groups.labels_at(found, rows)
    _require_as_many_keys(ledger, names, labels)
    keys = names if names[1:] and not any(ledger.keys) else ledger.keys
    known, labels = ledger.labels or {}, _in_order_of(keys, names, labels)
    if new := [label for label in dict.fromkeys(labels) if label not in known]:
        known = known | {label: code for code, label in enumerate(new, len(known))}
    codes = np.array([known[label] for label in labels], I64)[own]
    return ledger._replace(labels=known, keys=keys), codes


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


def _clocks(given: DType, earlier: Array | None) -> list[DType]:
    """What times may be counted in, best first. Integers become floats once a chunk has those."""
    if given.kind in "mM":
        nanoseconds = np.dtype(f"{given.kind}8[ns]")
        return [nanoseconds, np.dtype(given.str)] if earlier is None else [earlier.dtype]
    if given.kind in "iu" and (earlier is None or earlier.dtype == I64):
        return [I64]
    return [F64] if earlier is None or _exactly(earlier, F64) is not None else [I64]


def _on_clock(given: Array, earlier: Array | None) -> Array:
    """Times in one unit for all chunks."""
    times.require_times(given.dtype)
    kinds = {x.dtype.kind for x in (given, earlier) if x is not None}
    if len(kinds) > 1 and kinds & {"m", "M"}:
        raise TypeError(f"times holds {given.dtype}, which does not go with the earlier times")
    for clock in _clocks(given.dtype, earlier):
        if (converted := _exactly(given, clock)) is not None:
            return converted
    raise ValueError(f"times has a time that {clock} cannot hold, in which this stream counts them")


def _zoned(earlier: bool | None, given: Array) -> bool | None:
    if {earlier, zoned := times.had_zone(given)} == {True, False}:
        raise ValueError("of this chunk's times and the earlier ones, only some have a zone")
    return earlier if zoned is None else zoned


def entered(ledger: Ledger, call: Call, length: int) -> tuple[Ledger, Rows]:
    """The ledger that knows a chunk's labels and times, and the chunk's rows. It is not empty."""
    for name, before in (("by", ledger.labels), ("times", ledger.times)):
        if ledger.items and (before is None) != (getattr(call, name) is None):
            had = "had none" if before is None else "had it"
            raise ValueError(f"pass {name} with every chunk or with none; the earlier ones {had}")
    codes = own_times = positions = None
    if call.by is not None:
        ledger, codes = _coded(ledger, call.by, length)
    if call.times is not None:
        given = times.noting_zone(call.times)
        require_vector("times", given.shape, length)
        own_times = _on_clock(given, ledger.times)
        ledger = ledger._replace(zoned=_zoned(ledger.zoned, given))
    if call.rules.windowed or call.by is not None or call.times is not None:
        positions = np.arange(ledger.items, ledger.items + length, dtype=I64)
    return ledger._replace(items=ledger.items + length), Rows(codes, own_times, positions)
