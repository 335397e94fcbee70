"""One push of a stream of a named function, or by group, as a call on one runner's arrays.

A scan gives each row the state of its group, and keeps each group's last. Windows are rolled over
the rows that were kept and then the chunk's, and keep those that later ones may reach.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._calls import arrays, ledger, windows
from upsweep._calls.call import NAN, Call, Ledger, Outcome, members
from upsweep._calls.ledger import Rows
from upsweep._calls.lower import Lowered, lower, placed
from upsweep._core import chunks
from upsweep._core.dtypes import Array
from upsweep._core.forms import on_axis
from upsweep._core.window import Extent
from upsweep._run import indexed
from upsweep._run.runner import Runner
from upsweep._run.segments import along


def _moved(x: Any, source: int, target: int) -> Any:
    """The array with one axis moved. Every library has `swapaxes`."""
    step = 1 if target > source else -1
    for axis in range(source, target, step):
        x = x.swapaxes(axis, axis + step)
    return x


class _Push:
    def __init__(self, runner: Runner, call: Call) -> None:
        self.runner, (self.call, self.items, self.axis) = runner, placed(runner, call)
        assert call.carry is not None
        assert call.carry.ledger is not None
        self.carry, self.earlier = call.carry, call.carry.ledger
        self.shape, self.last_axis = self.items.shape, len(self.items.shape) - 1
        self.length = self.shape[self.axis]

    def own(self, x: Any) -> Any:
        return arrays.own(self.runner, arrays.given(self.runner, x, "chunk"))

    def kept(self) -> list[Any]:
        return [_moved(self.own(x), self.last_axis, self.axis) for x in self.call.kept]

    def take(self, x: Any, rows: Array) -> Any:
        return self.runner.take(x, self.runner.constant(along(rows, x.ndim, self.axis)), self.axis)

    def stacked(self, *xs: Any) -> Any:
        return self.runner.concatenated(xs, self.axis)

    def resets(self, flags: Any) -> Array | None:
        """As a vector on the host. One that is not in every row of the batch counts in none."""
        if flags is None:
            return None
        rows = np.moveaxis(self.runner.fetched(flags), self.axis, -1)
        return np.asarray(rows.reshape(-1, rows.shape[-1]).all(0))

    def reset(self) -> Any:
        if self.call.reset is None:
            return None
        flags = arrays.reset_flags(self.runner, self.call.reset, self.shape, self.axis)
        return self.runner.broadcast(
            flags, (*flags.shape[: self.axis], self.length, *flags.shape[self.axis + 1 :])
        )

    def finished(
        self, outcome: Outcome, lowered: Lowered, entry: Ledger, rows: Rows, state: Sequence[Any]
    ) -> Outcome:
        carry = self.carry._replace(
            state=tuple([_moved(x, self.axis, self.last_axis) for x in state]),
            dtypes=() if self.call.rules.windowed else lowered.cast,
            other_axes=lowered.other_axes,
            ledger=entry._replace(**rows._asdict()),
        )
        return outcome._replace(carry=carry)


def _scanned_whole(push: _Push, entry: Ledger, rows: Rows) -> Outcome:
    kept = (np.True_, *push.kept()) if push.call.kept else ()
    lowered = lower(push.runner, push.call._replace(times=rows.times, kept=kept))
    operands = lowered.operands._replace(start=push.earlier.items)
    results = push.runner.deliver(lowered.job, operands, lowered.outs)
    finals, last = results[len(lowered.job.outputs) :], rows.at(np.array([-1]))
    return push.finished(lowered.outcome(push.call, results), lowered, entry, last, finals)


def _scanned_by_group(push: _Push, entry: Ledger, rows: Rows) -> Outcome:
    """A group's row among those that are kept is its code."""
    runner, tables, known = push.runner, push.kept(), len(push.earlier.labels or ())
    is_known = rows.codes < known
    kept = [push.take(x, rows.codes * is_known) for x in tables]
    kept[:0] = [along(is_known, len(push.shape), push.axis)] if tables else []
    lowered = lower(runner, push.call._replace(by=rows.codes, times=rows.times, kept=tuple(kept)))
    job, operands = lowered.job, lowered.operands._replace(start=push.earlier.items)
    states = runner.deliver(chunks.states(job), operands, ())  # before `out` may change the items
    results = runner.deliver(chunks.body(job), operands, lowered.outs)
    lasts = np.arange(len(entry.labels or ()))
    lasts[rows.codes] = np.arange(known, known + push.length)
    states = list(map(push.stacked, tables, states)) if tables else states
    rows, state = (
        ledger.kept_rows(push.earlier).then(rows).at(lasts),
        [push.take(x, lasts) for x in states],
    )
    return push.finished(lowered.outcome(push.call, results), lowered, entry, rows, state)


