"""What using upsweep costs besides a kernel's time, and whether that time grows with size."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.timing import best_seconds

_TIMED = "import time, numpy as np; {}; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
_PEAK_GROWTH = """
import numpy as np, upsweep as us
from upsweep._system import peak_memory
x, out = np.ones(2**26, "f4"), np.ones(2**26, "f4")
us.cumsum(x[: 2**23], out=out[: 2**23])
before = peak_memory()
us.cumsum(x, out=out)
print((peak_memory() - before) / out.nbytes)
"""
_WARM_START = """
from time import perf_counter
start = perf_counter()
import numpy as np
x, middle = np.ones(2**16), perf_counter()
import upsweep as us
us.cumsum(x), us.cumprod(x), us.cummax(x), us.rolling_mean(x, 20), us.ewma(x, span=20)
print(middle - start, perf_counter() - middle)
"""
# Linux hands a process's peak on to its child, so the measured one is a small process's child.
_RELAY = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"


class Cost(NamedTuple):
    name: str
    unit: str
    limit: float
    measure: Callable[[], float]
    package: str = "numpy"

    def shown(self, value: float) -> str:
        return f"{value:.3g}{'' if self.unit in ('x', '%') else ' '}{self.unit}"


def in_new_processes(code: str, tries: int = 5, warm: bool = False) -> list[float]:
    """The least of each number that it prints. Bytecode is cached, as an installation's is."""
    command = [sys.executable, "-c", _RELAY, code]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        environment = os.environ | settings | {"UPSWEEP_CACHE_DIR": folder if warm else ""}
        runs = [subprocess.check_output(command, env=environment).split() for _ in range(tries + 1)]
    return [min(map(float, column)) for column in zip(*runs[1:], strict=True)]


def _milliseconds(setup: str, timed: str) -> Callable[[], float]:
    return lambda: 1e3 * in_new_processes(_TIMED.format(setup, timed))[0]


def _warm_start() -> float:
    numpy, beyond = in_new_processes(_WARM_START, 9, warm=True)
    return beyond / numpy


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


def _growth_with_span() -> float:
    rng = np.random.default_rng(0)
    x, times = rng.random(2**21), rng.exponential(1e9, 2**21).cumsum().astype("m8[ns]")
    spans = {"short": "10s", "long": "10000s"}
    seconds = best_seconds(
        {name: partial(us.rolling_mean, x, span, times=times) for name, span in spans.items()}, 9
    )
    return seconds["long"] / seconds["short"]


def _growth_with_groups(function: Callable[..., Any], **options: Any) -> float:
    rng = np.random.default_rng(0)
    call, counts = partial(function, rng.random(2**21), **options), {"few": 10, "many": 100_000}
    seconds = best_seconds(
        {name: partial(call, by=rng.integers(0, n, 2**21)) for name, n in counts.items()}, 9
    )
    return seconds["many"] / seconds["few"]


def _tensor_overhead() -> float:
    import torch

    array, tensor = np.ones(16, "f4"), torch.ones(16)
    seconds = best_seconds(
        {"array": lambda: us.cumsum(array), "tensor": lambda: us.cumsum(tensor)}, 9
    )
    return 1e6 * (seconds["tensor"] - seconds["array"])


_READY = "import upsweep as us; x = np.ones(2**16, 'f4')"
COSTS = (
    Cost("import upsweep, after NumPy", "ms", 50, _milliseconds("pass", "import upsweep")),
    Cost(
        "first call, with no cache, loading the library and LLVM",
        "ms",
        400,
        _milliseconds(_READY, "us.cumsum(x)"),
    ),
    Cost(
        "first call of a further kernel, with no cache",
        "ms",
        400,
        _milliseconds(f"{_READY}; us.cummax(x)", "us.cumsum(x)"),
    ),
    Cost(
        "import and five first calls from the cache, against importing NumPy", "x", 2, _warm_start
    ),
    Cost("extra memory on 2^26 items", "%", 5, lambda: 100 * in_new_processes(_PEAK_GROWTH, 1)[0]),
    Cost("time per item, 10 x 2^24 items against 2^24", "x", 1.5, _growth_with_length),
    Cost("time per item, window 10,000 against 10", "x", 1.5, _growth_with_window),
    Cost("time per item, window 10,000 s against 10 s", "x", 1.5, _growth_with_span),
    *(
        Cost(
            f"{f.__name__}, 100,000 groups against 10",
            "x",
            3,
            partial(_growth_with_groups, f, **options),
        )
        for f, options in (
            (us.cumsum, {}),
            (us.ewma, {"span": 20}),
            (us.rolling_mean, {"window": 20}),
        )
    ),
    Cost("extra time of a call on a PyTorch tensor", "µs", 10, _tensor_overhead, "torch"),
)
