"""Windows by group and in time: the rows that they hold, and the promises."""

import itertools

import numpy as np
import pytest
from support import INTERVALS, close, equal, same, tolerance
from windows_oracle import CLOSED, covered, positions, rolled, runs, ticks

import upsweep as us

nan, inf = np.nan, np.inf


def check_intervals(length, window, backend, batch=(), **options):
    """Each row is the unit interval at its place among the groups' rows, in scan order."""
    starts = np.empty(length, "i4")
    groups = runs(length, options.get("by"), reverse=options.get("reverse", False))
    starts[np.concatenate(groups)] = np.arange(length)
    windows = covered(length, window, **options)
    expected = [(starts[rows[0]], starts[rows[-1]] + 1) if rows else (nan, nan) for rows in windows]
    x = np.broadcast_to(starts, (*batch, length)).T.copy()
    found = us.rolling(INTERVALS, (x, x + 1), window, 0, backend=backend, **options)
    for part, wanted in zip(found, np.transpose(expected), strict=True):
        assert part.dtype.kind == ("f" if options.get("closed") in ("left", "neither") else "i")
        equal(part.T, np.broadcast_to(wanted, (*batch, length)))


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("reverse", [False, True])
def test_intervals_with_every_option(rng, closed, reverse):
    index = {"by": rng.integers(3, size=90), "times": ticks(rng, 90), "reset": rng.random(90) < 0.1}
    for count, window in itertools.product(range(4), (1, 2, 7, 2000)):
        for chosen in itertools.combinations(index.items(), count):
            check_intervals(90, window, "cpu", closed=closed, reverse=reverse, **dict(chosen))


@pytest.mark.parametrize("closed", CLOSED)
def test_intervals_on_every_back_end(backend, rng, closed):
    by, times = rng.integers(3, size=140), ticks(rng, 140)
    for window, reverse in ((1, False), (6, True), (40, False)):
        for index in ({"by": by}, {"by": by, "times": times}):
            check_intervals(140, window, backend, closed=closed, reverse=reverse, **index)


@pytest.mark.parametrize("rows", [1, 3, 8, 19])
def test_intervals_in_batches(backend, rng, rows):
    check_intervals(60, 9, backend, (rows,), by=rng.integers(3, size=60), times=ticks(rng, 60))


@pytest.mark.parametrize("window", [1, 30, 50_000, 10**12])
@pytest.mark.parametrize("count", [1, 7])
def test_intervals_across_threads(fast, rng, window, count):
    times, by = ticks(rng, 150_001), rng.integers(count, size=150_001)
    starts, first, earlier = *np.empty((2, len(by)), "i4"), 0
    for label in range(count):
        own = times[by == label]
        starts[by == label] = earlier + np.arange(len(own))
        first[by == label] = earlier + np.searchsorted(own, own - window, "right")
        earlier += len(own)
    options = {"times": times, "by": by if count > 1 else None, "backend": fast}
    same(us.rolling(INTERVALS, (starts, starts + 1), window, **options), (first, starts + 1))


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_the_rows_of_a_sum(rng, closed, center, reverse):
    """Each row is a bit of its own."""
    x, times = 2.0 ** np.arange(50), ticks(rng, 50)
    by, reset = rng.integers(2, size=50), rng.random(50) < 0.1
    spans = [(None, 1), (None, 4), (None, 5), (times, 1), (times, 4), (times, 5), (times, 2.5)]
    spans += [(times / 4 - 7, 1), (times / 4, 0.75), (times + 2**62, 4), (np.uint16(times), 4)]
    for (when, window), cuts in itertools.product(spans, ({}, {"by": by}, {"reset": reset})):
        options = {"times": when, "closed": closed, "center": center, "reverse": reverse, **cuts}
        expected = rolled(sum, x, covered(50, window, **options), 0)
        same(us.rolling_sum(x, window, min_periods=0, **options), expected)


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("options", [{}, {"center": True}, {"valid": True}])
def test_reverse_is_flip_roll_flip(rng, closed, options):
    x = np.float64(rng.integers(99, size=40))
    flipped = us.rolling_sum(x[::-1], 4, closed=closed, min_periods=2, **options)[::-1]
    same(us.rolling_sum(x, 4, closed=closed, min_periods=2, reverse=True, **options), flipped)


@pytest.mark.parametrize(
    ("function", "statistic", "fewest"),
    [(us.rolling_sum, sum, 1), (us.rolling_var, lambda v: np.var(v, ddof=1), 2)],
    ids=["sum", "var"],
)
def test_spikes_stay_in_their_windows(backend, real, rng, function, statistic, fewest):
    odd = rng.choice([nan, nan, inf, -inf, 1e18], 300)
    x = real(np.where(rng.random(300) < 0.06, odd, rng.normal(size=300)))
    index = {"times": ticks(rng, 300) / 2, "by": rng.integers(3, size=300)}
    for options in ({}, {"center": True, "closed": "both"}, {"closed": "left"}):
        expected = rolled(statistic, x, covered(300, 9, **index, **options), fewest)
        found = function(x, 9, backend=backend, **index, **options)
        assert found.dtype == real
        close(found, expected, *tolerance(real, (1e-9, 1e-13), (1e-6, 1e-6)))


