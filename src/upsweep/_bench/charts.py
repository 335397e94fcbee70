"""Results as pictures."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from upsweep._bench.results import Point, Result

Panel = list[Point]

_LINES_IN_A_COLUMN = 42
_STRONGEST_RATIO = 16
_CAPTIONS = {
    2: "NumPy arrays: speed over the fastest other library's, by number of items. "
    "In small type, time over a copy's. A black frame marks a cliff.",
    10: "Containers: speed over the container's own method, by number of rows. "
    "A black frame marks a loss.",
}


def _draw_bars(axes: Axes, title: str, results: Sequence[Result], floors: bool) -> None:
    ratios = [result.ratio or 1 for result in results]
    colors = ["tab:red" if result.loses else "tab:blue" for result in results]
    axes.barh([x.name for x in results], [ratio - 1 for ratio in ratios], left=1, color=colors)
    for line, (result, ratio) in enumerate(zip(results, ratios, strict=True)):
        floor = result.floor if floors else None
        label = f"{ratio:.1f}x {result.rival}" + f" ({result.verdict})" * bool(floor)
        axes.text(max(ratio, floor or 1, 1) * 1.05, line, label, va="center")
        if floor:
            axes.plot(floor, line, "k|", markersize=11)
    axes.axvline(1, color="black", linewidth=1)
    mean = statistics.geometric_mean(ratios)
    axes.set_title(f"{title}: geometric mean {mean:.1f}x", loc="left", size=10, weight="bold")
    axes.margins(y=0.01)
    axes.invert_yaxis()


def save_bars(tables: Mapping[str, Sequence[Result]], floors: bool, path: Path) -> None:
    """A panel for each table, of the rows that had a peer. Each floor is a tick."""
    raced = {title: [x for x in rows if x.ratio] for title, rows in tables.items()}
    if not (tables := {title: rows for title, rows in raced.items() if rows}):
        raise ValueError("--plot has nothing to draw, as no installed library has those calls")
    heights = [len(rows) for rows in tables.values()]
    speedups = [1, *(row.ratio or 1 for rows in tables.values() for row in rows)]
    figure = Figure(figsize=(9, 1.4 + 0.21 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(tables), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables.items(), strict=True):
        _draw_bars(axes, *table, floors)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="upsweep's speed over the fastest other library's")
    axes.set(xlim=(min(speedups) / 1.2, (5 if floors else 3) * max(speedups)))
    figure.savefig(path)


def _draw_point(axes: Axes, point: Point, column: int, line: int) -> None:
    result, ratio = point.result, point.result.ratio or 1
    strength = max(min(math.log(ratio, _STRONGEST_RATIO), 1), -1)
    shade, edge = colormaps["RdBu"](0.5 + 0.3 * strength), "black" if point.is_cliff else "white"
    axes.add_patch(Rectangle((column + 0.03, line - 0.45), 0.94, 0.9, fc=shade, ec=edge))
    # A loss is rounded down, so that it never reads as a draw.
    shown = (
        f"{math.floor(ratio * 100) / 100:.2f}x" if ratio < 1 else f"{ratio:.{int(ratio < 10)}f}x"
    )
    right = column + (0.64 if result.copy else 0.8)
    axes.text(right, line, shown * bool(result.ratio), ha="right", va="center", size=8)
    if result.copy:
        copies = f"{result.ours / result.copy:.1f}"
        axes.text(column + 0.94, line, copies, ha="right", va="center", size=6, color="0.25")


def _lines(panel: Panel) -> list[str]:
    return list(dict.fromkeys(point.result.name for point in panel))


def _draw_panel(axes: Axes, panel: Panel) -> None:
    lines, powers = _lines(panel), sorted({point.power for point in panel})
    for point in panel:
        _draw_point(axes, point, powers.index(point.power), lines.index(point.result.name))
    axes.set(xlim=(0, len(powers)), ylim=(len(lines) - 0.5, -0.5), frame_on=False)
    axes.set_title(panel[0].panel, loc="left", size=10, weight="bold")
    sizes = [f"${panel[0].base}^{{{power}}}$" for power in powers]
    axes.set_xticks([i + 0.5 for i in range(len(powers))], sizes)
    axes.set_yticks(range(len(lines)), lines)
    axes.tick_params(length=0, labelsize=8)


def _columns(panels: Sequence[Panel]) -> list[list[Panel]]:
    columns: list[list[Panel]] = []
    for panel in panels:
        if not columns or sum(len(_lines(x)) for x in (*columns[-1], panel)) > _LINES_IN_A_COLUMN:
            columns.append([])
        columns[-1].append(panel)
    return columns


def _draw_map(figure: SubFigure, points: Sequence[Point]) -> None:
    """Panels fill columns in turn. That of lengths is one long line, and goes below them."""
    panels = {name: list(own) for name, own in itertools.groupby(points, lambda x: x.panel)}
    figure.suptitle(_CAPTIONS[points[0].base])
    if lengths := panels.pop("Length", None):
        halves = figure.add_gridspec(2, height_ratios=(13, 1))
        figure, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        _draw_panel(below.subplots(), lengths)
    columns = _columns(list(panels.values()))
    places = figure.add_gridspec(1, max(len(columns), 1))
    for i, column in enumerate(columns):
        part = figure.add_subfigure(places[i])
        grid = part.add_gridspec(len(column), height_ratios=[len(_lines(x)) for x in column])
        for j, panel in enumerate(column):
            _draw_panel(part.add_subplot(grid[j]), panel)


def save_map(sweeps: Sequence[Sequence[Point]], path: Path) -> None:
    """A map of each sweep, one above the other."""
    figure = Figure(figsize=(16, 11.5 * len(sweeps)), layout="constrained")
    places = figure.add_gridspec(len(sweeps))
    for i, points in enumerate(sweeps):
        _draw_map(figure.add_subfigure(places[i]), points)
    figure.savefig(path)
