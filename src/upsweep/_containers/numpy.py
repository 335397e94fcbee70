"""NumPy arrays, and lists and numbers, which become them."""

from upsweep._calls import operators, road
from upsweep._calls.call import Call, Outcome
from upsweep._calls.groups import Groups, codes_of
from upsweep._core.exponential import Smoothing
from upsweep._core.forms import of_scalars
from upsweep._core.operator import Operator
from upsweep._core.statistics import Statistic
from upsweep._run import shortcuts
from upsweep._run.host import HOST


def run(call: Call) -> Outcome:
    # A function that captures anything is traced on each call, and is recognised only after that.
    has_scalars = type(call.item_ndim) is int and not call.item_ndim and call.params is None
    if not isinstance(call.op, Operator | Statistic | Smoothing) and has_scalars and call.items:
        call = operators.traced(call, of_scalars(len(call.items), call.is_tuple))
    if type(call.by) is Groups and call.carry is None:  # only a stream needs the labels
        call = call._replace(by=codes_of(call.by))
    outcome: Outcome = shortcuts.recall(road.run, (call,), {}) or road.run(HOST, call)
    return outcome
