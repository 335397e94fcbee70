"""Calls of the npm package, each with the result that the reference back end gives."""

import re
from typing import Any, NamedTuple

import exported
import numpy as np
from exporting import EVERYTHING
from support import intervals

import upsweep as us

DTYPES = {"f32": "float32", "f64": "float64", "i32": "int32"}
# Each schedule, on both sides of each choice between them.
SHAPES = [((1,), 0), ((127,), 0), ((1100,), -1), ((19, 7), 1), ((8, 400), 1)]
SHAPES += [((2, 130, 3), 1), ((9, 21), 0), ((2, 1, 3, 2, 2, 3), 2), ((3, 0), 0), ((3, 0), 1)]
SHAPES += [((4200,), 0), ((2, 1100, 3), 1), ((1100, 9), 0)] * EVERYTHING
WINDOWS = [
    (1, {}),
    (3, {"minPeriods": 0}),
    (7, {"valid": True}),
    (20, {"minPeriods": 1, "center": True}),
    (66, {}),
    (5000, {"minPeriods": 2}),
    (4, {"minPeriods": 2, "reverse": True}),
    (6, {"minPeriods": 1, "reverse": True, "center": True}),
    (5, {"minPeriods": 1, "reverse": True, "valid": True}),
]
SMOOTHINGS = [  # each with whether a spread is biased
    ({"alpha": 0.3}, True),
    ({"alpha": 1, "adjust": False}, True),
    ({"span": 20, "adjust": False, "minPeriods": 5}, False),
    ({"halflife": 300.5, "ignoreNa": True, "minPeriods": 3}, False),
    ({"com": 2, "adjust": False, "ignoreNa": True}, True),
]
STEPS = ("wobble", "tally")
nan, inf = np.nan, np.inf


class Case(NamedTuple):
    call: list[Any]
    expected: Any


def snake_case(name):
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def from_reference(name, *arguments, **given):
    spelt = {snake_case(key): value for key, value in given.items()}
    if name in STEPS:
        function = lambda x, **rest: us.reductions(getattr(exported, name), x, **rest)  # noqa: E731
    else:
        function = getattr(us, snake_case(name))
    return Case([name, *arguments, given], function(*arguments, **spelt, backend="reference"))


def items(rng, name, shape, dtype):
    x = rng.integers(-99, 100, shape)
    if dtype == "int32":
        return (x * 2**12 + 1).astype(dtype)
    if name == "cumprod":  # mostly exact factors, as a GPU rounds a long product at every one
        scales = np.select([x < -95, x > 95, x == 0], [0.5, 2, 1.01], 1)
        return (scales * rng.choice([-1, 1], shape)).astype(dtype)
    gaps = (x == 0) & name.startswith("rolling")
    if name.startswith(("ewm", "ffill", "rollingArg")):  # these need runs of gaps, and ties
        x, gaps = x // 16, x % 3 == 0
    return np.where(gaps, nan, 1 + x / 512).astype(dtype)


def partner(rng, x):
    """It falls as `x` rises, so no covariance is a difference that rounding would swamp."""
    return np.where(rng.random(x.shape) < 0.01, nan, x**-20).astype(x.dtype)


def cases_of(kernel, rng):
    name, dtype = kernel[:-4], DTYPES[kernel[-3:]]
    if name in ("capped", "fanned"):  # one of the special cases
        return
    flags = [{}, {"reverse": True}]
    if name in ("cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"):
        flags += [{"exclusive": True, **each} for each in flags]
    if name in ("linearRecurrence", *STEPS):
        flags += [{"initial": -3 if name in STEPS else 3, **each} for each in flags]
    if name == "ffill":
        flags += [{"limit": limit, **each} for limit in (0, 2, 2**40) for each in flags]
    spread = {"ddof": 0} if name.lower().endswith(("var", "std", "cov")) else {}
    for shape, axis in SHAPES:
        x = items(rng, name, shape, dtype)
        if name == "intervals":
            starts, ends = intervals(shape, axis)
            first = starts.take([0] * shape[axis], axis)
            yield Case([name, [starts, ends], {"axis": axis}], [first, ends])
        elif name.startswith("rolling"):
            arrays = [x, partner(rng, x)] if name in ("rollingCov", "rollingCorr") else [x]
            for window, given in WINDOWS:
                yield from_reference(
                    name, *arrays, window, axis=axis, **given, **(spread if window < 9 else {})
                )
        elif name.startswith("ewm"):
            for given, bias in SMOOTHINGS:
                biased = {"bias": True} if spread and bias else {}
                yield from_reference(name, x, axis=axis, **given, **biased)
        else:
            arrays = [x, items(rng, name, shape, dtype)] if name == "linearRecurrence" else [x]
            for given in flags:
                yield from_reference(name, *arrays, axis=axis, **given, **(spread if given else {}))


def special_cases():
    floats, table = np.float32, np.arange(6, dtype=np.float32).reshape(2, 3)
    long = np.full(2**18, 0.1, floats)
    yield Case(["cumsum", long], np.cumsum(long, dtype=float))
    yield Case(["cumsum", table], [0, 1, 3, 6, 10, 15])
    yield Case(["cumsum", table, {"axis": None}], [0, 1, 3, 6, 10, 15])
    yield Case(["cumsum", np.array(2, floats)], [2])
    yield Case(["cumsum", floats([1, inf, 2]), {"exclusive": True}], [0, 1, inf])
    yield Case(["capped", floats([1, inf])], [1, np.finfo(floats).max])
    yield Case(["fanned", np.int32([1, 2])], [[1 + i, 3 + i] for i in range(17)])
    yield Case(["cumsum", np.int32([2**24, 1, 1])], 2**24 + np.arange(3))
    yield Case(["cumprod", floats([0, *[1e30] * 999])], np.zeros(1000))
    yield Case(["rollingMean", floats([1e18, 1, 3, 5, 7]), 2], [nan, 5e17, 2, 4, 6])
    yield Case(["rollingMean", floats([1, 2]), 5, {"valid": True}], [])
    yield Case(["linearRecurrence", 2, floats([1, 1, 1])], [1, 3, 7])
    yield from_reference("linearRecurrence", floats([[2], [3]]), table, axis=1)
    yield from_reference("linearRecurrence", table, floats([1, 2, 3]), axis=0)
    yield from_reference("ewmstd", floats([4, inf, 8, 5]), alpha=0.5, span=None)
    yield Case(["rollingArgmax", np.int32([2**24 + 1, 2**24, 2**24]), 2], [-1, 0, 2])
    yield from_reference("rollingCov", table**2, floats([2, 4, 0]), 2, axis=1)


def cases_for_hardware(rng):
    """Rows that a workgroup shares, whole and in stretches."""
    for shape in [
        (1, 9001, 1),
        (3, 70, 1),
        (2, 2500, 3),
        (5, 9, 7),
        *[(2, 2100, 9), (1, 64, 2**15)] * EVERYTHING,
    ]:
        x = rng.integers(-99, 99, shape, np.int32)
        yield Case(["cumsum", x, {"axis": 1}], np.cumsum(x, 1))
