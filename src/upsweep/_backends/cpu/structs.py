"""The fields of Python's objects and NumPy's arrays that compiled code reads, and their check."""

import ctypes
import importlib
from typing import Any

import numpy as np

from upsweep._codegen.llvm.builder import INT, POINTER, WORD, Type, Val

_HEADER = object.__basicsize__
# NumPy's binary interface fixes these, since its own macros read them.
FIELDS: dict[str, tuple[int, Type]] = {
    "type": (_HEADER - 8, POINTER),
    "data": (_HEADER, POINTER),
    "rank": (_HEADER + 8, INT),
    "shape": (_HEADER + 16, POINTER),
    "strides": (_HEADER + 24, POINTER),
    "dtype": (_HEADER + 40, POINTER),
    "flags": (_HEADER + 48, INT),
}
WRITEABLE = 0x400
_INTERFACE_VERSION = 0x2000000
_GET_VERSION, _NEW_FROM_DESCR = 0, 94  # places in the table of NumPy's functions


def field(value: Val, name: str) -> Val:
    offset, kind = FIELDS[name]
    loaded = (value + offset).load(kind)
    return loaded.convert("zext", WORD) if kind == INT else loaded


def _numpy_function(index: int) -> int:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    signature = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p
    )
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return int(table[index])


def array_maker() -> int:
    """The address of `PyArray_NewFromDescr`."""
    return _numpy_function(_NEW_FROM_DESCR)


def _read(x: Any, name: str) -> int:
    offset, kind = FIELDS[name]
    return (ctypes.c_int if kind == INT else ctypes.c_size_t).from_address(id(x) + offset).value


def _is_read_rightly(x: np.ndarray[Any, Any]) -> bool:
    address = x.__array_interface__["data"][0]
    known = {"type": id(np.ndarray), "data": address, "rank": x.ndim, "dtype": id(x.dtype)}
    if any(_read(x, name) != value for name, value in known.items()):
        return False
    # NumPy keeps the strides just after the shape. Pointers that do not agree are not followed.
    shape, strides = _read(x, "shape"), _read(x, "strides")
    return (
        bool(_read(x, "flags") & WRITEABLE) == x.flags.writeable
        and strides == shape + 8 * x.ndim
        and (ctypes.c_int64 * (2 * x.ndim)).from_address(shape)[:] == [*x.shape, *x.strides]
    )


def are_as_expected() -> bool:
    """Whether the fields hold, in this process, what Python says of some arrays."""
    samples = np.zeros((3, 5, 7), np.int16)[:, ::-2], np.broadcast_to(1.0, (2,))
    if ctypes.sizeof(ctypes.c_void_p) != 8 or not all(map(_is_read_rightly, samples)):
        return False
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(_numpy_function(_GET_VERSION))()
    return bool(version == _INTERFACE_VERSION)
