"""The cases of `conformance/jobs-format-1.json`, which has the `text` that each had in format 1.

That file stands for programs that users have saved, so a text in it never changes.
"""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

import upsweep as us
from upsweep import _saved
from upsweep._calls import dispatch
from upsweep._calls.lower import lower
from upsweep._gradients.adjoint import adjoint
from upsweep._gradients.tangent import tangent_job
from upsweep._run.host import HOST


def lowered(function, *args, **options):
    """The job of a call, and its operands."""
    return lower(HOST, dispatch.FUNCTIONS[function.__name__](*args, **options))[:2]


def tangent_of_product(x, moved):
    job, operands = lowered(us.cumprod, x)
    return tangent_job(job, (True,)), operands


def recurrent(x, weights, start):
    def step(h, x, weights):
        return np.linalg.solve(weights, np.roll(h, 1)) + x.max() * np.arange(5)

    shapes = {"item_ndim": 1, "state_ndim": 1, "initial": start[:, 0], "params": weights[0, 0]}
    return lowered(us.reductions, step, x, 1, output=lambda h, *_: h.sum(), **shapes)


def gradient_of_rate(rate, b, cotangent):
    job, operands = lowered(us.linear_recurrence, rate, b, 1)
    return adjoint(job, (True, False), (True,), ((-2, -1), ())).job, operands


def positions_from_ten(x):
    job, operands = lowered(us.cumargmax, x)
    return job, operands._replace(start=10)


class Case(NamedTuple):
    make: Callable  # from the arrays to a job and its operands
    arrays: tuple  # as the saved job takes them
    result: np.ndarray  # the last one

    @property
    def text(self):
        return _saved.text_of(*self.make(*self.arrays))


CASES = {
    "exclusive sums from the end": Case(
        lambda x: lowered(us.cumsum, x, 0, exclusive=True, reverse=True),
        (np.int8([[1, 100], [2, 100], [3, 100]]),),
        np.int64([[5, 200], [3, 100], [0, 0]]),
    ),
    "a guarded product with a prologue": Case(
        lambda x: lowered(us.cumprod, x, initial=0.5, include_initial=True),
        (np.float32([2, 3, -4]),),
        np.float32([0.5, 1, 3, -12]),
    ),
    "a recurrence with a number and resets": Case(
        lambda b, reset: lowered(us.linear_recurrence, 0.5, b, reset=reset),
        (np.float64([4, 4, 4, 4]), np.bool_([0, 0, 1, 0])),
        np.float64([4, 6, 4, 6]),
    ),
    "a step in order": Case(
        lambda x: lowered(us.reductions, lambda h, x: (3 * h + x) % 7, x, initial=1),
        (np.int64([1, 5, 2]),),
        np.int64([4, 3, 4]),
    ),
    "matrices": Case(
        lambda m: lowered(us.scan, np.matmul, m, 0, item_ndim=2),
        (np.int32([[[1, 1], [1, 0]]] * 3),),
        np.int32([[[1, 1], [1, 0]], [[2, 1], [1, 1]], [[3, 2], [2, 1]]]),
    ),
    "arrays in loops": Case(
        recurrent,
        (np.float64([[[1, 0], [2, 3]]]), 2 * np.eye(5)[None, None], np.full((1, 1, 5), 4.0)),
        np.float64([[20, 40]]),
    ),
    "a fused backward pass": Case(
        gradient_of_rate,
        (np.float32([[0.5]]), np.ones((32, 3), "f4"), np.ones((32, 3), "f4")),
        np.float32([[96]]),
    ),
    "complex numbers, with finals": Case(
        lambda x: lowered(us.reductions, lambda h, x: h * x, x, initial=1j, return_state=True),
        (np.complex64([1j, 2, 1 + 1j]),),
        np.complex64([-2 - 2j]),
    ),
    "positions": Case(positions_from_ten, (np.float64([1, 3, 2, 5]),), np.int64([10, 11, 11, 13])),
    "a centred window": Case(
        lambda x: lowered(us.rolling_mean, x, 3, center=True),
        (np.float64([1, 2, 6, 1, 5]),),
        np.float64([np.nan, 3, 3, 4, np.nan]),
    ),
    "windows by group and in time": Case(
        lambda x, by, times: lowered(us.rolling_sum, x, 3, by=by, times=times),
        (np.float64([1, 2, 4, 8]), np.int64([7, 3, 7, 3]), np.int64([0, 1, 2, 9])),
        np.float64([1, 2, 5, 8]),
    ),
    "a tangent": Case(
        tangent_of_product, (np.float64([2, 0, 5]), np.float64([1, 1, 1])), np.float64([1, 2, 10])
    ),
    "bfloat16": Case(
        lambda x: lowered(us.cumsum, x),
        (np.array([1, 2, 0.5], ml_dtypes.bfloat16),),
        np.array([1, 3, 3.5], ml_dtypes.bfloat16),
    ),
    "times in a foreign byte order": Case(
        lambda x: lowered(us.cummax, x),
        (np.array([3, 1, 400], ">M8[25ms]"),),
        np.array([3, 3, 400], "M8[25ms]"),
    ),
}
