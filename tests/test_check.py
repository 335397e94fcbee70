"""`upsweep check`, on back ends that work and on one that has been broken."""

import os
import sys

import numpy as np
import pytest
from support import forget_plans, python
from typer.testing import CliRunner

from upsweep._backends import wasm
from upsweep._cli import check, trials
from upsweep._cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, ["check", *arguments])


@pytest.mark.slow
def test_each_back_end_passes_every_trial(compiled, monkeypatch):
    monkeypatch.setattr(check, "SECONDS", 3600)
    result, count = run("--backend", compiled), len(trials.trials()) - ("web" in compiled)
    assert (result.exit_code, result.stdout.count("agree")) == (0, 1), result.output
    assert f"ok: {count} of {count} agree" in result.stdout
    assert f"numpy {np.__version__}, llvmlite" in result.stdout


def test_when_time_is_short_it_says_what_was_left(monkeypatch):
    monkeypatch.setattr(check, "SECONDS", 0)
    result = run()
    rows = [line.split("|")[1].strip() for line in result.stdout.splitlines() if "|" in line]
    assert (result.exit_code, rows[2:]) == (0, ["cpu", "cuda", "webgpu", "webgl", "wasm"])
    assert f"ok: 1 of 1 agree, no time for {len(trials.trials()) - 1}" in result.stdout


def one_output_is_off(*operands):
    operands[-1][4000] *= 1.001


def the_driver_fails(*operands):
    raise RuntimeError("device lost")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (one_output_is_off, "- wasm, sum: 1 of 5003 results differ; at [4000] it gave"),
        (the_driver_fails, "- wasm, sum: RuntimeError: device lost"),
    ],
)
def test_a_fault_is_reported(fault, words, monkeypatch, request):
    def prepare(*given, right=wasm.prepare):
        return lambda *operands: (right(*given)(*operands), fault(*operands))

    forget_plans()
    request.addfinalizer(forget_plans)
    monkeypatch.setattr(wasm, "prepare", prepare)
    monkeypatch.setattr(check, "SECONDS", 0)
    result = run()
    assert result.exit_code == 1
    assert result.stdout.count("FAILED: 0 of 1 agree") == 1
    assert words in result.stdout


@pytest.mark.parametrize(("name", "words"), [("reference", "name one of"), ("tpu", "must be one")])
def test_what_cannot_be_checked_is_an_error(name, words):
    result = run("--backend", name)
    assert result.exit_code == 1
    assert words in result.stderr


def test_a_back_end_that_is_missing_fails_only_if_it_is_named_or_all_are():
    code = """
        import sys
        from typer.testing import CliRunner
        from upsweep._cli import check, main
        check.SECONDS = 0
        def run(*arguments): return CliRunner().invoke(main.app, ["check", *arguments])
        sys.modules.update(dict.fromkeys(["cuda", "wgpu", "moderngl", "wasmtime"]))
        print(run().exit_code, run("--backend", "wasm").exit_code, "upsweep[wasm]" in run().stdout)
        sys.modules["llvmlite"] = None
        print(run().exit_code)
    """
    assert python(code).split() == ["0", "1", "True", "1"]


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("float64", lambda y: y.astype("f4"), "gave float32 (2100,), not float64"),
        ("long sum", lambda y: y * np.float32(1 + 2**-21), "results differ"),
    ],
)
def test_too_little_precision_is_a_fault(name, spoil, words):
    (trial,) = (trial for trial in trials.trials() if trial.name == name)
    wanted = trials.expected(trial)
    assert words in trials.fault(trial._replace(call=lambda backend: spoil(wanted)), "cpu", wanted)


def test_a_library_that_does_not_load_costs_only_its_own_row(tmp_path):
    (tmp_path / "moderngl.py").write_text("raise ImportError('DLL load failed')")
    code = "from upsweep._cli import check; check.SECONDS = 0; check.check()"
    printed = python(code, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    assert "does not load (DLL load failed)" in printed
    assert "| wasm      | ok" in printed
