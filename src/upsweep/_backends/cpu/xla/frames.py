"""XLA's record of one call, as the handler and Python read it.

The offsets are those of the structures in XLA's `ffi/api/c_api.h`, versions 0.2 and 0.3, on 64-bit
machines.
"""

import ctypes
import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from upsweep._codegen.llvm.builder import POINTER, Function, Val
from upsweep._core import dtypes
from upsweep._core.expr import DType, Shape

EXTENSION, API, ARGUMENTS, RESULTS, ATTRIBUTES = 8, 16, 40, 80, 120  # of a call frame
COUNT, KINDS, BUFFERS = 16, 24, 32  # of the arguments or the results; the first two, of attributes
NAMES, VALUES = 32, 40  # of the attributes
DTYPE, DATA, RANK, DIMENSIONS = 16, 24, 32, 40  # of a buffer
LENGTH = 8  # of a string
EXTENSION_TYPE, METADATA = 8, 24
API_VERSION, TRAITS = 8, 32  # of the metadata
CREATE_ERROR = 48  # of the API
ERROR_REQUEST_BYTES = 28  # of what that takes
METADATA_QUERY, STRING = 1, 4
UNKNOWN, RESOURCE_EXHAUSTED = 2, 8

DTYPE_CODES = {
    "bool": 1,
    **{f"int{8 << i}": 2 + i for i in range(4)},
    **{f"uint{8 << i}": 6 + i for i in range(4)},
    **{f"float{16 << i}": 10 + i for i in range(3)},
    "complex64": 15,
    "bfloat16": 16,
    "complex128": 18,
}
_DTYPE_NAMES = {code: name for name, code in DTYPE_CODES.items()}

# A call's attributes are strings, and XLA has them in the order of their names.
ATTRIBUTE_NAMES = ("axes", "digest", "job")
DIGEST_WORDS = 8  # of hexadecimal digits

Types = tuple[tuple[DType, Shape], ...]


class Request(NamedTuple):
    """All of a call but its buffers' addresses."""

    job: str
    axes: str
    operands: Types
    results: Types

    @property
    def digest(self) -> str:
        """A hash of the other attributes, so that the handler need not read those."""
        return hashlib.sha256(f"{self.axes} {self.job}".encode()).hexdigest()

    @property
    def attributes(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in ATTRIBUTE_NAMES}


def buffers(fn: Function, frame: Val, group: int) -> Iterator[Val]:
    """Yields a buffer of the arguments or of the results, inside a loop over them."""
    with fn.loop(0, (frame + group + COUNT).load()) as index:
        yield ((frame + group + BUFFERS).load(POINTER) + 8 * index).load(POINTER)


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _words(address: int, count: int) -> list[int]:
    return (ctypes.c_size_t * count).from_address(address)[:] if count else []


def _text(span: int) -> str:
    return ctypes.string_at(*_words(span, 2)).decode("latin-1")


def _attributes(frame: int) -> list[str]:
    count, kinds, names, values = _words(frame + ATTRIBUTES + COUNT, 4)
    are_known = tuple(map(_text, _words(names, count))) == ATTRIBUTE_NAMES
    if not are_known or set((ctypes.c_int * count).from_address(kinds)) != {STRING}:
        raise ValueError("job is missing from XLA's call, which another upsweep must have made")
    return list(map(_text, _words(values, count)))


def _dtype(code: int) -> DType:
    if code not in _DTYPE_NAMES:
        raise TypeError(f"job takes no operand of XLA's data type {code}")
    return dtypes.named(_DTYPE_NAMES[code])


def read(frame: int) -> Request:
    (axes, digest, job), groups = _attributes(frame), []
    for group in (frame + ARGUMENTS, frame + RESULTS):
        types = []
        for buffer in _words(_word(group + BUFFERS), _word(group + COUNT)):
            rank, dimensions = _word(buffer + RANK), _word(buffer + DIMENSIONS)
            code = ctypes.c_int.from_address(buffer + DTYPE).value
            types.append((_dtype(code), tuple(_words(dimensions, rank))))
        groups.append(tuple(types))
    if (request := Request(job, axes, *groups)).digest != digest:
        raise ValueError("job is damaged: it does not match the digest in XLA's call")
    return request


def error(frame: int, message: str) -> int:
    """A new error of XLA's, which copies the message."""
    text = ctypes.create_string_buffer(message.encode(errors="replace"))
    request = np.array([ERROR_REQUEST_BYTES, 0, ctypes.addressof(text), UNKNOWN], np.uintp)
    create = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)
    return int(create(_word(_word(frame + API) + CREATE_ERROR))(request.ctypes.data))
