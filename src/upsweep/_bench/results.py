"""What was measured for one row of any table, or one cell of a sweep."""

from collections.abc import Mapping
from typing import NamedTuple

_NEAR_THE_COPY = 1.15


class Result(NamedTuple):
    """Times are in seconds."""

    name: str
    ours: float
    peers: Mapping[str, float]
    floor: float | None = None  # the least ratio that the project aims for
    copy: float | None = None  # the time that moving the same bytes takes
    fused: float | None = None  # that of a kernel written for this row alone, which is no peer
    wrong: tuple[str, ...] = ()  # peers that were not timed, as their output was wrong

    @classmethod
    def of(cls, name: str, seconds: Mapping[str, float], floor: float | None = None) -> "Result":
        """From the times of upsweep, of its peers, and of any "copy" or "fused" kernel."""
        peers = dict(seconds)
        ours, copy, fused = peers.pop("upsweep"), peers.pop("copy", None), peers.pop("fused", None)
        return cls(name, ours, peers, floor, copy, fused)

    @property
    def rival(self) -> str | None:
        """The fastest peer."""
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return None if self.rival is None else self.peers[self.rival] / self.ours

    @property
    def ratio_without_numba(self) -> float | None:
        """Numba's loops were written for this race, where the others are a library's own."""
        return self._replace(peers={k: v for k, v in self.peers.items() if k != "Numba"}).ratio

    @property
    def loses(self) -> bool:
        return (self.ratio or 1) < 1

    @property
    def verdict(self) -> str:
        if self.floor is None:
            return ""
        if self.ratio is not None and self.ratio >= self.floor:
            return "met"
        if self.copy and self.ours <= _NEAR_THE_COPY * self.copy:
            return "as a copy"
        return "no peer" if self.ratio is None else "MISSED"


class Point(NamedTuple):
    """A place on a sweep's map. Its result's name is that of its line."""

    panel: str
    base: int
    power: int  # it has `base ** power` items or rows
    result: Result
    is_cliff: bool
