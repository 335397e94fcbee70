"""The law of `by`: `f(x, by=k)[k == g]` is `f(x[k == g])`. And the promises within groups."""

import itertools

import numpy as np
import pytest
from support import INTERVALS, POISON, close, equal, same, tolerance
from windows_oracle import runs, ticks

import upsweep as us

nan, inf = np.nan, np.inf


def clipped(x, axis, **options):
    return us.reductions(lambda level, x: np.clip(level + x, 0, 5), x, axis, **options)


def recurrence(x, axis, **options):
    return us.linear_recurrence(x / 8, x, axis, **options)


def windowed(function, window=4):
    return lambda x, axis, **options: function(x, window, axis, **options)


def paired(function):
    return lambda x, axis, **options: function(x, x * x, 5, axis, **options)


def hypot(x, axis, **options):
    return us.scan(lambda a, b: np.hypot(a, b), abs(x), axis, identity=0, **options)


SEEDED = [{"initial": 2.0}, {"exclusive": True, "reverse": True, "initial": 2.0}, {"skipna": True}]
RUNNING = [{}, {"reverse": True, "skipna": True}]
WEIGHTED = [{"span": 4}, {"halflife": 3, "times": True, "adjust": False}]
WINDOWED = [
    {"min_periods": 2},
    {"times": True, "center": True},
    {"closed": "both", "reverse": True},
]
FUNCTIONS = {
    "cumsum": (us.cumsum, [{}, {"exclusive": True}, *SEEDED]),
    **{f.__name__: (f, SEEDED) for f in (us.cumprod, us.cummax, us.cummin, us.logcumsumexp)},
    "scan": (hypot, SEEDED),
    **{
        f.__name__: (f, RUNNING)
        for f in (us.cumargmax, us.cumargmin, us.cummean, us.cumvar, us.cumstd)
    },
    "reductions": (clipped, [{"initial": 2.0}, {"reverse": True}]),
    "linear_recurrence": (recurrence, [{"initial": 2.0}, {"reverse": True}]),
    "ffill": (us.ffill, [{"limit": 1}, {"reverse": True}]),
    **{f.__name__: (f, WEIGHTED) for f in (us.ewma, us.ewmvar, us.ewmstd)},
    **{
        f"rolling_{name}": (windowed(getattr(us, f"rolling_{name}")), WINDOWED)
        for name in ("sum", "mean", "min", "max", "var", "std", "argmax", "argmin")
    },
    **{f.__name__: (paired(f), WINDOWED) for f in (us.rolling_cov, us.rolling_corr)},
    "rolling": (
        windowed(lambda *given, **options: us.rolling(np.maximum, *given, **options)),
        [{"min_periods": 2}, {"times": True, "reverse": True}],
    ),
}


def items(rng, shape, real=float):
    return np.where(rng.random(shape) < 0.04, nan, rng.normal(size=shape)).astype(real)


def require_the_law(name, x, axis, by, backend="cpu", error=1e-11, **options):
    """Each group is scanned alone on the reference, which other tests hold to plain loops."""
    function, length = FUNCTIONS[name][0], len(by)
    if options.get("times"):
        options["times"] = ticks(np.random.default_rng(length), length)
    found = function(x, axis, by=by, backend=backend, **options)
    for rows in map(np.array, runs(length, by)):
        own = {key: options[key][rows] for key in ("times", "reset") if key in options}
        expected = function(x.take(rows, axis), axis, backend="reference", **options | own)
        if "arg" in name:
            expected = np.where(expected < 0, -1, rows[expected])
        close(found.take(rows, axis), expected, error, error)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_law_for_every_function(rng, name):
    for i, options in enumerate(FUNCTIONS[name][1]):
        resets = {"reset": rng.random(70) < 0.1} if i == 1 else {}
        require_the_law(name, items(rng, 70), 0, rng.integers(-2, 3, 70), **options, **resets)


@pytest.mark.parametrize(
    ("name", "choice"),
    [("cumsum", 3), ("cumargmax", 1), ("reductions", 0), ("linear_recurrence", 0), ("ffill", 0)],
)
def test_the_law_on_every_back_end(backend, real, rng, name, choice):
    options = FUNCTIONS[name][1][choice] | {"reset": rng.random(150) < 0.05}
    x, by = items(rng, 150, real), rng.integers(6, size=150)
    require_the_law(name, x, 0, by, backend, tolerance(real, 1e-12, 2e-6), **options)


@pytest.mark.parametrize("rows", [1, 3, 8, 19])
@pytest.mark.parametrize("name", ["cumsum", "cumargmin", "ewmvar", "rolling_sum"])
def test_the_law_in_batches(rng, name, rows):
    options, by = FUNCTIONS[name][1][1], rng.integers(4, size=45)
    for shape, axis in (((45, rows), 0), ((rows, 45), 1), ((2, 45, rows), -2)):
        require_the_law(name, items(rng, shape), axis, by, **options)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("name", ["cumsum", "cumvar", "reductions", "ewma", "rolling_argmax"])
