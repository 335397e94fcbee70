"""Reading a column of numbers with nulls in place, through Arrow's C stream interface."""

import ctypes
import weakref
from typing import Any

import numpy as np

from upsweep._core.dtypes import Array
from upsweep._core.expr import DType

_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_Get = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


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


class _ArrowArrayStream(ctypes.Structure):
    _fields_ = ("get_schema", _Get), ("get_next", _Get)


_stream_in = ctypes.PYFUNCTYPE(
    ctypes.POINTER(_ArrowArrayStream), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _Values:
    """Presents an array's values to NumPy, and releases them when NumPy is done."""

    def __init__(self, array: _ArrowArray, dtype: DType) -> None:
        weakref.finalize(self, array.release, ctypes.byref(array)).atexit = False
        data = array.buffers[1] + array.offset * dtype.itemsize, True
        self.__array_interface__ = {"version": 3, "typestr": dtype.str, "data": data}
        self.__array_interface__["shape"] = (array.length,)


def read(column: Any, dtype: DType) -> tuple[Array, Array]:
    """The values and the mask of a column that is one chunk, of that dtype, and has a null."""
    capsule, array = column.__arrow_c_stream__(), _ArrowArray()
    stream = _stream_in(capsule, b"arrow_array_stream")
    if stream.contents.get_next(stream, ctypes.byref(array)):
        raise RuntimeError("the column could not be read through Arrow's interface")
    values, end = np.asarray(_Values(array, dtype)), array.offset + array.length
    valid = np.frombuffer(ctypes.string_at(array.buffers[0], (end + 7) // 8), np.uint8)
    return values, np.unpackbits(~valid, count=end, bitorder="little")[array.offset :].view(bool)
