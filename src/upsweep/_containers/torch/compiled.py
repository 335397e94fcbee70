"""Calls under `torch.compile`. Each enters the graph whole, with its functions as names."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
import torch

from upsweep._calls import dispatch
from upsweep._calls.call import Call, members, replaced
from upsweep._calls.groups import Groups
from upsweep._containers.torch import pins, private
from upsweep._core.operator import BY_KEY, Operator

_PUBLIC = tuple(dispatch.FUNCTIONS)
# The name of the first argument of each function that takes one of the user's.
_TAKEN_AS = {
    name: first
    for name, make_call in dispatch.FUNCTIONS.items()
    if (first := next(iter(inspect.signature(make_call).parameters))) in ("op", "step")
}
# A graph turns NumPy's arrays and numbers into tensors, which does no harm in these options.
_STEADY = "initial", "params"
_while_compiling = private.while_compiling()


def _concrete(value: Any) -> Any:
    return replaced(replaced(value, torch.SymInt, int), torch.SymFloat, float)


def _run(make_call: Callable[..., Call], args: Any, kwargs: Any) -> Any:
    return dispatch.run(make_call(*args, **kwargs)).returned


def _call(name: str, first: tuple[Any, ...], args: Any, kwargs: Any) -> Call:
    keywords = {keyword: _concrete(value) for keyword, value in kwargs.items()}
    return dispatch.FUNCTIONS[name](*first, *_concrete(args), **keywords)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(name: str, key: str | None, dual_level: int, args: Any, kwargs: Any) -> Any:
    """A public function's result, as one node of the compiler's graph.

    `key` names the first argument: an `Operator`, or the `Pin` of plain functions.
    """
    if key in pins.PINS:
        call = pins.PINS[key].applied(_call(name, (None,), args, kwargs))
    else:
        call = _call(name, () if key is None else (BY_KEY[key],), args, kwargs)
    with private.at_dual_level(dual_level):
        return dispatch.run(call).returned


_outside_graph = torch.compiler.disable(_run)


def _can_be_in_a_graph(value: Any) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return bool(value.ndim)  # a NumPy number would become a tensor
    if isinstance(value, (Groups, timedelta)):
        return False
    return not isinstance(value, Operator) and (isinstance(value, type) or not callable(value))


def _is_plain_function(op: Any) -> bool:
    """Whether `op` is a user's function. A ufunc is not, as it may change the call's rules."""
    return callable(op) and not isinstance(op, (Operator, np.ufunc))


def _pin(context: Any) -> None:
    """Set `key` in the frame of `_key_of_functions`, if the call can be in the graph.

    The call is tried here, since an error in a graph would be fatal to one that works outside it.
    """
    frame = private.Frame(context)
    try:
        readers = frame.reader("op"), frame.reader("output")
        op, output = functions = [read(frame.scope) for read in readers]
        pins.require_settled(frame, functions)
        name, args, kwargs = map(frame.example, ("name", "args", "kwargs"))
        with frame.faking():
            call = _call(name, (op,), args, kwargs)._replace(output=output)
            pin = pins.Pin(call)
            dispatch.run(pin.applied(call))
    except Exception as error:
        frame.refuse_if_whole(f"upsweep cannot put this function in a graph: {error}")
    else:
        frame.assign("key", pins.guarded(frame, pin, readers))


def _key_of_functions(name: str, op: Any, output: Any, args: Any, kwargs: Any) -> str | None:
    key = None
    _while_compiling(_pin)
    return key


def _beside(tensor: torch.Tensor, value: Any) -> Any:
    """The value with its NumPy arrays on the tensor's device, and not as tensors on the CPU."""
    return replaced(value, np.ndarray, lambda x: torch.as_tensor(x).to(tensor.device))


def _with_functions(name: str, op: Any, args: Any, kwargs: Any) -> tuple[str | None, Any]:
    """The key of a call's plain functions, if it can be in a graph, and its other keywords."""
    others = dict(kwargs)
    output = others.pop("output", None) if _TAKEN_AS[name] == "step" else None
    options = (value for keyword, value in others.items() if keyword not in _STEADY)
    if not all(_can_be_in_a_graph(x) for x in (*args, *options)):
        return None, others
    first = members(args[0] if args else others.get("xs"))[0]
    for keyword in _STEADY:
        if keyword in others and isinstance(first, torch.Tensor):
            others[keyword] = _beside(first, others[keyword])
    return _key_of_functions(name, op, output, args, others), others


def enter(make_call: Callable[..., Call], args: Any, kwargs: Any) -> Any:
    """A public function's result under the compiler: in its graph if that can hold the call."""
    name, level = make_call.__name__, private.dual_level()
    if not args and name in _TAKEN_AS and _TAKEN_AS[name] in kwargs:
        kwargs = dict(kwargs)
        args = (kwargs.pop(_TAKEN_AS[name]),)
    if args and name in _TAKEN_AS and _is_plain_function(args[0]):
        pinned, others = _with_functions(name, args[0], args[1:], kwargs)
        if pinned is not None:
            return _in_graph(name, pinned, level, args[1:], others)
        return _outside_graph(make_call, args, kwargs)
    key, rest = None, args
    if args and isinstance(args[0], Operator):
        key, rest = args[0]._key, args[1:]
    if name in _PUBLIC and all(_can_be_in_a_graph(x) for x in (*rest, *kwargs.values())):
        return _in_graph(name, key, level, rest, kwargs)
    return _outside_graph(make_call, args, kwargs)
