"""PyTorch tensors: straight to the kernel if nothing is watching them, else through autograd."""

from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np
import torch

from upsweep._calls import dispatch, road
from upsweep._calls.call import Call, Outcome, members, replaced
from upsweep._containers import numpy
from upsweep._containers.torch import memory
from upsweep._containers.torch.operation import RUNNER, PyTorch
from upsweep._containers.torch.tensors import Gpu, all_are_watched, is_being_recorded, is_unwatched
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, U64
from upsweep._run import shortcuts

_PLAIN_OPTIONS = frozenset({int, bool, float, NoneType})


def enter(make_call: Callable[..., Call], on_runner: Any, args: Any, kwargs: Any) -> Any:
    """A public function's result. Its compiler must see a call before any of it is looked into."""
    if torch.compiler.is_dynamo_compiling():
        import upsweep._containers.torch.compiled as compiled

        return compiled.enter(make_call, args, kwargs)
    # The commonest call, one tensor and plain options, takes the fewest steps.
    if args and type(x := args[0]) is torch.Tensor and x.is_cpu and x.layout is torch.strided:
        plain = _PLAIN_OPTIONS.issuperset(map(type, (*args[1:], *kwargs.values())))
        if plain and x.is_floating_point() and not x.is_nested and is_unwatched(x):
            viewed = None if all_are_watched() else (memory.view(x), *args[1:])
            if viewed and (result := shortcuts.recall(on_runner, viewed, kwargs)) is not None:
                return memory.tensor(result)
    return dispatch.run(make_call(*args, **kwargs)).returned


def run(call: Call) -> Outcome:
    if isinstance(call.dtype, torch.dtype):
        call = call._replace(dtype=memory.numpy_dtype(call.dtype))
    if is_being_recorded() and torch.onnx.is_in_onnx_export():
        import upsweep._containers.torch.onnx as onnx

        return Outcome(onnx.exported(call))
    tensors = list(filter(RUNNER.owns, call.data))
    for x in tensors:
        memory.require_supported(x)
    hidden = not all_are_watched() and all(map(is_unwatched, tensors))
    outs = () if call.out is None else members(call.out)
    for out in outs:
        RUNNER.require_output(out)
    if any(map(memory.is_on_gpu, tensors)):
        outcome = _on_gpu(call, tensors, hidden)
    elif hidden and all(map(memory.is_literal, outs)):
        outcome = _on_host(call, tensors)
    else:
        return road.run(RUNNER, call)
    if outs:
        memory.mark_written(outs)
    return outcome


def _on_gpu(call: Call, tensors: list[torch.Tensor], hidden: bool) -> Outcome:
    device = next(filter(memory.is_on_gpu, tensors)).device
    for x in tensors:
        if x.device != device and (x.ndim or not x.is_cpu):
            raise ValueError(f"the tensors are on {device} and {x.device}; move them to one device")
    if hidden and all(x.device == device and memory.is_literal(x) for x in tensors):
        outcome: Outcome = shortcuts.on_device(Gpu(device), road.run, call)
        return outcome
    moved = call.mapped(torch.Tensor, lambda name, x: x if name == "out" else x.to(device))
    return road.run(PyTorch(device), moved)


def _on_host(call: Call, tensors: list[torch.Tensor]) -> Outcome:
    outcome = numpy.run(call.mapped(torch.Tensor, lambda _, x: memory.view(x)))

    def tensor(array: Array) -> torch.Tensor:
        # Unless it was asked for, uint64 came from widening, where PyTorch gives int64.
        if array.dtype == U64 and call.dtype is None:
            array = array if any(x.dtype == torch.uint64 for x in tensors) else array.view(I64)
        return memory.tensor(array)

    value = replaced(outcome.value, np.ndarray, tensor) if call.out is None else call.out
    return Outcome(value, None, outcome.carry)
