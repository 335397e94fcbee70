"""NumPy's view of memory that another library owns."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._core.dtypes import Array
from upsweep._core.expr import DType


class _Bytes(ctypes.Array):  # type: ignore[type-arg]
    """One type for memory of every size, as ctypes would otherwise keep a type for each."""

    _type_, _length_ = ctypes.c_char, 2**60
    owner: Any


def array_at(
    address: int, dtype: DType, shape: Sequence[int], strides: Sequence[int] | None, owner: Any
) -> Array:
    """The array whose first item is at `address`. It keeps `owner` alive."""
    memory: Any = _Bytes.from_address(address)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory, 0, strides)


class Described(tuple[Any, ...]):
    """An array as a shortcut takes it, which is quicker to make than a view.

    It holds the array's address, its shape, its strides in items, and then any values for the key.
    A subclass tells the dtype from those. The caller keeps the memory alive.
    """

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    def __array__(self, dtype: None = None, copy: None = None) -> Array:
        address, shape, steps, *_ = self
        return array_at(address, self.dtype, shape, [n * self.dtype.itemsize for n in steps], None)
