"""What a call of `reductions` hands to its step besides items: a state, and parameters."""

import functools
from typing import Any, NamedTuple

from upsweep._calls import arrays
from upsweep._calls.arrays import Given
from upsweep._calls.call import Call, members
from upsweep._core.forms import Form, of_scalars
from upsweep._core.operator import Definition, Function, define_step
from upsweep._core.symbols import example_of
from upsweep._run.runner import Runner


class Signature(NamedTuple):
    """What a step takes besides an item."""

    state: Form | None = None  # with no `initial` it is the item's
    params: tuple[Given, ...] = ()  # those that are not Python's numbers


def _is_number(value: Any) -> bool:
    """Whether a parameter is a Python number, which a step gets as it is, with no dtype."""
    return type(example_of(value)) in (bool, int, float, complex)


def _state(runner: Runner, call: Call) -> Form | None:
    if call.initial is None:
        if call.state_ndim not in (0, call.item_ndim):
            raise ValueError(
                "state_ndim needs an initial; without one, the state is the first item"
            )
        return None
    given, is_tuple = members(call.initial), isinstance(call.initial, tuple)
    ranks = arrays.ranks_of(call.state_ndim, len(given), "state_ndim", "initial")
    if not any(ranks):
        return of_scalars(len(given), is_tuple)
    shapes = []
    for value, rank in zip(given, ranks, strict=True):
        if len((x := arrays.given(runner, value, "initial")).shape) < rank:
            raise ValueError(
                f"initial has shape {x.shape}, but state_ndim={call.state_ndim} takes {rank} axes"
            )
        shapes.append(arrays.own_shape(x, rank, "initial"))
    return Form(tuple(shapes), is_tuple)


def _parameter(runner: Runner, value: Any) -> Given:
    holds_arrays = isinstance(value, list) and any(
        hasattr(x, "__array__") and x.ndim for x in value
    )
    if holds_arrays or isinstance(value, dict | tuple):
        raise TypeError(
            f"params holds a {type(value).__name__}; pass an array, or a flat tuple of arrays"
        )
    x = arrays.given(runner, value, "params")
    return x._replace(shape=arrays.own_shape(x, len(x.shape), "params"))


def signature_of(runner: Runner, call: Call) -> Signature:
    if not call.rules.steps:
        return Signature()
    given = () if call.params is None else members(call.params)
    params = tuple([_parameter(runner, x) for x in given if not _is_number(x)])
    return Signature(_state(runner, call), params)


def _taking(function: Function, params: Any) -> Function:
    """The function, with an argument for each array among its parameters."""

    @functools.wraps(function)
    def taking(state: Any, item: Any, *traced: Any) -> Any:
        remaining = iter(traced)
        given = tuple([x if _is_number(x) else next(remaining) for x in members(params)])
        return function(state, item, given if isinstance(params, tuple) else given[0])

    return function if params is None else taking


def defined(call: Call, item: Form, signature: Signature, captured: list[Any]) -> Definition:
    """The definition that comes of tracing the call's step and its `output`."""
    step, output = call.op, call.output
    if not callable(step):
        raise TypeError(f"step must be a function of a state and an item, not {step!r}")
    if output is not None and not callable(output):
        raise TypeError(f"output must be a function of a state and an item, not {output!r}")
    if output is not None and call.include_initial:
        raise ValueError("output does not go with include_initial, as initial follows no item")
    given = signature.state or item, item, *(Form((x.shape,)) for x in signature.params)
    output = None if output is None else _taking(output, call.params)
    return define_step(_taking(step, call.params), output, given, captured)
