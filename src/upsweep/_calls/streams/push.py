"""A chunk on its way into a stream, and what scans and windows alike do with its arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._calls import arrays
from upsweep._calls.call import Call, Ledger, Outcome
from upsweep._calls.lower import Lowered, checked_input
from upsweep._calls.streams.ledger import Rows
from upsweep._core.axes import along, with_length
from upsweep._core.dtypes import Array
from upsweep._run.runner import Runner


def _moved(x: Any, source: int, target: int) -> Any:
    """Returns the array with one axis moved. Every library has `swapaxes`."""
    step = 1 if target > source else -1
    for axis in range(source, target, step):
        x = x.swapaxes(axis, axis + step)
    return x


class Push:
    """One chunk's call, with what the stream kept of the earlier chunks.

    The kept arrays have their rows on the last leading axis, and a chunk has them on `axis`.
    """

    def __init__(self, runner: Runner, call: Call) -> None:
        self.runner, (self.call, self.items, self.axis) = runner, checked_input(runner, call)
        assert call.carry is not None
        assert call.carry.ledger is not None
        self.carry, self.earlier = call.carry, call.carry.ledger
        self.shape, self.last_axis = self.items.shape, len(self.items.shape) - 1
        self.length = self.shape[self.axis]
        self.kept_rows = Rows(self.earlier.codes, self.earlier.times, self.earlier.positions)
        if self.carry.other_axes is not None:  # only the first chunk has the extra output
            self.call = self.call._replace(include_initial=False)

    def along(self, vector: Array) -> Any:
        return along(vector, len(self.shape), self.axis)

    def own(self, x: Any) -> Any:
        """Returns `x` as an array of the runner's."""
        return arrays.own(self.runner, arrays.given(self.runner, x, "chunk"))

    def kept(self) -> list[Any]:
        return [_moved(self.own(x), self.last_axis, self.axis) for x in self.call.kept]

    def take(self, x: Any, rows: Array) -> Any:
        return self.runner.take(x, self.runner.constant(along(rows, x.ndim, self.axis)), self.axis)

    def stacked(self, *xs: Any) -> Any:
        return self.runner.concatenated(xs, self.axis)

    def in_every_row(self, flags: Any) -> Array | None:
        """Returns the flags that are set in all of the batch, as a vector on the host."""
        if flags is None:
            return None
        rows = np.moveaxis(self.runner.fetched(flags), self.axis, -1)
        return np.asarray(rows.reshape(-1, rows.shape[-1]).all(0))

    def reset(self) -> Any:
        if self.call.reset is None:
            return None
        flags = arrays.reset_flags(self.runner, self.call.reset, self.shape, self.axis)
        return self.runner.broadcast(flags, with_length(flags.shape, self.axis, self.length))

    def finished(
        self,
        lowered: Lowered,
        results: Sequence[Any],
        ledger: Ledger,
        rows: Rows,
        state: Sequence[Any],
    ) -> Outcome:
        """Returns the chunk's results, with a carry that keeps `state` for those `rows`."""
        carry = self.carry._replace(
            state=tuple([_moved(x, self.axis, self.last_axis) for x in state]),
            dtypes=() if self.call.rules.windowed else lowered.cast,
            other_axes=lowered.other_axes,
            ledger=ledger._replace(**rows._asdict()),
        )
        return lowered.outcome(self.call, results)._replace(carry=carry)
