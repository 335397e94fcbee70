"""Bad input is refused with the cause named, and before anything is written."""

import math
from datetime import timedelta

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy import sparse, special
from support import equal, same

import upsweep as us
from upsweep._core.probe import Probe

X, GRID = np.arange(1.0, 7), np.ones((2, 3))
AxisError = np.exceptions.AxisError
HOLED = np.ma.array(X, mask=X == 2)
READ_ONLY = np.broadcast_to(0.0, 6)
NANOSECONDS, NULLS = np.timedelta64(3, "ns"), pa.array([2**60 + 1, None, 3])


def add(a, b):
    return a + b


REFUSED = [
    (AxisError, "axis 1", lambda out: us.cumsum(X, 1, out=out)),
    (AxisError, "axis -3", lambda out: us.cumsum(GRID, -3)),
    (
        AxisError,
        "within the item",
        lambda out: us.scan(np.matmul, np.ones((3, 2, 2)), 1, item_ndim=2),
    ),
    (TypeError, "axis must be an integer", lambda out: us.cumsum(X, 0.0, out=out)),
    (ValueError, "axis=", lambda out: us.cummax(GRID)),
    (ValueError, "axis=", lambda out: us.scan(np.add, GRID)),
    (TypeError, "x has dtype <U1", lambda out: us.cumsum(["a", "b"])),
    (TypeError, "x has dtype object", lambda out: us.cumsum([None, 1])),
    (TypeError, "complex128.*max takes only", lambda out: us.cummax(X + 1j)),
    (TypeError, "datetime64.*add takes only", lambda out: us.cumsum(X.astype("M8[s]"))),
    (TypeError, "bitwise_xor takes only", lambda out: us.scan(np.bitwise_xor, X, out=out)),
    (ValueError, "reset has missing", lambda out: us.cumsum(X, reset=HOLED > 2, out=out)),
    (TypeError, "cannot hold missing", lambda out: us.cumsum(HOLED, out=out.view(int))),
    (TypeError, "dtype has dtype", lambda out: us.cumsum(X, dtype=str, out=out)),
    (TypeError, "out is float64", lambda out: us.cumsum(X + 1j, out=out)),
    (ValueError, r"out has shape \(6,\)", lambda out: us.cumsum(X[1:], out=out)),
    (ValueError, "out is read-only", lambda out: us.cumsum(X, out=READ_ONLY)),
    (TypeError, "out must be", lambda out: us.cumsum(X, out=[0] * 6)),
    (
        ValueError,
        "out overlaps itself",
        lambda out: us.cumsum(X, out=np.ndarray(6, float, out, 0, 0)),
    ),
    (ValueError, "overlap each other", lambda out: us.scan(us.ops.affine, (X, X), out=(out, out))),
    (TypeError, "exclusive must be", lambda out: us.cumsum(X, exclusive="no", out=out)),
    (
        ValueError,
        "include_initial does not go",
        lambda out: us.cumsum(X, include_initial=True, exclusive=True),
    ),
    (ValueError, "initial holds 0.5", lambda out: us.cumsum([1, 2], initial=0.5)),
    (ValueError, "initial has shape", lambda out: us.cumsum(X, initial=[1, 2], out=out)),
    (
        ValueError,
        "initial must be a tuple of 2",
        lambda out: us.scan(us.ops.affine, (X, X), initial=1),
    ),
    (ValueError, "reset has shape", lambda out: us.cumsum(X, reset=[True, False], out=out)),
    (TypeError, "reset must hold booleans", lambda out: us.cumsum(X, reset=X, out=out)),
    (ValueError, "segments has shape", lambda out: us.cumsum(X, segments=[1, 2], out=out)),
    (ValueError, "backend must be one of", lambda out: us.cumsum(X, backend="gpu", out=out)),
    (TypeError, "op must be", lambda out: us.scan("add", X, out=out)),
    (ValueError, "identity=", lambda out: us.scan(add, X, exclusive=True, out=out)),
    (ValueError, "broadcast together", lambda out: us.scan(us.ops.affine, (X, X[1:]))),
    (
        ValueError,
        "1 to 16384 scalars, but xs",
        lambda out: us.scan(np.matmul, np.ones((2, 129, 129)), 0, item_ndim=2),
    ),
    (TypeError, "np.where", lambda out: us.scan(lambda a, b: a if a > b else b, X, out=out)),
    (TypeError, "np.maximum", lambda out: us.scan(max, X, out=out)),
    (TypeError, "np.exp", lambda out: us.scan(lambda a, b: math.exp(a), X, out=out)),
    (TypeError, "belongs in xs", lambda out: us.scan(lambda a, b: a + b * X, X, out=out)),
    (TypeError, "belongs in xs", lambda out: us.scan(lambda a, b: X[a], [1, 2])),
    (TypeError, "must return a state", lambda out: us.scan(lambda a, b: (a, b), X, out=out)),
    (TypeError, "returned None", lambda out: us.scan(lambda a, b: None, X, out=out)),
    (
        ValueError,
        r"a = .*, b = .* and c = .*reductions",
        lambda out: us.scan(np.subtract, X, out=out),
    ),
    (ValueError, "not associative", lambda out: us.scan(lambda a, b: (a + b) / 2, X, out=out)),
    (ValueError, "not associative", lambda out: us.rolling(np.subtract, X, 2)),
    (ValueError, "window must be at least 1", lambda out: us.rolling_sum(X, 0, out=out)),
    (TypeError, "window must be an integer", lambda out: us.rolling_sum(X, 2.5, out=out)),
    (ValueError, "min_periods is 3", lambda out: us.rolling_sum(X, 2, min_periods=3, out=out)),
    (
        ValueError,
        "valid=True does not go",
        lambda out: us.rolling_sum(X, 1, valid=True, reset=X > 2, out=out),
    ),
    (ValueError, "out has shape", lambda out: us.rolling_sum(X, 2, valid=True, out=out)),
    (TypeError, "gives floats", lambda out: us.rolling_max([1] * 6, 2, out=out.view(int))),
    (TypeError, "ddof must be a number", lambda out: us.rolling_var(X, 2, ddof="1", out=out)),
    (ValueError, "exactly one of", lambda out: us.ewma(X, alpha=0.5, span=3)),
    (ValueError, "exactly one of", lambda out: us.ewma(X)),
    (ValueError, "alpha must be", lambda out: us.ewma(X, alpha=0)),
    (ValueError, "span must be", lambda out: us.ewma(X, span=0.5)),
    (ValueError, "halflife must be", lambda out: us.ewma(X, halflife=np.nan)),
    (ValueError, "a and b must broadcast", lambda out: us.linear_recurrence(X[1:], X, out=out)),
    (ValueError, "number of threads", lambda out: us.set_num_threads(0)),
    (TypeError, r"^cumsum\(.*'dim'.*mean 'axis'", lambda out: us.cumsum(X, dim=0, out=out)),
    (TypeError, r"^cummax\(.*mean 'axis'", lambda out: us.cummax(torch.ones(3), dim=0)),
    (TypeError, r"^cumsum\(.*mean 'skipna'", lambda out: us.cumsum(HOLED, skip_na=True)),
    (TypeError, r"^cummean\(.*takes x, axis, rev", lambda out: us.cummean(X, exclusive=True)),
    (TypeError, r"^Stream\(.*mean 'axis'", lambda out: us.Stream(np.add, dim=0)),
    (TypeError, r"^Operator\(.*mean 'identity'", lambda out: us.Operator(add, identiy=0)),
    (TypeError, r"x is a generator.*list\(x\)", lambda out: us.cumsum((x for x in X), out=out)),
    (TypeError, "x is a set", lambda out: us.cumsum({1, 2})),
    (TypeError, r"x is a dict.*x.values\(\)", lambda out: us.cumsum({"a": 1})),
    (TypeError, "x is a sparse dia_array.*toarray", lambda out: us.cumsum(sparse.eye_array(2))),
    (TypeError, "x is None", lambda out: us.cumsum(None)),
    (TypeError, "a is None", lambda out: us.linear_recurrence(None, X, out=out)),
    (TypeError, "reset is a map", lambda out: us.cumsum(X, reset=map(bool, X), out=out)),
    (TypeError, "segments is a set", lambda out: us.cumsum(X, segments=set(X), out=out)),
    (TypeError, "initial is a set", lambda out: us.cumsum(X, initial={1}, out=out)),
    (TypeError, "write np.maximum", lambda out: us.scan(torch.maximum, torch.ones(3))),
    (TypeError, "write np.maximum", lambda out: us.scan(jnp.maximum, X, out=out)),
    (TypeError, "write np.maximum", lambda out: us.scan(jnp.add, GRID, 0, item_ndim=1)),
    (TypeError, "write np.maximum", lambda out: us.scan(torch.max, X)),
    (TypeError, "write np.maximum", lambda out: us.scan(lambda a, b: torch.where(a > b, a, b), X)),
    (TypeError, r"^Stream.push\(.*mean 'reset'", lambda out: us.Stream(np.add).push(X, rest=1)),
    (TypeError, "^a scalar is not subscriptable", lambda out: us.scan(lambda a, b: a[0], X)),
    (TypeError, r"use np\.linalg\.det;", lambda out: us.scan(lambda a, b: np.linalg.det(a), X)),
    (TypeError, r"use np\.spacing", lambda out: us.scan(lambda a, b: np.spacing(a), X)),
    (TypeError, "use erf", lambda out: us.scan(lambda a, b: special.erf(a), X)),
    (AxisError, "axis 10000", lambda out: us.cumsum(X, 10**30, out=out)),
    (ValueError, "span is too large", lambda out: us.ewma(X, span=10**400)),
    (ValueError, "ddof is too large", lambda out: us.cumvar(X, ddof=-(10**400))),
    (TypeError, "halflife is the duration", lambda out: us.ewma(X, halflife=NANOSECONDS)),
    (TypeError, "span is the duration", lambda out: us.ewma(X, span=np.array(NANOSECONDS))),
    (TypeError, "window is the duration", lambda out: us.rolling_sum(X, NANOSECONDS, out=out)),
    (TypeError, "window is the duration", lambda out: us.rolling_sum(X, timedelta(3), out=out)),
    (ValueError, "x is .* with nulls.*Series", lambda out: us.cumsum(NULLS)),
    (
        ValueError,
        "ChunkedArray with nulls",
        lambda out: us.linear_recurrence(1, pa.chunked_array([NULLS])),
    ),
    (ValueError, "with nulls.*DataFrame", lambda out: us.cumsum(pa.table({"a": NULLS}), 0)),
    (ValueError, "with nulls", lambda out: us.cumsum(NULLS.dictionary_encode("encode"))),
    (ValueError, "initial is .* with nulls", lambda out: us.cumsum(GRID, 0, initial=NULLS)),
    (ValueError, "reset is .* nulls", lambda out: us.cumsum([1], reset=pa.array([None], "bool"))),
]


