"""Arrow's memory: its bits for nulls, and reading a column in place through its C interface."""

import ctypes
import sys
from typing import Any

import numpy as np

from upsweep._core.dtypes import Array
from upsweep._core.expr import DType

# These keep the GIL, as each call is shorter than handing it over.
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
_Get = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Memory = ctypes.c_char * (sys.maxsize // 2)  # all that lies from some address on


class _ArrowArray(ctypes.Structure):
    _fields_ = (
        *(
            (name, ctypes.c_int64)
            for name in ("length", "nulls", "offset", "n_buffers", "n_children")
        ),
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        ("children", ctypes.c_void_p),
        ("dictionary", ctypes.c_void_p),
        ("release", _Release),
        ("private_data", ctypes.c_void_p),
    )

    def __del__(self, address_of: Any = ctypes.addressof) -> None:  # it may outlive this module
        if release := self.release:
            release(address_of(self))


class _ArrowArrayStream(ctypes.Structure):
    _fields_ = ("get_schema", _Get), ("get_next", _Get)


def mask(validity: Any, offset: int, length: int) -> Array:
    """Where items are missing, from a buffer that has a bit set for each one that is not."""
    start, skipped = divmod(offset, 8)
    valid = np.frombuffer(validity, np.uint8, (skipped + length + 7) // 8, start)
    return np.unpackbits(~valid, count=skipped + length, bitorder="little")[skipped:].view(bool)


def validity(missing: Array) -> Array:
    """Such a buffer."""
    return ~np.packbits(missing, bitorder="little")


def read(column: Any, dtype: DType) -> tuple[Array, Array]:
    """The values and the mask of a column that is one chunk, of that dtype, and has a null."""
    capsule, array = column.__arrow_c_stream__(), _ArrowArray()
    stream = _address_in(capsule, b"arrow_array_stream")
    if _ArrowArrayStream.from_address(stream).get_next(stream, ctypes.addressof(array)):
        raise RuntimeError("the column could not be read through Arrow's interface")
    bits, data = map(_Memory.from_address, array.buffers[:2])
    data.owner, offset, length = array, array.offset, array.length  # type: ignore[attr-defined]
    values = np.frombuffer(memoryview(data).toreadonly(), dtype, length, offset * dtype.itemsize)
    return values, mask(bits, offset, length)
