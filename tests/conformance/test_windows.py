import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import INTERVALS, Fenced, close, equal, intervals, same, tolerance, total_dtype

import upsweep as us

nan, inf = np.nan, np.inf
NAMES = ["sum", "mean", "min", "max", "var", "std"]
WINDOWS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 33, 100]


def directly(name, x, window, min_periods=None, center=False, labels=None):
    """Each window by itself, with NumPy."""
    lead, results = (window - 1) // 2 * center, np.full(len(x), nan)
    labels = np.zeros(len(x)) if labels is None else labels
    for i in range(len(x)):
        covered = slice(max(i + lead - window + 1, 0), i + lead + 1)
        values = x[covered][(labels[covered] == labels[i]) & ~np.isnan(x[covered])]
        least = max(
            window if min_periods is None else min_periods,
            {"sum": 0, "var": 2, "std": 2}.get(name, 1),
        )
        if len(values) >= least:
            with np.errstate(all="ignore"):
                results[i] = getattr(values, name)(**{"ddof": 1} if name in ("var", "std") else {})
    return results


def check_intervals(shape, axis, window, backend):
    starts, ends = intervals(shape, axis)
    first, last = us.rolling(INTERVALS, (starts, ends), window, axis, backend=backend)
    same(first, np.maximum(starts - (window - 1), starts.take([0], axis)))
    same(last, ends)
    first, last = us.rolling(INTERVALS, (starts, ends), window, axis, valid=True, backend=backend)
    same(first, starts.take(range(shape[axis] - window + 1), axis))
    same(last, ends.take(range(window - 1, shape[axis]), axis))


@pytest.mark.parametrize("window", WINDOWS)
def test_intervals_in_every_schedule(backend, window):
    lengths = [1, window, window + 1, 2 * window, 9 * window - 1, 10 * window + 3, 19 * window + 5]
    for length in lengths[: 4 if backend == "reference" else None]:
        for shape, axis in (((length,), 0), ((length, 3), 0), ((length, 21), 0), ((11, length), 1)):
            check_intervals(shape, axis, window, backend)


@pytest.mark.parametrize("window", [3, 20, 5000, 150_000, 10**6])
def test_intervals_across_threads(fast, window):
    for shape, axis in (((200_003,), 0), ((300, 1100), 0), ((5000, 41), 1), ((3, 60_001), 1)):
        check_intervals(shape, axis, window, fast)


def test_intervals_in_a_window_of_several_tiles(compiled):
    for shape, axis in (((21_000,), 0), ((21_000, 3), 0)):
        check_intervals(shape, axis, 9000, compiled)


@st.composite
def requests(draw, specials):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    x = rng.normal(size=draw(st.sampled_from([0, 1, 7, 50, 150])))
    odd = rng.random(len(x)) < draw(st.sampled_from([0, 0.03, 0.6]))
    window = draw(st.sampled_from(WINDOWS))
    options = {
        "min_periods": draw(st.none() | st.integers(0, window)),
        "center": draw(st.booleans()),
    }
    return np.where(odd, rng.choice(specials, len(x)), x), window, options


@pytest.mark.parametrize("name", NAMES)
@given(requests([nan]))
def test_as_pandas(backend, real, name, case):
    x, window, options = np.array(case[0], real), *case[1:]
    expected = getattr(pd.Series(x).rolling(window, **options), name)()
    close(
        getattr(us, f"rolling_{name}")(x, window, backend=backend, **options),
        expected,
        *tolerance(real, (1e-7, 1e-9), (1e-6, 1e-6)),
    )


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=25)
@given(requests([nan, inf, -inf, 1e18]), st.booleans())
def test_spikes_and_segments_stay_in_their_windows(backend, real, name, case, segmented):
    x, window, options = np.array(case[0], real), *case[1:]
    labels = np.cumsum(np.random.default_rng(window).random(len(x)) < 0.1) if segmented else None
    result = getattr(us, f"rolling_{name}")(x, window, segments=labels, backend=backend, **options)
    expected = directly(name, x.astype(float), window, labels=labels, **options)
    close(result, expected, *tolerance(real, (1e-9, 1e-13), (1e-6, 1e-6)))


def test_a_long_float32_window_is_accurate(compiled):
    x = np.full(20_000, 0.1, "f4")
    close(
        us.rolling_sum(x, 10_000, valid=True, backend=compiled), [x[0].item() * 1e4] * 10_001, 2e-7
    )


