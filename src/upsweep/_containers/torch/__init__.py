"""PyTorch tensors: straight to the kernel if nothing is watching them, else through autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from upsweep._api.arguments import Array
from upsweep._containers.arguments import Arguments, Keywords, called_with, replaced, traced
from upsweep._containers.torch import memory
from upsweep._containers.torch.operation import PYTORCH, has_memory, is_being_recorded
from upsweep._core.expr import I64, U64


class _Watched(Exception):
    """A tensor's use must be seen by PyTorch."""


def call(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
    if torch.compiler.is_dynamo_compiling():
        import upsweep._containers.torch.compiled as compiled

        return compiled.call(function, args, kwargs)
    return uncompiled(function, args, kwargs)


def uncompiled(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
    if isinstance(kwargs.get("dtype"), torch.dtype):
        kwargs = {**kwargs, "dtype": memory.numpy_dtype(kwargs["dtype"])}
    if forward_ad._current_level < 0 and not is_being_recorded():
        try:
            return _on_host(function, args, kwargs)
        except _Watched:
            pass
    return traced(PYTORCH, function, args, kwargs, torch.Tensor)


def _on_host(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
    originals: dict[int, torch.Tensor] = {}
    keeps_unsigned = kwargs.get("dtype") is not None

    def view(x: torch.Tensor) -> Array:
        nonlocal keeps_unsigned
        memory.require_dense_on_cpu(x)
        if not has_memory(x) or (x.requires_grad and torch.is_grad_enabled()):
            raise _Watched
        array = memory.view(x)
        originals[id(array)] = x
        keeps_unsigned |= x.dtype is torch.uint64
        return array

    def tensor(array: Array) -> torch.Tensor:
        if out is not None and (written := originals.get(id(array))) is not None:
            if not written.is_inference():
                torch.autograd.graph.increment_version(written)
            return written
        return memory.tensor(array if keeps_unsigned or array.dtype != U64 else array.view(I64))

    if (out := kwargs.get("out")) is not None:
        for member in out if isinstance(out, tuple) else (out,):
            if not isinstance(member, torch.Tensor):
                raise TypeError("out must be an array of the same library as the input")
            if member.is_conj() or member.is_neg():
                raise _Watched
    return replaced(called_with(function, args, kwargs, torch.Tensor, view), np.ndarray, tensor)
