"""Arrays with odd strides, next to pages that end the process if they are touched."""

import ctypes
import math
import mmap
import os

import numpy as np

_PAGE = mmap.PAGESIZE


def _forbid(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(_PAGE)
    if os.name == "nt":
        no_access, before = 1, ctypes.c_ulong()
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*page, 0) == 0


def _between_guards(size, at_end):
    inside = -(-size // _PAGE) * _PAGE
    pages = np.frombuffer(mmap.mmap(-1, inside + 2 * _PAGE), np.uint8)
    for guard in (0, _PAGE + inside):
        _forbid(pages.ctypes.data + guard)
    return pages[_PAGE + (inside - size) * at_end :][:size]


def _placed(values, order, steps, rng):
    """The first or the last of its bytes touches a guard."""
    spans = [
        max((size - 1) * abs(step) + 1, 0) for size, step in zip(values.shape, steps, strict=True)
    ]
    memory = _between_guards(math.prod(map(int, spans)) * values.itemsize, rng.random() < 0.5)
    whole = memory.view(values.dtype).reshape([spans[axis] for axis in order])
    array = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    array[...] = values
    return array


def guarded(values, rng):
    return _placed(values, range(values.ndim), [1] * values.ndim, rng)


def scattered(values, rng):
    if rng.random() < 0.4:
        return guarded(values, rng)
    steps = rng.choice([1, 1, 1, -1, 2, -3], values.ndim)
    return _placed(values, rng.permutation(values.ndim), steps, rng)
