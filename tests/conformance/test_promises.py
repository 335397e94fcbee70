"""The numerical promises, on the inputs that have broken them in other libraries."""

import numpy as np
import pytest
from support import close, equal, loop, same

import upsweep as us

nan, inf = np.nan, np.inf
# Within the head, a run and a tile, and across runs, tiles and threads.
PLACES = [0, 30, 100, 158, 1054, 2000, 70_000, 131_100]


def embedded(values, place, filler):
    return np.concatenate([np.full(place, filler), values, np.full(1500, filler)])


def test_a_float32_sum_does_not_stall(backend):
    x = np.float32([2**24, 1, 1, 1, 1])
    equal(us.cumsum(x, backend=backend) - 2**24, [0, 0, 2, 4, 4])


@pytest.mark.parametrize("value", [0.1, 0.7, "uniform"])
def test_a_long_float32_sum_is_within_one_ulp(compiled, rng, value):
    x = rng.random(2**26, np.float32) if value == "uniform" else np.full(2**26, value, np.float32)
    result, exact = us.cumsum(x, backend=compiled), np.cumsum(x, dtype=np.float64)
    assert (abs(result - exact) <= np.spacing(result)).all()
    assert (result[1:] >= result[:-1]).all()


def test_a_short_sum_never_decreases(backend):
    assert (np.diff(us.cumsum(np.float32([1, 2**-24, 2**-24, 0]), backend=backend)) >= 0).all()


@pytest.mark.parametrize("shape", [(400_000,), (100_000, 3)])
@pytest.mark.parametrize("exclusive", [False, True])
def test_a_long_sum_never_decreases(compiled, rng, shape, exclusive):
    x = 10.0 ** rng.uniform(-18, 2, shape) * (rng.random(shape) < 0.7)
    assert (np.diff(us.cumsum(x, 0, exclusive=exclusive, backend=compiled), axis=0) >= 0).all()


def test_inf_and_nan_reach_only_their_outputs(backend):
    equal(us.cumsum([1, inf, 2], exclusive=True, backend=backend), [0, 1, inf])
    equal(us.cumsum([1, inf, 2, 3], backend=backend), [1, inf, inf, inf])
    equal(us.cumsum([1, nan, 2], reset=[False, False, True], backend=backend), [1, nan, 2])
    equal(us.cummax([4, nan, 9, 2], backend=backend), [4, nan, nan, nan])


@pytest.mark.parametrize("special", [inf, nan])
def test_inf_and_nan_anywhere(compiled, special):
    for place in PLACES:
        x = embedded([special], place, 1.0)
        same(us.cumsum(x, backend=compiled), np.cumsum(x))
        same(us.cumsum(x, exclusive=True, backend=compiled)[1:], np.cumsum(x)[:-1])
        same(us.cummax(x, backend=compiled), np.maximum.accumulate(x))


def test_negative_zero_is_kept(backend):
    assert np.signbit(us.cumsum(np.full(300, -0.0), backend=backend)).all()


def test_products_are_not_sums_of_logarithms(backend):
    equal(us.cumprod([2, -3, 0, 5], backend=backend), [2, -6, 0, 0])
    equal(us.cumprod([2.0, -3, 0, 5], backend=backend), [2, -6, 0, 0])
    equal(us.cumprod([0, 1, 1e200, 1e200], backend=backend), [0, 0, 0, 0])


BIG, SMALL = 2.0**900, 2.0**-900


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("first", "later"),
    [(0, [BIG, BIG]), (SMALL, [BIG, BIG, SMALL]), (BIG, [SMALL, SMALL, BIG]), (BIG, [BIG, SMALL])],
)
def test_regrouping_a_product_adds_no_nan_inf_or_zero(compiled, dtype, first, later):
    for place in PLACES:
        x = np.append(first, embedded(later, place, 1.0)).astype(dtype)
        with np.errstate(all="ignore"):
            expected = np.cumprod(x)
        same(us.cumprod(x, backend=compiled), expected)
        columns = np.stack([x, np.ones_like(x), x], 1)
        same(us.cumprod(columns, 0, out=columns, backend=compiled)[:, 2], expected)


def test_a_reset_does_not_hide_an_overflow(compiled):
    x = np.append(0, embedded([BIG, BIG, 3, 2], 100, 1.0))
    reset = x == 3
    same(us.cumprod(x, reset=reset, backend=compiled), loop(np.multiply, x, reset=reset))


def test_a_product_underflows_as_the_loop_does(backend, rng):
    x = rng.random(3000)
    close(us.cumprod(x, backend=backend), np.cumprod(x), atol=1e-320)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((500_001,), 0), ((6, 70_001), 1), ((90_001, 3), 0), ((9001, 50), 0), ((9001, 50), 1)],
)
def test_the_same_bits_on_every_run_and_with_any_threads(compiled, rng, shape, axis):
    x = rng.normal(1, 1e-3, shape)

    def results(threads):
        us.set_num_threads(threads)
        scans = [function(x, axis, backend=compiled) for function in (us.cumsum, us.cumprod)]
        return np.stack([*scans, us.rolling_sum(x, 20, axis, backend=compiled)]).tobytes()

    first = results(1)
    assert all(results(threads) == first for threads in [2, 3, 4, 7, 16] * 4)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_rows_bits_do_not_depend_on_other_rows(compiled, rng, axis):
    x = np.ascontiguousarray(np.moveaxis(rng.normal(1, 1e-2, (5000, 3)), 0, axis))
    before = us.cumprod(x, axis, backend=compiled)
    np.moveaxis(x, axis, 0)[:, 1] = rng.choice([BIG, SMALL], 5000)
    same(
        us.cumprod(x, axis, backend=compiled).take([0, 2], 1 - axis), before.take([0, 2], 1 - axis)
    )


@pytest.mark.parametrize(
    ("shape", "axis"), [((2**31 + 2**16,), 0), ((2**27 + 2**12, 16), 1), ((2**15 + 1, 2**16), 0)]
)
def test_more_items_than_32_bits_count(shape, axis):
    x = np.ones(shape, np.int8)
    us.cumsum(x, axis, out=x)
    along, last = (
        np.moveaxis(x, axis, -1),
        np.arange(shape[axis] - 15, shape[axis] + 1).astype("i1"),
    )
    assert (along[..., -16:][-100:] == last).all()
    assert (along[..., :16][:100] == np.arange(1, 17)).all()
