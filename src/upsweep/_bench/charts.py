"""Results as pictures."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from upsweep._bench.report import Ratio
from upsweep._bench.sweep import Measured

_LINES_IN_A_COLUMN = 42
_STRONGEST_RATIO = 16


def _draw_bars(axes: Axes, title: str, rows: Sequence[Ratio]) -> None:
    speedups = [row.speedup for row in rows]
    bars = axes.barh(
        [row.name for row in rows],
        [speedup - 1 for speedup in speedups],
        left=1,
        color=["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups],
    )
    for bar, (_, rival, speedup) in zip(bars, rows, strict=True):
        axes.text(
            max(speedup, 1) * 1.05, bar.get_center()[1], f"{speedup:.1f}x {rival}", va="center"
        )
    axes.axvline(1, color="black", linewidth=1)
    mean = statistics.geometric_mean(speedups)
    axes.set_title(f"{title}: geometric mean {mean:.1f}x", loc="left", size=10, weight="bold")
    axes.margins(y=0.01)
    axes.invert_yaxis()


def save_bars(tables: Mapping[str, Sequence[Ratio]], path: Path) -> None:
    """A panel for each table that has rows."""
    tables = {title: rows for title, rows in tables.items() if rows}
    heights = [len(rows) for rows in tables.values()]
    speedups = [1, *(row.speedup for rows in tables.values() for row in rows)]
    figure = Figure(figsize=(9, 1.4 + 0.21 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(tables), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables.items(), strict=True):
        _draw_bars(axes, *table)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="upsweep's speed over the fastest peer's")
    axes.set(xlim=(min(speedups) / 1.2, 3 * max(speedups)))
    figure.savefig(path)


def _draw_point(axes: Axes, point: Measured, column: int, line: int) -> None:
    result, ratio = point.result, point.result.speedup or 1
    shade = colormaps["RdBu"](0.5 + 0.3 * min(math.log(ratio, _STRONGEST_RATIO), 1))
    edge = "black" if point.is_cliff else "white"
    axes.add_patch(Rectangle((column + 0.03, line - 0.45), 0.94, 0.9, fc=shade, ec=edge))
    label = f"{ratio:.1f}x" if result.speedup else ""
    axes.text(column + 0.62, line, label, ha="right", va="center", size=8)
    copies = f"{result.ours / result.copy:.1f}"
    axes.text(column + 0.94, line, copies, ha="right", va="center", size=6, color="0.25")


def _draw_panel(axes: Axes, points: Sequence[Measured]) -> None:
    names = list(dict.fromkeys(point.cell.workload.name for point in points))
    powers = sorted({point.cell.power for point in points})
    for point in points:
        cell = point.cell
        _draw_point(axes, point, powers.index(cell.power), names.index(cell.workload.name))
    axes.set(xlim=(0, len(powers)), ylim=(len(names) - 0.5, -0.5), frame_on=False)
    axes.set_title(points[0].cell.panel, loc="left", size=10, weight="bold")
    axes.set_xticks([i + 0.5 for i in range(len(powers))], [f"$2^{{{p}}}$" for p in powers])
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0, labelsize=8)


def _height(points: Sequence[Measured]) -> int:
    return len({point.cell.workload.name for point in points})


def save_map(measured: Sequence[Measured], path: Path) -> None:
    """Panels fill columns in turn. That of lengths is one long line, and goes below them."""
    lengths = [point for point in measured if point.cell.panel == "Length"]
    others = (point for point in measured if point not in lengths)
    columns: list[list[list[Measured]]] = [[]]
    for _, group in itertools.groupby(others, lambda point: point.cell.panel):
        panel = list(group)
        if sum(map(_height, [*columns[-1], panel])) > _LINES_IN_A_COLUMN:
            columns.append([])
        columns[-1].append(panel)
    figure = Figure(figsize=(5 * max(len(columns), 2), 11.5), layout="constrained")
    figure.suptitle(
        "Speed over the fastest peer's, by number of items. "
        "In small type, time over a copy's. A black frame marks a cliff."
    )
    halves = figure.add_gridspec(2, height_ratios=(13, 1))
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    places = above.add_gridspec(1, len(columns))
    for column, panels in enumerate(filter(None, columns)):
        part = above.add_subfigure(places[column])
        grid = part.add_gridspec(len(panels), height_ratios=list(map(_height, panels)))
        for i, panel in enumerate(panels):
            _draw_panel(part.add_subplot(grid[i]), panel)
    if lengths:
        _draw_panel(below.subplots(), lengths)
    figure.savefig(path)
