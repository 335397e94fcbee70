"""Dask arrays against the same call on the whole array, and the promises across chunks."""

import os
import signal
from operator import getitem

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from support import INTERVALS, POSIX, close, equal, intervals, same

import upsweep as us
from upsweep._bench import cluster as cluster_bench

UNEVEN = (0, 7, 1, 0, 9, 2, 3, 8, 0)
LABELS = np.repeat([0, 1, 0, 2], [7, 3, 1, 19])
RESET = np.arange(30) % 8 == 0


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def computed(x):
    """Each chunk must also be what Dask was told."""
    held = x.persist()
    for (_, *index), block in held.dask.items():
        assert (block.shape, block.dtype) == (tuple(map(getitem, x.chunks, index)), x.dtype)
    return held.compute()


def named(function, *args, **options):
    name = "-".join([function.__name__, *options])
    return pytest.param(lambda x, axis: function(x, *args, axis, **options), id=name)


def clipped(x, axis, **options):
    return us.reductions(lambda level, x: np.clip(level + x, 0, 9), x, axis, **options)


def recurrence(x, axis, **options):
    return us.linear_recurrence(x / 8, x, axis, **options)


def captured(x, axis, cap=20.0):
    return us.scan(lambda a, b: np.minimum(abs(a) + abs(b), cap), abs(x), axis)


@pytest.mark.parametrize(
    "call",
    [
        named(us.cumsum, skipna=True, exclusive=True, reverse=True),
        named(us.cumsum, initial=3, include_initial=True),
        named(us.cumsum, initial=3, exclusive=True, segments=LABELS),
        named(us.cumprod, reverse=True, reset=RESET),
        named(us.logcumsumexp),
        named(us.cumargmax, reverse=True),
        named(us.cumvar, skipna=True),
        named(us.ewma, span=4),
        named(recurrence, initial=2.0),
        named(captured),
        named(clipped, initial=4.0, segments=LABELS, reverse=True),
        named(us.rolling_mean, 3),
        named(us.rolling_max, 17, min_periods=1, reset=RESET),
        named(us.rolling_var, 14, valid=True),
        named(us.rolling_sum, 31, valid=True),
        named(us.rolling_sum, 25, center=True, min_periods=2),
        named(us.rolling_sum, 22, center=True, min_periods=1, segments=LABELS),
    ],
)
def test_as_on_the_whole_array(call, rng):
    x = rng.integers(-9, 9, (30, 3)).astype(float)
    x[[7, 20], 0] = np.nan
    expected = call(x, 0)
    close(computed(call(da.from_array(x, (UNEVEN, (2, 0, 1))), 0)), expected, atol=1e-12)
    close(call(da.from_array(x.T, (3, 4)), -1).compute().T, expected, atol=1e-12)


def test_order():
    pair = intervals((2, 30), 1)
    lazy = da.from_array(pair[0], (1, UNEVEN)), da.from_array(pair[1], (2, 11))
    same(dask.compute(*us.scan(INTERVALS, lazy, 1)), us.scan(INTERVALS, pair, 1))
    for window in (1, 2, 8, 9, 13, 21, 30, 99):
        for valid in (False, True):
            rolled = us.rolling(INTERVALS, lazy, window, 1, valid=valid)
            same(dask.compute(*rolled), us.rolling(INTERVALS, pair, window, 1, valid=valid))


def test_lazy_options_matrices_and_no_axis(rng):
    x, start = rng.integers(0, 200, (30, 2, 2), np.uint8), np.array([[1, 2], [3, 4]])
    lazy, options = da.from_array(x, (UNEVEN, 1, 2)), {"segments": LABELS, "reset": RESET}
    lazily = {name: da.from_array(value, 4) for name, value in options.items()}
    actual = us.cumsum(lazy, 0, initial=da.from_array(start), reverse=True, **lazily)
    same(computed(actual), us.cumsum(x, 0, initial=start, reverse=True, **options))
    same(computed(us.scan(np.matmul, lazy, 0, item_ndim=2)), us.scan(np.matmul, x, 0, item_ndim=2))
    same(computed(us.cumsum(lazy)), np.cumsum(x))
    same(computed(us.linear_recurrence(start, lazy, 0)), us.linear_recurrence(start, x, 0))


def test_the_other_byte_order():
    x = np.arange(30, dtype=np.dtype("i4").newbyteorder())
    for call in (us.cumsum, lambda x: us.rolling_sum(x, 12, min_periods=1)):
        same(computed(call(da.from_array(x, (UNEVEN,)))), call(x))


