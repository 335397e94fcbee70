"""The script of a call with labels or times depends on their values, and so must read them."""

import tracemalloc
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import same

import upsweep as us
from upsweep._calls import road
from upsweep._run import indexed, scripts, shortcuts


def stamps(ticks):
    return ticks.view("M8[s]")


def of_series(x, by, ticks, n):
    frame = pd.DataFrame({"x": x, "by": pd.Categorical(by), "at": pd.to_datetime(ticks, utc=True)})
    return us.rolling_sum(frame["x"], pd.Timedelta(20), by=frame["by"], times=frame["at"])


def in_polars(x, by, ticks, n):
    return us.rolling_max(pl.Series(x), n, by=pl.Series(by), times=pl.Series(ticks))


def pushed(function, **options):
    def push(x, by, ticks, n):
        stream = us.Stream(function, **options)
        return [stream.push(x[part], by=by[part], times=ticks[part]) for part in np.s_[:n, n:]]

    return push


def backward(x, by, ticks, n):
    import torch

    us.rolling_var(torch.tensor(x, requires_grad=True), n, by=by, times=ticks).nansum().backward()


# Each takes items, labels, integer times, and an integer from which it makes its numbers.
CALLS = {
    "by": lambda x, by, ticks, n: us.cumsum(x, by=by, initial=n),
    "columns": lambda x, by, ticks, n: us.cumargmax(np.c_[x, -x], 0, by=by, reverse=True),
    "found groups": lambda x, by, ticks, n: us.ewma(x, span=n, by=us.groups(by)),
    "counts": lambda x, by, ticks, n: us.rolling_mean(x, n + 2, by=by, center=True),
    "a span": lambda x, by, ticks, n: us.rolling_std(x, n, by=by, times=ticks, closed="left"),
    "floats": lambda x, by, ticks, n: us.rolling_min(x, n / 3, by=by, times=ticks / 4, center=True),
    "a text": lambda x, by, ticks, n: us.rolling_sum(x, "1min", by=by, times=stamps(ticks)),
    "a timedelta": lambda x, by, ticks, n: us.rolling_sum(
        x, timedelta(seconds=9), by=by, times=stamps(ticks), reverse=True
    ),
    "a halflife": lambda x, by, ticks, n: us.ewma(x, halflife=n, by=by, times=ticks),
    "pandas": of_series,
    "Polars": in_polars,
}
UNRECORDED = {
    "reset": lambda x, by, ticks, n: us.rolling_sum(x, n, by=by, times=ticks, reset=x > 0.9),
    "positions": lambda x, by, ticks, n: us.rolling_argmax(x, n, by=by),
    "columns": lambda x, by, ticks, n: us.rolling_sum(np.c_[x, x], n, 0, by=by),
    "strided": lambda x, by, ticks, n: us.cumsum(x, by=np.c_[by, by][:, 0]),
    "two keys": lambda x, by, ticks, n: us.cumsum(x, by=(by, ticks)),
    "a window's stream": pushed(us.rolling_mean, window=5),
    "a scan's stream": pushed(us.ewma, halflife=5),
    "a window's gradient": backward,
    "times that start again": lambda x, by, ticks, n: us.ewma(
        x, halflife=n, times=ticks[::-1], reset=x >= 0
    ),
    "out": lambda x, by, ticks, n: us.cumsum(x, by=by, out=np.empty_like(x)),
}


@pytest.fixture(autouse=True)
def started():
    shortcuts.started()
    shortcuts.clear()


