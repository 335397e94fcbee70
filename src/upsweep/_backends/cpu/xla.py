"""The way into a kernel from XLA: one handler of its typed foreign function interface.

The offsets are those of the structures in XLA's `ffi/api/c_api.h`, version 0.3, on 64-bit machines.
"""

import ctypes
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from upsweep._backends import cache
from upsweep._backends.cpu import launcher
from upsweep._backends.cpu.interpreter import Imports
from upsweep._codegen.llvm.builder import BIT, INT, POINTER, Cell, Function, Index, Module, Val
from upsweep._core.forms import Shape

# A call's launches, by the shapes of its buffers: those of the operands, and then the results'.
Plans: TypeAlias = Mapping[tuple[Shape, ...], Sequence[Any]]

_VERSION = (0, 3)
_EXTENSION, _API, _ARGUMENTS, _RESULTS, _ATTRIBUTE_VALUES = 8, 16, 40, 80, 160  # of a call frame
_COUNT, _BUFFERS = 16, 32  # of the arguments or the results
_DATA, _RANK, _DIMENSIONS = 24, 32, 40  # of a buffer
_SCALAR = 8  # of an attribute
_EXTENSION_TYPE, _METADATA = 8, 24
_METADATA_QUERY = 1
_API_VERSION, _TRAITS = 8, 32  # of the metadata
_CREATE_ERROR = 48  # of the API
_RESOURCE_EXHAUSTED, _FAILED_PRECONDITION = 8, 9

# An executable can be saved and loaded elsewhere, where the address of its plans means nothing.
_PROCESS = secrets.randbits(63)
_in_executables: dict[tuple[Any, ...], np.ndarray[Any, Any]] = {}


def _answer_query(fn: Function, extension: Val) -> None:
    """XLA asks for this before any call, and its CPU back end does not start without it."""
    metadata = (extension + _METADATA).load(POINTER)
    version = metadata + _API_VERSION
    version.store(24)
    (version + 8).store(0)
    for i, number in enumerate(_VERSION):
        (version + 16 + 4 * i).store(fn.constant(number, INT))
    (metadata + _TRAITS).store(fn.constant(0, INT))


def _buffers(fn: Function, frame: Val) -> Iterator[Val]:
    """Yields a buffer of the arguments and then one of the results, each inside its loop."""
    for group in (_ARGUMENTS, _RESULTS):
        with fn.loop(0, (frame + group + _COUNT).load()) as index:
            yield ((frame + group + _BUFFERS).load(POINTER) + 8 * index).load(POINTER)


def _next(cursor: Cell) -> Val:
    """The address of the cursor's word, which it then leaves."""
    cursor.set((address := cursor.get()) + 8)
    return address


def _operands(fn: Function, frame: Val) -> Val:
    inputs, outputs = ((frame + group + _COUNT).load() for group in (_ARGUMENTS, _RESULTS))
    cursor = Cell(fn, pointers := fn.emit(POINTER, f"alloca ptr, {inputs + outputs}"))
    for buffer in _buffers(fn, frame):
        _next(cursor).store((buffer + _DATA).load(POINTER))
    return pointers


def _fits(fn: Function, frame: Val, cursor: Cell) -> Val:
    """Whether the buffers have the sizes at the cursor. XLA may cut one, but keeps its rank."""
    fits = Cell(fn, fn.constant(1, BIT))
    for buffer in _buffers(fn, frame):
        with fn.loop(0, (buffer + _RANK).load()) as axis:
            size = ((buffer + _DIMENSIONS).load(POINTER) + 8 * axis).load()
            fits.set(fits.get() & size.eq(_next(cursor).load()))
    return fits.get()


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
    cursor, operands = Cell(fn, _attribute(frame, 0).load(POINTER)), _operands(fn, frame)
    with fn.loop(0, _next(cursor).load()):
        fits, count = _fits(fn, frame, cursor), _next(cursor).load()
        with fn.when(fits):
            with fn.loop(0, count):
                words = _next(cursor).load(POINTER)
                with fn.when(imports.call(fn, INT, "execute", words, operands, fn.word(0)).eq(0)):
                    message = "upsweep could not allocate its scratch memory"
                    fn.finish(_error(fn, frame, _RESOURCE_EXHAUSTED, message))
            fn.finish(null)
        cursor.set(cursor.get() + 8 * count)
    message = "XLA gave an upsweep scan buffers of shapes that it was not planned for"
    fn.finish(_error(fn, frame, _FAILED_PRECONDITION, message))
    return module


@cache.once
def handler() -> Any:
    imports = Imports({"execute": launcher.runtime().address("execute"), "process": _PROCESS})
    code = imports.loaded("xla", lambda: _module(imports))
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handler"))


def attributes(plans: Plans) -> dict[str, np.int64]:
    """What the handler takes. An executable may hold them for ever, so the launches are kept."""
    words = [len(plans)]
    for shapes, launches in plans.items():
        words += [size for shape in shapes for size in shape]
        words += [len(launches), *(launch.for_native_call() for launch in launches)]
    key = tuple((shapes, tuple(launches)) for shapes, launches in plans.items())
    kept = _in_executables.setdefault(key, np.array(words, np.int64))
    return {"plans": np.int64(kept.ctypes.data), "process": np.int64(_PROCESS)}
