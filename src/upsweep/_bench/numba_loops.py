"""The loops that a user of Numba would write: in the input's dtype, and threaded over rows."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from upsweep._bench.workloads import Arrays, Workload
from upsweep._core.dtypes import Array

# The next state, from the state and the items of the first and the last array.
_STEPS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "cumsum": lambda state, x, _: state + x,
    "segment sums": lambda state, x, reset: x if reset else state + x,
    "cumprod": lambda state, x, _: state * x,
    "cummax": lambda state, x, _: np.maximum(state, x),
    "xor": lambda state, x, _: state ^ x,
    "logcumsumexp": lambda state, x, _: np.logaddexp(state, x),
    "recurrence": lambda state, b, a: a * state + b,
}


@functools.cache
def _loop(task: str, across_columns: bool, parallel: bool) -> Any:
    step = numba.njit(_STEPS[task])

    def along_rows(x: Array, other: Array, out: Array) -> None:
        for row in numba.prange(x.shape[0]):
            state = out[row, 0] = x[row, 0]
            for t in range(1, x.shape[1]):
                state = out[row, t] = step(state, x[row, t], other[row, t])

    def down_columns(x: Array, other: Array, out: Array) -> None:
        for row in numba.prange(x.shape[0]):
            out[row, 0] = x[row, 0]
            for t in range(1, x.shape[1]):
                for i in range(x.shape[2]):
                    out[row, t, i] = step(out[row, t - 1, i], x[row, t, i], other[row, t, i])

    return numba.njit(down_columns if across_columns else along_rows, parallel=parallel)


@numba.njit  # type: ignore[untyped-decorator]
def _suffix_sums(x: Array, out: Array) -> None:
    total = x.dtype.type(0)
    for t in range(len(x) - 1, -1, -1):
        out[t] = total
        total += x[t]


def contender(
    workload: Workload, arrays: Arrays, out: Array, threads: int
) -> Callable[[], Any] | None:
    if workload.task == "suffix sums":
        return lambda: _suffix_sums(arrays[0], out) or out
    if workload.task not in _STEPS or out.dtype == np.float16:
        return None
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    shape, axis = workload.shape, workload.axis
    rows, columns = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    ordered = arrays[::-1] if workload.task == "recurrence" else arrays
    folded = (rows, shape[axis], columns) if columns > 1 else (rows, shape[axis])
    operands = [x.reshape(folded) for x in (ordered[0], ordered[-1], out)]
    loop = _loop(workload.task, columns > 1, rows > 1)
    return lambda: loop(*operands) or out
