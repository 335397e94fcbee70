"""How many threads a scan may use. Results do not depend on it."""

import ctypes
import os

from upsweep._run import cores

_count: int | None = None
NATIVE_COUNT = ctypes.c_int64()  # the same for compiled code, and 0 until it is known


def _default() -> int:
    if own := os.environ.get("UPSWEEP_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"UPSWEEP_NUM_THREADS must be a positive integer, not {own!r}")
        return int(own)
    # OpenMP lists a count for each level of nesting, and ignores a value that it cannot read.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return cores.usable()


def get_num_threads() -> int:
    """The most threads that one call uses.

    Until `set_num_threads` is called it is `UPSWEEP_NUM_THREADS`, else `OMP_NUM_THREADS`, else the
    number of cores that this process may use, within its CPU quota.
    """
    if (count := _count) is None:
        use(count := _default())
    return count


def use(count: int) -> None:
    global _count
    _count, NATIVE_COUNT.value = count, min(count, 2**62)
