"""From Python to a kernel: scratch memory, threads and the GIL, in code that is compiled once."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep import _system
from upsweep._backends.cpu import jit, openmp, pages, pool
from upsweep._backends.cpu.pool import PYTHON
from upsweep._backends.cpu.task import Task
from upsweep._backends.once import once
from upsweep._codegen.llvm import atomics, kernel
from upsweep._codegen.llvm.builder import INT, POINTER, VOID, WORD, Cell, Module, Val

_STACK_BYTES = 3584  # of scratch memory; for a short scan, malloc would be a tenth of the time
_LAUNCH = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class Resources(NamedTuple):
    """What a launch needs besides its kernel's plan."""

    workers: Any
    worth_waking: Any
    releases_gil: Any
    scratch_bytes: Any  # for each thread
    shared_bytes: Any = 0  # for the prefixes that they pass to each other


class Planned(NamedTuple):
    """A kernel, and the words for one launch of it: its address, `Resources` and its plan."""

    code: jit.Code
    words: Sequence[Any]


def _resources(words: Val) -> Resources:
    return Resources(*((words + 8 * (i + 1)).load() for i in range(len(Resources._fields))))


def _define_execute(module: Module, triple: str) -> None:
    """Run a kernel on its threads, and return whether there was memory for it. Needs no GIL."""
    fn = module.function("execute", INT, words=POINTER, operands=POINTER, from_python=WORD)
    words, operands, from_python = fn.parameters
    resources = _resources(words)
    size = (
        resources.scratch_bytes * (resources.workers + 1)
        + resources.shared_bytes
        + 3 * atomics.LINE
    )
    found, on_heap = Cell(fn, fn.allocate(f"[{_STACK_BYTES} x i8]")), size > _STACK_BYTES
    with fn.when(on_heap):
        found.set(PYTHON.call(fn, POINTER, "PyMem_RawMalloc", size))
    with fn.when((memory := found.get()).is_null()):
        fn.finish(fn.constant(0, INT))
    shared = memory + (-memory.convert("ptrtoint", WORD) & (atomics.LINE - 1))
    shared.store(0)
    (shared + kernel.TURN).store(0)
    scratch = shared + 2 * atomics.LINE + resources.shared_bytes
    plan = words + 8 * (1 + len(resources))
    stride, workers = resources.scratch_bytes, resources.workers
    task = Task(words.load(POINTER), plan, operands, shared, scratch, stride, workers)

    def succeed() -> None:
        with fn.when(on_heap):
            PYTHON.call(fn, VOID, "PyMem_RawFree", memory)
        fn.finish(fn.constant(1, INT))

    with (
        fn.when(from_python.ne(0) & (workers > 0) & resources.worth_waking.ne(0)),
        fn.when(openmp.try_team(task)),
    ):
        succeed()
    with pool.Team(task, resources.worth_waking.ne(0), triple).helping():
        task.run(0)
    succeed()


def _define_launch(module: Module) -> None:
    """Define `launch`, which runs `execute` for a caller that holds the GIL."""
    fn = module.function("launch", INT, words=POINTER, operands=POINTER)
    words, operands = fn.parameters
    resources, thread = _resources(words), Cell(fn, fn.null())
    fn.call(VOID, pool.HIRE, resources.workers)
    with fn.when(resources.releases_gil.ne(0)):
        thread.set(PYTHON.call(fn, POINTER, "PyEval_SaveThread"))
    ran = fn.call(INT, "execute", words, operands, fn.word(1))
    with fn.when(resources.releases_gil.ne(0)):
        PYTHON.call(fn, VOID, "PyEval_RestoreThread", thread.get())
    fn.finish(ran)


def _module() -> Module:
    module, triple = Module(), jit.target().triple
    pool.define(module, triple)
    pages.define(module)
    _define_execute(module, triple)
    _define_launch(module)
    return module


@once
def runtime() -> jit.Code:
    code = PYTHON.loaded(("runtime", pool.CLOCK), _module)
    forget = functools.partial(pool.forget_workers, code.address(pool.NAME))
    _system.at_fork(after_in_child=forget)
    return code


class PortableLaunch:
    """A launch through ctypes. It is slower than a shortcut, but reads no struct of Python's."""

    def __init__(self, planned: Planned) -> None:
        self._code = planned.code  # this keeps the machine code alive
        self._words = np.array(planned.words, np.int64)
        self._launch = _LAUNCH(runtime().address("launch"))

    def __call__(self, *operands: np.ndarray[Any, Any]) -> None:
        addresses = (ctypes.c_void_p * len(operands))(*(x.ctypes.data for x in operands))
        if not self._launch(self._words.ctypes.data, addresses):
            raise MemoryError

    def for_native_call(self) -> int:
        """The words for `execute`. Workers start now, while the GIL is held."""
        hire = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(runtime().address(pool.HIRE))
        hire(int(Resources(*self._words[1 : 1 + len(Resources._fields)]).workers))
        return self._words.ctypes.data
