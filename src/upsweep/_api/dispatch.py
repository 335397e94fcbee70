"""The short way if the call was seen before, else the whole way."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from upsweep._api import operators, shortcuts
from upsweep._api.arguments import Array
from upsweep._api.call import Call
from upsweep._api.flattening import flattened, flattens
from upsweep._api.operators import Bound
from upsweep._api.request import Options
from upsweep._api.routes import AnyCall, scan_call
from upsweep._core.forms import SCALAR
from upsweep._core.operator import Operator

_ndarray = np.ndarray


def scan_array(op: Operator | Bound, x: Any, options: tuple[Any, ...], out: Any) -> Array:
    """`options` are the leading fields of `Options`, which takes longer to build than a short scan.

    Every line before the launch is in the cost of each small call.
    """
    key: Any = None
    if type(x) is _ndarray:
        if out is None:
            key = op, options, type(options[0]), x.dtype, x.shape, x.strides
        elif type(out) is _ndarray and (
            out is x or (x.flags.owndata and out.flags.owndata) or not np.may_share_memory(x, out)
        ):
            written = out.dtype, out.shape, out.strides, out.flags.writeable
            key = op, options, type(options[0]), x.dtype, x.shape, x.strides, written
    try:
        shortcut = shortcuts.find(key)
    except TypeError:  # an option that does not hash, such as an array
        return _scan_with_arrays(op, x, Options(*options), out)
    if shortcut is None:
        return _whole_way(_call(op, x, Options(*options), out), key, [x])
    launch, (dtype, shape, strides), numbers = shortcut
    result: Array = _ndarray(shape, dtype, None, 0, strides) if out is None else out
    launch(x, result, *numbers)
    return result


def _call(op: Operator | Bound, x: Any, options: Options, out: Any) -> AnyCall:
    bound = op if isinstance(op, Bound) else operators.bind(op, SCALAR)
    items = operators.single(x)
    if options.axis is None and len(items.shape) > 1 and flattens(op):
        return flattened(bound, items.arrays[0], options, out)
    return scan_call(bound, items, options, out)


def _scan_with_arrays(op: Operator | Bound, x: Any, options: Options, out: Any) -> Array:
    return scan_arrays(op, [x], options, out, lambda: _call(op, x, options, out))


def scan_arrays(
    op: Hashable, arrays: list[Any], options: Options, out: Any, call: Callable[[], AnyCall]
) -> Array:
    """The same for several inputs, or with resets, and one output. `call` is the whole way."""
    inputs = arrays if options.reset is None else [*arrays, options.reset]
    key = None
    if options.initial is None and options.segments is None:
        plain = options._replace(reset=options.reset is None)
        key = shortcuts.key_of((op, plain, type(options.axis)), inputs, out)
    shortcut = shortcuts.find(key)
    if shortcut is None:
        return _whole_way(call(), key, inputs)
    return shortcut.take(inputs, out)


def _is_read_directly(passed: Array, given: Array) -> bool:
    """It may be a view of `given`, but not a copy, nor `given` gathered into the output."""
    start = passed.__array_interface__["data"][0] == given.__array_interface__["data"][0]
    return bool(start and passed.size == given.size > 0)


def _is_only_a_launch(call: Call, given: list[Any]) -> bool:
    simple = call.repeatable and len(call.inputs) == len(given)
    return simple and all(map(_is_read_directly, call.inputs, given))


def _whole_way(call: AnyCall, key: Any, given: list[Any]) -> Array:
    if key is not None and isinstance(call, Call) and _is_only_a_launch(call, given):
        (launch,), (result,) = call.plan.launches, call.plan.results
        shortcuts.remember(key, shortcuts.Shortcut(launch, result, tuple(call.numbers)))
    scanned: Array = call.run()
    return scanned
