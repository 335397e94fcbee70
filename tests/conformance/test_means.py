"""The promise "Flat", and the means, moments and windows against exact fractions."""

from fractions import Fraction

import fractions_oracle as oracle
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, equal, same, tolerance

import upsweep as us

nan, inf = np.nan, np.inf

MEANS = {
    "cummean": lambda x, *axis, **k: us.cummean(x, *axis, skipna=True, **k),
    "partial windows": lambda x, *axis, **k: us.rolling_mean(x, 20, *axis, min_periods=1, **k),
    "centred": lambda x, *axis, **k: us.rolling_mean(x, 7, *axis, min_periods=1, center=True, **k),
    "ewma": lambda x, *axis, **k: us.ewma(x, *axis, span=12, **k),
    "recursive ewma": lambda x, *axis, **k: us.ewma(x, *axis, span=26, adjust=False, **k),
}


def levels(real):
    info = np.finfo(real)
    return real([101.37, -0.1, 1 / 3, info.max, -info.max / 1.1, info.tiny * 1.7, 0, 7e22])


@pytest.mark.parametrize("name", MEANS)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_mean_of_equal_items_is_that_item(backend, real, name, axis):
    x = np.repeat(levels(real)[:, None], 600, 1)
    x = x if axis else x.T.copy()
    same(MEANS[name](x, axis, backend=backend), x)


@pytest.mark.parametrize("name", MEANS)
def test_a_flat_mean_with_resets_and_gaps(backend, real, rng, name):
    reset = np.arange(1200) % 150 == 0
    x = np.repeat(levels(real), 150)
    holed = np.where((rng.random(1200) < 0.3) & (np.arange(1200) % 3 > 0), nan, x)
    same(MEANS[name](holed, reset=reset, backend=backend), x)


@pytest.mark.parametrize(
    "window", [1, 2, 5, 6, 9, 20, *(pytest.param(n, marks=pytest.mark.slow) for n in (100, 333))]
)
def test_a_flat_window_among_others(backend, real, rng, window):
    """Flat stretches start everywhere in a block, and end after one window or after several."""
    lengths = window + rng.integers(0, 9, 40) * rng.integers(0, 2, 40)
    halts = [np.full(n, level) for n, level in zip(lengths, rng.random(40) + 100, strict=True)]
    trades = [rng.random(n) + 100 for n in rng.integers(0, 300, 40)]
    x = real(np.concatenate([part for pair in zip(trades, halts, strict=True) for part in pair]))
    flat = np.ptp(np.lib.stride_tricks.sliding_window_view(x, window), axis=1) == 0
    for options in ({}, {"min_periods": 1}):
        found = us.rolling_mean(x, window, backend=backend, **options)[window - 1 :]
        same(found[flat], x[window - 1 :][flat])
        spread = us.rolling_var(x, window, ddof=0, backend=backend, **options)[window - 1 :]
        assert not spread[flat].any()


