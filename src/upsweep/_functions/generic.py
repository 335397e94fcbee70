"""Scans of the caller's own functions."""

from dataclasses import replace
from typing import Any

from upsweep._calls.call import Call, Rules
from upsweep._core import builtin
from upsweep._core.operator import Function, Operator
from upsweep._functions import public
from upsweep._functions.entry import Axis

__all__ = ["reductions", "scan"]

_SCAN = Rules("scan", ("xs",), takes_tuples=True)
# By the identity of the operator, as a function may not hash.
_SCANS = {
    id(builtin.add): replace(_SCAN, widens="sum"),
    id(builtin.mul): replace(_SCAN, widens="product"),
    **dict.fromkeys(map(id, builtin.EXTREMES), replace(_SCAN, needs_value=True)),
}
_REDUCTIONS = Rules("reductions", ("xs",), takes_tuples=True, steps=True)


def of_xs(rules: Rules, op: Any, xs: Any, **options: Any) -> Call:
    return Call(rules, op, xs, **options)


def _of_step(step: Function, **options: Any) -> Call:
    return of_xs(_REDUCTIONS, step, **options)


@public.of_op_xs
def scan(
    op: Operator | Function,
    xs: Any,
    axis: Axis = None,
    *,
    identity: Any = None,
    item_ndim: int | tuple[int, ...] = 0,
    check: bool = True,
    exclusive: bool = False,
    reverse: bool = False,
    include_initial: bool = False,
    initial: Any = None,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    skipna: bool | None = None,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """The running `op`, compiled: `y[0] = xs[0]` and `y[i] = op(y[i - 1], xs[i])`.

    `op` must be associative, as parts of the axis are scanned at the same time and then joined. The
    earlier state is always its first argument.

    >>> us.scan(lambda a, b: a ^ b, [1, 3, 7])
    array([1, 2, 5])
    >>> us.scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), ([5, 2, 3], [1, 1, 1]))
    (array([ 5, 10, 30]), array([ 1,  3, 10]))

    Args:
        op: An `Operator`, a ufunc, or a function of two states.
        xs: An array, or a tuple of arrays that broadcast together.
        axis: The axis to run along, if there are several.
        identity: The state of no items; needed only where an output would be that.
        item_ndim: How many of the last axes form one item, such as a matrix; or a number for each
            array of `xs`.
        check: Try `op` on some items first, and refuse it if it is plainly not associative.
        exclusive: Leave each item out of its own output.
        reverse: Run from the last item to the first.
        include_initial: Add one output, for the moment before the first item.
        initial: What to start from, before the first item.
        reset: A boolean for each item; start afresh at each `True`.
        segments: A label for each item; start afresh wherever the label changes.
        by: A label for each item; those with the same label are taken alone, wherever they lie. It
            may be a tuple or a frame of several keys, names of columns, or what `groups` returned.
        skipna: Skip the items that are NaN.
        dtype: Convert the input to this type first.
        out: Where to write the result. It may be the input, or overlap it.
        backend: Where to compute: cpu, cuda, webgpu, webgl, wasm or reference. The default is where
            the data is.
    """
    return of_xs(_SCANS.get(id(builtin.matching(op) or op), _SCAN), **locals())


@public.of_step_xs
def reductions(
    step: Function,
    xs: Any,
    axis: Axis = None,
    *,
    initial: Any = None,
    item_ndim: int | tuple[int, ...] = 0,
    state_ndim: int | tuple[int, ...] = 0,
    params: Any = None,
    output: Function | None = None,
    return_state: bool = False,
    include_initial: bool = False,
    reverse: bool = False,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """Every state of `state = step(state, x)`, compiled and run in order along the axis.

    `step` need not be associative. The state starts as `initial`, whose structure may differ from
    an item's, and again in every segment; with no `initial` it starts as the first item.

    >>> us.reductions(lambda level, x: np.clip(level + x, 0, 10), [7, 7, -3, -9], initial=0)
    array([ 7, 10,  7,  0])
    >>> turn, first = np.array([[0, -1], [1, 0]]), np.array([1, 0])
    >>> us.reductions(lambda s, x, m: x * (m @ s), [1, 2, 3], initial=first, state_ndim=1,
    ...               params=turn, output=lambda s, x, m: s.sum(), return_state=True)
    (array([ 1, -2, -6]), array([ 0, -6]))

    The other options are those of `scan`.

    Args:
        state_ndim: How many of the last axes of `initial` form the state; a tuple for a tuple.
        params: An array, or a tuple of them, that is the same at every step. It is the last
            argument of `step` and of `output`, and has a gradient.
        output: `output(state, x)` gives what is stored, from the state after `x`.
        return_state: Also return the last state, from which a later call can go on.
    """
    return _of_step(**locals())
