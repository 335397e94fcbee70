"""The way into a kernel from XLA: one handler of its typed foreign function interface.

The offsets are those of the structures in XLA's `ffi/api/c_api.h`, version 0.3, on 64-bit machines.
"""

import ctypes
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._backends import cache
from upsweep._backends.cpu import launcher
from upsweep._backends.cpu.interpreter import Imports
from upsweep._codegen.llvm.builder import INT, POINTER, WORD, Function, Index, Module, Val

_VERSION = (0, 3)
_EXTENSION, _API, _ARGUMENTS, _RESULTS, _ATTRIBUTE_VALUES = 8, 16, 40, 80, 160  # of a call frame
_COUNT, _BUFFERS = 16, 32  # of the arguments or the results
_DATA = 24  # of a buffer
_SCALAR = 8  # of an attribute
_EXTENSION_TYPE, _METADATA = 8, 24
_METADATA_QUERY = 1
_API_VERSION, _TRAITS = 8, 32  # of the metadata
_CREATE_ERROR = 48  # of the API
_RESOURCE_EXHAUSTED, _FAILED_PRECONDITION = 8, 9

# An executable can be saved and loaded elsewhere, where its launch's address means nothing.
_PROCESS = secrets.randbits(63)
_in_executables: dict[tuple[launcher.PortableLaunch, ...], np.ndarray[Any, Any]] = {}


def _answer_query(fn: Function, extension: Val) -> None:
    """XLA asks for this before any call, and its CPU back end does not start without it."""
    metadata = (extension + _METADATA).load(POINTER)
    version = metadata + _API_VERSION
    version.store(24)
    (version + 8).store(0)
    for i, number in enumerate(_VERSION):
        (version + 16 + 4 * i).store(fn.constant(number, INT))
    (metadata + _TRAITS).store(fn.constant(0, INT))


def _operands(fn: Function, frame: Val) -> Val:
    inputs, outputs = ((frame + group + _COUNT).load() for group in (_ARGUMENTS, _RESULTS))
    pointers = fn.emit(POINTER, f"alloca ptr, {inputs + outputs}")
    for group, count, first in (
        (_ARGUMENTS, inputs, pointers),
        (_RESULTS, outputs, pointers + inputs * 8),
    ):
        with fn.loop(0, count * 8, 8) as offset:
            buffer = ((frame + group + _BUFFERS).load(POINTER) + offset).load(POINTER)
            (first + offset).store((buffer + _DATA).load(POINTER))
    return pointers


def _attribute(frame: Val, index: int) -> Val:
    """Where its value is. Attributes are in the order of their names."""
    attribute = ((frame + _ATTRIBUTE_VALUES).load(POINTER) + 8 * index).load(POINTER)
    return (attribute + _SCALAR).load(POINTER)


def _error(fn: Function, frame: Val, code: int, message: str) -> Val:
    request = fn.allocate("[4 x i64]")
    words: list[Index] = [28, 0, fn.text(message), code]
    for i, word in enumerate(words):
        (request + 8 * i).store(word)
    create = ((frame + _API).load(POINTER) + _CREATE_ERROR).load(POINTER)
    return fn.call(POINTER, create, request)


def _module(imports: Imports) -> Module:
    module = Module()
    fn = module.function("handler", POINTER, frame=POINTER)
    (frame,) = fn.parameters
    null, extension = fn.null(), (frame + _EXTENSION).load(POINTER)
    with (
        fn.when(extension.ne(null)),
        fn.when((extension + _EXTENSION_TYPE).load(INT).eq(_METADATA_QUERY)),
    ):
        _answer_query(fn, extension)
        fn.finish(null)
    with fn.when(_attribute(frame, 1).load(POINTER).ne(imports.address(fn, "process"))):
        message = "an executable that holds an upsweep scan runs only in the process that made it"
        fn.finish(_error(fn, frame, _FAILED_PRECONDITION, message))
    launches, operands = _attribute(frame, 0).load(POINTER), _operands(fn, frame)
    with fn.loop(0, launches.load(WORD)) as index:
        words = (launches + 8 * (index + 1)).load(POINTER)
        with fn.when(imports.call(fn, INT, "execute", words, operands, fn.word(0)).eq(0)):
            message = "upsweep could not allocate its scratch memory"
            fn.finish(_error(fn, frame, _RESOURCE_EXHAUSTED, message))
    fn.finish(null)
    return module


@cache.once
def handler() -> Any:
    imports = Imports({"execute": launcher.runtime().address("execute"), "process": _PROCESS})
    code = imports.loaded("xla", lambda: _module(imports))
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handler"))


def attributes(launches: Sequence[Any]) -> dict[str, np.int64]:
    """What the handler takes. An executable may hold them for ever, so the launches are kept."""
    words = np.array([len(launches), *(launch.for_native_call() for launch in launches)], np.int64)
    kept = _in_executables.setdefault(tuple(launches), words)
    return {"launch": np.int64(kept.ctypes.data), "process": np.int64(_PROCESS)}
