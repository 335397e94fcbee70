"""NumPy arrays, and lists and numbers, which become them."""

from upsweep._calls import arrays, operators, road
from upsweep._calls.call import Call, Outcome, members
from upsweep._calls.groups import Groups, codes_of, joint
from upsweep._core.exponential import Smoothing
from upsweep._core.forms import Form, of_scalars
from upsweep._core.operator import Operator
from upsweep._core.statistics import Statistic
from upsweep._run import shortcuts
from upsweep._run.host import HOST


def _item_form(call: Call) -> Form:
    if type(call.item_ndim) is int and not call.item_ndim:
        return of_scalars(len(call.items), call.is_tuple)
    return arrays.items_of(HOST, call).form


def run(call: Call) -> Outcome:
    # A function that captures anything is traced on each call, and is recognised only after that.
    if not isinstance(call.op, Operator | Statistic | Smoothing) and call.items:
        call = operators.traced(call, _item_form(call))
    keys = members(call.by)
    if call.carry is None and set(map(type, keys)) == {Groups}:  # only a stream needs the labels
        call = call._replace(by=codes_of(joint(keys)))
    outcome: Outcome = shortcuts.recall(road.run, (call,), {}) or road.run(HOST, call)
    return outcome
