"""What using upsweep costs besides a kernel's time, and whether that time grows with size."""

import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.timing import best_seconds

_TIMED = "import time, numpy as np; {}; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
_PEAK_GROWTH = """
import resource, sys, numpy as np, upsweep as us
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
x, out = np.ones(2**26, "f4"), np.ones(2**26, "f4")
us.cumsum(x[: 2**23], out=out[: 2**23])
before = peak()
us.cumsum(x, out=out)
print((peak() - before) * (1 if sys.platform == "darwin" else 1024) / out.nbytes)
"""
# Linux hands a process's peak on to its child, so the measured one is a small process's child.
_RELAY = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"


class Cost(NamedTuple):
    name: str
    unit: str
    limit: float
    measure: Callable[[], float]
    package: str = "numpy"


def _in_new_process(code: str, tries: int = 5) -> float:
    command = [sys.executable, "-c", _RELAY, code]
    return min(float(subprocess.check_output(command)) for _ in range(tries))


def _milliseconds(setup: str, timed: str) -> Callable[[], float]:
    return lambda: 1e3 * _in_new_process(_TIMED.format(setup, timed))


def _growth_with_length() -> float:
    x, out, short = np.ones(10 * 2**24, "f4"), np.ones(10 * 2**24, "f4"), 2**24
    contenders = {
        "short": lambda: us.cumsum(x[:short], out=out[:short]),
        "long": lambda: us.cumsum(x, out=out),
    }
    seconds = best_seconds(contenders, 5)
    return seconds["long"] / (10 * seconds["short"])


def _growth_with_window() -> float:
    x, out = np.random.default_rng(0).random(2**20), np.empty(2**20)
    contenders = {
        "short": lambda: us.rolling_mean(x, 10, out=out),
        "long": lambda: us.rolling_mean(x, 10_000, out=out),
    }
    seconds = best_seconds(contenders, 9)
    return seconds["long"] / seconds["short"]


def _tensor_overhead() -> float:
    import torch

    array, tensor = np.ones(16, "f4"), torch.ones(16)
    seconds = best_seconds(
        {"array": lambda: us.cumsum(array), "tensor": lambda: us.cumsum(tensor)}, 9
    )
    return 1e6 * (seconds["tensor"] - seconds["array"])


_READY = "import upsweep as us; x = np.ones(2**16, 'f4')"
COSTS = (
    Cost("import, beyond NumPy's", "ms", 50, _milliseconds("pass", "import upsweep")),
    Cost(
        "first call, loading the library and LLVM", "ms", 400, _milliseconds(_READY, "us.cumsum(x)")
    ),
    Cost(
        "first call of a further kernel",
        "ms",
        400,
        _milliseconds(f"{_READY}; us.cummax(x)", "us.cumsum(x)"),
    ),
    Cost("extra memory on 2^26 items", "%", 5, lambda: 100 * _in_new_process(_PEAK_GROWTH, 1)),
    Cost("time per item, 10 x 2^24 items against 2^24", "x", 1.5, _growth_with_length),
    Cost("time per item, window 10,000 against 10", "x", 1.5, _growth_with_window),
    Cost("a PyTorch tensor against an array, per call", "µs", 10, _tensor_overhead, "torch"),
)
