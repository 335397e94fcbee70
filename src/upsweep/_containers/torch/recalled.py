"""Calls on plain tensors, by the shortcuts of NumPy's arrays, with or without a gradient."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import is_grad_enabled

from upsweep._calls.call import Call
from upsweep._calls.lower import lower
from upsweep._containers.torch import operation
from upsweep._containers.torch.memory import described, later_tensor
from upsweep._containers.torch.operation import Outline, keep_for_backward
from upsweep._containers.torch.private import direct_apply, is_under_torch_func, never_compiled
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, DType, Shape
from upsweep._core.job import Number
from upsweep._core.symbols import Symbol
from upsweep._gradients.drafts import Mask
from upsweep._gradients.pullback import arrays_needed
from upsweep._run import shortcuts
from upsweep._run.recorder import Later, Recorder, StandIn, mapped, refuse


@dataclass(frozen=True)
class _Wiring:
    """How a job's arrays come from the arguments, and which of them its backward pass reads."""

    places: tuple[int, ...]
    reshapes: bool
    kept: Mask


_Found = tuple[Any, Outline, _Wiring]  # with the call's result


class UpsweepJob(torch.autograd.Function):  # type: ignore[misc]
    """Gives a job's results, which a shortcut has computed, their place in autograd's graph.

    It has the name of the road's function, which a result shows in its `grad_fn`.
    """

    @staticmethod
    def forward(ctx: Any, found: _Found, *arrays: torch.Tensor) -> Any:
        results, outline, wiring = found
        keep_for_backward(ctx, outline, arrays, wiring.kept)
        return results

    backward = staticmethod(operation.UpsweepJob.backward)


_attach = direct_apply(UpsweepJob)


def _in_word(word: int, dtype: DType) -> Array:
    return np.ndarray((), dtype, np.array(word, I64))


def _later_number(value: Any, source: Number) -> Any:
    return Later(_in_word, (value, source.dtype)) if type(value) is Symbol else value


def _place(runner: Recorder, x: StandIn, given: tuple[Any, ...]) -> int:
    """Which argument is the tensor that `x` views. Autograd must itself see any copy of one."""
    for place, argument in enumerate(given if x.source in runner.described else ()):
        if runner.owns(argument) and (argument.source, argument.dtype) == (x.source, x.dtype):
            return place
    return refuse()


def _with_gradient(runner: Recorder, call: Call, given: tuple[Any, ...]) -> _Found:
    """The recording of a call that needs a gradient."""
    if call.carry is not None or call.return_state:
        refuse()
    lowered = lower(runner, call)
    job, operands, form = lowered.job, lowered.operands, lowered.definition.result
    if job.is_indexed or len(job.results) != len(form.shapes):
        refuse()
    places = tuple(_place(runner, x, given) for x in operands.arrays)
    reshapes = any(given[i] is not x for i, x in zip(places, operands.arrays, strict=True))
    wanted = tuple(runner.described[x.source].requires_grad for x in operands.arrays)
    numbers = tuple(map(_later_number, operands.numbers, job.numbers))
    shapes = tuple(x.shape for x in operands.arrays)
    return (
        form.pack(list(map(later_tensor, runner.deliver(job, operands, ())))),
        (job, operands._replace(arrays=(), numbers=numbers), shapes),
        _Wiring(places, reshapes, arrays_needed(job, wanted)),
    )


@functools.cache
def _recorded(
    make_call: Callable[..., Call], on_runner: Any, with_autograd: bool
) -> Callable[..., Any]:
    """The function to record: it gives the result, and any outline and wiring for autograd."""

    def run(runner: Recorder, /, *args: Any, **kwargs: Any) -> Any:
        if with_autograd and any(x.requires_grad for x in runner.described.values()):
            return _with_gradient(runner, make_call(*args, **kwargs), (*args, *kwargs.values()))
        return mapped(on_runner(runner, *args, **kwargs), later_tensor), None, None

    return run


def _reshaped(x: torch.Tensor, shape: Shape) -> torch.Tensor:
    return x if x.shape == shape else x.view(shape)


@never_compiled
def result(make_call: Callable[..., Call], on_runner: Any, args: Any, kwargs: Any) -> Any:
    """A public function's result if a shortcut can give it, or else None."""
    keywords = kwargs and {name: described(value) for name, value in kwargs.items()}
    function = _recorded(make_call, on_runner, is_grad_enabled())
    if (found := shortcuts.recall(function, tuple(map(described, args)), keywords)) is None:
        return None
    results, outline, wiring = found
    if wiring is None:
        return results
    if is_under_torch_func():
        return None
    arrays = map(((*args, *kwargs.values()) if kwargs else args).__getitem__, wiring.places)
    return _attach(found, *(map(_reshaped, arrays, outline[2]) if wiring.reshapes else arrays))
