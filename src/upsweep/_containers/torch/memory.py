"""Tensors' memory: as NumPy arrays and back, with no copy, or where it lies on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from upsweep._backends.protocol import BackendUnavailable
from upsweep._containers.torch.private import has_no_memory, is_wrapped
from upsweep._core import dtypes
from upsweep._core.dtypes import Array
from upsweep._core.expr import U64, DType
from upsweep._run.foreign import Described, array_at
from upsweep._run.keys import unchanging
from upsweep._run.recorder import Later, StandIn, refuse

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


class _Described(Described):
    """A tensor's address, shape and strides, and for the key its dtype and `requires_grad`."""

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return numpy_dtype(self[3])

    @property
    def requires_grad(self) -> bool:
        return bool(self[4])


unchanging(torch.dtype)


def described(x: Any) -> Any:
    """A plain tensor as a shortcut takes it. Any other value stays as it is."""
    if type(x) not in DENSE_TYPES or (dtype := x.dtype) not in PLAIN_DTYPES or not x.is_cpu:
        return x
    try:
        # One that is empty has no address, and nor have zeros that have no memory.
        if x.is_neg() or is_wrapped(x) or not (address := x.data_ptr()):
            return x
        return _Described((address, x.shape, x.stride(), dtype, x.requires_grad))
    except RuntimeError:  # it is not dense, which the road reports
        return x


def tensor(x: Any) -> Any:
    """The tensor that shares a NumPy array's memory. Any other value stays as it is."""
    if type(x) is not np.ndarray:
        return x
    if x.dtype.kind == "V":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def later_tensor(x: Any) -> Any:
    """What has a script make a stand-in's tensor. Any other value stays as it is."""
    if type(x) is not StandIn:
        return x
    if x.dtype == U64:  # the road tells whether PyTorch would give int64
        refuse()
    return Later(tensor if x.dtype.kind == "V" else torch.from_numpy, (x,))


def mark_written(outs: Sequence[torch.Tensor]) -> None:
    """Tell autograd that the tensors have changed, in case it has saved one."""
    torch.autograd.graph.increment_version([x for x in outs if not x.is_inference()])


def is_literal(x: torch.Tensor) -> bool:
    """Whether its memory holds its values. A lazy conjugate's does not, and zeros may have none."""
    return not (x.is_neg() or x.is_conj() or has_no_memory(x))


def literal(x: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy of it, whose memory holds its values."""
    return x if is_literal(x) else x.clone().resolve_neg().resolve_conj()
