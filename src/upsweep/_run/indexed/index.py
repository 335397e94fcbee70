"""A job's index on the host: its rows sorted by group, its times checked, its windows' bounds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep import _locks
from upsweep._core.dtypes import NAT, Array
from upsweep._core.expr import F64, I64
from upsweep._core.job import Role, Slot
from upsweep._core.window import Extent
from upsweep._core.words import whole
from upsweep._run.indexed import native
from upsweep._run.indexed.codes import Codes, coded


class Bounds(NamedTuple):
    """Among the sorted rows, each window's first, and one past its last. None is at its own row."""

    low: Array | None
    high: Array | None
    longest: int  # no window has more rows

    def arrays(self, length: int) -> tuple[Array, Array]:
        rows = np.arange(length + 1)
        low = rows[:-1] if self.low is None else self.low
        high = rows[1:] if self.high is None else self.high
        return low, high


class Index:
    """The vectors of each role, for `length` rows, of which there is at least one."""

    def __init__(
        self, length: int, vectors: Sequence[tuple[Role, Array]], reverse: bool = False
    ) -> None:
        self.length, self._vectors, self._reverse = length, vectors, reverse

    @classmethod
    def of(
        cls,
        slots: Sequence[Slot],
        arrays: Sequence[Any],
        fetch: Callable[[Any], Array],
        axis: int,
        length: int,
        window: Any = None,
    ) -> "Index":
        """From a job's arrays. A reset that is not in every row of the batch counts in none."""
        vectors = []
        for slot, x in zip(slots, arrays, strict=True):
            if slot.role:
                rows = whole(slot, fetch(x)).swapaxes(axis, -1)
                rows = rows.reshape(-1, rows.shape[-1])
                vector: Any = rows.all(0) if slot.role == "reset" and len(rows) > 1 else rows[0]
                vectors.append(
                    (slot.role, vector if len(vector) == length else vector.repeat(length))
                )
        return cls(length, vectors, bool(window and window.reverse))

    def _having(self, role: Role) -> list[Array]:
        return [x for each, x in self._vectors if each == role]

    @_locks.CachedProperty
    def codes(self) -> Codes | None:
        """None if all the rows are one group."""
        codes = coded(labels) if (labels := self._having("label")) else None
        return codes if codes and codes.count > 1 else None

    @_locks.CachedProperty
    def times(self) -> Array | None:
        for x in self._having("time"):
            return x.astype(I64 if x.dtype.kind in "iu" else F64, copy=False)
        return None

    @_locks.CachedProperty
    def _sorting(self) -> tuple[Array, Array]:
        assert self.codes is not None
        places, counts = native.sorted_places(*self.codes)
        return places, np.concatenate([[0], np.cumsum(counts[counts > 0], dtype=I64)])

    @property
    def places(self) -> Array:
        """Where each row lies once they are sorted by group."""
        return self._sorting[0] if self.codes else np.arange(self.length)

    @_locks.CachedProperty
    def order(self) -> Array:
        """Which row lies at each of those places."""
        return self.sorted(np.arange(self.length, dtype=native.row_dtype(self.length)))

    def sorted(self, vector: Array) -> Array:
        return native.moved(vector, self.places) if self.codes else vector

    def unsorted(self, vector: Array) -> Array:
        return native.moved(vector, self.places, back=True) if self.codes else vector

    @property
    def group_edges(self) -> Array:
        """Among the sorted rows, where each group starts, and where the last ends."""
        return self._sorting[1] if self.codes else np.array([0, self.length], I64)

    @_locks.CachedProperty
    def edges(self) -> Array:
        """The same for the segments into which resets cut the groups."""
        if not (resets := self._having("reset")):
            return self.group_edges
        marks, flags = np.zeros(self.length + 1, bool), functools.reduce(np.logical_or, resets)
        marks[self._reverse : self.length + self._reverse] = self.sorted(flags)
        marks[self.group_edges] = True
        return np.flatnonzero(marks).astype(I64, copy=False)

    @_locks.CachedProperty
    def sorted_times(self) -> Array:
        assert self.times is not None
        return self.sorted(self.times)

    def _position(self, row: int) -> int:
        return next((int(x[row]) for x in self._having("position")), int(row))

    def require_order(self) -> None:
        """Raise unless the times, if there are any, are all there and in order."""
        if (times := self.times) is None:
            return
        lowest, highest = (NAT, np.inf) if times.dtype == I64 else (-np.inf, np.inf)
        if lowest < times[0] and times[-1] < highest and native.is_ascending(times):
            return
        absent = times == NAT if times.dtype == I64 else ~np.isfinite(times)
        falls = np.zeros(self.length + 1, bool)
        falls[1:-1] = self.sorted_times[1:] < self.sorted_times[:-1]
        falls[self.edges] = False
        if not (absent.any() or falls.any()):
            return
        row = int(np.argmax(absent | self.unsorted(falls[:-1])))
        if absent[row]:
            what = "infinite" if np.isinf(times[row]) else "missing"
            raise ValueError(
                f"times is {what} at position {self._position(row)}; drop or fill that row"
            )
        earlier = self._position(self.order[self.places[row] - 1])
        within = ", the one before it in its group" * bool(self._having("label"))
        raise ValueError(
            f"times decreases at position {self._position(row)}, which is earlier than position "
            f"{earlier}{within}; sort the rows by time first"
        )

    def bounds(self, extent: Extent) -> Bounds:
        back, lead, length = extent.back, extent.lead, self.length
        if self.times is None:
            back, lead = min(back or 0, length), min(lead or 0, length)
            low = native.bounds_in_rows(self.edges, -back) if back else None
            high = native.bounds_in_rows(self.edges, lead + 1) if lead else None
            return Bounds(low, high, min(back + 1 + lead, length) or 1)
        (low, behind), (high, ahead) = (
            (None, 0)
            if span is None
            else native.bounds_in_time(self.edges, self.sorted_times, sign * span, inclusive)
            for span, sign, inclusive in (
                (back, -1, extent.open_back),
                (lead, 1, not extent.open_lead),
            )
        )
        return Bounds(low, high, min(behind + 1 + ahead, length))

    def reached(self, extent: Extent, ahead: bool) -> Array:
        """The rows that the windows of later rows may reach, or those of earlier rows `ahead`.

        They are sorted by group. Each group's nearest is among them, so that its time is known.
        """
        starts, stops = self.group_edges[:-1], self.group_edges[1:]
        low, high, _ = self.bounds(
            extent._replace(back=None) if ahead else extent._replace(lead=None)
        )
        if ahead:
            stops = starts + 1 if high is None else np.maximum(high[starts], starts + 1)
        else:
            starts = stops - 1 if low is None else np.minimum(low[stops - 1], stops - 1)
        counts = stops - starts
        skipped = stops - np.cumsum(counts)  # the rows that are left out before each group's
        places: Array = np.arange(counts.sum()) + np.repeat(skipped, counts)
        return self.order[places] if self.codes else places
