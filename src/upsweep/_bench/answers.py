"""The right answer to each task, in float64 and with NumPy alone."""

from collections.abc import Callable

import numpy as np

from upsweep._api.arguments import Array
from upsweep._bench.workloads import WINDOW, Arrays, Workload


def _segment_sums(x: Array, reset: Array, axis: int) -> Array:
    return np.concatenate([np.cumsum(part) for part in np.split(x, np.flatnonzero(reset))])


def _recurrence(a: Array, b: Array, axis: int) -> Array:
    gains, levels = np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0).copy()
    for t in range(1, len(levels)):
        levels[t] += gains[t] * levels[t - 1]
    return np.moveaxis(levels, 0, axis)


def _rolling(statistic: Callable[[Array], Array]) -> Callable[..., Array]:
    def answer(x: Array, axis: int) -> Array:
        chunks = np.array_split(np.lib.stride_tricks.sliding_window_view(x, WINDOW), 256)
        return np.concatenate([np.full(WINDOW - 1, np.nan), *map(statistic, chunks)])

    return answer


_ANSWERS: dict[str, Callable[..., Array]] = {
    "cumsum": np.cumsum,
    "suffix sums": lambda x, axis: np.append(np.cumsum(x[:0:-1])[::-1], 0),
    "segment sums": _segment_sums,
    "cumprod": np.cumprod,
    "cummax": np.maximum.accumulate,
    "xor": np.bitwise_xor.accumulate,
    "logcumsumexp": np.logaddexp.accumulate,
    "recurrence": _recurrence,
    "rolling_mean": _rolling(lambda windows: windows.mean(1)),
    "rolling_max": _rolling(lambda windows: windows.max(1)),
    "rolling_std": _rolling(lambda windows: windows.std(1, ddof=1)),
}


def checker(workload: Workload, arrays: Arrays) -> Callable[[object, float], bool]:
    """Tells whether a result is within a tolerance, relative to the largest output."""
    wide = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays)
    exact = _ANSWERS[workload.task](*wide, workload.axis).reshape(-1)
    scale = float(np.nanmax(abs(exact))) if exact.dtype.kind == "f" else 0
    # An odd step reaches every lane and column, and keeps the check of a huge output quick.
    sample = slice(None, None, -(2 * (exact.size // 2**21) + 1) if exact.size > 2**22 else 1)
    expected = exact[sample].copy()

    def agrees(result: object, tolerance: float) -> bool:
        actual = np.asarray(result).reshape(-1)[sample]
        return bool(np.allclose(actual, expected, 0, tolerance * scale, equal_nan=True))

    return agrees
