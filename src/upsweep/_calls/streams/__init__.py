"""One push of a stream of a named function, or by group, as a call on one runner's arrays."""

from upsweep._calls.call import Call, Outcome
from upsweep._calls.lower import lower
from upsweep._calls.streams import scans, windows
from upsweep._calls.streams.ledger import entered
from upsweep._calls.streams.push import Push
from upsweep._run.runner import Runner


def run(runner: Runner, call: Call) -> Outcome:
    push = Push(runner, call)
    if push.length:
        ledger, rows = entered(push.earlier, push.call, push.length)
        return (windows.run if call.rules.windowed else scans.run)(push, ledger, rows)
    lowered = lower(runner, push.call._replace(kept=()))
    results = runner.deliver(lowered.job, lowered.operands, lowered.outs)
    carry = push.carry._replace(other_axes=lowered.other_axes)
    return lowered.outcome(call, results)._replace(carry=carry)
