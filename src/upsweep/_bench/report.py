"""Results as tables. Losses are shown as plainly as wins."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.table import Column, Table

from upsweep._bench.costs import Cost
from upsweep._bench.everyday import Timed
from upsweep._bench.frameworks import LIMIT, Duel
from upsweep._bench.race import Result
from upsweep._bench.sweep import Measured


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds > 0.999 else (1e3, "ms") if seconds > 999e-6 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _number(header: str) -> Column:
    return Column(header, justify="right", no_wrap=True)


def race_table(results: Sequence[Result]) -> Table:
    columns = "Workload", _number("upsweep"), _number("Copy"), "Fastest peer", _number("Its time")
    table = Table(*columns, _number("Ratio"), _number("Floor"), "", box=box.MARKDOWN)
    if with_loops := any("Numba" in result.peers for result in results):
        table.add_column("Without Numba", justify="right")
    for result in results:
        rival, speedup = result.rival, result.speedup
        without = result.speedup_over_libraries
        table.add_row(
            result.workload.name,
            _duration(result.ours),
            _duration(result.copy),
            *((rival, _duration(result.peers[rival]), f"{speedup:.2f}x") if rival else ("",) * 3),
            f"{result.workload.floor:g}x",
            result.verdict,
            *[f"{without:.2f}x" if without else ""] * with_loops,
            style="red" if result.verdict == "MISSED" or (speedup or 1) < 1 else None,
        )
    return table


def everyday_table(title: str, results: Sequence[Timed]) -> Table:
    columns = title, _number("upsweep"), "Fastest peer", _number("Its time")
    table = Table(*columns, _number("Ratio"), _number("Floor"), "", box=box.MARKDOWN)
    for result in results:
        errand, ours, rival, theirs = result
        met = result.speedup >= errand.floor
        table.add_row(
            *(errand.name, _duration(ours), rival, _duration(theirs), f"{result.speedup:.2f}x"),
            *(f"{errand.floor:g}x", "met" if met else "MISSED"),
            style=None if met and result.speedup >= 1 else "red",
        )
    return table


def duel_table(title: str, outcomes: Sequence[tuple[Duel, dict[str, float]]]) -> Table:
    columns = title, _number("upsweep"), "Fastest peer", _number("Its time")
    table = Table(*columns, _number("Ratio"), _number("Floor"), "", box=box.MARKDOWN)
    if with_limit := any(LIMIT in seconds for _, seconds in outcomes):
        table.add_column(LIMIT.capitalize(), justify="right")
    for duel, seconds in outcomes:
        rival = min(set(seconds) - {"upsweep", LIMIT}, key=seconds.__getitem__)
        speedup = seconds[rival] / seconds["upsweep"]
        missed = duel.floor is not None and speedup < duel.floor
        table.add_row(
            *(duel.name, _duration(seconds["upsweep"]), rival, _duration(seconds[rival])),
            f"{speedup:.2f}x",
            *(
                ("", "")
                if duel.floor is None
                else (f"{duel.floor:g}x", "MISSED" if missed else "met")
            ),
            *[_duration(seconds[LIMIT]) if LIMIT in seconds else ""] * with_limit,
            style="red" if missed or speedup < 1 else None,
        )
    return table


class Ratio(NamedTuple):
    name: str
    rival: str
    speedup: float


def ratios(results: Sequence[Result | Timed]) -> list[Ratio]:
    """Those of the rows that had a peer."""
    return [
        Ratio(x.workload.name if isinstance(x, Result) else x.errand.name, x.rival, x.speedup)
        for x in results
        if x.rival and x.speedup
    ]


def summary(results: Sequence[Result | Timed]) -> list[str]:
    lines = []
    if raced := ratios(results):
        mean = statistics.geometric_mean(row.speedup for row in raced)
        lines.append(
            f"Geometric mean against the fastest peer: {mean:.2f}x over {len(raced)} rows."
        )
    lines += [f"Slower than {row.rival}: {row.name}." for row in raced if row.speedup < 1]
    checked = [result for result in results if isinstance(result, Result)]
    lines += [
        f"Wrong, so not timed: {peer} on {r.workload.name}." for r in checked for peer in r.wrong
    ]
    return lines


def cost_table(measured: Sequence[tuple[Cost, float]]) -> Table:
    table = Table("Cost", _number("Measured"), _number("Limit"), "", box=box.MARKDOWN)
    for cost, value in measured:
        amounts = f"{value:.3g} {cost.unit}", f"{cost.limit:g} {cost.unit}"
        met = value <= cost.limit
        table.add_row(cost.name, *amounts, "met" if met else "MISSED", style=None if met else "red")
    return table


def sweep_table(measured: Sequence[Measured]) -> Table:
    columns = "Varied", "Workload", _number("Items"), _number("upsweep"), _number("Copy")
    table = Table(*columns, "Fastest peer", _number("Ratio"), "", box=box.MARKDOWN)
    for point in measured:
        cell, result = point
        table.add_row(
            *(cell.panel, cell.workload.name, f"2^{cell.power}"),
            *map(_duration, (result.ours, result.copy)),
            *((result.rival, f"{result.speedup:.2f}x") if result.rival else ("", "")),
            "CLIFF" * point.is_cliff,
            style="red" if point.is_cliff else None,
        )
    return table
