"""Tensors' memory: as NumPy arrays and back, with no copy, or where it lies on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack

from upsweep._backends.protocol import BackendUnavailable
from upsweep._containers.torch.private import has_no_memory, is_wrapped
from upsweep._core import dtypes
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType
from upsweep._run.foreign import array_at

DENSE_TYPES = frozenset({torch.Tensor, torch.nn.Parameter})  # a subclass may hold anything
# Their results have the same dtypes in NumPy as in PyTorch.
PLAIN_DTYPES = frozenset(
    {torch.bfloat16, torch.float16, torch.float32, torch.float64}
    | {torch.bool, torch.int8, torch.int16, torch.int32, torch.int64}
)
_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_DTYPES = {
    getattr(torch, name): np.dtype(name) for name in (*_NAMES.split(), "complex64", "complex128")
}


def numpy_dtype(dtype: torch.dtype) -> DType:
    if dtype in _DTYPES:
        return _DTYPES[dtype]
    if dtype != torch.bfloat16:
        raise TypeError(f"no back end can scan {dtype}; convert it to a wider dtype")
    return dtypes.named("bfloat16")


def torch_dtype(dtype: DType) -> torch.dtype:
    if not isinstance(found := getattr(torch, dtype.name, None), torch.dtype):
        raise TypeError(f"PyTorch has no {dtype}, so an array of that cannot go with tensors")
    return found


def is_on_gpu(x: torch.Tensor) -> bool:
    return bool(x.is_cuda)


def is_on_host(x: torch.Tensor) -> bool:
    return not (is_on_gpu(x) or x.is_meta)


def require_supported(x: torch.Tensor) -> None:
    if x.layout is not torch.strided or x.is_nested:
        raise TypeError("a sparse or nested tensor cannot be scanned; pass a dense one")
    if not (x.is_cpu or is_on_gpu(x) or x.is_meta):
        raise BackendUnavailable(f"no back end serves tensors on {x.device}; move them with .cpu()")


def view(x: torch.Tensor) -> Array:
    """The tensor's values as a NumPy array, which shares its memory if it `is_literal`."""
    dtype = numpy_dtype(x.dtype)
    if x.is_neg() or (dtype.kind == "c" and x.is_conj()):
        x = x.resolve_neg().resolve_conj()
    if not (address := x.data_ptr()):  # it is empty, or zeros that have no memory
        return np.zeros(x.shape, dtype)
    strides = None if x.is_contiguous() else [stride * dtype.itemsize for stride in x.stride()]
    return array_at(address, dtype, x.shape, strides, x)  # `x.numpy()` would forbid resizing x


class _Exported(tuple[torch.Tensor]):
    """What `np.from_dlpack` takes. A tensor's own method is slower than a short scan."""

    def __dlpack__(self, **ignored: Any) -> Any:
        return to_dlpack(self[0])


def plain_view(x: Any) -> Any:
    """A view of a plain tensor, for a shortcut. Any other value stays as it is."""
    if type(x) not in DENSE_TYPES or x.dtype not in PLAIN_DTYPES or not x.is_cpu:
        return x
    if x.is_neg() or has_no_memory(x) or is_wrapped(x):
        return x
    try:
        return view(x) if x.dtype is torch.bfloat16 else np.from_dlpack(_Exported((x,)))
    except (BufferError, RuntimeError):  # it is not dense, which the road reports
        return x


def tensor(x: Any) -> Any:
    """The tensor that shares a NumPy array's memory. Any other value stays as it is."""
    if type(x) is not np.ndarray:
        return x
    if x.dtype.kind == "V":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def mark_written(outs: Sequence[torch.Tensor]) -> None:
    """Tell autograd that the tensors have changed, in case it has saved one."""
    torch.autograd.graph.increment_version([x for x in outs if not x.is_inference()])


def is_literal(x: torch.Tensor) -> bool:
    """Whether its memory holds its values. A lazy conjugate's does not, and zeros may have none."""
    return not (x.is_neg() or x.is_conj() or has_no_memory(x))


def literal(x: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy of it, whose memory holds its values."""
    return x if is_literal(x) else x.clone().resolve_neg().resolve_conj()
