"""`upsweep bench`."""

import enum
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

import upsweep as us
from upsweep._backends import registry
from upsweep._bench import catalogue, cluster, costs, cuda, models, peers, report
from upsweep._bench.results import Point, Result
from upsweep._bench.sweeps import arrays, containers
from upsweep._cli import errors

T = TypeVar("T")

_ROUNDS, _QUICK_ROUNDS = 7, 3
_ROOMY = 110  # columns of a terminal
_RATIO = "A ratio is the other's time over upsweep's, so above 1 upsweep is faster."


class Part(enum.StrEnum):
    arrays = "arrays"
    containers = "containers"


def _require_plottable(path: Path) -> None:
    """Refuse now what would otherwise fail after the whole race."""
    if not catalogue.has("matplotlib"):
        raise ValueError("--plot needs matplotlib: pip install matplotlib")
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"--plot must end in one of {', '.join(formats)}")
    if not path.parent.is_dir():
        raise ValueError(f"--plot names a file in {path.parent}, which is not a directory")


def _require_rows(only: str, *rows: Any) -> None:
    if not any(rows):
        raise ValueError(f"no row's name contains {only!r}")


def _show(*parts: Table | str) -> None:
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 160
    for part in parts:
        if isinstance(part, Table):
            part.padding = (0, 1 if console.width >= _ROOMY else 0)
        console.print(part)


def _show_setting() -> None:
    machine, rivals = registry.load("cpu").describe(), ", ".join(peers.installed())
    _show(f"{machine}; {us.get_num_threads()} threads; against {rivals}", _RATIO)


def _with_bar(steps: Sequence[T], label: str) -> Iterable[T]:
    """The bar is drawn only between measurements: a thread that refreshed it would disturb them."""
    return track(steps, label, auto_refresh=False, console=Console(stderr=True), transient=True)


def _on_gpu(only: str, rounds: int, floors: bool) -> None:
    machine = registry.load("cuda").describe()
    if not catalogue.has("torch"):
        raise ValueError("the GPU's race keeps its data in tensors: pip install torch")
    _require_rows(only, rows := [row for row in cuda.ROWS if only in row.name])
    results = [cuda.race(row, rounds) for row in rows]
    _show(machine, _RATIO, report.table("On the GPU", results, floors))


def _sweep(only: str, part: Part | None, plot: Path | None) -> None:
    every: dict[Part, Any] = {Part.arrays: arrays.cells, Part.containers: containers.cells}
    chosen = {
        each: [cell for cell in every[each]() if only in cell.name]
        for each in ([part] if part else Part)
    }
    _require_rows(only, *chosen.values())
    _show_setting()
    measured: list[list[Point]] = []
    for each, cells in chosen.items():
        if points := [cell.measure() for cell in _with_bar(cells, f"Sweeping {each}")]:
            cliffs = sum(point.is_cliff for point in points)
            _show(report.sweep_table(points), f"Cliffs among {each}: {cliffs} of {len(points)}.")
            measured.append(points)
    if plot:
        from upsweep._bench import charts

        charts.save_map(measured, plot)


def _on_cpu(only: str, quick: bool, floors: bool, plot: Path | None) -> None:
    chosen, rounds = catalogue.chosen(only, quick), _QUICK_ROUNDS if quick else _ROUNDS
    on_cluster = not quick and only in cluster.NAME and catalogue.has("distributed")
    every_cost = () if quick else (*models.COSTS, *costs.COSTS)
    measures = [cost for cost in every_cost if only in cost.name and catalogue.has(cost.package)]
    _require_rows(only, chosen, on_cluster, measures)
    if plot and chosen.keys().isdisjoint(catalogue.CHARTED):
        raise ValueError("--plot draws the three main tables, and --only leaves no row of them")
    _show_setting()
    if missing := catalogue.missing_packages():
        _show(f"To compare with more: pip install {' '.join(missing)}")
    results: dict[str, list[Result]] = {}
    for title, rows in chosen.items():
        results[title] = [row(rounds) for row in _with_bar(rows, title)]
        _show(report.table(title, results[title], floors), *report.summary(results[title]))
    if on_cluster:
        with Console(stderr=True).status("On a Dask cluster", refresh_per_second=1):
            result, moved = cluster.run(_QUICK_ROUNDS)
        _show(report.table("On a cluster", [result], floors), *report.traffic(result, moved))
    if measured := [(cost, cost.measure()) for cost in _with_bar(measures, "Other costs")]:
        _show(report.cost_table(measured, floors))
    if plot:
        from upsweep._bench import charts

        charts.save_bars({x: results[x] for x in catalogue.CHARTED if x in results}, floors, plot)


def _flag(name: str, explained: str) -> Any:
    return typer.Option(name, help=explained)


def bench(
    quick: Annotated[bool, _flag("--quick", "Time only the small calls.")] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Also draw a chart, such as speed.png.", dir_okay=False)
    ] = None,
    only: Annotated[str, _flag("--only", "Time only the rows whose names contain this.")] = "",
    backend: Annotated[str, _flag("--backend", "Where to run: cpu, or cuda for a GPU.")] = "cpu",
    sweep: Annotated[
        bool,
        _flag(
            "--sweep",
            "Instead, vary one thing at a time over hundreds of calls, "
            "and mark the cliffs: the calls on which upsweep falls behind.",
        ),
    ] = False,
    part: Annotated[
        Part | None,
        _flag(
            "--part",
            "Run half of --sweep: NumPy arrays against other libraries, "
            "or containers such as Series and tensors against their own methods.",
        ),
    ] = None,
    floors: Annotated[
        bool, _flag("--floors", "Also show the project's own targets, and which are met.")
    ] = False,
) -> None:
    """Time upsweep on this machine, beside the other libraries that are installed."""
    with errors.reported():
        if backend != "cpu" and (backend != "cuda" or plot or sweep):
            raise ValueError("--backend is cpu or cuda; --plot and --sweep go only with cpu")
        if sweep and quick:
            raise ValueError("--sweep does not go with --quick; narrow it with --only or --part")
        if part and not sweep:
            raise ValueError("--part goes only with --sweep")
        if plot:
            _require_plottable(plot)
        if backend == "cuda":
            _on_gpu(only, _QUICK_ROUNDS if quick else _ROUNDS, floors)
        elif sweep:
            _sweep(only, part, plot)
        else:
            _on_cpu(only, quick, floors, plot)
