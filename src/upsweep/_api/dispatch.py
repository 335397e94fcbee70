"""Scans of one array: the short way if the call was seen before, else the whole way."""

from typing import Any

import numpy as np

from upsweep._api import operators, shortcuts
from upsweep._api.arguments import Array
from upsweep._api.call import Call, Options, body_of
from upsweep._api.operators import Bound
from upsweep._core import builtin
from upsweep._core.forms import SCALAR
from upsweep._core.operator import Operator

_ndarray = np.ndarray
_may_share_memory = np.may_share_memory
_FLATTENING = (builtin.add, builtin.mul)


def scan_array(op: Operator | Bound, x: Any, options: Options, out: Any) -> Array:
    result: Array
    key = _key(op, x, options, out)
    try:
        shortcut = shortcuts.find(key)
    except TypeError:  # an option that does not hash, which the whole way will explain
        key = shortcut = None
    if shortcut is None:
        return _whole_way(op, x, options, out, key)
    launch, (dtype, shape, strides), arguments = shortcut
    result = _ndarray(shape, dtype, None, 0, strides) if out is None else out
    if arguments and type(op) is Bound:
        launch(x, result, *op.numbers(arguments))
    else:
        launch(x, result)
    return result


def _key(op: Operator | Bound, x: Any, options: Options, out: Any) -> Any:
    """All that the whole way depends on, or None if that is more than layouts and plain options."""
    plain = options.initial is None and options.reset is None and options.segments is None
    if not plain or type(x) is not _ndarray:
        return None
    # Captured numbers can make an operator associative or not, so they count while it is checked.
    what = (op.definition, *(op.captured if options.check else ())) if type(op) is Bound else op
    if out is None:
        return what, options, type(options.axis), x.dtype, x.shape, x.strides
    if type(out) is not _ndarray or not out.flags.writeable:
        return None
    if out is not x and _may_share_memory(x, out):
        return None
    written = out.dtype, out.shape, out.strides
    return what, options, type(options.axis), x.dtype, x.shape, x.strides, written


def _whole_way(op: Operator | Bound, x: Any, options: Options, out: Any, key: Any) -> Array:
    bound = op if isinstance(op, Bound) else operators.bind(op, SCALAR)
    items = operators.single(x)
    if options.axis is None and len(items.shape) > 1 and any(op is each for each in _FLATTENING):
        call = _flattened(bound, items.arrays[0], options, out)
    else:
        call = Call(bound, items, options, out)
    direct = call.inputs[0] is x and len(call.plan.launches) == 1 and x.size
    if key is not None and direct and call.settled and bound.definition.result == SCALAR:
        (launch,), (result,) = call.plan.launches, call.plan.results
        shortcuts.remember(key, shortcuts.Shortcut(launch, result, call.specialized.arguments))
    scanned: Array = call.run()
    return scanned


def _flattened(bound: Bound, x: Array, options: Options, out: Any) -> Call:
    if np.ndim(options.reset) == x.ndim:
        options = options._replace(reset=np.broadcast_to(options.reset, x.shape).reshape(-1))
    try:
        flat = x.reshape(-1, copy=False)
    except ValueError:
        return _flattened_in_output(bound, x, options, out)
    return Call(bound, operators.single(flat), options, out)


def _flattened_in_output(bound: Bound, x: Array, options: Options, out: Any) -> Call:
    """No view of `x` is flat, so its items are gathered into the output and scanned there."""
    stand_in = operators.single(np.broadcast_to(x.flat[:1], x.size))
    checked = Call(bound, stand_in, options, out)
    (result,) = checked.results
    (cast,) = operators.cast_dtypes(bound, stand_in, options.dtype, checked.results)
    if cast != result.dtype or (options.skipna and cast != x.dtype):
        return Call(bound, operators.single(x.flatten()), options, out)
    body = body_of(result, 0, options)
    call = Call(bound, operators.single(body), options, result if out is None else out)
    np.copyto(body.reshape(x.shape), x, casting="unsafe")
    return call
