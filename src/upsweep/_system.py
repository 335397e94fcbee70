"""All that differs between Linux, macOS and Windows. No other module asks which this is."""

import contextlib
import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# Ctrl-C, `kill` and a closed terminal. A system has only some of these.
ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
# On Linux, only EGL needs no display.
OPENGL_OPTIONS: dict[str, Any] = {"backend": "egl"} if sys.platform == "linux" else {}
# On Windows, LLVM would take a function from any loaded library that has its name, and so perhaps
# from the old C runtime, whose results differ.
LLVM_FINDS_C_FUNCTIONS = sys.platform != "win32"
# Of a folder for drafts. On Windows, a file keeps a private one's permissions after it moves out.
STAGING_MODE = 0o777 if sys.platform == "win32" else 0o700
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags


class Clock(NamedTuple):
    """A C function that takes `arguments`, and then a place where it writes the time in words."""

    function: str
    arguments: tuple[int, ...]
    nanoseconds: tuple[int, ...]  # in a unit of each word


if sys.platform == "win32":
    _KERNEL, _C_RUNTIME = ctypes.WinDLL("kernel32"), "ucrtbase"
    _STAND_INS = {
        "sched_yield": _KERNEL.SwitchToThread,
        "QueryPerformanceCounter": _KERNEL.QueryPerformanceCounter,
    }

    def clock() -> Clock:
        _KERNEL.QueryPerformanceFrequency(ctypes.byref(hertz := ctypes.c_int64()))
        return Clock("QueryPerformanceCounter", (), (max(round(1e9 / hertz.value), 1),))

    def allowed_cores() -> int:
        # A mask covers only one group of 64 processors, so a full one sets no limit.
        own, every = masks = ctypes.c_size_t(), ctypes.c_size_t()
        _KERNEL.GetProcessAffinityMask(ctypes.c_void_p(-1), *map(ctypes.byref, masks))
        is_limited = own.value not in (0, every.value)
        return own.value.bit_count() if is_limited else os.cpu_count() or 1

    def at_fork(**hooks: Callable[[], object]) -> None:
        """Windows has no fork."""

    def others_can_write(status: os.stat_result) -> bool:
        """Windows does not tell by a mode. It keeps a folder made with the mode 0o700 private."""
        return False

    def peak_memory() -> int:
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
        _KERNEL.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])

else:
    _STAND_INS: dict[str, ctypes.c_void_p] = {}
    _C_RUNTIME = None

    def clock() -> Clock:
        return Clock("clock_gettime", (time.CLOCK_MONOTONIC,), (10**9, 1))

    def allowed_cores() -> int:
        """How many cores this process can run on."""
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

    at_fork = os.register_at_fork

    def others_can_write(status: os.stat_result) -> bool:
        return status.st_uid != os.geteuid() or bool(status.st_mode & 0o022)

    def peak_memory() -> int:
        """The most bytes that this process has had resident."""
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else 1024 * peak


@functools.cache
def c_function(name: str) -> int:
    """The address of a function of the C library, by its name in POSIX, or of the clock's."""
    found = _STAND_INS[name] if name in _STAND_INS else ctypes.CDLL(_C_RUNTIME)[name]
    return ctypes.cast(found, ctypes.c_void_p).value or 0


@contextlib.contextmanager
def thread_locale_kept() -> Iterator[None]:
    """Puts back this thread's own locale, from which Python takes the encoding of files."""
    if sys.platform != "linux":
        yield
        return
    uselocale = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(c_function("uselocale"))
    own = uselocale(None)
    try:
        yield
    finally:
        uselocale(own)


def may_enter_gnu_openmp() -> bool:
    """It hangs in a forked child if its parent had used it, and only Linux tells a child so."""
    path = "/proc/self/stat"
    if sys.platform != "linux" or not os.path.exists(path):
        return False
    with open(path, "rb") as status:
        return not int(status.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC
