"""The calls of `upsweep check`: one or two for each schedule, family of functions and promise."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._backends import registry
from upsweep._calls.call import members
from upsweep._core.dtypes import Array
from upsweep._core.expr import Shape

_LONG = 2**21 + 3  # for many threads and many passes
# These are relative. A product's float32 factors each add a rounding on the web.
_TOLERANCES = {"float16": 1e-3, "float32": 1e-5, "complex64": 1e-5, "float64": 1e-11}
_ONE_ULP, _PROMISED_ON_THE_WEB = 2**-23, 2e-6  # of a float32 sum


class Trial(NamedTuple):
    """`call` takes a back end. `exact` stands for the reference where that would take too long."""

    name: str
    call: Callable[..., Any]
    exact: Callable[[], Any] | None = None
    needs_float64: bool = False
    promises_accuracy: bool = False


def _floats(shape: Shape | int, dtype: str = "f4", low: float = 0.0, high: float = 1.0) -> Array:
    return np.random.default_rng(1).uniform(low, high, shape).astype(dtype)


def _integers(shape: Shape | int, dtype: str = "i4", bound: int = 100) -> Array:
    return np.random.default_rng(2).integers(-bound, bound, shape).astype(dtype)


def _with_extremes(length: int) -> Array:
    x = _floats(length)
    x[length // 4], x[length // 2], x[3 * length // 4] = np.inf, -np.inf, np.nan
    return x


def _with_gaps(length: int) -> Array:
    return np.where(_integers(length) > 80, np.float32("nan"), _floats(length))


def _compose(first: Any, second: Any) -> Any:
    """Maps of integers, which wrap exactly and show any operand that is out of order."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def _rounded_sums(x: Array) -> Array:
    return np.cumsum(x, dtype=float).astype(x.dtype)


def _is_monotone_and_repeatable(backend: str) -> Array:
    first, again = (us.cumsum(_floats(_LONG) ** 8, backend=backend) for _ in range(2))
    return np.array([(np.diff(first) >= 0).all(), np.array_equal(first, again)])


def trials() -> list[Trial]:
    """The most telling come first, as a slow driver may not have time for all."""
    on, row, tenths = functools.partial, _floats(5003), np.full(_LONG, 0.1, "f4")
    maps = _integers(4099) | 1, _integers(4099, bound=9)
    near_one, counts = _floats((40, 300), low=0.98, high=1.02), _integers(_LONG)
    keys, times = _integers(2000, bound=7) * 10**6, np.cumsum(abs(_integers(2000)))
    return [
        Trial("sum", on(us.cumsum, row)),
        Trial("order of operands", on(us.scan, _compose, maps)),
        Trial("long sum of integers", on(us.cumsum, counts), on(np.cumsum, counts)),
        Trial("long sum", on(us.cumsum, tenths), on(_rounded_sums, tenths), promises_accuracy=True),
        Trial("monotone and repeatable", _is_monotone_and_repeatable, on(np.ones, 2, bool)),
        Trial("inf and NaN", on(us.cumsum, _with_extremes(5003))),
        Trial("wide columns", on(us.cumsum, _floats((300, 1030)), 0, exclusive=True)),
        Trial("narrow columns", on(us.cummax, _integers((2050, 3)), 0, reverse=True)),
        Trial("short rows", on(us.cumsum, _integers((3001, 7), "i1"), 1)),
        Trial("product", on(us.cumprod, near_one, 1)),
        Trial("recurrence", on(us.linear_recurrence, row[:2100], row[::-2][:2100], initial=2)),
        Trial("rolling maximum", on(us.rolling_max, _with_extremes(2100), 50)),
        Trial("resets", on(us.cumsum, row[:2100], reset=row[-2100:] < 0.01)),
        Trial("float64", on(us.cumsum, _floats(2100, "f8")), needs_float64=True),
        Trial("64-bit integers", on(us.cumsum, _integers(2100, "i8", 2**62))),
        Trial("exp and log", on(us.logcumsumexp, _floats(1100, low=-50, high=50))),
        Trial("rolling mean with gaps", on(us.rolling_mean, _with_gaps(1100), 20, min_periods=5)),
        Trial("groups", on(us.cumsum, row[:2000], by=keys)),
        Trial("windows in time", on(us.rolling_sum, row[:2000], 900, times=times)),
        Trial("positions", on(us.cumargmin, row[:1100])),
        Trial("variance", on(us.cumvar, row[:1100] + 1000)),
        Trial("exponential mean", on(us.ewma, _with_gaps(1100), span=20)),
        Trial("steps in order", on(us.reductions, lambda s, x: abs(s - x), _integers((99, 50)), 1)),
        Trial("float16", on(us.cumsum, _floats(1100, "f2"))),
        Trial("complex", on(us.cumsum, _floats(2200).view("c8"))),
    ]


def expected(trial: Trial) -> Any:
    return trial.exact() if trial.exact else trial.call(backend="reference")


def _difference(trial: Trial, backend: str, found: Array, wanted: Array) -> str | None:
    is_wide = backend in registry.WITH_FLOAT64
    is_narrowed = not is_wide and (found.dtype, wanted.dtype) == (np.int32, np.int64)
    if found.shape != wanted.shape or not (found.dtype == wanted.dtype or is_narrowed):
        return f"gave {found.dtype} {found.shape}, not {wanted.dtype} {wanted.shape}"
    promised = _ONE_ULP if is_wide else _PROMISED_ON_THE_WEB
    tolerance = promised if trial.promises_accuracy else _TOLERANCES.get(wanted.dtype.name)
    if tolerance is None:
        agrees = found == wanted
    else:
        agrees = np.isclose(found, wanted, tolerance, 0, equal_nan=True)
    if agrees.all():
        return None
    first = tuple(np.argwhere(~agrees)[0].tolist())
    return (
        f"{np.count_nonzero(~agrees)} of {agrees.size} results differ; "
        f"at {list(first)} it gave {found[first]}, not {wanted[first]}"
    )


def fault(trial: Trial, backend: str, wanted: Any) -> str | None:
    """What is wrong with that back end's answer, if anything is."""
    try:
        pairs = zip(members(trial.call(backend=backend)), members(wanted), strict=True)
    except Exception as error:  # whatever a driver raises belongs in the report
        return " ".join([f"{type(error).__name__}:", *str(error).split()])
    return next(filter(None, (_difference(trial, backend, *pair) for pair in pairs)), None)
