"""`upsweep bench`: its contenders agree, and it shows what it measured. No time is asserted."""

import re

import matplotlib.image
import numpy as np
import pytest
from typer.testing import CliRunner

from upsweep._bench import (
    answers,
    everyday,
    frameworks,
    models,
    peers,
    race,
    report,
    trades,
    workloads,
)
from upsweep._bench.results import Result
from upsweep._bench.sweeps import arrays, containers
from upsweep._cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


def test_bench_prints_a_table_and_draws_a_chart(tmp_path):
    result = run("bench", "--quick", "--only", "16 items", "--plot", str(tmp_path / "chart.png"))
    assert "| cumsum, 16 items" in result.stdout
    assert "Geometric mean" in result.stdout
    assert matplotlib.image.imread(tmp_path / "chart.png").std() > 0


@pytest.mark.parametrize("only", ["push, 16 items", "extra time of a call"])
def test_floors_are_shown_only_with_their_flag(only):
    plain, asked = (run("bench", "--only", only, *flag).stdout for flag in ((), ["--floors"]))
    assert not re.search(verdicts := r"\b(Floor|Limit|Verdict|met|MISSED|as a copy)\b", plain)
    assert len(set(re.findall(verdicts, asked))) >= 3


@pytest.mark.parametrize(
    ("narrowing", "row", "parts"),
    [
        (["--only", "ffill, 2^12"], "| Function | ffill", ["arrays"]),
        (["--only", "Length: cumsum, one row, 2^0"], "| Length | cumsum", ["arrays"]),
        (
            ["--part", "containers", "--only", "Series: cumsum, 10^4"],
            "| Polars Series",
            ["containers"],
        ),
    ],
)
def test_the_sweep_prints_a_table_and_draws_a_map(narrowing, row, parts, tmp_path):
    result = run("bench", "--sweep", *narrowing, "--plot", str(tmp_path / "map.png"))
    assert row in result.stdout
    assert re.findall(r"Cliffs among (\w+)", result.stdout) == parts
    assert matplotlib.image.imread(tmp_path / "map.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--part", "arrays"], "only with --sweep"),
        (["--sweep", "--part", "arrays", "--only", "pandas"], "no row"),
    ],
)
def test_a_part_is_of_the_sweep(arguments, message):
    assert message in run("bench", *arguments).stderr


@pytest.mark.parametrize(
    "cell", {cell.panel: cell for cell in containers.cells()}.values(), ids=lambda cell: cell.panel
)
@pytest.mark.slow
def test_each_container_does_the_same_task_with_its_own_method(cell):
    ours, *theirs = contenders = cell.contenders(200)
    answers.require_agreement(cell.name, contenders)
    assert (ours, len(theirs)) == ("upsweep", 1)


@pytest.mark.parametrize("wrap", [np.array, lambda x: [np.array(x)]])
@pytest.mark.parametrize("theirs", [[1, 2.1], [1, np.nan]])
def test_contenders_that_disagree_are_refused(wrap, theirs):
    contenders = {"upsweep": lambda: wrap([1.0, 2]), "NumPy": lambda: wrap(theirs)}
    with pytest.raises(AssertionError, match="upsweep and NumPy disagree on a row"):
        answers.require_agreement("a row", contenders)


@pytest.mark.parametrize(
    ("power", "peers", "is_cliff"),
    [
        (12, {"NumPy": 0.9}, True),
        (11, {"NumPy": 0.1}, False),
        (12, {"Numba": 0.1}, False),
        (14, {"Numba": 0.6}, True),
        (14, {"Numba": 0.7, "NumPy": 1.1}, False),
    ],
)
def test_what_counts_as_a_cliff(power, peers, is_cliff):
    cell = next(arrays.cells())._replace(power=power)
    assert cell.is_cliff(Result(cell.name, 1, peers)) == is_cliff


@pytest.mark.parametrize(
    "workload",
    {(w.task, len(w.shape)): w for w in workloads.WORKLOADS}.values(),
    ids=lambda w: w.name,
)
@pytest.mark.slow
def test_every_peer_does_the_same_task(workload):
    small = workload._replace(
        shape=(3000,) if len(workload.shape) == 1 else (9,) * len(workload.shape)
    )
    assert not peers.missing_packages()
    result = race.race(small, peers.installed(), rounds=1)
    assert result.peers
    assert not result.wrong


@pytest.mark.parametrize("errand", everyday.ERRANDS, ids=lambda errand: errand.name)
def test_every_everyday_call_agrees_with_its_peers(errand):
    assert errand.installed_peers == list(errand.peers)
    sizes = errand.sizes[:6] if errand.sizes[1:] else range(40, 41)
    timed = everyday.run(errand._replace(sizes=sizes), rounds=1)
    assert report.table("Calls", [timed], floors=True).row_count == 1


@pytest.mark.parametrize("errand", trades.ERRANDS, ids=lambda errand: errand.name)
def test_every_call_on_trades_agrees_with_its_peers(errand):
    assert (
        everyday.run(errand._replace(sizes=range(30_000, 30_001)), rounds=1).rival in errand.peers
    )


def test_no_contender_meets_a_new_shape_twice():
    met = []
    functions = {"upsweep": lambda x: met.append(len(x)) or x, "NumPy": lambda x: x}
    everyday.run(everyday.ERRANDS[0]._replace(contenders=lambda: functions), rounds=7)
    assert sum(met.count(size) == 1 for size in set(met)) >= 700
    assert sum(met.count(size) > 1 for size in set(met)) < 130  # the warm-up's


def test_a_wrong_peer_is_not_timed():
    result = race.race(workloads.WORKLOADS[0], {"Idle": lambda w, xs, out, threads: lambda: out}, 1)
    assert (result.wrong, result.peers) == (("Idle",), {})


def test_losses_are_reported():
    result = Result("cumsum, 2^16", ours=2.0, peers={"NumPy": 1.0}, floor=2, copy=1.0)
    assert result.verdict == "MISSED"
    assert "Slower than NumPy: cumsum, 2^16." in report.summary([result])


@pytest.mark.parametrize("duel", frameworks.DUELS, ids=lambda duel: duel.name)
@pytest.mark.slow
def test_the_peers_in_frameworks_do_the_same_task(duel):
    assert frameworks.run(duel._replace(shape=(8,) * len(duel.shape)), rounds=1).ratio


SMALL_MODELS = {models.MAMBA: (1, 64, 128, 3), models.CRF: (2, 9, 5), models.ATTENTION: (2, 128, 8)}


@pytest.mark.parametrize("duel", models.DUELS, ids=lambda duel: duel.name)
@pytest.mark.slow
def test_the_peers_of_sequence_models_do_the_same_task(duel):
    result = frameworks.run(duel._replace(shape=SMALL_MODELS.get(duel.shape, (8, 8))), rounds=1)
    assert bool(result.fused) == duel.name.startswith("selective_scan")
