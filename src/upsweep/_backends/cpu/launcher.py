"""From Python to a kernel: a built-in function, compiled once, that takes arrays directly.

A call through ctypes would cost more than NumPy's whole scan of a short array.
"""

import ctypes
import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from upsweep._backends import Launch
from upsweep._backends.cpu import jit, openmp, pool
from upsweep._backends.cpu.pool import call_python
from upsweep._codegen.llvm import atomics, kernel
from upsweep._codegen.llvm.builder import INT, POINTER, VOID, WORD, Cell, Function, Module, Val

T = TypeVar("T")

_METH_FASTCALL = 0x80
_DATA = object.__basicsize__  # NumPy's C interface puts an array's data pointer first


class Resources(NamedTuple):
    """What a launch needs besides its kernel's plan."""

    workers: Any
    worth_waking: Any
    releases_gil: Any
    scratch_bytes: Any  # for each thread, and once more for what they share


class _Words(np.ndarray[Any, Any]):
    """A launch's kernel, resources and plan. It keeps the kernel's code alive."""

    library: jit.Library


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _data_pointers(fn: Function, arrays: Val, count: Val) -> Val:
    pointers = fn.emit(POINTER, f"alloca ptr, {count}")
    with fn.loop(0, count * 8, 8) as offset:
        (pointers + offset).store(((arrays + offset).load(POINTER) + _DATA).load(POINTER))
    return pointers


def _resources(words: Val) -> Resources:
    return Resources(*((words + 8 * (i + 1)).load() for i in range(len(Resources._fields))))


def _define_execute(module: Module, triple: str) -> None:
    """Run a kernel on its threads, and return whether there was memory for it. Needs no GIL."""
    fn = module.function("execute", INT, words=POINTER, operands=POINTER, from_python=WORD)
    words, operands, from_python = fn.parameters
    resources = _resources(words)
    size = resources.scratch_bytes * (resources.workers + 2) + 3 * atomics.LINE
    memory = call_python(fn, POINTER, "PyMem_RawMalloc", size)
    with fn.when(memory.eq(fn.constant("null", POINTER))):
        fn.finish(fn.constant(0, INT))
    shared = memory + (-memory.convert("ptrtoint", WORD) & (atomics.LINE - 1))
    shared.store(0)
    (shared + kernel.TURN).store(0)
    scratch = shared + 2 * atomics.LINE + resources.scratch_bytes
    arguments = [words + 8 * (1 + len(resources)), operands, shared]
    entry, stride, workers = words.load(POINTER), resources.scratch_bytes, resources.workers

    def succeed() -> None:
        call_python(fn, VOID, "PyMem_RawFree", memory)
        fn.finish(fn.constant(1, INT))

    with (
        fn.when(from_python.ne(0) & (workers > 0) & resources.worth_waking.ne(0)),
        fn.when(openmp.try_team(entry, arguments, scratch, stride, workers)),
    ):
        succeed()
    with pool.Team(fn, workers, resources.worth_waking.ne(0), triple).helping(
        entry, arguments, scratch, stride
    ):
        fn.call(VOID, entry, *arguments, scratch)
    succeed()


def _define_launch(module: Module) -> None:
    fn = module.function("launch", POINTER, bound=POINTER, arrays=POINTER, count=WORD)
    bound, arrays, count = fn.parameters
    operands, words = _data_pointers(fn, arrays, count), (bound + _DATA).load(POINTER)
    resources, thread = _resources(words), Cell(fn, fn.constant("null", POINTER))
    fn.call(VOID, pool.HIRE, resources.workers)
    with fn.when(resources.releases_gil.ne(0)):
        thread.set(call_python(fn, POINTER, "PyEval_SaveThread"))
    ran = fn.call(INT, "execute", words, operands, fn.word(1))
    with fn.when(resources.releases_gil.ne(0)):
        call_python(fn, VOID, "PyEval_RestoreThread", thread.get())
    with fn.when(ran.eq(0)):
        fn.finish(call_python(fn, POINTER, "PyErr_NoMemory"))
    none = fn.pointer(id(None))
    call_python(fn, VOID, "Py_IncRef", none)
    fn.finish(none)


def _source(triple: str) -> str:
    module = Module()
    pool.define(module, triple)
    _define_execute(module, triple)
    _define_launch(module)
    return str(module)


def immortal(thing: T) -> T:
    """Sleeping workers, built-in functions and XLA's handlers may outlive this module."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


@functools.cache
def runtime() -> jit.Library:
    library = immortal(jit.Library(_source(jit.target().triple)))
    forget = functools.partial(pool.forget_workers, library.address(pool.NAME))
    os.register_at_fork(after_in_child=forget)
    return library


@functools.cache
def _method() -> _MethodDef:
    return immortal(_MethodDef(b"launch", runtime().address("launch"), _METH_FASTCALL, None))


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def bind(library: jit.Library, resources: Resources, plan: Sequence[int]) -> Launch:
    words = np.array([library.address(kernel.NAME), *resources, *plan], np.int64).view(_Words)
    words.library = library
    with jit.LOCK:
        launch: Launch = _new_function(_method(), words, None)
    return launch


def words_for_native_call(launch: Any) -> int:
    """What `execute` takes to do as `launch` does. Workers start now, while the GIL is held."""
    words: _Words = launch.__self__
    hire = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(runtime().address(pool.HIRE))
    hire(int(Resources(*words[1 : 1 + len(Resources._fields)]).workers))
    return words.ctypes.data


def share_threads_with(library: str) -> None:
    with jit.LOCK:
        openmp.adopt(runtime().address(pool.NAME), library)
