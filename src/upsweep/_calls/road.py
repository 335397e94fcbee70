"""The rest of the road, for a call whose arrays are one runner's: lowered, run and put together."""

from typing import Any

from upsweep._backends import registry
from upsweep._calls import streams
from upsweep._calls.call import Call, Carry, Outcome
from upsweep._calls.lower import Lowered, lower
from upsweep._core.axes import on_axis
from upsweep._run.runner import Runner


def _without_axis(lowered: Lowered, finals: Any) -> list[Any]:
    axis = len(lowered.other_axes) + 1 + lowered.job.axis
    return [x[(*on_axis(axis, 0), ...)] for x in finals]


def _carry(call: Call, lowered: Lowered, finals: Any) -> Carry:
    """What a stream keeps after this call."""
    assert call.carry is not None
    carry = call.carry._replace(other_axes=lowered.other_axes)
    if not finals:  # the chunk was empty
        return carry
    form, rows = lowered.definition.state, _without_axis(lowered, finals)
    count = len(form.shapes)
    state = form.pack(rows[:count])
    for unseen in rows[count:]:
        if unseen.size and unseen.all():
            state = None
        elif unseen.any() and not lowered.definition.has_identity:
            raise ValueError("a row has no value yet; give the Stream an identity=")
    return carry._replace(state=state, dtypes=lowered.cast)


def run(runner: Runner, call: Call) -> Outcome:
    """The outcome of a call whose arrays are all `runner`'s, or NumPy's."""
    registry.require(call.backend)
    if call.carry is not None and call.carry.ledger is not None:
        return streams.run(runner, call)
    lowered = lower(runner, call)
    results = runner.deliver(lowered.job, lowered.operands, lowered.outs)
    outcome, finals = lowered.outcome(call, results), results[len(lowered.job.outputs) :]
    if call.return_state:
        form = lowered.definition.state
        return outcome._replace(state=form.pack(_without_axis(lowered, finals[: len(form.shapes)])))
    return outcome if call.carry is None else outcome._replace(carry=_carry(call, lowered, finals))
