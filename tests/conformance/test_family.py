"""Recurrences, moments and positions, against pandas, SciPy, PyTorch and plain loops."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from support import GPUS, close, equal, same, tolerance

import upsweep as us

nan, inf = np.nan, np.inf


@st.composite
def series(draw, specials):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    x = rng.normal(size=draw(st.sampled_from([0, 1, 2, 9, 40, 170, 330]))).round(1)
    odd = rng.random(len(x)) < draw(st.sampled_from([0, 0.02, 0.5, 0.95]))
    return np.where(
        odd, rng.choice(draw(st.lists(st.sampled_from(specials), min_size=1)), len(x)), x
    )


def recurrence_loop(a, b, h=None, reset=None):
    results = np.empty(np.broadcast(a, b).shape, np.result_type(a, b))
    with np.errstate(all="ignore"):
        for t, (gain, item) in enumerate(zip(*np.broadcast_arrays(a, b), strict=True)):
            results[t] = h = (
                item if h is None or (reset is not None and reset[t]) else gain * h + item
            )
    return results


def test_recurrence_keeps_its_operands_in_order(backend):
    equal(us.linear_recurrence([5, 2, 3, 4], [1, 1, 1, 1], backend=backend), [1, 3, 10, 41])


@pytest.mark.parametrize("pole", [0.9, -0.5, 0.6 + 0.7j])
def test_recurrence_is_a_first_order_filter(backend, real, rng, pole):
    x, initial = real(rng.normal(size=(3, 1500))), rng.normal(size=3)
    for axis, signal in ((1, x), (0, x.T.copy())):
        start = np.expand_dims(pole * initial, axis)
        expected, _ = scipy.signal.lfilter([1], [1, -pole], signal, axis, zi=start)
        close(
            us.linear_recurrence(pole, signal, axis, initial=initial, backend=backend),
            expected,
            atol=tolerance(real, 1e-13, 5e-6),
        )


@given(series([nan, inf, 1e18, 0]), st.booleans())
def test_recurrence_as_a_loop(backend, real, b, resets):
    rng = np.random.default_rng(len(b))
    b, a, reset = (
        np.array(b, real),
        rng.choice([0, 0.5, -1, 1, 1.5], len(b)).astype(real),
        (rng.random(len(b)) < 0.1) & resets,
    )
    result = us.linear_recurrence(
        a[::-1], b[::-1], reverse=True, reset=reset[::-1], backend=backend
    )
    largest = abs(recurrence_loop(abs(a), abs(b), reset=reset))
    expected = recurrence_loop(a, np.float64(b), reset=reset)
    finite = np.isfinite(expected)
    equal(result[::-1][~finite], expected[~finite])
    assert (
        abs(result[::-1][finite] - expected[finite])
        <= tolerance(real, 1e-13, 2e-6) * largest[finite]
    ).all()


@pytest.mark.not_on(*GPUS)
def test_a_growing_recurrence_is_no_worse_than_the_loop(backend):
    length = 1000 if backend == "reference" else 200_000
    assert (
        us.linear_recurrence(2.0, np.full(length, -1.0), initial=1.0, backend=backend) == 1
    ).all()
    assert (us.linear_recurrence(1e200, np.zeros(length), backend=backend) == 0).all()


@pytest.mark.not_on(*GPUS)
def test_a_recurrence_does_not_underflow_early(backend):
    a = np.ones(400)
    a[200:202] = 2.0**-600
    same(
        us.linear_recurrence(a, 0, initial=2.0**900, backend=backend),
        recurrence_loop(a, 0, 2.0**900),
    )


def test_recurrence_dtypes_and_out(backend, real):
    b = np.ones(3, np.float32)
    same(us.linear_recurrence(0.5, b, backend=backend), np.float32([1, 1.5, 1.75]))
    same(us.linear_recurrence(0.5, [1, 1], backend=backend), real([1, 1.5]))
    same(us.linear_recurrence(real([inf, 1]), [2, 1], backend=backend), real([2, 3]))
    assert us.linear_recurrence(b, b, out=b, backend=backend) is b
    equal(b, [1, 2, 3])


@pytest.mark.parametrize("adjust", [True, False])
@given(
    series([nan, inf, 1e6]),
    st.sampled_from(
        [{"alpha": 0.3}, {"alpha": 1}, {"alpha": 1e-3}, {"span": 9}, {"halflife": 2.5}]
    ),
)
def test_ewma_as_pandas(backend, real, adjust, x, decay):
    expected = pd.Series(x).ewm(adjust=adjust, **decay).mean().to_numpy()
    bounds = tolerance(real, (1e-9, 1e-12), (5e-5, 2e-6))
    close(us.ewma(np.array(x, real), adjust=adjust, backend=backend, **decay), expected, *bounds)


@pytest.mark.parametrize("adjust", [True, False])
def test_ewma_survives_a_long_gap(backend, real, adjust):
    x = real([3, *[nan] * 1000, 5])
    close(
        us.ewma(x, alpha=0.9, adjust=adjust, backend=backend),
        [3] * 1001 + [5],
        tolerance(real, 1e-11, 3e-7),
    )


@given(series([nan, inf, -inf, -inf, 1e18, -800]))
def test_logcumsumexp_as_numpy(backend, real, x):
    with np.errstate(all="ignore"):
        close(
            us.logcumsumexp(np.array(x, real), backend=backend),
            np.logaddexp.accumulate(x),
            *tolerance(real, (1e-11, 1e-14), (3e-7, 3e-7)),
        )


@pytest.mark.needs("torch")
def test_logcumsumexp_as_pytorch(backend, real, rng):
    import torch

    for x in (rng.normal(size=1500), np.arange(1500) * 3.0, -np.arange(1500.0)):
        expected = torch.logcumsumexp(torch.from_numpy(x.astype("f4")).double(), 0).numpy()
        close(
            us.logcumsumexp(x.astype("f4"), backend=backend), expected, tolerance(real, 1e-7, 3e-7)
        )


def test_logcumsumexp_edges(backend, real):
    for x, options, expected in (
        (real([-inf, -inf, 0, 0]), {}, [-inf, -inf, 0, np.log(2)]),
        ([0, -40], {}, [0, np.exp(-40)]),
        (real([0]), {"initial": 0}, [np.log(2)]),
        (real([nan, 1, nan]), {"skipna": True}, [-inf, 1, 1]),
    ):
        close(
            us.logcumsumexp(x, backend=backend, **options), expected, tolerance(real, 1e-11, 2e-7)
        )


@given(series([nan, inf, -inf]), st.booleans())
@pytest.mark.needs("torch")
def test_positions_as_pytorch(backend, real, x, reverse):
    import torch

    for ours, theirs in ((us.cumargmax, torch.cummax), (us.cumargmin, torch.cummin)):
        expected = theirs(torch.from_numpy(x[::-1].copy() if reverse else x), 0).indices.numpy()
        expected = len(x) - 1 - expected[::-1] if reverse else expected
        same(ours(np.array(x, real), reverse=reverse, backend=backend), expected)


def test_positions_of_ties_gaps_and_segments(backend, real):
    equal(us.cumargmax([2, 2, 1, 5], backend=backend), [0, 1, 1, 3])
    equal(us.cumargmax(real([nan, -inf, nan, 0]), skipna=True, backend=backend), [-1, 1, 1, 3])
    equal(us.cumargmin([1, 2, 4, 5], segments=[0, 0, 1, 1], backend=backend), [0, 0, 2, 2])
    equal(us.cumargmax([True, False, True], skipna=True, backend=backend), [0, 0, 2])


@pytest.mark.parametrize(("shape", "axis"), [((300, 3), 0), ((30, 20), 0), ((30, 20), 1)])
@pytest.mark.needs("torch")
def test_positions_on_any_axis_as_pytorch(backend, rng, shape, axis):
    import torch

    x = rng.integers(0, 50, shape)
    same(
        us.cumargmax(x, axis, backend=backend),
        torch.cummax(torch.from_numpy(x), axis).indices.numpy(),
    )


@given(series([nan, 1e3]), st.sampled_from([0, 1, 3]))
def test_moments_as_pandas(backend, real, x, ddof):
    x, rtol = np.array(x, real), tolerance(real, 1e-9, 1e-6)
    expanding, options = pd.Series(x).expanding(), {"skipna": True, "backend": backend}
    close(
        us.cummean(x, **options), expanding.mean(), *tolerance(real, (1e-11, 1e-12), (rtol, 1e-7))
    )
    close(us.cumvar(x, ddof=ddof, **options), expanding.var(ddof), rtol, 1e-12)
    close(us.cumstd(x, ddof=ddof, **options), expanding.std(ddof), rtol, 1e-7)


def test_moments_are_stable_and_spread_nan(backend, real, rng):
    x = rng.integers(0, 8, 600)
    close(
        us.cumvar(real(x + tolerance(real, 1e9, 1e6)), backend=backend),
        pd.Series(x).expanding().var(),
        1e-6,
    )
    equal(us.cumstd(np.full(600, 0.1, real), backend=backend)[1:], np.zeros(599))
    equal(us.cummean(real([1, inf, 2, nan, 3]), backend=backend), [1, inf, inf, nan, nan])
    equal(us.cumvar(real([1, 3, inf, 3]), backend=backend), [nan, 2, nan, nan])
    same(us.scan(us.ops.var, np.float32([1, 3]), backend=backend), np.float32([nan, 2]))


def test_large_integers_keep_their_digits(backend):
    seconds = 1_700_000_000 + np.arange(4, dtype="i4")
    close(us.cumvar(seconds, backend=backend), [nan, 0.5, 1, 5 / 3], 2e-7)
    close(us.rolling_std(seconds, 3, backend=backend), [nan, nan, 1, 1], 2e-7)
    equal(us.linear_recurrence(np.int32([1]), np.uint32([2**32 - 1]), backend=backend), [2**32 - 1])


@given(series([nan, inf]))
def test_ffill_as_pandas(backend, real, x):
    x = np.array(x, real)
    same(us.ffill(x, backend=backend), pd.Series(x).ffill().to_numpy())
    same(us.ffill(x, reverse=True, backend=backend), pd.Series(x).bfill().to_numpy())


def test_ffill_of_other_types(backend):
    days = np.array(["2020-01-01", "NaT"], "M8[D]")
    same(us.ffill(days, backend=backend), days[[0, 0]])
    same(us.ffill([1, 2], backend=backend), np.array([1, 2]))


@pytest.mark.parametrize(
    "function",
    [
        us.cummean,
        us.cumvar,
        us.ffill,
        us.logcumsumexp,
        us.cummin,
        lambda x, **k: us.ewma(x, span=5, **k),
    ],
)
def test_each_segment_is_scanned_alone(backend, real, rng, function):
    x, labels = real(rng.normal(size=600)), np.repeat([3, 1, 3, 2], [1, 250, 49, 300])
    x[[251, 400]] = nan
    expected = np.concatenate(
        [function(part, backend=backend) for part in np.split(x, [1, 251, 300])]
    )
    close(
        function(x, segments=labels, backend=backend), expected, atol=tolerance(real, 1e-13, 1e-6)
    )


@pytest.mark.parametrize(
    ("a", "b", "h"), [(1.01, -1, 100), (1.03125, -0.03125, 1), (1 + 0.25j, -0.25j, 1)]
)
@pytest.mark.not_on(*GPUS)
def test_a_slowly_growing_recurrence_keeps_the_loops_fixed_point(compiled, a, b, h):
    assert (
        us.linear_recurrence(a, np.full(100_000, b + 0.0), initial=h, backend=compiled) == h
    ).all()


@pytest.mark.float64
def test_a_python_coefficient_keeps_its_digits_and_has_no_say_in_the_dtype(backend):
    for dtype in ("f2", "f4"):
        expected = (
            us.linear_recurrence(0.999, np.ones(900), backend=backend).astype("f4").astype(dtype)
        )
        same(us.linear_recurrence(0.999, np.ones(900, dtype), backend=backend), expected)
    same(
        us.linear_recurrence(2, np.uint64([2**60 + 1, 1]), backend=backend),
        np.uint64([2**60 + 1, 2**61 + 3]),
    )
    same(us.linear_recurrence(np.float64(1), np.ones(2, "f4"), backend=backend), np.array([1.0, 2]))
    same(us.linear_recurrence(1.0, np.ones(2, "f4"), backend=backend), np.float32([1, 2]))
    same(us.linear_recurrence(1j, np.ones(2, "f4"), backend=backend), np.complex64([1, 1 + 1j]))


def test_a_tuple_initial_of_logcumsumexp_holds_values(backend, real):
    result = us.logcumsumexp(np.zeros((1, 2), real), 0, initial=(1.0, 2.0), backend=backend)
    close(result[0], np.logaddexp(0, [1, 2]), tolerance(real, 1e-11, 2e-7))


@pytest.mark.float64
@given(series([nan, inf, -inf, -inf, 1e18, -800, -20, 0]))
def test_logcumsumexp_of_float32_is_within_an_ulp(backend, x):
    with np.errstate(all="ignore"):
        expected = np.logaddexp.accumulate(x.astype("f4").astype("f8"))
    close(us.logcumsumexp(x.astype("f4"), backend=backend), expected, 1.2e-7, 1e-9)


def test_a_small_term_of_float32_is_not_lost(backend):
    for gap in (-20, -80, -inf):
        close(
            us.logcumsumexp(np.float32([0, gap]), backend=backend),
            [0, np.log1p(np.exp(gap))],
            1.2e-7,
        )
