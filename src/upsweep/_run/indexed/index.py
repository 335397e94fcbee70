"""A job's index on the host: its rows sorted by group, its times checked, its windows' bounds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep import _locks
from upsweep._core.axes import first_row
from upsweep._core.counts import greatest, least
from upsweep._core.dtypes import NAT, Array
from upsweep._core.expr import F64, I64
from upsweep._core.job import Role, Slot
from upsweep._core.window import Extent
from upsweep._core.words import whole
from upsweep._run.indexed import native
from upsweep._run.indexed.codes import Codes, coded
from upsweep._run.workspace import ON_HOST, Workspace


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


def _vector(role: Role, x: Array, axis: int, length: int) -> Any:
    """A reset that is not in every row of the batch counts in none."""
    others = tuple([each for each in range(-x.ndim, 0) if each != axis])
    vector: Any = x.all(others) if role == "reset" and others else first_row(x, axis)
    return vector if vector.shape[0] == length else vector.repeat(length)


class Index:
    """The vectors of each role, for `length` rows, of which there is at least one."""

    def __init__(
        self,
        length: int,
        vectors: Sequence[tuple[Role, Array]],
        reverse: bool = False,
        space: Workspace = ON_HOST,
    ) -> None:
        self.length, self._vectors, self._reverse, self.space = length, vectors, reverse, space

    @classmethod
    def of(
        cls,
        slots: Sequence[Slot],
        arrays: Sequence[Any],
        fetch: Callable[[Any], Array],
        axis: int,
        length: int,
        window: Any = None,
        space: Workspace = ON_HOST,
    ) -> "Index":
        """From a job's arrays."""
        vectors = [
            (slot.role, _vector(slot.role, whole(slot, fetch(x)), axis, length))
            for slot, x in zip(slots, arrays, strict=True)
            if slot.role
        ]
        return cls(length, vectors, bool(window and window.reverse), space)

    def _having(self, role: Role) -> list[Array]:
        return [x for each, x in self._vectors if each == role]

    @_locks.CachedProperty
    def codes(self) -> Codes | None:
        """None if all the rows are one group."""
        codes = coded(labels, self.space) if (labels := self._having("label")) else None
        return codes if codes and codes.count > 1 else None

    @_locks.CachedProperty
    def times(self) -> Array | None:
        for x in self._having("time"):
            return x.astype(I64 if x.dtype.kind in "iu" else F64, copy=False)
        return None

    @_locks.CachedProperty
    def _sorting(self) -> tuple[Array, Array]:
        assert self.codes is not None
        return native.sorted_places(self.space, *self.codes)

    @property
    def places(self) -> Array:
        """Where each row lies once they are sorted by group."""
        return self._sorting[0] if self.codes else np.arange(self.length)

    @_locks.CachedProperty
    def order(self) -> Array:
        """Which row lies at each of those places."""
        return self.sorted(np.arange(self.length, dtype=native.row_dtype(self.length)))

    def sorted(self, vector: Array) -> Array:
        return native.moved(self.space, vector, self.places) if self.codes else vector

    def unsorted(self, vector: Array) -> Array:
        return native.moved(self.space, vector, self.places, back=True) if self.codes else vector

    @_locks.CachedProperty
    def group_edges(self) -> Array:
        """Among the sorted rows, where each group starts, and where the last ends."""
        if not self.codes:
            return np.array([0, self.length], I64)
        edges = self._sorting[1]
        return np.append(edges[:-1][edges[:-1] < edges[1:]], self.length)

    @_locks.CachedProperty
    def _edges(self) -> Array:
        """Those that a kernel takes, for the segments into which resets cut the groups."""
        if not (resets := self._having("reset")):
            return self._sorting[1] if self.codes else native.ONE_SEGMENT
        flags, marks = np.any(resets, 0), np.zeros(self.length + 1, bool)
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
        if native.are_in_order(self.space, native.ONE_SEGMENT, times):  # which spares a sort
            return
        if not native.are_in_order(self.space, self._edges, self.sorted_times):
            self._refuse(self.space.values_of(times))

    def _refuse(self, times: Array) -> None:
        """Name the first row whose time is absent or out of order."""
        absent = times == NAT if times.dtype == I64 else ~np.isfinite(times)
        falls = np.zeros(self.length + 1, bool)
        falls[1:-1] = self.sorted_times[1:] < self.sorted_times[:-1]
        falls[self._edges.clip(max=self.length)] = False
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
        back, lead, length, where = extent.back, extent.lead, self.length, (self.space, self._edges)
        if self.times is None:
            back, lead = least(back or 0, length), least(lead or 0, length)
            low = native.bounds_in_rows(*where, length, -back) if back else None
            high = native.bounds_in_rows(*where, length, lead + 1) if lead else None
            return Bounds(low, high, greatest(least(back + 1 + lead, length), 1))
        (low, behind), (high, ahead) = (
            (None, 0)
            if span is None
            else native.bounds_in_time(*where, self.sorted_times, sign * span, inclusive)
            for span, sign, inclusive in (
                (back, -1, extent.open_back),
                (lead, 1, not extent.open_lead),
            )
        )
        return Bounds(low, high, least(behind + 1 + ahead, length))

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
