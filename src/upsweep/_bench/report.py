"""Results as tables. Losses are shown as plainly as wins, and floors only to those who ask."""

import statistics
from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Column, Table

from upsweep._bench.costs import Cost
from upsweep._bench.results import Point, Result

Cells = dict[str, str]  # of one row, by their columns' headers

_RIVAL, _VERDICT = "Fastest other", "Verdict"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds > 0.999 else (1e3, "ms") if seconds > 999e-6 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _table(rows: Sequence[tuple[Cells, bool]], names: int = 1) -> Table:
    """Each row comes with whether it is bad news. Empty columns are left out.

    The first columns have `names`, and may wrap.
    """
    headers = [header for header in rows[0][0] if any(cells[header] for cells, _ in rows)]
    words = *headers[:names], _RIVAL, _VERDICT
    columns = (x if x in words else Column(x, justify="right", no_wrap=True) for x in headers)
    table = Table(*columns, box=box.MARKDOWN)
    for cells, is_bad in rows:
        table.add_row(*(cells[header] for header in headers), style="red" if is_bad else None)
    return table


def _cells(result: Result) -> Cells:
    return {
        "upsweep": _duration(result.ours),
        "A copy": _duration(result.copy),
        _RIVAL: result.rival or "",
        "Its time": _duration(result.peers.get(result.rival or "")),
        "Ratio": _times(result.ratio),
    }


def table(title: str, results: Sequence[Result], floors: bool) -> Table:
    with_numba = any("Numba" in result.peers for result in results)

    def row(result: Result) -> tuple[Cells, bool]:
        cells = {title: result.name} | _cells(result)
        cells["Without Numba"] = _times(result.ratio_without_numba) * with_numba
        cells["Fused by hand"] = _duration(result.fused)
        if floors:
            cells["Floor"] = f"{result.floor:.3g}x" if result.floor else ""
            cells[_VERDICT] = result.verdict
        return cells, result.loses or (floors and result.verdict == "MISSED")

    return _table(list(map(row, results)))


def summary(results: Sequence[Result]) -> list[str]:
    lines = []
    if ratios := [result.ratio for result in results if result.ratio]:
        mean = statistics.geometric_mean(ratios)
        lines.append(f"Geometric mean of the ratios: {mean:.2f}x over {len(ratios)} rows.")
    lines += [f"Slower than {x.rival}: {x.name}." for x in results if x.loses]
    lines += [f"Wrong, so not timed: {peer} on {x.name}." for x in results for peer in x.wrong]
    return lines


def traffic(result: Result, moved: Mapping[str, int]) -> list[str]:
    seconds = {"upsweep": result.ours, **result.peers}
    return [
        f"{name}: {_duration(seconds[name])}, with {count:,} bytes moved between workers."
        for name, count in moved.items()
    ]


def cost_table(measured: Sequence[tuple[Cost, float]], floors: bool) -> Table:
    def row(cost: Cost, value: float) -> tuple[Cells, bool]:
        cells, missed = {"Cost": cost.name, "Measured": cost.shown(value)}, value > cost.limit
        if floors:
            cells |= {"Limit": cost.shown(cost.limit), _VERDICT: "MISSED" if missed else "met"}
        return cells, floors and missed

    return _table([row(*pair) for pair in measured])


def sweep_table(points: Sequence[Point]) -> Table:
    def row(point: Point) -> tuple[Cells, bool]:
        size = f"{point.base}^{point.power}"
        cells = {"Varied": point.panel, "Call": point.result.name, "Size": size}
        return cells | _cells(point.result) | {"Cliff": "CLIFF" * point.is_cliff}, point.is_cliff

    return _table(list(map(row, points)), names=2)
