"""Dask arrays by group and in time, against the same call on the whole array."""

import dask
import dask.array as da
import numpy as np
import pytest
from support import INTERVALS, close, equal, same
from test_dask import RESET, UNEVEN, clipped, computed, never, recurrence
from windows_oracle import CLOSED, ticks

import upsweep as us

BY = np.array(list("cabaabbabaababbbaabaababbdaabc"))  # "c" is only in the first and last chunks
TIMES = np.datetime64("2024-01-01", "ns") + ticks(np.random.default_rng(1), 30).astype("m8[s]")


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def case(function, *args, **options):
    return pytest.param(function, args, options, id="-".join([function.__name__, *options]))


def correlation(x, *args, **options):
    return us.rolling_corr(x, x * x, *args, **options)


@pytest.mark.parametrize(
    ("function", "args", "options"),
    [
        case(us.cumsum, by=BY, skipna=True),
        case(us.cumsum, by=BY, initial=3, exclusive=True, reverse=True),
        case(us.cumprod, by=BY, reset=RESET),
        case(us.cumargmax, by=BY, reverse=True),
        case(us.ffill, by=BY, limit=1),
        case(recurrence, by=BY, initial=2.0),
        case(clipped, by=BY, initial=4.0, reset=RESET),
        case(us.ewma, halflife="3s", times=TIMES, adjust=False),
        case(us.ewmvar, halflife="300s", times=TIMES, by=BY, min_periods=3),
        case(us.rolling_mean, 3, by=BY, min_periods=2),
        case(us.rolling_sum, 4, closed="left", reverse=True),
        case(us.rolling_sum, "9s", times=TIMES, center=True, closed="both"),
        case(us.rolling_max, "1D", times=TIMES, by=BY, reverse=True, reset=RESET),
        case(us.rolling_argmin, "1D", times=TIMES, by=BY),
        case(us.rolling_argmin, 12, min_periods=1),
        case(correlation, "20s", times=TIMES, by=BY),
    ],
)
def test_as_on_the_whole_array(rng, function, args, options):
    x = rng.integers(-9, 9, (30, 3)).astype(float)
    x[[7, 8, 20], 0] = np.nan
    expected = function(x, *args, 0, **options)
    found = function(da.from_array(x, (UNEVEN, (2, 0, 1))), *args, 0, **options)
    close(computed(found), expected, atol=1e-12)
    lazily = {k: da.from_array(v, ((11, 0, 19),)) for k, v in options.items() if np.ndim(v)}
    found = function(da.from_array(x.T, (3, 4)), *args, -1, **options | lazily)
    close(found.compute().T, expected, atol=1e-12)


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("reverse", [False, True])
def test_order(closed, reverse):
    step, starts = -1 if reverse else 1, np.empty(30, "i4")
    starts[::step][np.argsort(BY[::step], kind="stable")] = np.arange(30)
    pair, options = (starts, starts + 1), {"by": BY, "reverse": reverse}
    lazy = da.from_array(starts, (UNEVEN,)), da.from_array(starts + 1, 2)
    same(dask.compute(*us.scan(INTERVALS, lazy, **options)), us.scan(INTERVALS, pair, **options))
    for window, times in ((2, None), ("1s", TIMES), ("15s", TIMES)):
        options |= {"times": times, "closed": closed}
        found = dask.compute(*us.rolling(INTERVALS, lazy, window, **options))
        same(found, us.rolling(INTERVALS, pair, window, **options))


def test_labels_of_any_type_and_only_the_index_lazy():
    x = np.arange(30)
    holed = np.where(BY == "a", np.nan, x % 2)
    for keys in ((holed,), (BY.astype(object),), (x % 3 * 2**61, BY), (TIMES.astype("M8[m]"),)):
        lazy = tuple(da.from_array(key, 7) for key in keys)
        for found in (us.cumsum(da.from_array(x, 4), by=lazy), us.cumsum(x, by=lazy)):
            same(computed(found), us.cumsum(x, by=keys))


def test_it_is_lazy_at_any_size():
    huge = da.ones(2**40, chunks=2**37).map_blocks(never, meta=np.empty(0))
    by, times = huge.astype("i8"), huge.astype("M8[ns]")
    for result in (
        us.cumsum(huge, by=by),
        us.rolling_std(huge, "5min", times=times, by=(by, huge)),
        us.ewma(huge, halflife="5min", times=times),
    ):
        assert result.chunks == huge.chunks


def test_calls_that_differ_only_in_their_index_are_not_confused():
    x = da.ones(4, chunks=3)
    results = [us.cumsum(x, by=by) for by in ([0, 0, 1, 1], [0, 1, 0, 1])]
    results += [us.rolling_sum(x, span, times=[0, 1, 2, t]) for span, t in ((2, 3), (2, 9), (3, 9))]
    expected = [[1, 2, 1, 2], [1, 1, 2, 2], [1, 2, 2, 2], [1, 2, 2, 1], [1, 2, 3, 1]]
    equal(dask.compute(*results), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_monotone_and_flat_across_chunks(rng, dtype):
    x, by = (rng.random(6000) * (rng.random(6000) < 0.3)).astype(dtype), rng.integers(40, size=6000)
    found = us.cumsum(da.from_array(x, 400), by=by).compute()
    assert all((np.diff(found[by == label]) >= 0).all() for label in range(40))
    flat, index = (100 + rng.random(40)).astype(dtype)[by], {"by": by, "times": np.arange(6000)}
    lazy = da.from_array(flat, 400)
    for mean in (us.ewma(lazy, halflife=99, **index), us.rolling_mean(lazy, 999, **index)):
        same(mean.compute(), flat)


@pytest.mark.parametrize("name", ["window", "halflife"])
def test_times_that_decrease_from_one_chunk_to_a_later_one(name):
    function = {"window": us.rolling_sum, "halflife": us.ewma}[name]
    x, times, by = da.ones(6, chunks=2), np.array([5, 0, 1, 2, 3, 4]), [0, 1, 1, 1, 1, 0]
    with pytest.raises(ValueError, match="times decreases at position 5"):
        function(x, times=times, by=by, **{name: 1})
    lazy = function(x, times=da.from_array(times, 3), by=by, **{name: 1})
    with pytest.raises(ValueError, match="times decreases at position 5"):
        lazy.compute()


def test_the_position_of_one_item_after_an_empty_chunk():
    x = da.from_array(np.ones(1), ((0, 1),))
    assert us.rolling_argmax(x, 2, min_periods=1).compute().tolist() == [0]
