"""What is raced, and the least that upsweep should gain over the fastest peer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upsweep._core.dtypes import Array

Arrays = tuple[Array, ...]

_DATA: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Array]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "uniform": lambda rng, shape: rng.random(shape, np.float32),
    "near one": lambda rng, shape: np.exp(1e-3 * rng.standard_normal(shape)),
    "integers": lambda rng, shape: rng.integers(-1000, 1000, shape),
    "0.9": lambda rng, shape: np.full(shape, 0.9),
    "flags": lambda rng, shape: rng.random(shape) < 0.01,
    "gaps": lambda rng, shape: np.where(rng.random(shape) < 0.1, np.nan, rng.random(shape)),
    "bits": lambda rng, shape: rng.integers(0, 2, shape),
}


class Workload(NamedTuple):
    name: str
    task: str
    shape: tuple[int, ...]
    floor: float
    axis: int = 0
    dtype: str = "float32"
    data: tuple[str, ...] = ("normal",)
    window: int = 100
    step: int = 1  # the inputs take every such item of longer arrays

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def arrays(self) -> Arrays:
        rng = np.random.default_rng(0)
        shape = (self.shape[0] * abs(self.step), *self.shape[1:])
        made = [_DATA[kind](rng, shape) for kind in self.data]
        typed = [x if x.dtype == bool else x.astype(self.dtype, copy=False) for x in made]
        return tuple(x[:: self.step] for x in typed)

    def output(self) -> Array:
        is_sum = self.task == "cumsum"
        return np.empty(
            self.shape, np.zeros(0, self.dtype).cumsum().dtype if is_sum else self.dtype
        )


def _cumsum(label: str, shape: tuple[int, ...], axis: int, floor: float) -> Workload:
    return Workload(f"cumsum, {label}, axis {axis}", "cumsum", shape, floor, axis)


_SMALL, _MILLION, _SEQUENCES = (2**16,), (2**20,), (16, 2048, 512)
_INTEGERS, _GATES = ("integers",), ("uniform", "normal")

WORKLOADS = (
    Workload("cumsum, 16 items", "cumsum", (16,), 0.5),
    Workload("cumsum, 2^16", "cumsum", _SMALL, 2),
    Workload("cumsum, 2^16, float64", "cumsum", _SMALL, 1.8, dtype="float64"),
    Workload("cumsum, 2^16, int64", "cumsum", _SMALL, 1.3, dtype="int64", data=_INTEGERS),
    Workload("cumsum, 2^26", "cumsum", (2**26,), 1.8),
    Workload("cumsum, 2^25, float64", "cumsum", (2**25,), 1.2, dtype="float64"),
    _cumsum("(4096, 4096)", (4096, 4096), 1, 1.3),
    _cumsum("(4096, 4096)", (4096, 4096), 0, 1.2),
    _cumsum("(2^22, 3)", (2**22, 3), 0, 1.5),
    _cumsum("(2^21, 8)", (2**21, 8), 1, 1.2),
    _cumsum("(64, 50257)", (64, 50257), 1, 1.5),
    _cumsum("(16, 2048, 512)", _SEQUENCES, 1, 1.2),
    Workload("cumsum, 2^20, exclusive and reverse", "suffix sums", _MILLION, 3),
    Workload("cumsum, 2^20, 1% resets", "segment sums", _MILLION, 1.5, data=("normal", "flags")),
    Workload("cumprod, 2^20, near 1", "cumprod", _MILLION, 1.8, data=("near one",)),
    Workload("cumprod, 2^20, underflowing", "cumprod", _MILLION, 1, data=("uniform",)),
    Workload("scan of a ^ b, 2^16, int32", "xor", _SMALL, 2, dtype="int32", data=_INTEGERS),
    Workload("cummax, 2^20", "cummax", _MILLION, 2),
    Workload("logcumsumexp, 2^20", "logcumsumexp", _MILLION, 4),
    Workload("linear_recurrence, 2^20, a uniform", "recurrence", _MILLION, 3, data=_GATES),
    Workload(
        "linear_recurrence, 2^20, a all 0.9", "recurrence", _MILLION, 3, data=("0.9", "normal")
    ),
    Workload(
        "linear_recurrence, (16, 2048, 512), axis 1", "recurrence", _SEQUENCES, 1, 1, data=_GATES
    ),
    *(
        Workload(f"{task}, 2^20, float64", task, _MILLION, floor, dtype="float64")
        for task, floor in (("rolling_mean", 1), ("rolling_max", 3), ("rolling_std", 1))
    ),
)

QUICK = tuple(workload for workload in WORKLOADS if workload.size <= 2**22)