@pytest.mark.parametrize("window", [10, 30, 70])
@pytest.mark.parametrize("options", [{}, {"min_periods": 1, "center": True}])
def test_one_flat_window_at_every_position(backend, real, rng, window, options):
    """Each matrix has one flat window, so no other stretch makes a kernel look for it."""
    length = 2 * window + 9
    x = real(rng.random((length - window + 1, length, 11)) + 100)
    starts = np.arange(len(x))
    for start in starts:
        x[start, start : start + window, start % 11] = x[start, start, 0]
    shown = starts + (window // 2 if options else window - 1)
    across = us.rolling_mean(x, window, 1, backend=backend, **options)
    same(across[starts, shown, starts % 11], x[starts, starts, 0])
    along = us.rolling_mean(x[starts, :, starts % 11], window, 1, backend=backend, **options)
    same(along[starts, shown], x[starts, starts, 0])


def test_the_variance_of_equal_items_is_zero(backend, real, rng):
    x = np.repeat(levels(real), 150)
    x[(rng.random(1200) < 0.3) & (np.arange(1200) % 3 > 0)] = nan
    options = {"ddof": 0, "segments": np.arange(1200) // 150, "backend": backend}
    equal(us.cumvar(x, skipna=True, **options), np.zeros(1200))
    equal(us.rolling_std(x, 20, min_periods=1, **options), np.zeros(1200))


@pytest.mark.float64
@pytest.mark.parametrize("name", MEANS)
def test_subnormal_items_are_flat_too(backend, name):
    x = np.full(300, 3 * 5e-324)
    same(MEANS[name](x, backend=backend), x)
    same(us.rolling_mean(x, 20, valid=True, backend=backend), x[19:])


@pytest.mark.parametrize("dtype", ["f2", "f4", "i4"])
def test_flat_items_of_other_dtypes(backend, dtype):
    x = np.full(600, 101.37).astype(dtype)
    for mean in MEANS.values():
        equal(mean(x, backend=backend), x)


def test_a_long_flat_row(fast, real):
    x = np.full(300_001, 101.37, real)
    for mean in MEANS.values():
        same(mean(x, backend=fast), x)
    same(us.rolling_mean(x, 100_003, valid=True, backend=fast), x[100_002:])


def test_a_halted_price_signals_no_trade(backend, real, rng):
    x = real(np.concatenate([100 + rng.normal(size=300).cumsum(), np.full(1200, 101.37)]))
    mean, spread = (f(x, 20, backend=backend)[319:] for f in (us.rolling_mean, us.rolling_std))
    assert (abs(x[319:] - mean) <= 2 * spread).all()
    for adjust in (True, False):
        fast, slow = (us.ewma(x, span=n, adjust=adjust, backend=backend) for n in (12, 26))
        assert not np.diff(fast[900:]).any()
        assert not np.diff(slow[900:]).any()


def test_a_mean_does_not_overflow(backend, real):
    top = real(np.finfo(real).max)
    big, rtol = real(top * 0.89), tolerance(real, 1e-15, 3e-7)
    same(us.rolling_mean(real([1, big, big]), 2, backend=backend), real([nan, big / 2, big]))
    close(us.cummean(real([big, big / 2, 0]), backend=backend), [big, big * 0.75, big / 2], rtol)
    x = np.full(1000, top / 180, real)
    same(us.ewma(x, alpha=0.001, backend=backend), x)
    x = np.where(np.arange(700) % 200, top, np.nextafter(top, 0))
    for mean in MEANS.values():
        close(mean(x, backend=backend), x, 30 * rtol)
    for window in (3, 7, 31, 105, 243):
        close(us.rolling_mean(x, window, valid=True, backend=backend), x[window - 1 :], 30 * rtol)


def test_infinities_opposites_and_spikes(backend, real):
    big = real(np.finfo(real).max * 0.89)
    equal(us.cummean(real([1, inf, 1, -inf]), backend=backend), [1, inf, inf, nan])
    equal(us.cummean(real([inf, inf]), backend=backend), [inf, inf])
    equal(us.cummean(real([2, nan, 2]), backend=backend), [2, nan, nan])
    equal(us.rolling_mean(real([1, inf, 1, 1]), 2, backend=backend), [nan, inf, inf, 1])
    equal(us.rolling_mean(real([2, nan, 2, 2]), 2, backend=backend), [nan, nan, nan, 2])
    equal(us.cummean(real([big, -big]), backend=backend), [big, 0])
    equal(us.rolling_mean(real([big, -big]), 2, backend=backend), [nan, 0])
    equal(us.ewma(real([big, -big]), alpha=0.5, adjust=False, backend=backend), [big, 0])
    for adjust in (True, False):
        spike = real([1e18, 1])
        same(us.ewma(spike, alpha=1, adjust=adjust, backend=backend), spike)
    gentle = us.ewma(real([1, 1e18]), alpha=1e-20, adjust=False, backend=backend)
    close(gentle, [1, 1.01], tolerance(real, 1e-15, 3e-7))


@pytest.mark.float64
def test_a_mean_of_integers_is_rounded_once(backend, rng):
    x = rng.integers(0, 1000, 700)
    same(us.cummean(x, backend=backend), x.cumsum() / np.arange(1, 701))
    same(us.rolling_mean(x, 7, valid=True, backend=backend), np.convolve(x, [1] * 7, "valid") / 7)


def test_the_mean_operator_keeps_its_state(backend):
    stream = us.Stream(us.ops.mean, backend=backend)
    stream.push(np.float32([1, 2, 6]))
    assert stream.state == (3, 9)


@st.composite
def cases(draw, lengths=(3, 45, 330)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    length, gaps, resets = (
        draw(st.sampled_from(choices)) for choices in (lengths, (0, 0, 0.1, 0.8), (0, 0, 0.02))
    )
    return rng, rng.random(length) < gaps, rng.random(length) < resets


def drawn(kind, case, real):
    rng, gaps, reset = case
    x = np.where(gaps, real(nan), oracle.data(kind, rng, len(gaps), real))
    return x, reset, {"reset": reset} if reset.any() else {}


few = settings(max_examples=8)
WINDOWS = st.sampled_from([2, 5, 11, 30, 100])


@pytest.mark.parametrize("kind", oracle.KINDS)
@few
@given(cases(), WINDOWS, st.booleans())
def test_means_as_fractions(backend, real, kind, case, window, full):
    x, reset, options = drawn(kind, case, real)
    fewest = window if full else 1
    running = us.cummean(x, skipna=True, backend=backend, **options)
    oracle.require_near(running, oracle.means(x, len(x), reset, 1), len(x) / 4 + 1)
    rolling = us.rolling_mean(x, window, min_periods=fewest, backend=backend, **options)
    oracle.require_near(rolling, oracle.means(x, window, reset, fewest), window / 4 + 1)


@pytest.mark.parametrize("kind", oracle.KINDS)
@few
@given(cases((3, 45, 170)), st.sampled_from([1, 0.75, 2**-3, 2**-10]), st.booleans())
def test_weighted_means_as_fractions(backend, real, kind, case, alpha, adjust):
    x, reset, options = drawn(kind, case, real)
    found = us.ewma(x, alpha=alpha, adjust=adjust, backend=backend, **options)
    expected = oracle.weighted_means(x, Fraction(alpha), adjust, reset)
    oracle.require_near(found, expected, 4 + min(1 / alpha, len(x)) / 2)


@pytest.mark.parametrize("kind", [kind for kind in oracle.KINDS if "signs" not in kind])
@few
@given(cases(), WINDOWS, st.booleans())
def test_variances_and_totals_as_fractions(backend, real, kind, case, window, full):
    x, reset, options = drawn(kind, case, real)
    fewest = window if full else 1
    running = us.cumvar(x, skipna=True, backend=backend, **options)
    oracle.require_near(running, oracle.variances(x, len(x), reset, 1), 8)
    for function, exact in ((us.rolling_var, oracle.variances), (us.rolling_sum, oracle.totals)):
        found = function(x, window, min_periods=fewest, backend=backend, **options)
        oracle.require_near(found, exact(x, window, reset, fewest), window / 4 + 8)