def _scanned(push: _Push, entry: Ledger, rows: Rows) -> Outcome:
    if rows.times is not None:
        if not push.runner.has_64_bits:
            raise TypeError(
                "a Stream keeps its times in 64 bits; enable those, or pass untraced floats"
            )
        both, flags = ledger.kept_rows(push.earlier).then(rows), push.resets(push.reset())
        both.indexed(None if flags is None else np.pad(flags, (len(both.times) - push.length, 0)))
    return (_scanned_whole if rows.codes is None else _scanned_by_group)(push, entry, rows)


def _columns(push: _Push) -> tuple[dict[str, Any], dict[str, Any]]:
    """The items and their flags, by name: those that were kept, and the chunk's."""
    runner, (mask,) = push.runner, push.call.missing or (None,)
    kept = dict(zip(("x", *push.earlier.marks), push.kept(), strict=False))
    own = {
        "x": push.own(push.call.x),
        "missing": None if mask is NAN else mask,
        "reset": push.reset(),
    }
    own = {
        name: runner.broadcast(push.own(x), push.shape) for name, x in own.items() if x is not None
    }
    for one, other in ((kept, own), (own, kept)):
        for name in other.keys() - one.keys() if one else ():
            one[name] = runner.broadcast(
                push.own(np.zeros((1,) * len(push.shape), bool)), one["x"].shape
            )
    return kept, own


def _extent(call: Call, rows: Rows) -> Extent:
    if rows.times is None:
        return windows.extent_in_rows(call)
    extent = windows.covered(call, rows.times.dtype).windows
    assert type(extent) is Extent
    return extent


def _rolled(push: _Push, entry: Ledger, rows: Rows) -> Outcome:
    """Only the rows of the chunk's own groups are read again."""
    runner, call, earlier, (kept, own) = (
        push.runner,
        push.call,
        ledger.kept_rows(push.earlier),
        _columns(push),
    )
    is_read = np.ones(len(earlier.positions) if kept else 0, bool)
    if kept and rows.codes is not None:
        (is_present := np.zeros(len(entry.labels or ()), bool))[rows.codes] = True
        is_read = is_present[earlier.codes]
    read, unread = np.flatnonzero(is_read), np.flatnonzero(~is_read)
    rows = earlier.at(read).then(rows)
    both = {
        name: push.stacked(push.take(kept[name], read), x) if kept else x for name, x in own.items()
    }
    index = rows.indexed(push.resets(both.get("reset")))

    missing = (both["missing"],) if "missing" in both else call.missing
    options = {
        "reset": both.get("reset"),
        "by": rows.codes,
        "times": rows.times,
        "missing": missing,
    }
    lowered = lower(runner, call._replace(x=both["x"], out=None, carry=None, kept=(), **options))
    positions = runner.index_array(along(rows.positions, len(push.shape), push.axis))
    job, operands = indexed.with_positions(runner, lowered.job, lowered.operands, positions)
    skipped = max(len(read) - (operands.window.shrink if operands.window else 0), 0)
    results = [
        x[on_axis(push.axis, slice(skipped, None))] if skipped else x
        for x in runner.deliver(job, operands, ())
    ]

    reached = index.reached(_extent(call, rows), ahead=False)
    state = [push.take(x, reached) for x in both.values()]
    if len(unread):
        state = [
            push.stacked(push.take(kept[name], unread), x)
            for name, x in zip(both, state, strict=True)
        ]
    for out in members(call.out) if call.out is not None else ():
        _write(runner, out, results[0])
    rows, entry = earlier.at(unread).then(rows.at(reached)), entry._replace(marks=tuple(both)[1:])
    return push.finished(lowered.outcome(call, results), lowered, entry, rows, state)


def _write(runner: Runner, out: Any, result: Any) -> None:
    runner.require_output(out)
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}")
    if not np.can_cast(runner.dtype_of(result), runner.dtype_of(out), "same_kind"):
        raise TypeError(f"out is {out.dtype}, which cannot hold the result's {result.dtype}")
    runner.assign(out, result)


def run(runner: Runner, call: Call) -> Outcome:
    push = _Push(runner, call)
    if push.carry.other_axes is not None:  # only the first chunk has the extra output
        push.call = push.call._replace(include_initial=False)
    if not push.length:
        lowered = lower(runner, push.call._replace(kept=()))
        results = runner.deliver(lowered.job, lowered.operands, lowered.outs)
        return lowered.outcome(call, results)._replace(
            carry=push.carry._replace(other_axes=lowered.other_axes)
        )
    entry, rows = ledger.entered(push.earlier, push.call, push.length)
    return (_rolled if call.rules.windowed else _scanned)(push, entry, rows)
