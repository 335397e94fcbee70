"""Differentiable calls by group and in time, as functions of (x, y, by, times)."""

import numpy as np

import upsweep as us

BY = np.array([4, -1, 4, 4, -1, 9, 4, -1, -1, 4])
TIMES = np.array([0, 1, 1, 2, 2, 3, 4, 4, 50, 51])
RESET = np.arange(10) == 6
HYPOT = us.Operator(np.hypot, 0)


def of_counts(function, *args, **options):
    return lambda x, y, by, times: function(x, *args, 1, by=by, **options)


def in_time(function, *args, **options):
    return lambda x, y, by, times: function(x, *args, 1, by=by, times=times, **options)


def known(call):
    """A window that falls short is NaN, which no difference can be taken of."""
    return lambda *given: call(*given)[:, [3, 6, 7]]


TABLE = {
    "cumprod": lambda x, y, by, times: us.cumprod(
        x, 1, initial=y[:, 0], exclusive=True, reverse=True, by=by
    ),
    "cummax": of_counts(us.cummax, reset=RESET),
    "recurrence": lambda x, y, by, times: us.linear_recurrence(x, y, 1, by=by),
    "ewma": in_time(us.ewma, halflife=3, adjust=False),
    "ewmstd": known(in_time(us.ewmstd, halflife=3)),
    "rolling_mean": in_time(us.rolling_mean, 4, center=True, reset=RESET),
    "rolling_max": of_counts(us.rolling_max, 2, min_periods=1, reverse=True),
    "rolling_sum": in_time(us.rolling_sum, 4, closed="left", min_periods=0),
    "rolling_corr": known(lambda x, y, by, times: us.rolling_corr(x, y, 5, 1, by=by, times=times)),
    "rolling_cov": known(lambda x, y, by, times: us.rolling_cov(x, y, 3, 1)),
    "rolling": lambda x, y, by, times: us.rolling(HYPOT, x, 4, 1, by=by, times=times),
}


def inputs():
    return tuple(np.random.default_rng(3).uniform(0.5, 1.5, (2, 2, 10)))


def slopes(name):
    """The gradient in `x` of the sum of the results, by central differences on NumPy arrays."""
    (x, y), steps = inputs(), 1e-6 * np.eye(20).reshape(20, 2, 10)
    sums = [[TABLE[name](x + sign * s, y, BY, TIMES).sum() for s in steps] for sign in (1, -1)]
    return np.subtract(*sums).reshape(2, 10) / 2e-6