def test_a_mean_of_equal_items_is_that_item(backend, real, rng):
    by = rng.integers(4, size=600)
    x = real([101.37, -0.1, np.finfo(real).max, 7e22])[by]
    options = {"by": by, "times": ticks(rng, 600), "backend": backend}
    same(us.rolling_mean(x, 100, **options), x)
    equal(us.rolling_var(x, 100, ddof=0, **options), np.zeros(600))


def test_a_long_float32_window_is_accurate(compiled):
    x, rows = np.full(20_000, 0.1, "f4"), np.arange(20_000)
    found = us.rolling_sum(x, 10_000, times=rows, by=rows * 0, backend=compiled)
    exact = x[0].item() * np.minimum(rows + 1, 10_000)
    close(found, exact, 2e-6 if compiled in ("webgpu", "webgl") else 2**-23)


def test_equal_times_and_empty_windows():
    x, times = np.array([1, 2, 4, 8, 16]), [0, 0, 1, 1, 99]
    same(us.rolling_sum(x, 2, times=times), np.array([1, 3, 7, 15, 16]))
    same(us.rolling_sum(x, 2, times=times, reverse=True), np.array([15, 14, 12, 8, 16]))
    same(us.rolling_sum(x, 2, times=times, closed="left"), np.array([nan, nan, 3, 3, nan]))
    equal(us.rolling_sum(x, 2, times=times, closed="left", min_periods=0), [0, 0, 3, 3, 0])
    equal(us.rolling_max(x, 2, times=times, closed="left", min_periods=0), [nan, nan, 2, 2, nan])
    same(us.rolling_sum(x, 2, times=times, min_periods=3), np.array([nan, nan, 7, 15, nan]))


def test_times_at_the_ends_of_their_range():
    times, x = np.array([-(2**63) + 1, -1, 0, 2**63 - 1]), np.array([1.0, 2, 4, 8])
    for window, center in itertools.product((1, 2**62, 2**63, 2**70), (False, True)):
        expected = rolled(sum, x, covered(4, window, times=times, center=center))
        same(us.rolling_sum(x, window, times=times, center=center), expected)
    equal(us.rolling_sum(x, 1e-9, times=[1e18, 1e18, 2e18, 3e18]), [1, 3, 4, 8])


def test_times_may_start_again_in_each_group_or_segment():
    x, times, labels = [1, 2, 4, 8], [5, 6, 0, 1], [0, 0, 1, 1]
    for cuts in ({"by": labels}, {"segments": labels}, {"reset": np.arange(4) == 2}):
        equal(us.rolling_sum(x, 9, times=times, **cuts), [1, 3, 4, 12])


def test_integer_sums_stay_exact():
    x = np.array([2**60, 1, 1])
    same(us.rolling_sum(x, 2, times=[0, 1, 2]), np.array([2**60, 2**60 + 1, 2]))


def test_out_may_be_the_input(backend, real):
    x = real([1, 2, 4, 8])
    assert us.rolling_sum(x, 3, times=[0, 1, 2, 9], by=[0, 1, 0, 1], out=x, backend=backend) is x
    equal(x, [1, 2, 5, 8])


def require_positions(name, x, window, fewest, backend, **options):
    expected = positions(
        {"max": max, "min": min}[name], x, covered(len(x), window, **options), fewest
    )
    function = getattr(us, f"rolling_arg{name}")
    same(function(x, window, min_periods=fewest, backend=backend, **options), expected)


def test_positions_on_every_back_end(backend, real, rng):
    x = real(rng.choice([nan, 0, 1, 2, inf, -inf], 200))
    require_positions("max", x, 6, 4, backend)
    index = {"times": ticks(rng, 200), "by": rng.integers(3, size=200)}
    require_positions("min", x, 12, 1, backend, reverse=True, **index)


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("reverse", [False, True])
def test_positions_with_every_option(rng, name, reverse):
    index = {"times": ticks(rng, 80), "by": rng.integers(3, size=80)}
    for x in (rng.choice([nan, 0, 1, -inf, inf], 80), 2**60 + rng.integers(3, size=80)):
        for fewest, options in ((5, {}), (2, {"center": True}), (1, index | {"closed": "left"})):
            require_positions(name, x, 5, fewest, "cpu", reverse=reverse, **options)


def test_an_operator_with_too_few_items(backend):
    found = us.rolling(np.maximum, np.int32([3, 1, 2, 0]), 3, min_periods=2, backend=backend)
    equal(found, [nan, 3, 3, 2])
