"""`upsweep bench`."""

import importlib.util
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

import upsweep as us
from upsweep._backends import registry
from upsweep._bench import (
    cluster,
    costs,
    cuda,
    everyday,
    frameworks,
    models,
    peers,
    race,
    relax,
    report,
    trades,
    workloads,
)
from upsweep._bench import sweep as sweeping
from upsweep._cli import errors

T = TypeVar("T")

_ROUNDS, _QUICK_ROUNDS = 7, 3
# Each module's package.
_HOSTS = {
    "distributed": "distributed",
    "tvm": "apache-tvm",
    "torchcrf": "pytorch-crf",
    "mambapy": "mambapy",
}
_DUELS = {"In a framework": (*frameworks.DUELS, *relax.DUELS), "Sequence models": models.DUELS}
_EVERYDAY, _TRADES = "As people call it", "Groups and time"
_ROOMY = 110  # columns of a terminal


def _require_plottable(path: Path) -> None:
    """Refuse now what would otherwise fail after the whole race."""
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib: pip install matplotlib")
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"--plot must end in one of {', '.join(formats)}")
    if not path.parent.is_dir():
        raise ValueError(f"--plot names a file in {path.parent}, which is not a directory")


def _bench_cuda(only: str, rounds: int) -> None:
    machine = registry.load("cuda").describe()
    if importlib.util.find_spec("torch") is None:
        raise ValueError("the GPU's race keeps its data in tensors: pip install torch")
    results = [(row, cuda.race(row, rounds)) for row in cuda.ROWS if only in row.name]
    if not results:
        raise ValueError(f"no row's name contains {only!r}")
    Console(highlight=False, markup=False, width=_ROOMY).print(machine, cuda.table(results))


def _console() -> Console:
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 160
    return console


def _print(console: Console, table: Table, lines: Sequence[str]) -> None:
    table.padding = (0, 1 if console.width >= _ROOMY else 0)
    console.print(table, *lines, sep="\n")


def _with_bar(steps: Sequence[T], label: str) -> Iterable[T]:
    """The bar is drawn only between measurements: a thread that refreshed it would disturb them."""
    return track(steps, label, auto_refresh=False, console=Console(stderr=True), transient=True)


def _setting() -> str:
    machine, rivals = registry.load("cpu").describe(), ", ".join(peers.installed())
    return f"{machine}; {us.get_num_threads()} threads; against {rivals}"


def _sweep(only: str, plot: Path | None) -> None:
    cells = [cell for cell in sweeping.cells() if only in cell.name]
    if not cells:
        raise ValueError(f"no row's name contains {only!r}")
    if plot:
        _require_plottable(plot)
    console, rivals = _console(), peers.installed()
    console.print(_setting())
    measured = [sweeping.measure(cell, rivals) for cell in _with_bar(cells, "Sweeping")]
    console.print(report.sweep_table(measured))
    console.print(f"Cliffs: {sum(point.is_cliff for point in measured)} of {len(measured)}.")
    if plot:
        from upsweep._bench import charts

        charts.save_map(measured, plot)


def bench(
    quick: Annotated[bool, typer.Option("--quick", help="Only the small workloads.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Also draw a chart.", dir_okay=False)] = None,
    only: Annotated[str, typer.Option(help="Only the rows whose names contain this.")] = "",
    backend: Annotated[str, typer.Option(help="cpu, or cuda for the GPU's rows.")] = "cpu",
    sweep: Annotated[bool, typer.Option("--sweep", help="Hunt for cliffs instead.")] = False,
) -> None:
    """Race against whichever of the other libraries are installed."""
    if backend != "cpu":
        with errors.reported():
            if backend != "cuda" or plot or sweep:
                raise ValueError("--backend is cpu or cuda; --plot and --sweep go only with cpu")
            _bench_cuda(only, _QUICK_ROUNDS if quick else _ROUNDS)
        return
    if sweep:
        with errors.reported():
            if quick:
                raise ValueError("--sweep does not go with --quick; narrow it with --only")
            _sweep(only, plot)
        return
    rows = [w for w in (workloads.QUICK if quick else workloads.WORKLOADS) if only in w.name]
    errands = [each for each in everyday.ERRANDS if only in each.name and each.installed_peers]
    tabular = [] if quick or not importlib.util.find_spec("pandas") else trades.ERRANDS
    in_tables = [each for each in tabular if only in each.name and each.installed_peers]
    absent = [package for package in _HOSTS if importlib.util.find_spec(package) is None]
    missing = list(
        dict.fromkeys([*peers.missing_packages(), *everyday.missing_packages(), *absent])
    )
    duels = {
        title: [duel for duel in every if only in duel.name and duel.package not in missing]
        for title, every in ({} if quick else _DUELS).items()
    }
    on_cluster = not quick and only in cluster.NAME and "distributed" not in missing
    every_cost = () if quick else (*models.COSTS, *costs.COSTS)
    measures = [cost for cost in every_cost if only in cost.name and cost.package not in missing]
    console, rivals = _console(), peers.installed()
    with errors.reported():
        if not (errands or in_tables or rows or any(duels.values()) or on_cluster or measures):
            raise ValueError(f"no row's name contains {only!r}")
        if plot and not (errands or in_tables or rows):
            raise ValueError("--plot draws the three main tables, and --only leaves no row of them")
        if plot:
            _require_plottable(plot)
        console.print(_setting())
    if missing:
        requirements = (_HOSTS.get(package, package) for package in missing)
        console.print(f"For more peers: pip install {' '.join(requirements)}")

    rounds = _QUICK_ROUNDS if quick else _ROUNDS
    if timed := [everyday.run(errand, rounds) for errand in _with_bar(errands, "Calling")]:
        _print(console, report.everyday_table(_EVERYDAY, timed), report.summary(timed))
    if grouped := [everyday.run(errand, rounds) for errand in _with_bar(in_tables, "Grouping")]:
        _print(console, report.everyday_table(_TRADES, grouped), report.summary(grouped))
    if results := [race.race(workload, rivals, rounds) for workload in _with_bar(rows, "Racing")]:
        _print(console, report.race_table(results), report.summary(results))
    for title, own in duels.items():
        if outcomes := [(duel, frameworks.run(duel, rounds)) for duel in _with_bar(own, title)]:
            console.print(report.duel_table(title, outcomes))
    if on_cluster:
        with Console(stderr=True).status("On a Dask cluster", refresh_per_second=1):
            outcome = cluster.run(_QUICK_ROUNDS)
        console.print(cluster.table(outcome))
    measuring = _with_bar(measures, "Measuring")
    if measured := [(cost, cost.measure()) for cost in measuring]:
        console.print(report.cost_table(measured))
    if plot:
        from upsweep._bench import charts

        with errors.reported():
            tables = {_EVERYDAY: report.ratios(timed), _TRADES: report.ratios(grouped)}
            charts.save_bars(tables | {"Kernels": report.ratios(results)}, plot)
