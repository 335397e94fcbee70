"""What the runners of tensors share, and the runner for a GPU that nothing is watching."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.jit import is_tracing

from upsweep._containers.torch import memory
from upsweep._containers.torch.private import (
    example_size,
    is_being_recorded,
    is_vectorized,
    is_wrapped,
)
from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, U64, DType, Shape
from upsweep._core.problem import Layout
from upsweep._run.device import DeviceRunner
from upsweep._run.runner import Runner


def has_memory(x: torch.Tensor) -> bool:
    """Whether it is a real tensor, and not a fake one or a transformation's wrapper."""
    return type(x) in memory.DENSE_TYPES and not is_wrapped(x) and not is_vectorized(x)


def is_unwatched(x: torch.Tensor) -> bool:
    """Whether a tensor's values may be used behind PyTorch's back, unless `all_are_watched`."""
    return has_memory(x) and not (x.requires_grad and torch.is_grad_enabled())


class Tensors(Runner):
    """The base of the runners of tensors. A call's NumPy arrays are sent to `device`."""

    def __init__(self, device: torch.device | None = None) -> None:
        self.device = device

    def owns(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def broadcast(self, x: torch.Tensor, shape: Shape) -> torch.Tensor:
        return x.expand(shape)

    def pad(self, x: torch.Tensor, axis: int, before: int, after: int) -> torch.Tensor:
        return torch.nn.functional.pad(x, (0, 0) * (x.ndim - 1 - axis) + (before, after))

    def take(self, x: torch.Tensor, rows: torch.Tensor, axis: int) -> torch.Tensor:
        return torch.take_along_dim(x, rows.long(), axis)

    def sum_to(self, x: torch.Tensor, shape: Shape, dtype: DType) -> torch.Tensor:
        return x.sum_to_size(shape).to(memory.torch_dtype(dtype))

    def concatenated(self, xs: Sequence[torch.Tensor], axis: int) -> torch.Tensor:
        return torch.cat(list(xs), axis)

    def fetched(self, x: torch.Tensor) -> Array:
        return memory.view(x.cpu())

    def dtype_of(self, x: torch.Tensor) -> DType:
        return memory.numpy_dtype(x.dtype)

    def shape_of(self, x: torch.Tensor) -> Shape:
        if is_tracing() and x.ndim:  # that tracer gives each size as a tensor
            raise TypeError(
                "torch.jit.trace cannot record a scan; use torch.export or torch.compile"
            )
        return tuple([n if type(n) is int else example_size(n) for n in x.shape])

    def values_of(self, x: torch.Tensor) -> Array | None:
        memory.require_supported(x)
        at_hand = has_memory(x) and not is_being_recorded() and memory.is_on_host(x)
        return memory.view(x) if at_hand else None

    def needs_gradient(self, x: torch.Tensor) -> bool:
        return bool(x.requires_grad and torch.is_grad_enabled())

    def constant(self, x: Array) -> torch.Tensor:
        """A copy that keeps the array's order and its broadcast axes, which results follow."""
        distinct = x[tuple([slice(None) if stride else slice(1) for stride in x.strides])]
        exact = np.array(distinct, np.float32 if x.dtype.kind == "V" else None, order="K")
        made = torch.tensor(exact, dtype=memory.torch_dtype(x.dtype), device="cpu")
        made = made.to(self.device, non_blocking=True) if self.device else made
        return made if exact.shape == x.shape else made.expand(x.shape)

    def result_dtype(self, dtype: DType, widened_from: DType | None = None) -> DType:
        return I64 if dtype == U64 and widened_from is not None and widened_from != U64 else dtype

    def assign(self, out: torch.Tensor, result: torch.Tensor) -> None:
        if self.needs_gradient(out) or self.needs_gradient(result):
            raise ValueError(
                "out= cannot be used where a gradient is needed; use the result instead"
            )
        out.copy_(result)


class Gpu(Tensors, DeviceRunner):
    """Runs jobs behind PyTorch's back, on tensors whose memory holds their values."""

    def layout(self, x: torch.Tensor) -> Layout:
        dtype = self.dtype_of(x)
        return Layout(dtype, tuple(x.shape), tuple([n * dtype.itemsize for n in x.stride()]))

    def address(self, x: torch.Tensor) -> int:
        return int(x.data_ptr())

    def empty(self, layout: Layout) -> torch.Tensor:
        dtype, shape, strides = layout
        steps = [stride // dtype.itemsize for stride in strides]
        return torch.empty_strided(
            shape, steps, dtype=memory.torch_dtype(dtype), device=self.device
        )

    def copy(self, x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    def queue(self) -> tuple[int, int]:
        assert self.device is not None
        return self.device.index, torch.cuda.current_stream(self.device).cuda_stream