def test_inputs_that_others_got_wrong(backend, real):
    equal(us.rolling_mean(real([1e18, 1, 3, 5, 7]), 2, backend=backend), real([nan, 5e17, 2, 4, 6]))
    equal(us.rolling_sum(real([1, inf, 1, 1, 1]), 2, backend=backend), [nan, inf, inf, 2, 2])
    equal(us.rolling_sum(real([1, 2]), 5, backend=backend), [nan, nan])
    equal(us.rolling_sum(real([1, 2]), 5, min_periods=1, backend=backend), [1, 3])
    equal(us.rolling_sum(real([1, 2]), 5, valid=True, backend=backend), [])
    equal(us.rolling_sum(real([1, 2]), 10**30, min_periods=1, center=True, backend=backend), [3, 3])


def test_dtypes(backend, real):
    big = np.array([2**60, 1, 1])
    same(us.rolling_sum(big, 2, valid=True, backend=backend), np.array([2**60 + 1, 2]))
    same(
        us.rolling_max(big + 1, 2, min_periods=1, backend=backend), np.array([2**60 + 1] * 2 + [2])
    )
    same(us.rolling_sum(np.uint8([250, 250]), 2, backend=backend), real([nan, 500]))
    same(us.rolling_min(np.int8([1, 2]), 2, backend=backend), real([nan, 1]))
    same(
        us.rolling_sum([True, True], 2, min_periods=1, backend=backend),
        np.array([1, 2], total_dtype(bool, real)),
    )
    same(us.rolling_mean(np.float32([1, 2]), 2, backend=backend), np.float32([nan, 1.5]))
    pair = np.array([1j, 2], np.result_type(real, 1j))
    same(us.rolling_sum(pair, 2, valid=True, backend=backend), pair.sum(keepdims=True))
    times = np.array([3, "NaT", 1, 2], "m8[s]")
    same(us.rolling_sum(times, 2, backend=backend), np.array(["NaT", "NaT", "NaT", 3], "m8[s]"))
    same(
        us.rolling_max(times.view("M8[s]"), 2, min_periods=1, backend=backend),
        np.array([3, 3, 1, 2], "M8[s]"),
    )


@pytest.mark.parametrize(
    ("shape", "axis"), [((400_003,), 0), ((900, 500), 0), ((3, 30_000, 4), 1), ((9000, 50), 1)]
)
@pytest.mark.parametrize("window", [3, 40, 200_000])
@pytest.mark.parametrize("center", [False, True])
def test_in_place_as_with_a_separate_out(fast, real, rng, shape, axis, window, center):
    x = Fenced(real(rng.normal(size=shape)), 8)
    options = {"min_periods": 1, "center": center, "backend": fast}
    expected = us.rolling_sum(x.array, window, axis, **options)
    assert us.rolling_sum(x.array, window, axis, out=x.array, **options) is x.array
    same(x.array, expected)
    assert x.intact()


def test_out_may_overlap_the_input(backend, real):
    x = np.arange(100, dtype=real)
    equal(us.rolling_sum(x, 2, valid=True, out=x[1:], backend=backend), np.arange(1, 199, 2))


def test_centred_segments_across_chunks(fast, real, rng):
    x, labels = real(rng.normal(size=300_000)), np.cumsum(rng.random(300_000) < 1e-3)
    expected = pd.Series(x).groupby(labels).rolling(31, min_periods=1, center=True).max()
    result = us.rolling_max(x, 31, min_periods=1, center=True, segments=labels, backend=fast)
    same(result, expected.to_numpy(real))


def test_a_reset_for_each_item(backend, real, rng):
    x, reset = real(rng.normal(size=(60, 11))), rng.random((60, 11)) < 0.1
    for center in (False, True):
        result = us.rolling_mean(
            x, 7, 0, min_periods=2, center=center, reset=reset, backend=backend
        )
        for column in range(11):
            expected = directly("mean", x[:, column], 7, 2, center, np.cumsum(reset[:, column]))
            close(result[:, column], expected, atol=tolerance(real, 1e-14, 3e-7))


def test_a_users_function_with_a_captured_number(backend, rng):
    x, modulus = rng.integers(0, 7, 300), 7
    expected = np.lib.stride_tricks.sliding_window_view(x, 12).sum(1) % modulus
    same(us.rolling(lambda a, b: (a + b) % modulus, x, 12, valid=True, backend=backend), expected)


def test_a_repeated_call_sees_new_values_options_and_overlap(backend, real):
    x = np.arange(4, dtype=real)
    for shift in (0, 1):
        equal(us.rolling_max(x + shift, 2, backend=backend), np.array([nan, 1, 2, 3]) + shift)
        equal(us.rolling_var(x, 2, ddof=shift, backend=backend)[1], [0.25, 0.5][shift])
    for out in (np.empty_like(x), np.empty_like(x), x):
        equal(us.rolling_sum(x, 2, out=out, backend=backend), [nan, 1, 3, 5])
    with pytest.raises(TypeError, match="window must be an integer"):
        us.rolling_max(x, 2.0, backend=backend)