@pytest.mark.parametrize(("error", "message", "call"), REFUSED, ids=[row[1] for row in REFUSED])
def test_refused(error, message, call):
    out = np.full(6, 9.0)
    us.cumsum(X, 0, out=out.copy())  # a short way exists, and must not be taken
    with pytest.raises(error, match=message):
        call(out)
    assert (out == 9).all()


def test_the_short_way_notices_a_read_only_out():
    out = np.empty(6)
    us.cumsum(X, out=out)
    us.linear_recurrence(X, X, out=out)
    out.flags.writeable = False
    for call in (lambda: us.cumsum(X, out=out), lambda: us.linear_recurrence(X, X, out=out)):
        with pytest.raises(ValueError, match="read-only"):
            call()


def test_the_probe_keeps_trying_until_it_has_seen_three_items():
    def difference(a, b):
        return a - b

    equal(us.scan(difference, np.zeros(4, "i2")), np.zeros(4))
    with pytest.raises(ValueError, match="not associative"):
        us.scan(difference, np.arange(4, dtype="i2"))


def test_the_probe_tries_the_same_two_items_only_once(monkeypatch):
    def distance(a, b):
        return abs(a - b)

    tried, complaint = [], Probe.complaint
    monkeypatch.setattr(Probe, "complaint", lambda *a: tried.append(a) or complaint(*a))
    for _ in range(3):
        equal(us.scan(distance, np.int16([1, 0, 1, 1])), [1, 1, 0, 1])
    assert len(tried) == 1
    with pytest.raises(ValueError, match="not associative"):
        us.scan(distance, np.int16([1, 3, 1, 1]))


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_a_refusal_is_not_forgotten(convert):
    def capped(a, b):
        return np.minimum(a + b, 10) if convert is np.asarray else np.minimum(b + a, 10)

    mixed = np.tile([8, 8, -9, 3], 64)
    equal(us.scan(capped, convert(np.int16([1, 2, 3]))), [1, 3, 6])
    for dtype in ("i8", "i8", "i2"):
        with pytest.raises(ValueError, match="not associative"):
            us.scan(capped, convert(mixed.astype(dtype)))
        equal(us.scan(capped, convert(abs(mixed))), [8] + [10] * 255)


