"""Checks of outputs: against each other, or against the right answer in NumPy's float64."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from upsweep._bench.timing import Contenders
from upsweep._bench.workloads import Arrays, Workload
from upsweep._core.dtypes import Array

_CHECKED_ITEMS = 2**21
_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "rolling_mean": lambda windows: windows.mean(1),
    "rolling_max": lambda windows: windows.max(1),
    "rolling_std": lambda windows: windows.std(1, ddof=1),
}


def _recurrence(a: Array, b: Array, axis: int) -> Array:
    gains, levels = np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0).copy()
    for t in range(1, len(levels)):
        levels[t] += gains[t] * levels[t - 1]
    return np.moveaxis(levels, 0, axis)


def _ewma(x: Array, span: int) -> Array:
    totals = _recurrence(np.full(x.shape, decay := 1 - 2 / (span + 1)), x, 0)
    means: Array = totals * (1 - decay) / (1 - decay ** np.arange(1, x.size + 1))
    return means


def _latest(where: Array) -> Array:
    return np.maximum.accumulate(np.arange(where.size) * where)


def _scanned(workload: Workload, x: Array, other: Array) -> Array:
    axis = workload.axis
    answers: dict[str, Callable[[], Array]] = {
        "cumsum": lambda: np.cumsum(x, axis),
        "suffix sums": lambda: np.append(np.cumsum(x[:0:-1])[::-1], 0),
        "segment sums": lambda: np.hstack([*map(np.cumsum, np.split(x, np.flatnonzero(other)))]),
        "cumprod": lambda: np.cumprod(x, axis),
        "cummax": lambda: np.maximum.accumulate(x, axis),
        "cumargmax": lambda: _latest(x == np.maximum.accumulate(x)),
        "cummean": lambda: np.cumsum(x) / np.arange(1, x.size + 1),
        "ffill": lambda: x[_latest(~np.isnan(x))],
        "ewma": lambda: _ewma(x, workload.window),
        "xor": lambda: np.bitwise_xor.accumulate(x, axis),
        "logcumsumexp": lambda: np.logaddexp.accumulate(x, axis),
        "recurrence": lambda: _recurrence(x, other, axis),
    }
    return answers[workload.task]()


def _rolled(workload: Workload, x: Array, sample: Array) -> Array:
    index, axis = list(np.unravel_index(sample, x.shape)), workload.axis
    starts = index[axis] - (workload.window - 1)
    index[axis] = np.maximum(starts, 0)
    windows = sliding_window_view(x, workload.window, axis)[(*index,)]
    return np.where(starts < 0, np.nan, _STATISTICS[workload.task](windows))


def checker(workload: Workload, arrays: Arrays) -> Callable[[object, float], bool]:
    """Tells whether a result is within a tolerance, relative to the largest output."""
    wide = [
        x.astype("c16" if x.dtype.kind == "c" else "f8") if x.dtype.kind in "fc" else x
        for x in arrays
    ]
    rolls, size = workload.task in _STATISTICS, workload.size
    # An odd step reaches every lane and column, and keeps the check of a huge output quick.
    sample = np.arange(
        size - 1, -1, -(size * (workload.window if rolls else 1) // _CHECKED_ITEMS | 1)
    )
    if rolls:
        expected = _rolled(workload, wide[0], sample)
    else:
        expected = _scanned(workload, wide[0], wide[-1]).reshape(-1)[sample]
    scale = float(np.nanmax(abs(expected), initial=0)) if expected.dtype.kind in "fc" else 0

    def agrees(result: object, tolerance: float) -> bool:
        actual = np.asarray(result).reshape(-1)[sample]
        return bool(np.allclose(actual, expected, 0, tolerance * scale, equal_nan=True))

    return agrees


def _as_floats(result: Any) -> Array:
    """A container's values, with NaN where they are missing."""
    if hasattr(result, "iloc"):
        result = result.to_numpy(float, na_value=np.nan)
    elif hasattr(result, "to_dataarray"):
        result = result.to_dataarray()
    return np.ravel(result.filled(np.nan) if np.ma.isMaskedArray(result) else np.asarray(result))


def _agree(ours: Any, theirs: Any) -> bool:
    """A framework's arrays come in a sequence. Their sums cancel in float32, so norms count."""
    if isinstance(ours, list | tuple):
        pairs = zip(ours, theirs, strict=True)
        return all(np.linalg.norm(a - b) <= 1e-2 * np.linalg.norm(a) for a, b in pairs)
    return np.allclose(_as_floats(ours), _as_floats(theirs), rtol=1e-4, atol=0, equal_nan=True)


def require_agreement(row: str, contenders: Contenders) -> None:
    ours = contenders["upsweep"]()
    for name, contender in contenders.items():
        if name != "upsweep" and not _agree(ours, contender()):
            raise AssertionError(f"upsweep and {name} disagree on {row}")
