"""`upsweep run`, against the same call on the whole array."""

import io
import os
import pickle
import signal
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
from support import LINUX, POSIX, close, same
from typer.testing import CliRunner

import upsweep as us
from upsweep._cli import portions
from upsweep._cli.main import app

LABELS = np.repeat(["a", "b", "a", "c"], [20, 12, 1, 37])
BY = np.array(list("c" + "abaab" * 13 + "dabc"))
TIMES = (np.arange(70) ** 2 // 40).astype("M8[m]")
CALLS = [
    ("cumsum", {"exclusive": True, "reverse": True, "initial": 5}),
    ("cumsum", {"include_initial": True, "skipna": True}),
    ("cumsum", {"include_initial": True, "reverse": True, "dtype": "int16"}),
    ("cumsum", {"segments": LABELS, "reverse": True, "exclusive": True}),
    ("cummin", {"segments": LABELS, "reset": np.arange(70) % 16 == 0}),
    ("cumargmax", {"reverse": True}),
    ("cumvar", {"ddof": 0}),
    ("ewma", {"span": 5, "adjust": False}),
    ("rolling_max", {"window": 5}),
    ("rolling_sum", {"window": 40, "valid": True}),
    ("rolling_sum", {"window": 99, "valid": True}),
    ("rolling_mean", {"window": 6, "center": True, "min_periods": 1, "segments": LABELS}),
]
INDEXED = [
    ("cumsum", {"by": BY, "initial": 5, "exclusive": True}),
    ("cumargmax", {"by": BY, "reverse": True, "reset": np.arange(70) % 16 == 0}),
    ("ffill", {"by": BY, "limit": 1}),
    ("ewmstd", {"by": BY, "times": TIMES, "halflife": "5min", "bias": True}),
    ("ewma", {"com": 2, "ignore_na": True, "min_periods": 3}),
    ("rolling_sum", {"by": BY, "window": 30, "min_periods": 1, "closed": "left"}),
    ("rolling_argmin", {"by": BY, "times": TIMES, "window": "1h", "reverse": True}),
    ("rolling_mean", {"times": np.arange(70) // 3 / 2, "window": 2.5, "center": True}),
]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(portions, "PORTION_ITEMS", 32)
    monkeypatch.setattr(portions, "_STRIP", 2)


def invoke(*arguments):
    return CliRunner().invoke(app, ["run", *arguments])


def through_files(name, x, **options):
    np.save("in.npy", x)
    words = []
    for option, value in options.items():
        if isinstance(value, np.ndarray):
            np.save(option, value)
            value = f"{option}.npy"
        flag = "--no-" * (value is False) or "--"
        words += [flag + option.replace("_", "-"), *[str(value)] * (not isinstance(value, bool))]
    result = invoke(name, "in.npy", "-o", "out.npy", *words)
    assert (result.exit_code, result.output) == (0, "")
    return np.load("out.npy")


@pytest.mark.parametrize(("name", "options"), CALLS, ids=str)
def test_pieces_give_the_whole_result(name, options, rng, small_pieces):
    for shape, axis, order in [((70,), 0, "C"), ((2, 70, 3), 1, "C"), ((70, 3), -2, "F")]:
        x = np.asarray(rng.integers(-9, 9, shape), float, order=order)
        actual = through_files(name, x, axis=axis, **options)
        expected = getattr(us, name)(x, axis=axis, **options)
        close(actual, expected, atol=1e-13)
        assert actual.dtype == expected.dtype
        assert actual.flags[order]


@pytest.mark.parametrize(("name", "options"), INDEXED, ids=[name for name, _ in INDEXED])
def test_groups_and_times_pass_from_piece_to_piece(name, options, rng, small_pieces):
    for shape, axis, order in [((70,), 0, "C"), ((70, 3), 0, "C"), ((3, 70), -1, "F")]:
        x = np.asarray(rng.choice([np.nan, -3, 1, 2, 8], shape), order=order)
        expected = getattr(us, name)(x, axis=axis, **options)
        close(through_files(name, x, axis=axis, **options), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("rolling_sum --window 5min --times late.npy", "times decreases at position 64"),
        ("ewma --halflife 5min --times late.npy", "times decreases at position 64"),
        ("rolling_sum --window 1month --times late.npy", "months and years"),
        ("rolling_sum --window 5min", "no times"),
        ("cumsum --by short.npy", "by has shape (69,)"),
        ("cumsum --times late.npy", "cumsum has no option --times"),
    ],
)
def test_a_bad_index_leaves_no_output(words, cause, small_pieces):
    np.save("in.npy", np.ones(70))
    np.save("late.npy", TIMES[np.arange(70) % 64])
    np.save("short.npy", BY[1:])
    name, *options = words.split()
    result = invoke(name, "in.npy", "-o", "out.npy", *options)
    assert result.exit_code != 0
    assert cause in result.output
    assert sorted(os.listdir()) == ["in.npy", "late.npy", "short.npy"]


@pytest.mark.parametrize("order", "CF")
def test_short_rows_and_no_axis(order, rng, small_pieces):
    x = np.asarray(rng.integers(0, 255, (30, 5)), np.uint8, order=order)
    reset = rng.random((30, 1)) < 0.2
    for options in ({}, {"reset": reset}, {"axis": 1, "include_initial": True}):
        same(through_files("cumsum", x, **options), us.cumsum(x, **options))
    same(through_files("cumsum", x, axis=0, reset=reset), us.cumsum(x, 0, reset=reset))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3)])
