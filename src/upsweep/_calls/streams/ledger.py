"""A stream's account of its rows, on the host: their groups, their times and their positions."""

from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import times
from upsweep._calls.call import Call, Ledger
from upsweep._calls.streams import clock, codebook
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64
from upsweep._core.job import Role
from upsweep._run.indexed.index import Index


class Rows(NamedTuple):
    """The groups, times and positions of some rows. Each is None in a stream that needs none."""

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
        """Returns the rows' index, and refuses times that are missing or decrease."""
        numbers = None if self.times is None else times.as_numbers(self.times)
        roles: dict[Role, Any] = {"label": self.codes, "time": numbers, "reset": resets}
        vectors = [(role, x) for role, x in roles.items() if x is not None]
        found = Index(len(self.positions), [*vectors, ("position", self.positions)])
        found.require_order()
        return found


def entered(ledger: Ledger, call: Call, length: int) -> tuple[Ledger, Rows]:
    """Enters a chunk that is not empty. Returns the new ledger, and the chunk's rows."""
    for name, before in (("by", ledger.labels), ("times", ledger.times)):
        if ledger.items and (before is None) != (getattr(call, name) is None):
            had = "had none" if before is None else "had it"
            raise ValueError(f"pass {name} with every chunk or with none; the earlier ones {had}")
    codes = own_times = positions = None
    if call.by is not None:
        ledger, codes = codebook.coded(ledger, call.by, length)
    if call.times is not None:
        ledger, own_times = clock.timed(ledger, call.times, length)
    if call.rules.windowed or call.by is not None or call.times is not None:
        positions = np.arange(ledger.items, ledger.items + length, dtype=I64)
    return ledger._replace(items=ledger.items + length), Rows(codes, own_times, positions)
