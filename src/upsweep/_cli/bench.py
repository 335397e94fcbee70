"""`upsweep bench`."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

import upsweep as us
from upsweep import _backends
from upsweep._bench import costs, frameworks, peers, race, report, workloads
from upsweep._cli import errors

_ROUNDS, _QUICK_ROUNDS = 7, 3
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


def bench(
    quick: Annotated[bool, typer.Option("--quick", help="Only the small workloads.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Also draw a chart.", dir_okay=False)] = None,
    only: Annotated[str, typer.Option(help="Only the rows whose names contain this.")] = "",
) -> None:
    """Race against whichever of the other libraries are installed."""
    rows = [w for w in (workloads.QUICK if quick else workloads.WORKLOADS) if only in w.name]
    missing = peers.missing_packages()
    duels = (
        []
        if quick
        else [d for d in frameworks.DUELS if only in d.name and d.package not in missing]
    )
    measures = (
        [] if quick else [c for c in costs.COSTS if only in c.name and c.package not in missing]
    )
    console, status = Console(highlight=False, markup=False), Console(stderr=True)
    if not console.is_terminal:
        console.width = 160
    with errors.reported():
        if not (rows or duels or measures):
            raise ValueError(f"no row's name contains {only!r}")
        if plot:
            _require_plottable(plot)
        rivals, machine = peers.installed(), _backends.load("cpu").describe()
        console.print(f"{machine}; {us.get_num_threads()} threads; against {', '.join(rivals)}")
    if missing:
        console.print(f"For more peers: pip install {' '.join(missing)}")

    # The bar is drawn only between measurements: a thread that refreshed it would disturb them.
    rounds = _QUICK_ROUNDS if quick else _ROUNDS
    racing = track(rows, "Racing", auto_refresh=False, console=status, transient=True)
    if results := [race.race(workload, rivals, rounds) for workload in racing]:
        table = report.race_table(results)
        table.padding = (0, 1 if console.width >= _ROOMY else 0)
        console.print(table, *report.summary(results), sep="\n")
    duelling = track(duels, "In frameworks", auto_refresh=False, console=status, transient=True)
    if outcomes := [(duel, frameworks.run(duel, rounds)) for duel in duelling]:
        console.print(report.duel_table(outcomes))
    measuring = track(measures, "Measuring", auto_refresh=False, console=status, transient=True)
    if measured := [(cost, cost.measure()) for cost in measuring]:
        console.print(report.cost_table(measured))
    if plot:
        with errors.reported():
            report.save_chart(results, plot)