def test_so_it_is_for_a_function_that_has_a_shortcut():
    def alternating(a, b):
        return a + b - 2 * b * (a < 0)

    for _ in range(2):
        equal(us.scan(alternating, np.int16([1, 2, 3])), [1, 3, 6])
    for dtype in ("i8", "i2"):
        with pytest.raises(ValueError, match="not associative"):
            us.scan(alternating, np.array([-1, 2, 3], dtype))


@pytest.mark.parametrize("function", [us.rolling_sum, us.rolling_mean, us.rolling_var])
def test_a_window_past_any_float_is_just_longer_than_the_row(function):
    for options in ({}, {"reset": X > 2}, {"min_periods": 10**399}):
        equal(function(X, 10**400, **options), [np.nan] * 6)


def test_the_probe_can_be_skipped():
    equal(us.scan(np.subtract, [5, 1], check=False), [5, 4])


def test_the_probe_sees_a_changed_number():
    def weighted(weight):
        return lambda a, b: weight * a + b

    same(us.scan(weighted(1.0), X), np.cumsum(X))
    with pytest.raises(ValueError, match="not associative"):
        us.scan(weighted(0.5), X)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_probe_forgives_rounding_and_overflow(dtype):
    x = np.array([6e4, 0.1, -6e4, 1e-3, np.inf, np.nan], dtype)
    for op in (add, lambda a, b: a * b, lambda a, b: np.logaddexp(a, b)):
        assert us.scan(op, x)[0] == x[0]


