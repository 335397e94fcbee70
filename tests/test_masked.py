"""Missing items, against the same scan of only the items that are present."""

import numpy as np
import pytest
from support import INTERVALS, close, equal, same

import upsweep as us

BIG = 2**60  # past what float64 holds exactly


def holed(values, dtype=None):
    missing = [value is None for value in values]
    return np.ma.array([99 if value is None else value for value in values], dtype, mask=missing)


def of_the_present(function, x, labels, **options):
    result = np.ma.masked_all(x.shape, x.dtype)
    for row, written in zip(x, result, strict=True):
        segments = None if labels is None else labels[~row.mask]
        written[~row.mask] = function(row.compressed(), segments=segments, **options)
    return result


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (us.cumsum, {"exclusive": True}),
        (us.cumprod, {"reverse": True}),
        (us.cumvar, {"ddof": 0}),
        (
            lambda x, **options: us.reductions(lambda s, x: s / 2 - x, x, **options),
            {"initial": 3.0},
        ),
    ],
)
@pytest.mark.parametrize("segmented", [False, True])
def test_missing_items_are_skipped_and_stay_missing(function, options, segmented, rng):
    shape = (3, 1500)
    mask = rng.random(shape) < np.array([[0.1], [0.995], [1]])
    x = np.ma.array(np.where(mask, np.nan, rng.uniform(0.9, 1.1, shape)), mask=mask)
    labels = np.cumsum(rng.random(1500) < 0.02) if segmented else None
    expected = of_the_present(function, x, labels, **options)
    for actual in (
        function(x, axis=1, segments=labels, **options),
        function(x.T, axis=0, segments=labels, **options).T,
    ):
        equal(actual.mask, mask)
        close(actual.compressed(), expected.compressed(), 1e-9)
    assert not np.shares_memory(actual.mask, x.mask)


def test_order_holds_around_gaps(rng):
    present = rng.random(5000) < 0.3
    ends = np.ma.array(np.cumsum(present), mask=~present)
    starts, stops = us.scan(INTERVALS, (ends - 1, ends.data))
    assert (starts.tolist(), stops.tolist()) == ((ends * 0).tolist(), ends.tolist())


X = holed([None, BIG, None, 1, 2])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: us.cumsum(X), [None, BIG, None, BIG + 1, BIG + 3]),
        (lambda: us.cumsum(X, skipna=True), [0, BIG, BIG, BIG + 1, BIG + 3]),
        (lambda: us.cumsum(X, skipna=False, reverse=True), [None, None, None, 3, 2]),
        (lambda: us.cumsum(X[2:], initial=5, include_initial=True), [5, None, 6, 8]),
        (lambda: us.cumsum(X[:2], reverse=True, include_initial=True), [None, BIG, 0]),
        (lambda: us.cumsum(X, reset=np.arange(5) == 2, initial=1), [None, BIG + 1, None, 1, 3]),
        (lambda: us.cumsum(X[1:].reshape(2, 2)), [BIG, None, BIG + 1, BIG + 3]),
        (lambda: us.cumsum(X[1:].reshape(2, 2), skipna=False), [BIG, None, None, None]),
        (lambda: us.cumprod(X[2:], skipna=True), [1, 1, 2]),
        (lambda: us.cummin(X, skipna=True), [None, BIG, BIG, 1, 1]),
        (
            lambda: us.cummin(X, skipna=True, exclusive=True, reset=np.arange(5) == 3),
            [None, None, BIG, None, 1],
        ),
        (lambda: us.rolling_sum(X, 1), [None, BIG, None, 1, 2]),
        (lambda: us.cumargmin(X), [None, 1, None, 3, 3]),
        (lambda: us.cumargmin(X, skipna=True), [-1, 1, 1, 3, 3]),
        (lambda: us.ffill(X), [None, BIG, BIG, 1, 2]),
        (lambda: us.linear_recurrence(holed([2, None, 2]), 1), [1, None, 3]),
        (lambda: us.scan(lambda a, b: a | b, X[2:]), [None, 1, 3]),
        (lambda: us.scan(lambda a, b: a & b, X[2:], identity=7, skipna=True), [7, 1, 0]),
        (lambda: us.rolling(np.add, X, 2), [None, BIG, BIG, 1, 3]),
        (lambda: us.rolling_sum(X, 3, min_periods=1), [None, BIG, BIG, BIG + 1, 3]),
        (lambda: us.rolling_min(X, 2, valid=True), [None, None, None, 1]),
        (lambda: us.rolling_mean(X, 2), [None, None, None, None, 1.5]),
        (lambda: us.ewma(holed([None, 4, None]), alpha=0.5), [None, 4, 4]),
        (lambda: us.cumsum(holed([1] * 4), segments=holed([99, None, None, 1])), [1, 1, 2, 1]),
    ],
)
def test_small_cases(call, expected):
    assert call().tolist() == expected


def test_as_numpy_gives_it(rng):
    x = np.ma.array(rng.integers(0, 255, (4, 5), np.uint8), mask=rng.random((4, 5)) < 0.3)
    for axis in (None, 0, 1):
        actual, expected = us.cumsum(x, axis), x.cumsum(axis)
        assert (actual.tolist(), actual.dtype) == (expected.tolist(), expected.dtype)


def test_nan_is_a_value():
    equal(us.cumsum(holed([1, None, np.nan, 2])).filled(-1), [1, -1, np.nan, np.nan])


def test_an_item_with_any_gap_is_missing():
    doubling = np.ma.array(np.tile(2 * np.eye(2, dtype=int), (3, 1, 1)))
    doubling[1, 0, 1] = np.ma.masked
    result = us.scan(np.matmul, doubling, 0, item_ndim=2)
    assert result[:, 1].tolist() == [[0, 2], [None, None], [0, 4]]


def test_out():
    x, plain = holed([1, None, 2], float), np.empty(3)
    assert us.cumsum(x, out=plain) is plain
    same(plain, np.array([1, np.nan, 3]))
    assert us.cumsum(x, out=x) is x
    assert x.tolist() == [1, None, 3]
    assert us.cumsum(np.ones(3), out=x).tolist() == [1, 2, 3]


def test_a_stream_carries_past_gaps():
    peaks = us.Stream(lambda a, b: np.maximum(a, b))
    pushes = [([None], None), ([5, None], None), ([2, None], [False, True]), ([1], None)]
    results = [peaks.push(holed(chunk), reset=reset).tolist() for chunk, reset in pushes]
    assert results == [[None], [5, None], [5, None], [1]]
    totals = us.Stream(us.ops.add, 0, skipna=True)
    assert totals.push(holed([None, 1]).reshape(1, 2)).tolist() == [[0, 1]]
    assert totals.push(holed([2, None]).reshape(1, 2)).tolist() == [[2, 1]]
    with pytest.raises(ValueError, match="identity="):
        us.Stream(lambda a, b: a + b, 0).push(holed([None, 1]).reshape(1, 2))
    with pytest.raises(ValueError, match="cannot carry"):
        us.Stream(us.ops.add, skipna=False).push(X)


@pytest.mark.parametrize(("skipna", "expected"), [(None, [None, 0, 5]), (True, [0, 0, 5])])
def test_an_exclusive_stream_keeps_a_value_that_it_has_not_shown(skipna, expected):
    totals = us.Stream(us.ops.add, exclusive=True, skipna=skipna)
    assert totals.push(holed([None, 5])).tolist() + totals.push(holed([1])).tolist() == expected
