"""Weighted moments, covariances and correlations against exact fractions, and `ffill`'s limit."""

import math

import numpy as np
import pytest
from support import close, equal, same, tolerance
from windows_oracle import comoments, covered, runs, ticks, weighted

import upsweep as us

nan, inf = np.nan, np.inf


def holed(rng, x, rate=0.15):
    return np.where(rng.random(len(x)) < rate, x.dtype.type(nan), x)


@pytest.mark.parametrize("adjust", [True, False])
def test_weighted_moments_in_time(backend, real, rng, adjust):
    x, by = holed(rng, real(rng.normal(size=90))), rng.integers(2, size=90)
    times = rng.integers(3, size=90).cumsum()
    options = {"times": 10**18 + 7 * times, "halflife": 7, "adjust": adjust, "by": by}
    found = np.array([f(x, backend=backend, **options) for f in (us.ewma, us.ewmvar)])
    assert found.dtype == real
    for rows in runs(90, by):
        expected = weighted(x[rows], times[rows], adjust)
        close(found[:, rows], expected, *tolerance(real, (1e-12, 1e-14), (1e-5, 1e-6)))


def test_weighted_spreads_over_counts(backend, real, rng):
    x = holed(rng, real(rng.normal(size=70)))
    expected = np.sqrt(weighted(x, np.cumsum(~np.isnan(x)), bias=True)[1])
    expected[np.cumsum(~np.isnan(x)) < 4] = nan
    found = us.ewmstd(x, com=1, ignore_na=True, min_periods=4, bias=True, backend=backend)
    close(found, expected, tolerance(real, 1e-13, 2e-6))


@pytest.mark.parametrize("adjust", [True, False])
@pytest.mark.parametrize("bias", [True, False])
def test_a_weighted_variance_far_from_zero(rng, adjust, bias):
    """It errs by the items' size times their spread, and not by that size squared."""
    x, times = 1e9 + rng.normal(size=60), rng.integers(1, 3, 60).cumsum()
    for options, when in (
        ({"alpha": 0.5}, np.arange(60)),
        ({"halflife": 1, "times": times}, times),
    ):
        found = us.ewmvar(x, adjust=adjust, bias=bias, **options)
        close(found, weighted(x, when, adjust, bias)[1], 1e-6, 1e-6)


@pytest.mark.parametrize("adjust", [True, False])
def test_weighted_moments_of_equal_items(backend, real, rng, adjust):
    by = rng.integers(4, size=600)
    x = real([101.37, -0.1, np.finfo(real).max, 7e22])[by]
    times = rng.integers(1, 4, 600).cumsum()
    options = {"times": times, "halflife": 30, "adjust": adjust, "by": by, "backend": backend}
    same(us.ewma(x, **options), x)
    expected = np.zeros(600)
    expected[np.unique(by, return_index=True)[1]] = nan
    equal(us.ewmvar(x, **options), expected)


@pytest.mark.parametrize("adjust", [True, False])
def test_a_long_silence_forgets_a_spike(backend, real, adjust):
    options = {"halflife": 1, "adjust": adjust, "by": [0] * 4, "backend": backend}
    x, times = real([1e18, 1, 3, 3]), np.array([0, 10**9, 10**9 + 1, 10**9 + 2])
    found = [f(x, times=times, **options)[1:] for f in (us.ewma, us.ewmvar)]
    close(found, weighted(x[1:], times[1:], adjust), tolerance(real, 1e-14, 2e-6))


@pytest.mark.parametrize("adjust", [True, False])
def test_a_spread_after_any_silence_is_right_or_missing(backend, real, adjust):
    silences = np.r_[40:160:10, 790, 810, 1000:1100:10]
    x, times = real([1e-4, 2e-4, 4e-4]), np.array([[0, 1, 1 + n] for n in silences])
    options = {"by": np.repeat(silences, 3), "times": times.ravel(), "adjust": adjust}
    found = us.ewmvar(np.tile(x, len(times)), halflife=1, backend=backend, **options)[2::3]
    expected = np.array([weighted(x, each, adjust)[1, -1] for each in times])
    assert not np.isnan(found[silences < (60 if backend.startswith("web") else 800)]).any()
    assert np.isnan(found[silences > 800]).all()
    close(found[found == found], expected[found == found], tolerance(real, 1e-12, 1e-5))


