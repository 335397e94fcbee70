"""What makes each function's call, by the name that commands take."""

from collections.abc import Callable, Mapping

import upsweep as us
from upsweep._calls import dispatch
from upsweep._calls.call import Call

Function = Callable[..., Call]

OF_ONE_ARRAY: dict[str, Function] = {
    name: dispatch.FUNCTIONS[name]
    for name in us.__all__
    if name in dispatch.FUNCTIONS and dispatch.takes_one_array(name)
}


def chosen(name: str, among: Mapping[str, Function]) -> Function:
    if name not in among:
        raise ValueError(f"function must be one of {', '.join(among)}, not {name!r}")
    return among[name]
