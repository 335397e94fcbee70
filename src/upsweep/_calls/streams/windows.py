"""A stream's windows: the rows that were kept and then the chunk's are rolled as one call.

The rows that later windows may reach are kept, as plain items with their flags.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._calls import windows
from upsweep._calls.call import NAN, Call, Ledger, Outcome
from upsweep._calls.lower import Lowered, lower
from upsweep._calls.streams.ledger import Rows
from upsweep._calls.streams.push import Push
from upsweep._core.axes import on_axis, with_length
from upsweep._core.dtypes import Array
from upsweep._core.window import Extent
from upsweep._run import indexed

Arrays = dict[str, Any]  # the items, as "x", and any flags that go with them


def _arrays(push: Push) -> tuple[Arrays, Arrays]:
    """Returns the kept arrays and the chunk's. Each side gets any flags that only the other has."""
    broadcast, (mask,) = push.runner.broadcast, push.call.missing or (None,)
    kept = dict(zip(("x", *push.earlier.marks), push.kept(), strict=False))
    given = {"x": push.call.x, "missing": None if mask is NAN else mask, "reset": push.reset()}
    own = {name: broadcast(push.own(x), push.shape) for name, x in given.items() if x is not None}
    for one, other in ((kept, own), (own, kept)) if kept else ():
        for name in other.keys() - one.keys():
            one[name] = broadcast(push.own(push.along(np.zeros(1, bool))), one["x"].shape)
    return kept, own


def _are_read(earlier: Rows, ledger: Ledger, rows: Rows) -> Array:
    """Tells which of the kept rows belong to the chunk's own groups."""
    if earlier.codes is None:
        return np.ones(0 if earlier.positions is None else len(earlier.positions), bool)
    is_present = np.zeros(len(ledger.labels or ()), bool)
    is_present[rows.codes] = True
    return np.asarray(is_present[earlier.codes])


def _longer_out(push: Push, outputs: int, skipped: int) -> Any:
    """Returns an array in the place of `out`, with room for the kept rows' outputs too."""
    if (out := push.call.out) is None:
        return None
    push.runner.require_output(out)
    if (found := tuple(out.shape)) != (shape := with_length(push.shape, push.axis, outputs)):
        raise ValueError(f"out has shape {found}, but the result has shape {shape}")
    longer = with_length(shape, push.axis, skipped + outputs)
    return push.runner.constant(np.empty(longer, push.runner.dtype_of(out)))


def _rolled(push: Push, arrays: Arrays, rows: Rows) -> tuple[Lowered, Sequence[Any]]:
    """Rolls over all the rows, and returns the outputs of the last ones, which are the chunk's."""
    runner, call, count = push.runner, push.call, len(rows.positions)
    outputs = max(count - (windows.in_rows(call)[1] if call.valid and rows.times is None else 0), 0)
    skipped = max(outputs - push.length, 0)
    call = call._replace(x=arrays["x"], reset=arrays.get("reset"), by=rows.codes, times=rows.times)
    call = call._replace(out=_longer_out(push, outputs - skipped, skipped), carry=None, kept=())
    lowered = lower(
        runner, call._replace(missing=(arrays["missing"],)) if "missing" in arrays else call
    )
    positions = runner.index_array(push.along(rows.positions))
    job, operands = indexed.with_positions(runner, lowered.job, lowered.operands, positions)
    results = runner.deliver(job, operands, lowered.outs)
    return lowered, [x[on_axis(push.axis, slice(skipped, None))] if skipped else x for x in results]


def _extent(call: Call, rows: Rows) -> Extent:
    if rows.times is None:
        return windows.extent_in_rows(call)
    extent = windows.covered(call, rows.times.dtype).windows
    assert type(extent) is Extent
    return extent


def run(push: Push, ledger: Ledger, rows: Rows) -> Outcome:
    earlier, (kept, arrays) = push.kept_rows, _arrays(push)
    is_read = _are_read(earlier, ledger, rows)
    read, unread = np.flatnonzero(is_read), np.flatnonzero(~is_read)
    rows = earlier.at(read).then(rows)
    if kept:
        arrays = {name: push.stacked(push.take(kept[name], read), x) for name, x in arrays.items()}
    index = rows.indexed(push.in_every_row(arrays.get("reset")))
    lowered, results = _rolled(push, arrays, rows)

    reached = index.reached(_extent(push.call, rows), ahead=False)
    arrays = {name: push.take(x, reached) for name, x in arrays.items()}
    if len(unread):
        arrays = {
            name: push.stacked(push.take(kept[name], unread), x) for name, x in arrays.items()
        }
    if push.call.out is not None:
        push.runner.assign(push.call.out, results[0])
    ledger = ledger._replace(marks=tuple(arrays)[1:])
    rows = earlier.at(unread).then(rows.at(reached))
    return push.finished(lowered, results, ledger, rows, list(arrays.values()))
