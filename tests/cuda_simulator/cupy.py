"""As much of CuPy as upsweep calls, over host memory. As in CuPy, nothing converts in silence."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np


class Device(nullcontext):
    id = 0


class Stream(nullcontext):
    ptr = 78

    def __enter__(self):
        return self

    def synchronize(self):
        pass


def _on_host(value):
    assert not isinstance(value, np.ndarray), "CuPy takes no NumPy array"
    if isinstance(value, list | tuple):
        return type(value)(map(_on_host, value))
    return value.get() if isinstance(value, ndarray) else value


def _lifted(function):
    return lambda *arguments: asarray(function(*_on_host(arguments)))


class ndarray:
    __module__, device = "cupy", Device()

    def __init__(self, values):
        self._values, self.data = values, SimpleNamespace(ptr=values.ctypes.data)
        for name in ("dtype", "ndim", "shape", "size", "strides"):
            setattr(self, name, getattr(values, name))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("CuPy's arrays do not convert")

    def get(self):
        return self._values

    reshape, transpose = _lifted(np.reshape), _lifted(np.transpose)
    T = property(_lifted(np.transpose))


def asarray(values):
    return ndarray(np.asarray(values))


for _name in ("__getitem__", "__setitem__", "__eq__", "__ne__", "__or__", "copy"):
    setattr(ndarray, _name, _lifted(getattr(np.ndarray, _name)))
broadcast_to, concatenate, empty, pad, take_along_axis = map(
    _lifted, (np.broadcast_to, np.concatenate, np.empty, np.pad, np.take_along_axis)
)
asnumpy = _on_host
cuda = SimpleNamespace(Device=Device, Stream=Stream, get_current_stream=Stream)
