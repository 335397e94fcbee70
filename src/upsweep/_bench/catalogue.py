"""Which rows each table has. A row that needs a library which is not installed is left out."""

import functools
import importlib.util
from collections.abc import Callable, Iterable
from typing import Any

from upsweep._bench import everyday, frameworks, models, peers, race, relax, trades, workloads
from upsweep._bench.results import Result

Row = Callable[[int], Result]  # measures it, in that many rounds

CHARTED = "Everyday calls", "Groups and time", "Arrays, into a given output"
# Those that only some rows need, by their modules.
_PACKAGES = {
    "pandas": "pandas",
    "distributed": "distributed",
    "tvm": "apache-tvm",
    "torchcrf": "pytorch-crf",
    "mambapy": "mambapy",
}


def has(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def missing_packages() -> list[str]:
    return peers.missing_packages() + [x for module, x in _PACKAGES.items() if not has(module)]


def chosen(only: str, quick: bool) -> dict[str, list[Row]]:
    """The rows whose names contain `only`, by the titles of the tables that have any."""

    def rows(run: Callable[..., Result], every: Iterable[Any]) -> list[Row]:
        return [functools.partial(run, each) for each in every if only in each.name]

    def errands(every: Iterable[everyday.Errand]) -> list[Row]:
        return rows(everyday.run, (errand for errand in every if errand.installed_peers))

    def duels(*every: frameworks.Duel) -> list[Row]:
        return rows(frameworks.run, (duel for duel in every if has(duel.package) and not quick))

    def raced(workload: workloads.Workload, rounds: int) -> Result:
        return race.race(workload, peers.installed(), rounds)

    charted = (
        errands(everyday.ERRANDS),
        errands(trades.ERRANDS if has("pandas") and not quick else ()),
        rows(raced, workloads.QUICK if quick else workloads.WORKLOADS),
    )
    tables = dict(zip(CHARTED, charted, strict=True))
    tables["In a framework"] = duels(*frameworks.DUELS, *relax.DUELS)
    tables["Sequence models"] = duels(*models.DUELS)
    return {title: own for title, own in tables.items() if own}
