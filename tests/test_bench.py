"""`upsweep bench`: its contenders agree, and it shows what it measured. No time is asserted."""

import matplotlib.image
import pytest
from typer.testing import CliRunner

from upsweep._bench import (
    everyday,
    frameworks,
    models,
    peers,
    race,
    report,
    sweep,
    trades,
    workloads,
)
from upsweep._cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


def test_bench_prints_a_table_and_draws_a_chart(tmp_path):
    result = run("bench", "--quick", "--only", "16 items", "--plot", str(tmp_path / "chart.png"))
    assert "| cumsum, 16 items" in result.stdout
    assert "Geometric mean" in result.stdout
    assert matplotlib.image.imread(tmp_path / "chart.png").std() > 0


def test_the_sweep_prints_a_table_and_draws_a_map(tmp_path):
    result = run("bench", "--sweep", "--only", "ffill, 2^12", "--plot", str(tmp_path / "map.png"))
    assert "| Function | ffill" in result.stdout
    assert " of 1." in result.stdout
    assert matplotlib.image.imread(tmp_path / "map.png").std() > 0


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
    cell = next(sweep.cells())._replace(power=power)
    assert sweep.Measured(cell, race.Result(cell.workload, 1, 1, peers, [])).is_cliff == is_cliff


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
    assert report.everyday_table("Calls", [timed]).row_count == 1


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
    assert (result.wrong, result.peers) == (["Idle"], {})


def test_losses_are_reported():
    result = race.Result(workloads.WORKLOADS[1], ours=2.0, copy=1.0, peers={"NumPy": 1.0}, wrong=[])
    assert result.verdict == "MISSED"
    assert "Slower than NumPy: cumsum, 2^16." in report.summary([result])


@pytest.mark.parametrize("duel", frameworks.DUELS, ids=lambda duel: duel.name)
@pytest.mark.slow
def test_the_peers_in_frameworks_do_the_same_task(duel):
    seconds = frameworks.run(duel._replace(shape=(8,) * len(duel.shape)), rounds=1)
    assert report.duel_table("Duel", [(duel, seconds)]).row_count == 1


SMALL_MODELS = {models.MAMBA: (1, 64, 128, 3), models.CRF: (2, 9, 5), models.ATTENTION: (2, 128, 8)}


@pytest.mark.parametrize("duel", models.DUELS, ids=lambda duel: duel.name)
@pytest.mark.slow
def test_the_peers_of_sequence_models_do_the_same_task(duel):
    seconds = frameworks.run(duel._replace(shape=SMALL_MODELS.get(duel.shape, (8, 8))), rounds=1)
    assert (frameworks.LIMIT in seconds) == duel.name.startswith("selective_scan")