def test_nothing_to_do(shape):
    x = np.ones(shape, "f4")
    for options in ({}, {"axis": 0, "include_initial": True}):
        same(through_files("cumsum", x, **options), us.cumsum(x, **options))


@pytest.mark.parametrize("dtype", [">f4", "m8[s]", "c8"])
def test_dtypes(dtype, small_pieces):
    x = np.arange(70).astype(dtype)
    same(through_files("cumsum", x), us.cumsum(x))


def test_the_carry_is_wide_and_initial_is_exact(small_pieces):
    x = np.float32([2**24, *[1] * 99])
    same(through_files("cumsum", x), np.cumsum(x, dtype=float).astype("f4"))
    assert through_files("cumsum", np.ones(40, int), initial=2**62 + 1)[-1] == 2**62 + 41


def test_the_output_may_replace_the_input():
    np.save("x.npy", [1, 2, 3])
    os.chmod("x.npy", 0o640)
    mode = os.stat("x.npy").st_mode
    assert invoke("cumsum", "x.npy", "-o", "x.npy").exit_code == 0
    assert (np.load("x.npy").tolist(), os.stat("x.npy").st_mode) == ([1, 3, 6], mode)


@pytest.mark.parametrize(
    "words",
    ["cumsum --by x.npy", "rolling_sum --window 2 --times x.npy", "cumsum --segments x.npy"],
)
def test_the_output_may_replace_an_option(words):
    np.save("x.npy", [1, 1, 5])
    result = invoke(*words.split(), "x.npy", "-o", "x.npy")
    assert (result.output, np.load("x.npy").tolist()) == ("", [1, 2, 5])


def saved(x):
    np.save(buffer := io.BytesIO(), x)
    return buffer.getvalue()


GOOD = saved(np.ones((4, 5)))


