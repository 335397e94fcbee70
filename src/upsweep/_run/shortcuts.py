"""The short way for a kind of call that was seen before: one look-up, and straight to the kernels.

A shortcut is recorded for a function that takes a runner first, and does all its work through it.
On the host, the sizes and numbers in its arguments are symbols, so that it serves new ones too, and
compiled code follows it. On a device it serves the same layouts and numbers, and Python follows it.
"""

from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, NoneType
from typing import Any, TypeVar

import numpy as np

from upsweep._backends import cache, registry
from upsweep._core.builtin import Builtin
from upsweep._core.job import Job
from upsweep._core.operator import Operator, sees_only_its_arguments
from upsweep._core.problem import Layout
from upsweep._core.program import CACHE_SIZE
from upsweep._core.statistics import Statistic
from upsweep._core.symbols import Symbol, Unrecordable, Worksheet
from upsweep._run import problems
from upsweep._run.direct import Direct
from upsweep._run.recorder import NeedsValues, Recorder, StandIn, mapped, refuse
from upsweep._run.threads import get_num_threads

T = TypeVar("T", bound=type)
Function = Callable[..., Any]

_MOST_SCRIPTS = 64  # for one key; each is for the sizes that take one path through the planner
_DTYPES = {type(np.dtype(code)) for code in np.typecodes["All"]}
_keyed = {NoneType, bool, str, type, np.ufunc, Operator, Builtin, Statistic, Job, *_DTYPES}
_known: dict[Hashable, Any] = {}
clear = _known.clear


def unchanging(kind: T) -> T:
    """Mark a class whose instances never change, and so may be part of a key."""
    _keyed.add(kind)
    return kind


def _is_told_by_its_key(value: Any) -> bool:
    if type(value) is FunctionType:
        return sees_only_its_arguments(value)
    if type(value) is type:  # a dtype; any other class may be an operator that reads anything
        return value in (bool, int, float, complex) or value in np.sctypeDict.values()
    return type(value) in _keyed


def _remember(key: Hashable, shortcut: Any) -> None:
    if len(_known) >= CACHE_SIZE and key not in _known:
        clear()
    _known[key] = shortcut


def recall(function: Function, args: Any, kwargs: Any, /) -> Any:
    """The result of a call on the host if a shortcut can give it, or else None.

    Compiled code takes this function's place once the CPU back end is in use.
    """


@cache.once
def started() -> Function:
    """`recall`, compiled. It stays as it is where the structs that it would read are unfamiliar."""
    global recall
    registry.load("cpu")
    from upsweep._backends.cpu import structs

    if structs.are_as_expected():
        from upsweep._backends.cpu import recall as native

        recall = native.compiled(_known, _learn, _keyed)
    return recall


def _planned(job: Job, *layouts_and_sizes: Any) -> list[Any]:
    from upsweep._backends import cpu

    if not registry.is_cpu(job.backend):
        refuse()
    found = problems.problems_of(job, *layouts_and_sizes)
    return [cpu.planned(problem, get_num_threads()) for problem in found]


def _script(sheet: Worksheet, function: Function, args: Any, kwargs: Any) -> Any:
    from upsweep._backends.cpu import recall as native
    from upsweep._backends.cpu.script import Script

    recorder, script, objects = Recorder(Direct(), _planned), Script(sheet), list[Any]()

    def stand_in(value: Any) -> Any:
        if isinstance(value, tuple):
            itself = sheet.input(id(value))
            rebuilt = tuple.__new__(type(value), list(map(stand_in, value)))
            tuples[id(rebuilt)] = itself
            return rebuilt
        if type(value) is np.ndarray:
            inputs: list[Any] = list(map(sheet.input, native.inputs_of(value)))
            itself, address, *sizes = inputs
            objects.append(itself)
            layout = Layout(value.dtype, (*sizes[: value.ndim],), (*sizes[value.ndim :],))
            return recorder.given(layout, address, value.flags.writeable)
        if type(value) in native.INTEGERS + native.FLOATS:
            return sheet.input(value)
        told.append(_is_told_by_its_key(value))
        return value

    told, tuples = list[bool](), dict[int, Symbol]()
    args, values = list(map(stand_in, args)), list(map(stand_in, kwargs.values()))
    if not all(told):  # only now, when the sheet has all its inputs
        refuse()
    result = function(recorder, *args, **dict(zip(kwargs, values, strict=True)))

    addresses = list(map(recorder.address, recorder.arrays[: len(objects)]))
    objects += map(script.array, recorder.fresh(result))
    addresses += map(script.data, objects[len(addresses) :])

    def address(x: Any) -> Any:
        if type(x) is StandIn:
            return addresses[x.source]
        return script.address_of(x) if type(x) is Symbol else script.data(x)

    def made(value: Any) -> Any:
        if isinstance(value, tuple) and any(map(_varies, value)):
            if id(value) in tuples:
                return tuples[id(value)]
            return script.tuple(type(value), list(map(made, value)))
        if type(value) is StandIn:
            return objects[value.source]
        if type(value) is Symbol:
            return script.integer(value) if type(value.example) is int else refuse()
        return script.object(value)

    for launches, operands in recorder.launches:
        for planned in launches:
            script.launch(planned, list(map(address, operands)))
    return script.finished(made(result))


def _varies(value: Any) -> bool:
    return (
        any(map(_varies, value)) if isinstance(value, tuple) else type(value) in (StandIn, Symbol)
    )


def _learn(key: Hashable, function: Function, args: Any, kwargs: Any) -> Sequence[Any]:
    """Record a script for a call. One that cannot be recorded gets a script that gives None."""
    from upsweep._backends.cpu.script import Script

    sheet = Worksheet()
    try:
        script = _script(sheet, function, args, kwargs)
    except NeedsValues:
        return ()
    except Exception:  # the whole way then raises any error, in the caller's own terms
        nothing = Script(sheet)
        script = nothing.finished(nothing.object(None))
    _remember(key, (*_known.get(key, ())[1 - _MOST_SCRIPTS :], script))
    return (script,)


def on_device(runner: Direct, function: Function, call: Any) -> Any:
    """`function(runner, call)`, by a shortcut if there is one."""
    arrays: list[Any] = []

    def described(value: Any) -> Any:
        if runner.owns(value):
            arrays.append(value)
            return runner.layout(value)
        if type(value) in (int, float):
            return type(value), repr(value)  # repr tells -0.0 from 0.0
        return value if _is_told_by_its_key(value) else refuse()

    try:
        key: Any = type(runner), function, mapped(call, described)
    except Unrecordable:
        return function(runner, call)
    if (shortcut := _known.get(key)) is None:
        _remember(key, shortcut := _recorded(runner, function, call))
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
    except Exception:  # as in `_learn`
        return ()
    return recorder.fresh(result), recorder.launches, result
