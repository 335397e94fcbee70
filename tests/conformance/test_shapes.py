"""Every schedule, at every edge that it has."""

import numpy as np
import pytest
from support import (
    GPUS,
    INTERVALS,
    LENGTHS,
    POISON,
    Fenced,
    doubles,
    equal,
    intervals,
    same,
    total_dtype,
)

import upsweep as us

SMALL = [
    *[((n, 37), 1) for n in (1, 7, 8, 9, 33)],
    *[((19, n), 1) for n in (1, 2, 3, 4, 5, 8, 130, 399, 400)],
    *[((n, width), 0) for n in (1, 9, 127, 300) for width in (2, 3, 7, 8, 15, 16, 33, 70)],
    ((3, 200, 5), 1),
    ((2, 3, 20, 17), 2),
    ((5, 2, 9), 2),
]
LARGE = [
    ((200_003,), 0),
    ((2, 150_001), 1),
    ((3, 70_001), 1),
    ((50, 5003), 1),
    ((40_001, 7), 1),
    ((70_001, 3), 0),
    ((2, 30_011, 5), 1),
    ((9001, 40), 0),
    ((1001, 301), 0),
    ((40, 9001), 0),
    ((7, 301, 130), 1),
]
# Outputs this large bypass the cache.
STREAMED = [
    ((2_200_003,), 0),
    ((41, 54_001), 1),
    ((250_001, 9), 1),
    ((750_001, 3), 0),
    ((2201, 1003), 0),
]


def check_intervals(shape, axis, backend, reverse=False, exclusive=False, shift=0):
    starts, ends = intervals(shape, axis)
    expected = [np.broadcast_to(starts.take([0], axis), shape).copy(), ends.copy()]
    if exclusive:
        expected[1] = starts.copy()
        for part in expected:
            np.moveaxis(part, axis, 0)[0] = POISON
    if reverse:
        starts, ends, *expected = (np.flip(x, axis) for x in (starts, ends, *expected))
    inputs = [Fenced(x, shift) for x in (starts, ends)]
    outs = [Fenced(np.zeros_like(x, order="C"), 3 * shift) for x in expected]
    xs, out = (tuple(each.array for each in fenced) for fenced in (inputs, outs))
    options = {"reverse": reverse, "exclusive": exclusive, "backend": backend}
    us.scan(INTERVALS, xs, axis, out=out, **options)
    assert all(map(np.array_equal, out, expected)), shape
    us.scan(INTERVALS, xs, axis, out=xs, **options)
    assert all(map(np.array_equal, xs, expected)), shape
    assert all(each.intact() for each in inputs + outs), shape


DIRECTIONS = pytest.mark.parametrize(
    ("reverse", "exclusive"), [(False, False), (True, False), (False, True), (True, True)]
)


@DIRECTIONS
def test_intervals_at_every_length(backend, reverse, exclusive):
    for length in LENGTHS if backend != "reference" else LENGTHS[:45]:
        check_intervals((length,), 0, backend, reverse, exclusive, shift=length % 64)


@DIRECTIONS
def test_intervals_in_small_batches(backend, reverse, exclusive):
    for shift, (shape, axis) in enumerate(SMALL):
        check_intervals(shape, axis, backend, reverse, exclusive, shift)


@DIRECTIONS
@pytest.mark.slow
def test_intervals_across_threads(compiled, reverse, exclusive):
    for shift, (shape, axis) in enumerate(LARGE):
        check_intervals(shape, axis, compiled, reverse, exclusive, shift)


@DIRECTIONS
def test_intervals_past_the_cpus_cache(reverse, exclusive):
    for shift, (shape, axis) in enumerate(STREAMED, len(LARGE)):
        check_intervals(shape, axis, "cpu", reverse, exclusive, shift)


@pytest.mark.parametrize("reverse", [False, True])
def test_complex_items_past_the_cpus_cache(rng, reverse):
    for shift, (shape, axis) in enumerate(STREAMED):
        x = rng.integers(-9, 10, (*shape, 2), "i1").astype("f4").view("c8")[..., 0]
        out, flip = Fenced(np.zeros_like(x), shift), (axis,) * reverse
        us.cumsum(x, axis, reverse=reverse, out=out.array)
        assert np.array_equal(out.array, np.flip(np.flip(x, flip).cumsum(axis), flip)), shape
        assert out.intact()


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", doubles("f8")])
@pytest.mark.parametrize("reverse", [False, True])
def test_every_item_size_at_every_misalignment(compiled, rng, dtype, reverse):
    order = slice(None, None, -1 if reverse else 1)
    cases = (
        [((length,), 0) for length in LENGTHS] + SMALL + LARGE[: 1 if compiled in GPUS else None]
    )
    for shift, (shape, axis) in enumerate(cases):
        x = rng.integers(-9, 10, shape).astype(dtype)
        source, out = Fenced(x, shift), Fenced(np.zeros_like(x), 64 - shift)
        us.cumsum(source.array, axis, reverse=reverse, out=out.array, backend=compiled)
        flip = (slice(None),) * axis + (order,)
        same(out.array, np.cumsum(x[flip], axis, dtype=dtype)[flip])
        assert out.intact()


