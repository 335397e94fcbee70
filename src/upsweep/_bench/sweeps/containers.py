"""The sweep of containers: fresh outputs, against the method that each container already has."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from upsweep._bench import answers, models, peers
from upsweep._bench.results import Point, Result
from upsweep._bench.sweeps import ROUNDS, methods
from upsweep._bench.sweeps.methods import Case
from upsweep._bench.timing import Contenders, best_seconds

_POWERS = (4, 5, 6)
_MOST_ITEMS = 4 * 10**6
_MOST_STEPPED = 5 * 10**7  # scalars that a model's steps compute
_LENGTH = 100  # of each sequence of a model
_FEW = 0.01  # the share of items that are missing, where some are
_FUNCTIONS = (
    *("cumsum", "cumprod", "cummax", "ffill", "ewma", "ewmstd"),
    *("rolling_sum", "rolling_mean", "rolling_max", "rolling_std"),
)
_MASKED = "pandas nullable", "pandas Arrow", "Polars"


class Cell(NamedTuple):
    panel: str
    line: str
    power: int
    contenders: Callable[[int], Contenders]  # for that many rows
    modules: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.panel}: {self.line}, 10^{self.power}"

    def measure(self) -> Point:
        """Any loss is a cliff."""
        contenders = self.contenders(10**self.power)
        answers.require_agreement(self.name, contenders)
        result = Result.of(self.line, best_seconds(contenders, ROUNDS))
        return Point(self.panel, 10, self.power, result, result.loses)


def _line(panel: str, line: str, *described: Any, **details: Any) -> Iterator[Cell]:
    case = Case(*described, **details)
    modules = peers.module_of(case.library), *["pyarrow"] * case.container.endswith("Arrow")
    for power in _POWERS:
        if 10**power * case.columns <= _MOST_ITEMS and case.groups < 10**power:
            yield Cell(panel, line, power, functools.partial(methods.contenders, case), modules)


def _series() -> Iterator[Cell]:
    for library in ("pandas", "Polars"):
        for name in _FUNCTIONS:
            gaps = _FEW * (name == "ffill")
            yield from _line(f"{library} Series", name, name, library, gaps=gaps)
    for container in ("pandas", *_MASKED):
        for name, dtype in (("cumsum", "int64"), ("cummax", "int32"), ("cumsum", "float32")):
            yield from _line("Dtypes", f"{container}, {name}, {dtype}", name, container, dtype)
    for container in _MASKED:
        for name, gaps in (("cumsum", _FEW), ("cumsum", 0.5), ("ffill", 0), ("ffill", _FEW)):
            yield from _line("Gaps", f"{container}, {name}, {gaps:.0%}", name, container, gaps=gaps)


def _frames() -> Iterator[Cell]:
    for container in ("pandas", *_MASKED):
        for name, columns in (("cumsum", 3), ("cumsum", 300), ("rolling_mean", 30)):
            line = f"{container}, {name}, {columns} columns"
            yield from _line("Frames with gaps", line, name, container, gaps=_FEW, columns=columns)
    for container, name, columns in (
        *(("NumPy masked", "cumsum", columns) for columns in (0, 4)),
        *(("xarray", name, 0) for name in ("cumsum", "ffill", "rolling_mean")),
        ("xarray", "cumsum", 4),
        ("xarray Dataset", "cumsum", 3),
    ):
        line = f"{container}, {name}" + f", {columns} columns" * bool(columns)
        yield from _line("Arrays with gaps", line, name, container, gaps=_FEW, columns=columns)


def _groups() -> Iterator[Cell]:
    for library in ("pandas", "Polars"):
        for key, count in (
            *(("integer", count) for count in (3, 100, 5000, 100_000)),
            *(("text", count) for count in (3, 1000)),
            *((key, 1000) for key in ("category", "sorted", "sparse")),
        ):
            line = f"{library}, cumsum, {count:,} {key} keys"
            yield from _line("Groups", line, "cumsum", library, groups=count, key=key)
    line = "Polars, rolling_mean, 100 integer keys"
    yield from _line("Groups", line, "rolling_mean", "Polars", groups=100)
    panel = "Polars expressions"
    for name in ("cumsum", "rolling_mean"):
        yield from _line(panel, name, name, "Polars expression")
    yield from _line(panel, "cumsum with by, 100 keys", "cumsum", "Polars expression", groups=100)
    for count in (3, 100, 5000):
        yield from _line(
            panel, f"cumsum in .over, {count:,} keys", "cumsum", "Polars over", groups=count
        )


def _in_time() -> Iterator[Cell]:
    for library in ("pandas", "Polars"):
        for name, span in (
            *(("rolling_mean", span) for span in ("3s", "1h")),
            *((name, "1h") for name in ("rolling_max", "rolling_std")),
        ):
            yield from _line("Time", f"{library}, {name}, {span}", name, library, span=span)
    yield from _line("Time", "Polars, ewma, 100s", "ewma", "Polars", span="100s")
    line = "Polars, rolling_mean, 1h, 100 keys"
    yield from _line("Time", line, "rolling_mean", "Polars", span="1h", groups=100)


def _tensors() -> Iterator[Cell]:
    for panel, container in (("Tensors", "PyTorch"), ("With backward", "PyTorch backward")):
        for name in ("cumsum", "cumprod", "cummax", "logcumsumexp"):
            yield from _line(panel, name, name, container, "float32")
        for name in ("cumsum", "cumprod"):
            yield from _line(panel, f"{name}, 4 columns", name, container, "float32", columns=4)


def _crf(states: int, backward: bool, rows: int) -> Contenders:
    return models.crf_and_loop((rows // _LENGTH, _LENGTH, states), backward)


def _mamba(states: int, backward: bool, rows: int) -> Contenders:
    return models.mamba_and_loop((1, _LENGTH, rows // _LENGTH, states), backward)


def _states() -> Iterator[Cell]:
    """A tensor has no such method, so the peer is a loop over the steps of all the sequences."""
    for name, model, cost in (("selective_scan", _mamba, 1), ("a CRF", _crf, 2)):
        for states, backward in ((4, False), (16, False), (64, False), (4, True), (16, True)):
            line = f"{name}, {states} states" + ", and backward" * backward
            contenders = functools.partial(model, states, backward)
            for power in _POWERS:
                if 10**power * states**cost <= _MOST_STEPPED // (4 if backward else 1):
                    yield Cell("Size of a state", line, power, contenders, ("torch",))


def cells() -> Iterator[Cell]:
    """Those whose libraries are installed."""
    # Tensors come first. xarray loads Numba, whose OpenMP a later PyTorch would take, and stall on.
    for panels in (_tensors, _states, _series, _frames, _groups, _in_time):
        yield from (cell for cell in panels() if all(map(importlib.util.find_spec, cell.modules)))