def test_a_changed_global_or_default_is_not_stale():
    namespace = {"cap": 3, "np": np}
    capped = eval("lambda a, b, floor=0: np.clip(np.maximum(a, b), floor, cap)", namespace)
    equal(us.scan(capped, X), [1, 2, 3, 3, 3, 3])
    namespace["cap"], capped.__defaults__ = 5, (4,)
    equal(us.scan(capped, X), [1, 4, 4, 4, 5, 5])


@pytest.mark.parametrize(
    ("op", "x"),
    [
        (lambda a, b: 0.9999 * a + b, np.float32([1, 2, 3])),
        (lambda a, b: 0.99 * a + b, np.float16([1, 2, 3])),
        (lambda a, b: a / 2 + b / 2, np.float32([1000.1, 1000.5, 1000.2])),
        (lambda a, b: b - a, np.pad([1.0, 2, 3], (100, 50_000))),
    ],
)
def test_the_probe_sees_small_and_sparse_differences(op, x):
    with pytest.raises(ValueError, match="not associative"):
        us.scan(op, x)


def test_the_probe_forgives_a_tie_that_rounding_decides():
    def best_prefix(p, q):
        keep = p[1] >= p[0] + q[1]
        return p[0] + q[0], np.where(keep, p[1], p[0] + q[1]), np.where(keep, p[2], q[2])

    x = np.array([-0.3, -0.6, 0.6])
    assert us.scan(best_prefix, (x, x, np.arange(3)))[2][1] == 0
    assert us.scan(lambda a, b: (a + b) % 1, [0.1, 0.2, 0.7])[0] == 0.1
