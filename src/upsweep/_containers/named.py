"""`by` and `times` that are given as names, in any container that has such names."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from upsweep._calls import durations
from upsweep._calls.call import Call


def needs_times(call: Call) -> bool:
    """Whether the container's own times are to serve."""
    return call.times is None and durations.is_duration(call.window)


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


class Finder:
    """Puts what `find` gives in the place of each name. `find` gives None for an unknown one."""

    def __init__(self, find: Callable[[Hashable], Any], what: str, length: int | None) -> None:
        self._find, self._what, self._length = find, what, length
        self.used: list[Hashable] = []

    def _one(self, argument: str, value: Any) -> Any:
        if not _is_name(value):
            return value
        if (found := self._find(value)) is None:
            raise ValueError(f"{argument} names {value!r}, which is not {self._what}")
        self.used.append(value)
        return found

    def _are_labels(self, by: Any) -> bool:
        if isinstance(by, tuple) and not all(map(_is_name, by)):
            return False
        if not by or not all(isinstance(x, str) for x in by):
            return True
        if self._length is None:  # nothing is known yet, but no one names a key twice
            return len(set(by)) < len(by)
        unknown = next((x for x in by if self._find(x) is None), None)
        if unknown is not None and len(by) != self._length:
            raise ValueError(
                f"by names {unknown!r}, which is not {self._what}; as labels, by has shape "
                f"({len(by)},), and needs one label for each item, shape ({self._length},)"
            )
        return unknown is not None

    def resolved(self, call: Call) -> Call:
        by = call.by
        if not isinstance(by, list | tuple):
            by = self._one("by", by)
        elif not self._are_labels(by):
            by = tuple([self._one("by", key) for key in by])
        return call._replace(by=by, times=self._one("times", call.times))