def test_empty_chunks_where_dask_itself_fails_on_them():
    one, label = (da.from_array(np.ones(1, kind), ((0, 1, 0),)) for kind in (bool, int))
    equal(us.cumsum(label, reset=one, segments=label).compute(), [1])
    equal(us.cumsum(da.ones((0, 9), chunks=((0, 0, 0, 0), (2, 1, 6)))).compute(), [])


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3)])
def test_nothing_to_do(shape):
    x = np.ones(shape)
    for call in (
        lambda x: us.cumsum(x, 0, include_initial=True),
        lambda x: us.rolling_sum(x, 2, 0),
    ):
        same(computed(call(da.from_array(x))), call(x))


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_a_sum_never_decreases(columns, rng):
    """Each chunk starts with zero, so a prefix below the last output would show."""
    x = rng.random((40 * 700, columns)) ** 8
    x[::700] = 0
    for options in ({}, {"exclusive": True, "initial": 0.1}):
        sums = us.cumsum(da.from_array(x, (700, -1)), 0, **options).compute()
        assert (np.diff(sums, axis=0) >= 0).all()


def test_equal_items_are_flat_across_chunks(rng):
    x = np.repeat([101.37, 1.6e308, -0.1], 200)
    holed = np.where((rng.random(600) < 0.3) & (np.arange(600) % 5 > 0), np.nan, x)
    lazy, options = da.from_array(holed, ((1, 2, 97, 0, *[20] * 25),)), {"segments": x}
    for mean in (
        us.cummean(lazy, skipna=True, **options),
        us.ewma(lazy, span=12, **options),
        us.ewma(lazy, span=12, adjust=False, **options),
        us.rolling_mean(lazy, 130, min_periods=1, **options),
        us.rolling_mean(lazy, 130, min_periods=1, center=True, **options),
    ):
        same(mean.compute(), x)
    assert not us.cumvar(lazy, ddof=0, skipna=True, **options).compute().any()
    assert not us.rolling_var(lazy, 130, ddof=0, min_periods=1, **options).compute().any()
    equal(
        us.rolling_mean(da.full(600, 101.37, chunks=20), 130, valid=True).compute(), [101.37] * 471
    )


@pytest.mark.parametrize("options", [{}, {"center": True}, {"valid": True}])
def test_the_graph_of_a_long_window_grows_as_the_chunks_do(options):
    def edges(count):
        rolled = us.rolling_mean(da.ones(count * 100, chunks=100), count * 50, **options)
        return sum(map(len, rolled.dask.get_all_dependencies().values()))

    assert edges(400) < 4.2 * edges(100)


@pytest.mark.parametrize("seed", range(6))
def test_long_windows_over_chunks_of_any_sizes(seed):
    rng = np.random.default_rng(seed)
    sizes = tuple(rng.choice([0, 1, 2, 3, 5, 30], 30).tolist())
    pair, x = intervals((sum(sizes),), 0), rng.integers(0, 99, sum(sizes))
    window = int(rng.integers(8, sum(sizes)))
    for valid in (False, True):
        lazy = tuple(da.from_array(member, (sizes,)) for member in pair)
        rolled = us.rolling(INTERVALS, lazy, window, valid=valid)
        same(dask.compute(*rolled), us.rolling(INTERVALS, pair, window, valid=valid))
    options = {"min_periods": 1, "center": True, "reset": x < 2}
    rolled = us.rolling_sum(da.from_array(x, (sizes,)), window, **options)
    same(rolled.compute(), us.rolling_sum(x, window, **options))


def test_the_carry_is_wide():
    x = np.float32([2**24, *[1] * 29])
    same(us.cumsum(da.from_array(x, 1)).compute(), np.cumsum(x, dtype=float).astype("f4"))


@pytest.mark.parametrize(
    "x",
    [
        [0, 1, 1, 1e200, 1e200, 1, 2],
        [1e-300, 1, 1, 1e200, 1e200, 1e-200, 2],
        [1e300, 1, 1, 1e-200, 1e-200, 1e200, 2],
    ],
)
def test_a_product_is_regrouped_only_where_that_is_safe(x, rng):
    rows = np.array([x, rng.uniform(1, 2, 7), x])
    products = us.cumprod(da.from_array(rows, 3), 1).compute()
    close(products, np.cumprod(rows, 1), 1e-14)
    rows[[0, 2]] = 1
    same(us.cumprod(da.from_array(rows, 3), 1).compute()[1], products[1])


def test_a_recurrence_whose_gain_underflows():
    b = np.r_[1e300, np.zeros(2999), np.ones(3000)]
    levels = us.linear_recurrence(0.75, da.from_array(b, (1, 2998, 2998, 3))).compute()
    close(levels, us.linear_recurrence(0.75, b))


