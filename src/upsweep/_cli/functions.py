"""The functions that commands take by name, and what their signatures say of them."""

import inspect
from collections.abc import Callable, Mapping

from upsweep._calls import dispatch
from upsweep._calls.call import Call
from upsweep._functions import names  # noqa: F401  # it enters every function in `dispatch`

Function = Callable[..., Call]

ALL: dict[str, Function] = dict(sorted(dispatch.FUNCTIONS.items()))
OF_ONE_ARRAY = {name: function for name, function in ALL.items() if dispatch.takes_one_array(name)}


def parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def required(function: Function) -> list[inspect.Parameter]:
    return [each for each in parameters(function).values() if each.default is each.empty]


def chosen(name: str, among: Mapping[str, Function]) -> Function:
    if name not in among:
        raise ValueError(f"function must be one of {', '.join(among)}, not {name!r}")
    return among[name]