def similar_cases(rng):
    sizes = ((n, 500 + 3 * n) for n in range(3, 40))
    return [(rng.random(k), rng.integers(n, 3 * n, k), np.arange(k) // 2, n) for n, k in sizes]


def differing_cases(rng):
    """Labels that are equal, near, far apart and huge, with times in order overall or by group."""
    for length in (0, 1, 2, 9, 256, 257, 5000, 2**17 - 1, 2**17):
        for count in (1, 3, length + 1):
            codes = rng.integers(count, size=length)
            for by in (codes - 2, codes * 10**9, codes + 2**62, (codes % 2 * 2 - 1) * (2**63 - 1)):
                ticks = rng.integers(3, size=length).cumsum() - by % 7 * rng.choice([0, 1000])
                yield rng.random(length), by, ticks, int(rng.integers(2, 50))


def without_shortcuts(monkeypatch):
    monkeypatch.setattr(shortcuts, "recall", nothing := lambda *call: None)
    monkeypatch.setattr(shortcuts, "started", lambda: nothing)


@pytest.mark.parametrize("name", CALLS)
def test_new_labels_times_and_sizes_are_not_planned_in_python(name, rng, monkeypatch):
    call, cases = CALLS[name], similar_cases(rng)
    with monkeypatch.context() as patch:
        without_shortcuts(patch)
        expected = [np.asarray(call(*case)) for case in cases]
    call(*cases[0])
    monkeypatch.delattr(road, "lower")
    for case, wanted in zip(cases, expected, strict=True):
        assert np.asarray(call(*case)).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("name", ["by", "counts", "a span", "a halflife"])
def test_a_script_does_what_python_would_for_any_index(name, rng, monkeypatch):
    call, cases = CALLS[name], list(differing_cases(rng))
    found = {i: call(*cases[i]) for i in rng.permutation(len(cases))}
    without_shortcuts(monkeypatch)
    for i, case in enumerate(cases):
        assert found[i].tobytes() == call(*case).tobytes()


@pytest.mark.parametrize("name", UNRECORDED)
def test_a_call_that_has_no_script_is_not_recorded_again_for_each_size(name, rng, monkeypatch):
    recordings, begin = [], scripts._Recording
    monkeypatch.setattr(scripts, "_Recording", lambda: recordings.append(1) or begin())
    every = similar_cases(rng)
    for cases in (every[::2], every[1::2]):
        recordings.clear()
        for case in cases:
            UNRECORDED[name](*case)
    assert len(recordings) < len(cases) / 3


def test_a_gradient_has_the_script_of_its_job(rng, monkeypatch):
    import torch

    def gradient(by):
        x = torch.ones(len(by), requires_grad=True)
        return torch.autograd.grad(us.cumsum(x, by=by).sum(), x)[0].tolist()

    assert gradient(np.array([0, 1, 0, 1])) == [2, 2, 1, 1]
    monkeypatch.delattr(indexed, "run")
    assert gradient(np.array([5, 5, 7, 5, 7])) == [3, 2, 2, 1, 1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([3.0, 0, 2, 1], "decreases at position 2"),
        ([0, 1, np.nan, 3], "missing at position 2"),
        ([0, 1, 2, np.inf], "infinite at position 3"),
    ],
)
def test_bad_times_are_refused_between_good_ones(bad, message, monkeypatch):
    x, by = np.ones(4), np.array([0, 1, 0, 1])
    with pytest.raises(ValueError, match=message):
        us.rolling_sum(x, 9, by=by, times=np.array(bad))
    for _ in range(3):
        for good in ([0.0, 1, 2, 3], [5.0, 0, 6, 1]):
            same(us.rolling_sum(x, 9, by=by, times=np.array(good)), np.array([1.0, 1, 2, 2]))
        with pytest.raises(ValueError, match=message):
            us.rolling_sum(x, 9, by=by, times=np.array(bad))
    monkeypatch.delattr(road, "lower")
    assert us.rolling_sum(x, 9, by=by, times=np.array([5.0, 0, 6, 1]))[3] == 2


def test_a_script_that_proves_unfit_lets_its_arrays_go(rng):
    x, by = np.ones(2**14), rng.integers(9, size=2**14)
    overall, by_group = np.arange(2**14), np.arange(2**14) - by * 100
    us.rolling_sum(x, 5, by=by * 10**9, times=overall)  # it hashes before it finds the disorder
    us.rolling_sum(x, 5, by=by * 10**9, times=by_group)
    tracemalloc.start()
    try:
        for _ in range(20):
            us.rolling_sum(x, 5, by=by * 10**9, times=by_group)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < x.nbytes


def test_a_series_with_another_index_is_still_refused():
    x, by = pd.Series([1.0, 2, 4]), pd.Series([0, 1, 0])
    assert us.cumsum(x, by=by).tolist() == [1, 2, 5]
    with pytest.raises(ValueError, match="by has another index"):
        us.cumsum(x, by=by[::-1])