@pytest.mark.parametrize(("gain", "level"), [(2.0, 1.0), (1.01, 100.0)])
def test_a_growing_recurrence_is_as_in_a_loop(gain, level):
    b = da.full(3000, -1.0, chunks=90)
    equal(us.linear_recurrence(gain, b, initial=level).compute(), np.full(3000, level))


@pytest.mark.parametrize(
    ("call", "chunks_needed"),
    [
        (us.cumsum, 1),
        (us.cumprod, 1),
        (lambda x: clipped(x, 0), 1),
        (lambda x: us.rolling_sum(x, 9, center=True), 1),
        (lambda x: us.rolling_sum(x, 70_000), 2),
    ],
)
def test_only_totals_and_edges_pass_between_chunks(call, chunks_needed):
    needed = []

    def measure(key, graph, state):
        needed.append(sum(sizeof(state["cache"][source]) for source in graph[key].dependencies))

    with Callback(pretask=measure):
        call(da.from_array(np.ones(100_000), 10_000)).persist()
    assert chunks_needed <= max(needed) / 80_000 < chunks_needed + 0.1


@pytest.mark.slow
@POSIX
def test_a_cluster_short_of_memory_that_loses_a_worker(tmp_path, rng):
    limit, items, count = 512 * 2**20, 2**22, 128  # 2 GiB in all
    levels, killed = np.arange(count) % 7 / 8, tmp_path / "killed"

    def made(block_id):
        if block_id == (count // 2,) and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.full(items, levels[block_id], "f4")

    x = da.map_blocks(made, chunks=((items,) * count,), meta=np.empty(0, "f4"))
    small = da.from_array(rng.random(5000), 300)
    on_one_thread = us.cumsum(small).compute()
    forked_after_imports = {"distributed.worker.multiprocessing-method": "forkserver"}
    with (
        dask.config.set(forked_after_imports, temporary_directory=tmp_path),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        ends = us.cumsum(x).map_blocks(lambda block: block[-1:].copy(), chunks=(1,))
        result = client.compute(ends).result(timeout=200)
        same(us.cumsum(small).compute(), on_one_thread)
        index = {"by": (small * 5).astype(int), "times": da.arange(5000, chunks=700)}
        indexed = us.ewma(small, halflife=9, **index), us.rolling_sum(small, 400, **index)
        on_the_cluster = [lazy.compute() for lazy in indexed]
        raced = cluster_bench.race(client, 2**12, rounds=1)
        events = [event["action"] for _, event in client.get_events("all")]
    same(result, np.cumsum(levels * items).astype("f4"))
    for found, lazy in zip(on_the_cluster, indexed, strict=True):
        same(found, lazy.compute(scheduler="synchronous"))
    assert events.count("remove-worker") == 1
    assert raced.bytes_moved.keys() == {"upsweep", *raced.result.peers} > {"Dask", "upsweep"}


def never(block):
    raise AssertionError("a chunk was computed")


def test_it_is_lazy_at_any_size():
    huge = da.ones(2**40, chunks=2**37).map_blocks(never, meta=np.empty(0))
    x = xr.DataArray(huge, dims="time")
    for result in (us.cumsum(x, "time", segments=x), us.rolling_mean(x, 2**38, "time")):
        assert result.chunks == huge.chunks
    assert us.cumsum(huge).name == us.cumsum(huge).name != us.cumsum(huge, reverse=True).name


def test_captured_numbers_are_read_at_the_call():
    results = []
    for cap in (2, 3):
        results.append(us.scan(lambda a, b: np.minimum(a + b, cap), da.ones(4, chunks=2)))  # noqa: B023
    equal(dask.compute(*results), [[1, 2, 2, 2], [1, 2, 3, 3]])


def test_a_stream():
    totals = us.Stream(us.ops.add)
    equal(da.concatenate([totals.push(da.ones(3, chunks=2)) for _ in range(2)]), np.arange(1, 7))


ONES = da.ones(4, chunks=2)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("out does not go", lambda: us.cumsum(ONES, out=ONES)),
        ("compute_chunk_sizes", lambda: us.cumsum(ONES[ONES > 0])),
        ("not MaskedArray", lambda: us.cumsum(da.ma.masked_less(ONES, 0))),
        ("only with NumPy", lambda: us.linear_recurrence(np.ma.ones(4), ONES)),
        ("Dask was told", lambda: us.cumsum(ONES.map_blocks(np.diff, dtype=float)).compute()),
    ],
)
def test_refused(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