def test_one_group_and_as_many_as_rows(rng, name, count):
    for options in FUNCTIONS[name][1][:2]:
        require_the_law(name, items(rng, 40), 0, rng.permutation(40) % count, **options)


def test_every_group_of_every_row_starts_from_its_initial(backend):
    found = us.cumsum(np.ones((2, 4), "i4"), 1, initial=[10, 20], by=[7, 3, 7, 3], backend=backend)
    equal(found, [[11, 11, 12, 12], [21, 21, 22, 22]])


def test_a_reset_for_each_item(rng):
    x, by, reset = items(rng, (50, 3)), rng.integers(3, size=50), rng.random((50, 3)) < 0.15
    for name in ("cumsum", "rolling_max"):
        for options in FUNCTIONS[name][1]:
            require_the_law(name, x, 0, by, reset=reset, **options)


def test_positions_are_on_the_whole_axis(backend):
    x, by = np.float32([5, 1, 5, 2, nan, 0]), list("ababab")
    equal(us.cumargmax(x, by=by, skipna=True, backend=backend), [0, 1, 2, 3, 2, 3])


def test_matrices_are_multiplied_in_order(rng):
    x, by = rng.integers(-2, 3, (30, 2, 2)), rng.integers(3, size=30)
    expected = x.copy()
    for rows in runs(30, by):
        for before, row in itertools.pairwise(rows):
            expected[row] = expected[before] @ x[row]
    same(us.scan(np.matmul, x, 0, item_ndim=2, by=by), expected)


def test_no_rows(backend):
    empty, none = np.empty((0, 2), "f4"), np.empty(0, int)
    same(us.cumsum(empty, 0, by=none, backend=backend), empty)
    same(us.rolling_mean(empty, 3, 0, by=[], times=none, backend=backend), empty)


def test_out_may_be_the_input(backend):
    x = np.ones((2, 4), "i4")
    assert us.cumsum(x, 1, by=[7, 3, 7, 3], out=x, backend=backend) is x
    equal(x, [[1, 1, 2, 2]] * 2)


def check_intervals(rng, length, count, backend):
    by = rng.integers(count, size=length)
    order, starts, sizes = np.argsort(by, kind="stable"), np.empty(length, "i4"), np.bincount(by)
    starts[order] = np.arange(length)
    stop = np.int32(sizes.cumsum()[by])
    first, pair = np.int32(stop - sizes[by]), (starts, starts + 1)
    same(us.scan(INTERVALS, pair, by=by, backend=backend), (first, starts + 1))
    earlier = np.where(starts == first, np.int32(POISON), (first, starts))
    same(us.scan(INTERVALS, pair, by=by, exclusive=True, backend=backend), earlier)
    same(us.scan(INTERVALS, pair[::-1], by=by, reverse=True, backend=backend), (stop, starts))


def test_intervals(backend, rng):
    for length, count in ((1, 1), (9, 2), (300, 1), (300, 7), (300, 3000), (2100, 3)):
        check_intervals(rng, length, count, backend)


@pytest.mark.parametrize("count", [1, 10, 100_000])
def test_intervals_across_threads(fast, rng, count):
    check_intervals(rng, 200_003, count, fast)


def test_a_spike_stays_in_its_group_and_out_of_earlier_outputs(backend, real):
    x, by = real([1, inf, 1e18, 2, 1, nan, 3, 1, 1]), [0, 1, 2] * 3
    equal(us.cumsum(x, by=by, backend=backend), real([1, inf, 1e18, 3, inf, nan, 6, inf, nan]))
    found = us.cumsum(x, by=by, exclusive=True, backend=backend)
    equal(found, real([0, 0, 0, 1, inf, 1e18, 3, inf, nan]))


def test_sums_are_monotone_and_accurate(fast, rng):
    x, by = np.float32(rng.random(400_000) ** 8), rng.integers(3, size=400_000)
    found = us.cumsum(x, by=by, backend=fast)
    for label in range(3):
        assert (np.diff(found[by == label]) >= 0).all()
        exact = np.cumsum(x[by == label], dtype=float)
        close(found[by == label], exact, 2e-6 if fast in ("webgpu", "webgl") else 2**-23)


def test_means_are_flat(backend, real, rng):
    by = rng.integers(4, size=600)
    x = real([101.37, -0.1, np.finfo(real).max, 7e22])[by]
    same(us.cummean(x, by=by, backend=backend), x)
    same(us.ewma(x, span=12, by=by, backend=backend), x)


@pytest.mark.parametrize("count", [5, 50_000])
@pytest.mark.parametrize(
    "name", ["cumsum", "linear_recurrence", "ewmvar", "rolling_sum", "rolling_corr"]
)
def test_the_same_bits_with_any_number_of_threads(rng, name, count):
    (function, choices), x = FUNCTIONS[name], rng.normal(size=200_003)
    by, times, results = rng.integers(count, size=len(x)), ticks(rng, len(x)), []
    for threads in (1, 2, 3, 7):
        us.set_num_threads(threads)
        options = choices[1] | ({"times": times // 50} if "times" in choices[1] else {})
        results.append(function(x, 0, by=by, **options).tobytes())
    assert len(set(results)) == 1
