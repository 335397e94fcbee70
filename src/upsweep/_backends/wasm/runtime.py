"""Compiling and calling WebAssembly modules with wasmtime."""

import atexit
import ctypes
import functools
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import wasmtime

from upsweep import _system
from upsweep._codegen.llvm.webassembly import MOST_PAGES, PAGE_BYTES
from upsweep._core.counts import ceil_div

STACK_BYTES = 2**16  # at the start of memory

# A sandbox never gives memory or instances back, so one that grows past these is dropped.
_KEPT_BYTES, _KEPT_INSTANCES = 2**26, 256
_idle = threading.local()
atexit.register(lambda: vars(_idle).clear())


@functools.cache
def _engine() -> Any:
    config = wasmtime.Config()
    config.parallel_compilation = False  # a forked child would wait for threads that it lacks
    return wasmtime.Engine(config)


class Compiled:
    def __init__(self, binary: bytes) -> None:
        self.module = wasmtime.Module(_engine(), binary)
        # At exit, wasmtime's own destructor would run after the functions that it calls are gone.
        weakref.finalize(self, self.module.close)


def _from_c_library(name: str, signature: Any) -> Any:
    """The host's `sin`, `powf` and the like, whose operands and result have one type."""
    real = ctypes.c_float if str(signature.results[0]) == "f32" else ctypes.c_double
    return ctypes.CFUNCTYPE(real, *[real] * len(signature.params))(_system.c_function(name))


class Sandbox:
    """A linear memory, and an instance of each module that has run in it."""

    def __init__(self) -> None:
        self._store = wasmtime.Store(_engine())
        limits = wasmtime.Limits(0, MOST_PAGES)
        self._memory = wasmtime.Memory(self._store, wasmtime.MemoryType(limits))
        self._bytes = np.empty(0, np.uint8)
        self._functions: dict[Compiled, Any] = {}

    def reserve(self, size: int) -> None:
        if size > self._bytes.size:
            self._memory.grow(self._store, ceil_div(size - self._bytes.size, PAGE_BYTES))
            self._bytes = np.frombuffer(self._memory.get_buffer_ptr(self._store), np.uint8)

    def memory(self) -> np.ndarray:
        return self._bytes

    def _imported(self, wanted: Any) -> Any:
        if wanted.name == "__linear_memory":
            return self._memory
        if wanted.name == "__stack_pointer":
            return wasmtime.Global(self._store, wanted.type, STACK_BYTES)
        return wasmtime.Func(self._store, wanted.type, _from_c_library(wanted.name, wanted.type))

    def call(self, compiled: Compiled, name: str, *addresses: int) -> None:
        if compiled not in self._functions:
            imports = list(map(self._imported, compiled.module.imports))
            instance = wasmtime.Instance(self._store, compiled.module, imports)
            self._functions[compiled] = instance.exports(self._store)[name]
        self._functions[compiled](self._store, *addresses)

    @property
    def is_worth_keeping(self) -> bool:
        return self._bytes.size <= _KEPT_BYTES and len(self._functions) < _KEPT_INSTANCES


@contextmanager
def sandbox(size: int) -> Iterator[Sandbox]:
    """This thread's sandbox, with at least `size` bytes of memory."""
    taken: Sandbox = vars(_idle).pop("sandbox", None) or Sandbox()
    taken.reserve(size)
    yield taken
    if taken.is_worth_keeping:
        _idle.sandbox = taken
