"""The adapter for PyTorch. A tensor goes straight to a kernel unless PyTorch must see the call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from upsweep._calls import dispatch, road
from upsweep._calls.call import Call, Outcome, members, replaced
from upsweep._containers import numpy
from upsweep._containers.torch import memory, recalled
from upsweep._containers.torch.operation import RUNNER, PyTorch
from upsweep._containers.torch.private import all_are_watched, is_being_recorded, never_compiled
from upsweep._containers.torch.tensors import Gpu, is_unwatched
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, U64
from upsweep._run import shortcuts


def enter(make_call: Callable[..., Call], on_runner: Any, args: Any, kwargs: Any) -> Any:
    """A public function's result, for a call that has a tensor among its arguments.

    PyTorch's compiler must see the call before any of it is looked into.
    """
    if is_dynamo_compiling():
        import upsweep._containers.torch.compiled as compiled

        return compiled.enter(make_call, args, kwargs)
    # The commonest calls, on tensors and plain options, take the fewest steps.
    dense = memory.DENSE_TYPES
    has_tensor = args and (type(args[0]) in dense or (len(args) > 1 and type(args[1]) in dense))
    if has_tensor and not ("out" in kwargs or "dtype" in kwargs or all_are_watched()):
        result = recalled.result(make_call, on_runner, args, kwargs)
        if result is not None:
            return result
    return dispatch.run(make_call(*args, **kwargs)).returned


@never_compiled
def run(call: Call) -> Outcome:
    """The outcome of a call on tensors, by the runner that suits their device and watchers."""
    if isinstance(call.dtype, torch.dtype):
        call = call._replace(dtype=memory.numpy_dtype(call.dtype))
    if is_being_recorded() and torch.onnx.is_in_onnx_export():
        import upsweep._containers.torch.onnx as onnx

        return onnx.exported(call)
    tensors = list(filter(RUNNER.owns, call.data))
    for x in tensors:
        memory.require_supported(x)
    hidden = not all_are_watched() and all(map(is_unwatched, tensors))
    outs = () if call.out is None else members(call.out)
    for out in outs:
        RUNNER.require_output(out)
    if not all(map(memory.is_on_host, tensors)):
        outcome = _on_device(call, tensors, hidden)
    elif hidden and all(map(memory.is_literal, outs)):
        outcome = _on_host(call, tensors)
    else:
        return road.run(RUNNER, call)
    if outs:
        memory.mark_written(outs)
    return outcome


def _on_device(call: Call, tensors: list[torch.Tensor], hidden: bool) -> Outcome:
    """The outcome on a GPU, or on the meta device, whose tensors have no values."""
    first = next(x for x in tensors if not memory.is_on_host(x))
    device = first.device
    for x in tensors:
        if x.device != device and (x.ndim or not x.is_cpu):
            raise ValueError(f"the tensors are on {device} and {x.device}; move them to one device")
    resident = (x.device == device and memory.is_literal(x) for x in tensors)
    if hidden and not first.is_meta and all(resident):
        outcome: Outcome = shortcuts.on_device(Gpu(device), road.run, call)
        return outcome
    moved = call.mapped(torch.Tensor, lambda name, x: x if name == "out" else x.to(device))
    return road.run(PyTorch(device), moved)


def _on_host(call: Call, tensors: list[torch.Tensor]) -> Outcome:
    """The outcome for tensors that nothing is watching, which are scanned as NumPy's arrays."""
    outcome = numpy.run(call.mapped(torch.Tensor, lambda _, x: memory.view(x)))

    def tensor(array: Array) -> torch.Tensor:
        # Unless it was asked for, uint64 came from widening, where PyTorch gives int64.
        if array.dtype == U64 and call.dtype is None:
            array = array if any(x.dtype == torch.uint64 for x in tensors) else array.view(I64)
        return memory.tensor(array)

    value = replaced(outcome.value, np.ndarray, tensor) if call.out is None else call.out
    return Outcome(value, None, outcome.carry, replaced(outcome.state, np.ndarray, tensor))
