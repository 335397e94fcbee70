"""A problem's fields as NumPy arrays."""

from typing import Any

import numpy as np

from upsweep._core.expr import DType, Shape
from upsweep._core.problem import Field


class _Memory:
    """Presents memory to NumPy, and keeps its owner alive."""

    def __init__(self, owner: np.ndarray, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def view(owner: np.ndarray, field: Field, dtype: DType, shape: Shape) -> np.ndarray:
    """A field of `owner` as an array, whose `shape` is (positions, *batch, *item)."""
    address, read_only = owner.__array_interface__["data"]
    interface = {"version": 3, "typestr": dtype.str, "data": (address + field.offset, read_only)}
    strides = (field.step, *field.strides, *field.within)
    return np.asarray(_Memory(owner, {**interface, "shape": shape, "strides": strides}))
