"""A stream's scan: each row starts from the state of its group, and each group's last is kept."""

import numpy as np

from upsweep._calls.call import Ledger, Outcome
from upsweep._calls.lower import lower
from upsweep._calls.streams.ledger import Rows
from upsweep._calls.streams.push import Push
from upsweep._core import chunks


def _as_one_group(push: Push, ledger: Ledger, rows: Rows) -> Outcome:
    kept = (np.True_, *push.kept()) if push.call.kept else ()
    lowered = lower(push.runner, push.call._replace(times=rows.times, kept=kept))
    operands = lowered.operands._replace(start=push.earlier.items)
    results = push.runner.deliver(lowered.job, operands, lowered.outs)
    finals = results[len(lowered.job.outputs) :]
    return push.finished(lowered, results, ledger, rows.at(np.array([-1])), finals)


def _by_group(push: Push, ledger: Ledger, rows: Rows) -> Outcome:
    """Scans a chunk by group. A group's code is also its row among the kept states."""
    runner, tables, known = push.runner, push.kept(), len(push.earlier.labels or ())
    is_known = rows.codes < known
    seeds = [push.take(x, rows.codes * is_known) for x in tables]
    kept = (push.along(is_known), *seeds) if seeds else ()
    lowered = lower(runner, push.call._replace(by=rows.codes, times=rows.times, kept=kept))
    job, operands = lowered.job, lowered.operands._replace(start=push.earlier.items)
    states = runner.deliver(chunks.states(job), operands, ())  # before `out` may change the items
    results = runner.deliver(chunks.body(job), operands, lowered.outs)

    lasts = np.arange(len(ledger.labels or ()))
    lasts[rows.codes] = np.arange(known, known + push.length)
    states = list(map(push.stacked, tables, states)) if tables else states
    state = [push.take(x, lasts) for x in states]
    return push.finished(lowered, results, ledger, push.kept_rows.then(rows).at(lasts), state)


def _check_times(push: Push, rows: Rows) -> None:
    """Refuses times that go back, within the chunk or from a group's last kept one."""
    if not push.runner.has_64_bits:
        raise TypeError(
            "a Stream keeps its times in 64 bits; enable those, or pass untraced floats"
        )
    both, resets = push.kept_rows.then(rows), push.in_every_row(push.reset())
    both.indexed(None if resets is None else np.pad(resets, (len(both.times) - push.length, 0)))


def run(push: Push, ledger: Ledger, rows: Rows) -> Outcome:
    if rows.times is not None:
        _check_times(push, rows)
    return (_as_one_group if rows.codes is None else _by_group)(push, ledger, rows)
