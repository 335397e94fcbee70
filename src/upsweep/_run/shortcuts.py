"""The short way for a kind of call that was seen before: one look-up, and straight to the kernels.

A shortcut is recorded for a function that takes a runner first, and does all its work through it.
On the host, the sizes and numbers in its arguments are symbols, so that it serves new ones too, and
compiled code follows it. On a device it serves the same layouts and numbers, and Python follows it.
"""

from collections.abc import Callable, Hashable
from typing import Any

from upsweep._backends import registry
from upsweep._backends.once import once
from upsweep._core.program import CACHE_SIZE
from upsweep._core.symbols import Unrecordable
from upsweep._run.direct import Direct
from upsweep._run.keys import KEYED, is_told_by_its_key
from upsweep._run.recorder import Recorder, StandIn, mapped, refuse

Function = Callable[..., Any]

_on_devices: dict[Hashable, Any] = {}
_stores: list[Any] = [_on_devices]


def clear() -> None:
    for store in _stores:
        store.clear()


def recall(function: Function, args: Any, kwargs: Any, /) -> Any:
    """The result of a call on the host if a shortcut can give it, or else None.

    Compiled code takes this function's place once the CPU back end is in use.
    """


@once
def started() -> Function:
    """Put compiled code in the place of `recall`, if it can read this NumPy, and return it."""
    global recall
    registry.load("cpu")
    from upsweep._backends.cpu import structs

    if structs.are_as_expected():
        from upsweep._backends.cpu.recall import Recall
        from upsweep._run.scripts import script_for

        _stores.append(store := Recall(script_for, KEYED))
        recall = store.function
    return recall


def on_device(runner: Direct, function: Function, call: Any) -> Any:
    """`function(runner, call)`, by a shortcut if there is one."""
    arrays: list[Any] = []

    def described(value: Any) -> Any:
        if runner.owns(value):
            arrays.append(value)
            return runner.layout(value)
        if type(value) in (int, float):
            return type(value), repr(value)  # repr tells -0.0 from 0.0
        return value if is_told_by_its_key(value) else refuse()

    try:
        key: Any = type(runner), function, mapped(call, described)
    except Unrecordable:
        return function(runner, call)
    if (shortcut := _on_devices.get(key)) is None:
        if len(_on_devices) >= CACHE_SIZE:
            _on_devices.clear()
        shortcut = _on_devices[key] = _recorded(runner, function, call)
    if not shortcut:
        return function(runner, call)
    layouts, launches, result = shortcut
    arrays += map(runner.empty, layouts)

    def real(x: Any) -> Any:
        return arrays[x.source] if type(x) is StandIn else x

    for prepared, operands in launches:
        runner.launch(prepared, list(map(real, operands)))
    return mapped(result, real)


def _recorded(runner: Direct, function: Function, call: Any) -> tuple[Any, ...]:
    recorder = Recorder(runner)
    call = mapped(call, lambda x: recorder.given(runner.layout(x)) if runner.owns(x) else x)
    try:
        result = function(recorder, call)
        return recorder.fresh(result), recorder.launches, result
    except Exception:  # the whole way then raises any error, in the caller's own terms
        return ()
