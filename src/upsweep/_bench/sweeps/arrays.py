"""The sweep of NumPy arrays: against every peer, at sizes from the cache's to memory's."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import upsweep as us
from upsweep._bench import peers
from upsweep._bench.race import race
from upsweep._bench.results import Point, Result
from upsweep._bench.sweeps import ROUNDS
from upsweep._bench.workloads import Workload

POWERS = (12, 14, 16, 18, 22)
_LENGTH_POWERS = (0, 3, 6, 9, 11, 13, 15, 17, 19, 20, 21, 23, 25, 27)
_DATA = {
    "segment sums": ("normal", "flags"),
    "cumprod": ("near one",),
    "ffill": ("gaps",),
    "xor": ("integers",),
    "recurrence": ("uniform", "normal"),
}
_DTYPES = {
    "cumsum": ("bool", "int8", "int32", "int64", "float16", "float64", "complex64", "complex128"),
    "cummax": ("bool", "int8", "int16", "int32", "int64", "float16", "float64"),
    "cumprod": ("int64", "float64", "complex128"),
}
_FUNCTIONS = (
    *("cumsum", "suffix sums", "segment sums", "cumprod", "cummax", "cumargmax", "cummean"),
    *("ffill", "ewma", "logcumsumexp", "recurrence", "xor"),
    *("rolling_mean", "rolling_max", "rolling_std"),
)
_NAMES = {
    "suffix sums": "cumsum, exclusive and reverse",
    "segment sums": "cumsum with resets",
    "recurrence": "linear_recurrence",
    "xor": "scan of a ^ b",
}


class Cell(NamedTuple):
    """A place on the map: the workload's name is that of its line."""

    panel: str
    power: int
    workload: Workload
    threads: int | None = None

    @property
    def name(self) -> str:
        return f"{self.panel}: {self.workload.name}, 2^{self.power}"

    def is_cliff(self, result: Result) -> bool:
        """Slower than NumPy from 2^12 items, or 1.5 times the best peer's time from 2^14.

        A user's function is held to both from 2^16.
        """
        numpy_from, peers_from = (16, 16) if self.workload.task == "xor" else (12, 14)
        loses_to_numpy = result.peers.get("NumPy", result.ours) < result.ours
        far_behind = (result.ratio or 1) < 1 / 1.5
        return (loses_to_numpy and self.power >= numpy_from) or (
            far_behind and self.power >= peers_from
        )

    def measure(self) -> Point:
        """JAX is left out, as it would compile for each shape."""
        rivals = {name: peer for name, peer in peers.installed().items() if name != "JAX"}
        usual = us.get_num_threads()
        us.set_num_threads(self.threads or usual)
        try:
            result = race(self.workload, rivals, ROUNDS)
        finally:
            us.set_num_threads(usual)
        return Point(self.panel, 2, self.power, result, self.is_cliff(result))


def _line(
    panel: str,
    name: str,
    task: str = "cumsum",
    shape: Callable[[int], tuple[int, ...]] = lambda size: (size,),
    powers: Iterable[int] = POWERS,
    threads: int | None = None,
    **options: Any,
) -> Iterator[Cell]:
    wide = task.startswith("rolling") or task == "ewma"
    usual = {"dtype": "int32" if task == "xor" else "float64" if wide else "float32"}
    options = {**usual, "data": _DATA.get(task, ("normal",)), **options}
    for power in powers:
        workload = Workload(name, task, shape(2**power), floor=1, **options)
        if workload.shape[workload.axis] >= (workload.window if wide else 1):
            yield Cell(panel, power, workload, threads)


def _dtypes() -> Iterator[Cell]:
    for task, dtypes in _DTYPES.items():
        for dtype in dtypes:
            inexact = _DATA.get(task, ("normal",))
            data = ("bits",) if dtype.startswith(("bool", "int")) else inexact
            yield from _line("Dtype", f"{task}, {dtype}", task, dtype=dtype, data=data)


def _columns(task: str, inner: int) -> Iterator[Cell]:
    return _line("Axis 0", f"{task}, (n, {inner})", task, lambda size: (size // inner, inner))


def _rows(task: str, length: int) -> Iterator[Cell]:
    name = f"{task}, (n, {length})"
    return _line("Axis 1", name, task, lambda size: (size // length, length), axis=1)


def cells() -> Iterator[Cell]:
    for task in _FUNCTIONS:
        yield from _line("Function", _NAMES.get(task, task), task)
    yield from _dtypes()
    for inner in (2, 3, 7, 8, 15, 17, 33, 100, 512, 4096):
        yield from _columns("cumsum", inner)
    for inner in (3, 17, 512):
        yield from _columns("rolling_mean", inner)
    for length in (2, 3, 7, 17, 64, 127, 129, 401, 1024, 4096):
        yield from _rows("cumsum", length)
    for length in (128, 1024):
        yield from _rows("rolling_mean", length)
    for task in ("cumsum", "rolling_mean"):
        for step in (-1, 2, -3, 16):
            yield from _line("Stride", f"{task}, x[::{step}]", task, step=step)
    for task in ("rolling_mean", "rolling_max"):
        for window in (2, 5, 10, 30, 1000, 10_000, 100_000):
            yield from _line("Window", f"{task}, {window}", task, window=window)
    for threads in (1, 3, 8, 64):
        yield from _line("Threads", f"cumsum, threads={threads}", threads=threads)
    for power in _LENGTH_POWERS:
        yield from _line("Length", "cumsum, one row", powers=[power])
