"""Running kernels on another library's OpenMP threads.

Those spin for milliseconds after each of its operations, and meanwhile no worker of ours would get
a core. So where the two take turns, its threads are used instead.
"""

import ctypes
import sys
from pathlib import Path

from upsweep._backends.cpu import pool
from upsweep._codegen.llvm.builder import INT, POINTER, VOID, WORD, Cell, Function, Module, Val

_FUNCTIONS = ("GOMP_parallel", "omp_get_max_threads", "omp_get_thread_num")
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags
_ENVIRONMENT_BYTES = 64


def adopt(pool_address: int, library: str) -> None:
    """Use the OpenMP that `library` links, if it has one that is safe to enter."""
    if sys.platform != "linux":
        return
    # GNU OpenMP hangs in a forked child if its parent had used it.
    flags = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6])
    linked = ctypes.CDLL(library)
    if not flags & _FORKED_WITHOUT_EXEC and all(hasattr(linked, name) for name in _FUNCTIONS):
        table = (ctypes.c_void_p * len(_FUNCTIONS)).from_address(pool_address + pool.OPENMP)
        for i, name in reversed(list(enumerate(_FUNCTIONS))):  # the first tells that all are there
            table[i] = ctypes.cast(getattr(linked, name), ctypes.c_void_p)


def _function(fn: Function, name: str) -> Val:
    table = fn.constant(f"@{pool.NAME}", POINTER) + pool.OPENMP
    return (table + 8 * _FUNCTIONS.index(name)).load(POINTER)


def _define_guest(module: Module) -> None:
    """What each thread of the team runs."""
    fn = module.function("guest", VOID, job=POINTER)
    (job,) = fn.parameters
    kernel, plan, operands, shared, scratch, environment = (
        (job + 8 * i).load(POINTER) for i in range(6)
    )
    stride, workers = (job + 48).load(), (job + 56).load()
    index = fn.call(INT, _function(fn, "omp_get_thread_num")).convert("zext", WORD)
    with fn.when(index <= workers):
        own = fn.allocate(f"[{_ENVIRONMENT_BYTES} x i8]")
        fn.call(INT, "fegetenv", own)
        fn.call(INT, "fesetenv", environment)
        fn.call(VOID, kernel, plan, operands, shared, scratch + index * stride)
        fn.call(INT, "fesetenv", own)
    fn.finish()


def try_team(kernel: Val, arguments: list[Val], scratch: Val, stride: Val, workers: Val) -> Val:
    """Run the kernel on the adopted team, if there is one, and return whether there was."""
    fn = kernel.fn
    _define_guest(fn.module)
    parallel, ran = _function(fn, "GOMP_parallel"), Cell(fn, 0)
    with (
        fn.when(parallel.ne(fn.constant("null", POINTER))),
        fn.when(fn.call(INT, _function(fn, "omp_get_max_threads")) > 1),
    ):
        job, environment = fn.allocate("[8 x i64]"), fn.allocate(f"[{_ENVIRONMENT_BYTES} x i8]")
        fn.call(INT, "fegetenv", environment)
        for i, word in enumerate([kernel, *arguments, scratch, environment, stride, workers]):
            (job + 8 * i).store(word)
        # The whole team: asking for fewer would end the other threads.
        fn.call(VOID, parallel, fn.constant("@guest", POINTER), job, *[fn.constant(0, INT)] * 2)
        ran.set(1)
    return ran.get().ne(0)