def folder(path):
    return {entry.name: entry.read_bytes() for entry in path.iterdir()}


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (GOOD[:-1], "cumsum", "in.npy is truncated"),
        (GOOD[:40], "cumsum", "in.npy is truncated"),
        (b"", "cumsum", "in.npy is truncated"),
        (GOOD.replace(b"shape", b"shope"), "cumsum", "damaged header"),
        (GOOD.replace(b"}", b" "), "cumsum", "damaged header"),
        (saved(np.array([None])), "cumsum", "pickled"),
        (pickle.dumps([1.0, 2.0]), "cumsum", "not a .npy file"),
        (saved(["a"]), "cumsum", "dtype <U1"),
        (GOOD, "scan", "must be one of"),
        (GOOD, "cummax", "axis"),
        (GOOD, "cumsum --axis 2", "axis 2 is out of bounds"),
        (GOOD, "cumsum --window 2", "no option --window"),
        (GOOD, "rolling_sum --axis 0", "needs --window"),
        (GOOD, "cumsum --segments in.npy", "segments has shape"),
        (GOOD, "cumsum --reset in.npy", "reset must hold booleans"),
        (GOOD, "cumsum --reset absent.npy", "absent.npy"),
        (GOOD, "cumsum -o absent/out.npy", f"cannot write absent{os.sep}out.npy"),
        (GOOD, "cumsum -o .", "not a regular file"),
        (GOOD, "cumsum -o out.csv", ".npy format, not .csv"),
        (GOOD, "cumsum -o out.PARQUET", ".npy format, not .PARQUET"),
        (GOOD, "cumsum -o out.npz", ".npy format, not .npz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_in_one_line(content, arguments, message, tmp_path):
    before = {"in.npy": content, "out.npy": b"earlier"}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    function, *options = arguments.split()
    result = invoke(function, "in.npy", "-o", "out.npy", *options)
    (line,) = result.stderr.splitlines()
    assert message in line
    assert (result.exit_code, folder(tmp_path)) == (1, before)


@pytest.mark.parametrize("name", ["totals", "totals.bin", "totals.csv.npy", "v1.2"])
def test_a_name_of_no_other_format(name):
    np.save("in.npy", [1, 2])
    assert invoke("cumsum", "in.npy", "-o", name).exit_code == 0
    same(np.load(name), np.array([1, 3]))


def test_out_of_memory(tmp_path, monkeypatch):
    np.save("in.npy", np.ones(3))
    monkeypatch.setattr(portions.Portions, "_read", lambda *args: np.empty(2**60, np.uint8))
    result = invoke("cumsum", "in.npy", "-o", "out.npy")
    assert result.stderr == "Error: out of memory; out.npy was not written.\n"
    assert (result.exit_code, os.listdir()) == (1, ["in.npy"])


@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)])
@pytest.mark.parametrize(("owner", "name"), [(portions.Portions, "_read"), (os, "fsync")])
def test_an_interrupt_that_lands_in_a_finalizer(
    owner, name, number, small_pieces, monkeypatch, request
):
    calls, original = [], getattr(owner, name)

    def interrupted(*args, **options):
        calls.append(weakref.finalize(set(), signal.raise_signal, number))
        return original(*args, **options)

    np.save("in.npy", np.ones(100))
    monkeypatch.setattr(owner, name, interrupted)
    # A shell's background job starts with interrupts ignored.
    before = signal.signal(number, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(number, before))
    result = invoke("cumsum", "in.npy", "-o", "out.npy")
    assert result.stderr == "Interrupted; out.npy was not written.\n"
    assert (result.exit_code, os.listdir(), len(calls)) == (130, ["in.npy"], 1)


def start(setup, *arguments, **environment):
    code = f"from upsweep._cli.main import app; {setup}; app()"
    return subprocess.Popen(
        [sys.executable, "-c", code, "run", *arguments, "in.npy", "-o", "out.npy"],
        env=os.environ | environment,
        stderr=subprocess.PIPE,
        text=True,
    )


def sparse_input(items):
    """Zeros between two ones, which take no room on the disk."""
    np.lib.format.open_memmap("in.npy", "w+", np.float64, (items,))[[0, -1]] = 1


@POSIX
def test_no_room_for_the_output(tmp_path):
    np.save("in.npy", np.ones(2**15))
    (tmp_path / "out.npy").write_bytes(b"earlier")
    before = folder(tmp_path)
    process = start("from resource import *; setrlimit(RLIMIT_FSIZE, (2**17, 2**17))", "cumsum")
    assert process.communicate(timeout=100)[1] == "Error: cannot write out.npy: File too large\n"
    assert (process.returncode, folder(tmp_path)) == (1, before)


@POSIX
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupt(name, tmp_path):
    sparse_input(2**28)
    (tmp_path / "out.npy").write_bytes(b"earlier")
    # A shell's background job starts with interrupts ignored, and one under nohup with hang-ups.
    setup = "from signal import *; signal(SIGINT, default_int_handler); signal(SIGHUP, SIG_DFL)"
    process = start(setup, "cumsum")
    while process.poll() is None and not any(f.stat().st_size for f in tmp_path.glob(".*/out.npy")):
        time.sleep(0.01)
    process.send_signal(getattr(signal, name))
    assert process.communicate(timeout=100)[1] == "Interrupted; out.npy was not written.\n"
    assert (process.returncode, sorted(os.listdir())) == (130, ["in.npy", "out.npy"])
    assert (tmp_path / "out.npy").read_bytes() == b"earlier"


@pytest.mark.slow
@LINUX
def test_a_file_ten_times_the_heap():
    heap = 112 * 2**20  # with the interpreter, NumPy and LLVM
    sparse_input(10 * heap // 8)
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "UPSWEEP_NUM_THREADS": "2"}
    limit = f"from resource import *; setrlimit(RLIMIT_DATA, ({heap}, {heap}))"
    process = start(limit, "cumsum", "--reverse", FORCE_COLOR="1", TERM="xterm", **threads)
    shown = process.communicate(timeout=300)[1]
    assert process.returncode == 0, shown
    assert "100%" in shown
    result = np.load("out.npy", mmap_mode="r")
    assert (result.size, result[0], result[1:].min(), result[1:].max()) == (10 * heap // 8, 2, 1, 1)
    os.remove("out.npy")
