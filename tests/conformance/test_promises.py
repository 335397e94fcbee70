"""The numerical promises, on the inputs that have broken them in other libraries."""

import numpy as np
import pytest
from support import GPUS, close, equal, loop, same, tolerance

import upsweep as us

nan, inf = np.nan, np.inf
# Within the head, a run and a tile, and across runs, tiles and threads.
PLACES = [0, 30, 100, 158, 1054, 2000, 70_000, 131_100]
GPU_PLACES = [0, 14, 254, 1022, 4094, 9000]  # a run, a chain, a stretch and a tile


def places(backend):
    return GPU_PLACES if backend in GPUS else PLACES


def embedded(values, place, filler):
    return np.concatenate([np.full(place, filler), values, np.full(1500, filler)])


def extremes(real):
    """Two of either overflow, or underflow."""
    big = 2.0 ** (np.finfo(real).maxexp * 7 // 8)
    return big, 1 / big


def test_a_float32_sum_does_not_stall(backend):
    x = np.float32([2**24, 1, 1, 1, 1])
    equal(us.cumsum(x, backend=backend) - 2**24, [0, 0, 2, 4, 4])


@pytest.mark.parametrize("value", [0.1, 0.7, "uniform"])
@pytest.mark.slow
def test_a_long_float32_sum_is_accurate(fast, real, rng, value):
    x = rng.random(2**26, np.float32) if value == "uniform" else np.full(2**26, value, np.float32)
    result, total = us.cumsum(x, backend=fast), 0.0
    for items, sums in zip(x.reshape(-1, 2**14), result.reshape(-1, 2**14), strict=True):
        exact = total + np.cumsum(items, dtype=np.float64)  # in parts, which stay in the cache
        allowed, total = np.spacing(sums) if real is np.float64 else sums * 2e-6, exact[-1]
        assert (abs(sums - exact) <= allowed).all()
    assert (result[1:] >= result[:-1]).all()


def test_a_short_sum_never_decreases(backend):
    assert (np.diff(us.cumsum(np.float32([1, 2**-24, 2**-24, 0]), backend=backend)) >= 0).all()


@pytest.mark.parametrize("shape", [(400_000,), (100_000, 3)])
@pytest.mark.parametrize("exclusive", [False, True])
def test_a_long_sum_never_decreases(compiled, real, rng, shape, exclusive):
    x = real(10.0 ** rng.uniform(-18, 2, shape) * (rng.random(shape) < 0.7))
    assert (np.diff(us.cumsum(x, 0, exclusive=exclusive, backend=compiled), axis=0) >= 0).all()


def test_inf_and_nan_reach_only_their_outputs(backend, real):
    equal(us.cumsum(real([1, inf, 2]), exclusive=True, backend=backend), [0, 1, inf])
    equal(us.cumsum(real([1, inf, 2, 3]), backend=backend), [1, inf, inf, inf])
    equal(us.cumsum(real([1, nan, 2]), reset=[False, False, True], backend=backend), [1, nan, 2])
    equal(us.cummax(real([4, nan, 9, 2]), backend=backend), [4, nan, nan, nan])


@pytest.mark.parametrize("special", [inf, nan])
def test_inf_and_nan_anywhere(compiled, real, special):
    for place in places(compiled):
        x = real(embedded([special], place, 1.0))
        same(us.cumsum(x, backend=compiled), np.cumsum(x))
        same(us.cumsum(x, exclusive=True, backend=compiled)[1:], np.cumsum(x)[:-1])
        same(us.cummax(x, backend=compiled), np.maximum.accumulate(x))


def test_negative_zero_is_kept(backend, real):
    assert np.signbit(us.cumsum(np.full(300, -0.0, real), backend=backend)).all()


def test_products_are_not_sums_of_logarithms(backend, real):
    equal(us.cumprod([2, -3, 0, 5], backend=backend), [2, -6, 0, 0])
    equal(us.cumprod(real([2, -3, 0, 5]), backend=backend), [2, -6, 0, 0])
    equal(us.cumprod(real([0, 1, *[extremes(real)[0]] * 2]), backend=backend), [0, 0, 0, 0])


@pytest.mark.parametrize("unit", [np.float32, np.complex64])
@pytest.mark.parametrize(
    "powers",
    [
        (-inf, 1, 1),
        (-1, 1, 1, -1),
        (1, -1, -1, 1),
        # The loop overflows for good. A GPU, which holds exponents apart, comes back.
        pytest.param((1, 1, -1), marks=pytest.mark.not_on(*GPUS)),
    ],
)
def test_regrouping_a_product_adds_no_nan_inf_or_zero(compiled, real, unit, powers):
    dtype, (first, *later) = np.result_type(real, unit), extremes(real)[0] ** np.array(powers)
    for place in places(compiled):
        x = np.append(first, embedded(later, place, 1.0)).astype(dtype)
        with np.errstate(all="ignore"):
            expected = np.cumprod(x)
        same(us.cumprod(x, backend=compiled), expected)
        columns = np.stack([x, np.ones_like(x), x], 1)
        same(us.cumprod(columns, 0, out=columns, backend=compiled)[:, 2], expected)


@pytest.mark.not_on(*GPUS)
@pytest.mark.parametrize("shape", [(70_001,), (9001, 3)])
def test_any_mix_of_stretches_that_can_and_cannot_be_regrouped(compiled, rng, shape):
    # The product wanders over nearly all of float64, so a stretch's own can leave the range.
    steps = rng.integers(-1000, 1000, shape) * (rng.random(shape) < 0.03)
    powers = us.reductions(lambda p, step: np.clip(p + step, -1000, 1000), steps, 0)
    x = np.ldexp(1.0, np.diff(powers, axis=0, prepend=0))
    same(us.cumprod(x, 0, out=x, backend=compiled), np.ldexp(1.0, powers))


def test_a_reset_does_not_hide_an_overflow(compiled, real):
    big, _ = extremes(real)
    x = real(np.append(0, embedded([big, big, 3, 2], 100, 1.0)))
    reset = x == 3
    same(us.cumprod(x, reset=reset, backend=compiled), loop(np.multiply, x, reset=reset))


def test_a_product_underflows_as_the_loop_does(backend, real, rng):
    x = real(rng.random(3000))
    bounds = tolerance(real, (1e-11, 1e-320), (5e-6, np.finfo(real).tiny))
    close(us.cumprod(x, backend=backend), np.cumprod(x, dtype=float), *bounds)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((500_001,), 0), ((6, 70_001), 1), ((90_001, 3), 0), ((9001, 50), 0), ((9001, 50), 1)],
)
def test_the_same_bits_on_every_run_and_with_any_threads(fast, real, rng, shape, axis):
    x = real(rng.normal(1, 1e-3, shape))

    def results(threads):
        us.set_num_threads(threads)
        scans = [function(x, axis, backend=fast) for function in (us.cumsum, us.cumprod)]
        return np.stack([*scans, us.rolling_sum(x, 20, axis, backend=fast)]).tobytes()

    first, repeats = results(1), [2] if fast in GPUS else [2, 3, 4, 7, 16] * 4
    assert all(results(threads) == first for threads in repeats)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_rows_bits_do_not_depend_on_other_rows(compiled, real, rng, axis):
    x = np.ascontiguousarray(np.moveaxis(rng.normal(1, 1e-2, (5000, 3)), 0, axis), real)
    before = us.cumprod(x, axis, backend=compiled)
    np.moveaxis(x, axis, 0)[:, 1] = rng.choice(extremes(real), 5000)
    same(
        us.cumprod(x, axis, backend=compiled).take([0, 2], 1 - axis), before.take([0, 2], 1 - axis)
    )


@pytest.mark.parametrize(
    ("shape", "axis"), [((2**31 + 2**16,), 0), ((2**27 + 2**12, 16), 1), ((2**15 + 1, 2**16), 0)]
)
@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_more_items_than_32_bits_count(where, shape, axis):
    x = np.ones(shape, np.int8)
    us.cumsum(x, axis, out=x, backend=where)
    along, last = (
        np.moveaxis(x, axis, -1),
        np.arange(shape[axis] - 15, shape[axis] + 1).astype("i1"),
    )
    assert (along[..., -16:][-100:] == last).all()
    assert (along[..., :16][:100] == np.arange(1, 17)).all()
