"""Running kernels on another library's OpenMP threads.

Those spin for milliseconds after each of its operations, and meanwhile no worker of ours would get
a core. So where the two take turns, its threads are used instead.
"""

import ctypes
import os

from upsweep import _system
from upsweep._backends.cpu import pool
from upsweep._backends.cpu.task import FLOAT_ENVIRONMENT, Task, taken_up
from upsweep._codegen.llvm.builder import INT, POINTER, VOID, WORD, Cell, Function, Module, Val

_FUNCTIONS = ("GOMP_parallel", "omp_get_max_threads", "omp_get_thread_num")


def _may_borrow() -> bool:
    setting = os.environ.get("UPSWEEP_BORROW_THREADS", "").strip() or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"UPSWEEP_BORROW_THREADS must be 0 or 1, not {setting!r}")
    return setting == "1"


def adopt(pool_address: int, library: str) -> None:
    """Use the OpenMP that `library` links, if it has one that is safe to enter."""
    if not (_may_borrow() and _system.may_enter_gnu_openmp()):
        return
    linked = ctypes.CDLL(library)
    if all(hasattr(linked, name) for name in _FUNCTIONS):
        table = (ctypes.c_void_p * len(_FUNCTIONS)).from_address(pool_address + pool.OPENMP)
        for i, name in reversed(list(enumerate(_FUNCTIONS))):  # the first tells that all are there
            table[i] = ctypes.cast(getattr(linked, name), ctypes.c_void_p)


def _function(fn: Function, name: str) -> Val:
    table = fn.constant(f"@{pool.NAME}", POINTER) + pool.OPENMP
    return (table + 8 * _FUNCTIONS.index(name)).load(POINTER)


def _define_guest(module: Module) -> None:
    """What each thread of the team runs."""
    fn = module.function("guest", VOID, record=POINTER)
    thread = fn.call(INT, _function(fn, "omp_get_thread_num")).convert("zext", WORD)
    fn.call(INT, "fegetenv", own := fn.allocate(FLOAT_ENVIRONMENT))
    task = taken_up(*fn.parameters)
    with fn.when(thread <= task.workers):
        task.run(thread)
    fn.call(INT, "fesetenv", own)
    fn.finish()


def try_team(task: Task) -> Val:
    """Run the task on the adopted team, if there is one, and return whether there was."""
    fn = task.kernel.fn
    _define_guest(fn.module)
    parallel, ran = _function(fn, "GOMP_parallel"), Cell(fn, 0)
    with (
        fn.when(parallel.ne(fn.null())),
        fn.when(fn.call(INT, _function(fn, "omp_get_max_threads")) > 1),
    ):
        # The whole team: asking for fewer would end the other threads.
        guest, default = fn.constant("@guest", POINTER), fn.constant(0, INT)
        fn.call(VOID, parallel, guest, task.recorded(), default, default)
        ran.set(1)
    return ran.get().ne(0)