def test_a_long_weighted_variance_is_never_negative(fast, real, rng):
    x = real(100 + np.repeat(rng.random(500), 300).round(2))
    assert (us.ewmvar(x, span=3, backend=fast)[1:] >= 0).all()


def exactly(x, y, window, fewest, ddof=1, **options):
    """The covariances, the sizes that their errors are measured against, and the correlations."""
    found = []
    for count, xx, yy, xy in comoments(x, y, covered(len(x), window, **options)):
        cov = xy / (count - ddof) if count >= max(fewest, ddof + 1) else nan
        corr = math.sqrt(xy * xy / xx / yy) * np.sign(xy) if count >= fewest and xx * yy else nan
        found.append((cov, math.sqrt(xx * yy), corr))
    return np.array(found, float).T


@pytest.mark.parametrize("indexed", [False, True])
def test_pairs_with_gaps_spikes_and_halts(backend, real, rng, indexed):
    x, y = real(rng.normal(size=(2, 200)))
    x[[20, 150]], y[60:110] = 1e9, 101.37
    x, y = holed(rng, x), holed(rng, y)
    index = {"times": ticks(rng, 200), "by": rng.integers(2, size=200)} if indexed else {}
    cov, size, corr = exactly(x, y, 12, 3, **index)
    options = {"min_periods": 3, "backend": backend, **index}
    error, size = tolerance(real, 1e-12, 3e-5), np.where(size, size, 1e-300)
    close(us.rolling_cov(x, y, 12, **options) / size, cov / size, 0, error)
    close(us.rolling_corr(x, y, 12, **options), corr, 0, error)


@pytest.mark.parametrize("indexed", [False, True])
def test_a_correlation_never_passes_one(backend, real, rng, indexed):
    x = real(rng.normal(size=400) * 10.0 ** rng.integers(-3, 4, 400))
    index = {"times": np.arange(400), "by": np.zeros(400, int)} if indexed else {}
    for slope in (3, -0.1):
        found = us.rolling_corr(x, x * real(slope), 5, min_periods=3, backend=backend, **index)[2:]
        assert (abs(found) <= 1).all()
        close(found, np.full(398, np.sign(slope)), tolerance(real, 1e-14, 2e-6))


@pytest.mark.parametrize("window", [2, 7, 33])
@pytest.mark.parametrize("options", [{}, {"center": True}, {"closed": "both", "reverse": True}])
def test_whole_windows_of_pairs_far_from_zero(rng, window, options):
    x, y = 1e6 + rng.normal(size=(2, 90))
    cov, _, corr = exactly(x, y, window, window, 0, **options)
    close(us.rolling_cov(x, y, window, ddof=0, **options), cov, 1e-8, 1e-9)
    close(us.rolling_corr(x, y, window, **options), corr, 1e-8, 1e-8)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_correlation_does_not_depend_on_scale(rng, scale):
    x, y = rng.normal(size=(2, 30))
    close(us.rolling_corr(x * scale, y * scale, 5), exactly(x, y, 5, 5)[2])


def test_an_infinite_pair_spoils_only_its_windows():
    x, y = [1, inf, 1, 2, 4], [1, 2, 3, 5, 4]
    equal(us.rolling_cov(x, y, 2), [nan, nan, nan, 1, -1])
    close(us.rolling_corr(x, y, 2), [nan, nan, nan, 1, -1], 1e-15)


def test_pairs_broadcast(rng):
    x, y = rng.normal(size=(30, 9)), rng.normal(size=(30, 1))
    expected = np.transpose([exactly(column, y[:, 0], 6, 6)[0] for column in x.T])
    close(us.rolling_cov(x, y, 6, 0), expected, atol=1e-14)
    close(us.rolling_cov(x, y, 6, 0, valid=True), expected[5:], atol=1e-14)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_limit_to_filling(backend, real, rng, reverse):
    x = holed(rng, real(rng.normal(size=1100)), 0.7)
    for limit in (1, 3, 2**40):
        expected, last, since = x.copy(), nan, 0
        for row in runs(1100, reverse=reverse)[0]:
            last, since = (last, since + 1) if np.isnan(x[row]) else (x[row], 0)
            expected[row] = last if since <= limit else nan
        same(us.ffill(x, limit=limit, reverse=reverse, backend=backend), expected)