VIEWS = {
    "sliced": lambda x: x[1::2, 3::3],
    "negative strides": lambda x: x[::-1, ::-1],
    "transposed": lambda x: x.T,
    "broadcast rows": lambda x: np.broadcast_to(x[0], x.shape),
    "broadcast columns": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "a few columns": lambda x: x[:, 2:5],
    "overlapping": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 200),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "field of a record": lambda x: np.rec.fromarrays([x.astype("i1"), x])["f1"],
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_scanned_as_their_copies(backend, real, rng, view):
    x = VIEWS[view](rng.integers(-9, 10, (290, 610)).astype(real))
    x.flags.writeable = False
    for axis in (0, 1, None):
        if axis is not None or backend != "reference":
            same(us.cumsum(x, axis, backend=backend), np.cumsum(x, axis))


def test_rank_six_on_every_axis(backend, rng):
    x = rng.integers(-9, 10, (2, 3, 9, 2, 5, 4))
    for view in (x, x.transpose(3, 0, 5, 1, 4, 2), x[:, ::2, 1:, :, ::-2]):
        for axis in range(-6, 6):
            same(us.cumsum(view, axis, backend=backend), np.cumsum(view, axis))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3), (), (1,), (1, 1)])
def test_nothing_to_do(backend, real, shape):
    x, total = np.ones(shape, np.int8), total_dtype(np.int8, real)
    for axis in (None, *range(len(shape))):
        same(us.cumsum(x, axis, backend=backend), np.cumsum(x, axis, total))
        same(us.cumprod(x, axis, backend=backend), np.cumprod(x, axis, total))
    for axis in range(len(shape)):
        expected = np.cumulative_prod(x, axis=axis, dtype=total, include_initial=True)
        same(us.cumprod(x, axis, include_initial=True, backend=backend), expected)


def test_lists_and_memory_maps(backend, tmp_path):
    same(us.cumsum([[1, 2], [3, 4]], backend=backend), np.array([1, 3, 6, 10]))
    mapped = np.memmap(tmp_path / "items", np.float32, "w+", shape=300)
    mapped[:] = 1
    assert us.cumsum(mapped, out=mapped, backend=backend) is mapped
    equal(mapped, np.arange(1, 301))


def test_a_kernel_is_not_stale_at_another_length(backend, real):
    for length in (300, 500, 300, 7):
        equal(
            us.cumsum(np.ones(length, real), reverse=True, backend=backend),
            np.arange(length, 0, -1),
        )


def test_ranks_above_32(backend):
    x = np.arange(4).reshape(2, 2, *[1] * 40).T
    same(us.cumsum(x, backend=backend), np.array([0, 2, 3, 6]))
    equal(us.linear_recurrence(1, x, -1, backend=backend).ravel(), [0, 2, 1, 4])


# Long rows, short ones, wide columns and narrow ones.
BUNDLED = [((301,), 0), ((19, 37), 1), ((9, 17), 0), ((301, 3), 0)]


@pytest.mark.not_on(*GPUS)
@pytest.mark.parametrize(("scalars", "dtype", "step"), [(2, "i8", -1), (3, "i4", 1), (4, "u1", -1)])
def test_items_whose_scalars_lie_side_by_side(compiled, rng, scalars, dtype, step):
    for shape, axis in BUNDLED:
        x = rng.integers(100, size=(*shape, scalars)).astype(dtype)
        expected = x.cumsum(axis, dtype)
        view = (slice(None, None, step),) * len(shape)
        fenced = Fenced(x[view].copy())
        items = fenced.array[view]
        us.scan(lambda p, q: p + q, items, axis, item_ndim=1, out=items, backend=compiled)
        same(items, expected)
        assert fenced.intact()


@pytest.mark.not_on(*GPUS)
@pytest.mark.parametrize(("width", "window", "step"), [(1, 3, -1), (1, 11, 1), (9, 11, -1)])
def test_windows_of_complex_numbers(compiled, rng, width, window, step):
    x = rng.integers(100, size=(301, 2 * width)).astype("f4").view("c8")[::step, ::step]
    expected = np.lib.stride_tricks.sliding_window_view(x, window, 0).sum(-1)
    same(us.rolling_sum(x, window, 0, valid=True, backend=compiled), expected)


@pytest.mark.parametrize("axis", [0, 31, -1])
def test_numpys_highest_rank(backend, axis):
    x, shape = np.int32([1, 2, 4]), [1] * 64
    shape[axis] = 3

    def add(a, b):
        return a + b

    for call in (
        lambda x, axis: us.scan(add, x, axis, backend=backend),
        lambda x, axis: us.rolling(add, x, 2, axis, backend=backend),
        lambda x, axis: us.cumsum(x, axis, initial=1, segments=[0, 0, 1], backend=backend),
        lambda x, axis: us.rolling_max(x, 3, axis, center=True, reset=x > 3, backend=backend),
        lambda x, axis: us.Stream(add, axis, backend=backend).push(x),
    ):
        same(call(x.reshape(shape), axis), call(x, 0).reshape(shape))
