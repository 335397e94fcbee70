"""Every differentiable function with its options, as (function, shapes of its float inputs)."""

import numpy as np

import upsweep as us

RESET = np.array([False, False, True, False, False, True, False])
LABELS = [0, 0, 0, 1, 1, 2, 2]
ROW, GRID, TALL = (7,), (2, 7), (7, 2)
SPREAD = us.Operator(
    lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
    lift=lambda x: (x, x),
    project=lambda s: (s[1] - s[0]) ** 2,
)
MATMUL, HYPOT = us.Operator(np.matmul, np.eye(2)), us.Operator(np.hypot, 0)


def complex_recurrence(a, b, c):
    return abs(us.linear_recurrence(a + 1j * b, c + 0j * c, reverse=True))


def streamed(x, start):
    stream = us.Stream(us.ops.mul, exclusive=True, initial=start)
    return stream.push(x[:3]), stream.push(x[3:]), stream.state


def named(function, *args, **options):
    return lambda x: function(x, *args, **options)


TABLE = {
    "cumsum": (named(us.cumsum, 1), GRID),
    "cumsum flattened": (named(us.cumsum), GRID),
    "cumsum exclusive reverse": (named(us.cumsum, 0, exclusive=True, reverse=True), TALL),
    "cumsum segments": (named(us.cumsum, -1, segments=LABELS, reverse=True), GRID),
    "cumprod": (named(us.cumprod), ROW),
    "cumprod exclusive reset": (named(us.cumprod, exclusive=True, reset=RESET), ROW),
    "cumprod initial": (lambda x, s: us.cumprod(x, 1, initial=s, exclusive=True), GRID, (2,)),
    "cumprod include_initial": (
        lambda x, s: us.cumprod(x, 0, initial=s, include_initial=True, reverse=True),
        TALL,
        (),
    ),
    "cummax": (named(us.cummax, 1), GRID),
    "cummin initial": (lambda x, s: us.cummin(x, initial=s), ROW, ()),
    "logcumsumexp": (named(us.logcumsumexp, 0, reverse=True), TALL),
    "logcumsumexp initial": (lambda x, s: us.logcumsumexp(x, initial=s, reset=RESET), ROW, ()),
    "cummean": (named(us.cummean, skipna=True), ROW),
    "cumvar": (named(us.cumvar, ddof=0, segments=LABELS), ROW),
    "cumstd": (lambda x: us.cumstd(x)[1:], ROW),
    "ffill": (named(us.ffill), ROW),
    "ewma": (named(us.ewma, span=4), ROW),
    "ewma unadjusted": (named(us.ewma, alpha=0.3, adjust=False), ROW),
    "recurrence": (lambda a, b, h: us.linear_recurrence(a, b, 1, initial=h), GRID, GRID, (2,)),
    "recurrence broadcast": (lambda a, b: us.linear_recurrence(a, b, 0, reset=RESET), (2,), TALL),
    "recurrence constant": (lambda b: us.linear_recurrence(0.9, b, reverse=True), ROW),
    "recurrence complex": (complex_recurrence, ROW, ROW, ROW),
    "tuple state": (lambda a, b: us.scan(us.ops.affine, (a, b)), ROW, ROW),
    "lift and project": (lambda x: us.scan(SPREAD, x), ROW),
    "matrices": (lambda m: us.scan(MATMUL, m, 0, item_ndim=2, exclusive=True), (4, 2, 2)),
    "large matrices": (
        lambda m, s: us.scan(np.matmul, m, 0, item_ndim=2, initial=s),
        (3, 3, 3),
        (3, 3),
    ),
    "lambda": (lambda x: us.scan(lambda a, b: a + b + a * b, x), ROW),
    "reductions": (
        lambda x, s: us.reductions(lambda h, x: np.tanh(h * x) + x, x, initial=s, reset=RESET),
        ROW,
        (),
    ),
    "stream": (streamed, ROW, ()),
    "rolling_sum": (named(us.rolling_sum, 3, 1, valid=True), GRID),
    "rolling_mean": (named(us.rolling_mean, 4, 0, min_periods=1, center=True), TALL),
    "rolling_max": (named(us.rolling_max, 3, min_periods=1, reset=RESET), ROW),
    "rolling_min": (named(us.rolling_min, 20, min_periods=1), ROW),
    "rolling_var": (
        named(us.rolling_var, 5, min_periods=1, ddof=0, center=True, segments=LABELS),
        ROW,
    ),
    "rolling_std": (named(us.rolling_std, 3, valid=True), ROW),
    "rolling": (lambda x: us.rolling(HYPOT, x, 2), ROW),
    "rolling broadcast": (lambda a, b: us.rolling(us.ops.affine, (a, b), 3, 1), (2, 1), GRID),
}


def inputs(name):
    """Distinct values, so that no extreme is near a tie."""
    rng = np.random.default_rng(3)
    shapes = TABLE[name][1:]
    values = iter(rng.permutation(np.linspace(0.5, 1.5, 64)))
    return [
        np.fromiter(values, float, np.prod(shape, dtype=int)).reshape(shape) for shape in shapes
    ]


def leaves(result):
    return list(result) if isinstance(result, tuple) else [result]
