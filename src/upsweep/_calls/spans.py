"""From a window or a half-life to a span of times, in their own units."""

from fractions import Fraction
from typing import Any

import numpy as np

from upsweep._calls import durations
from upsweep._calls.checks import as_integer, as_real
from upsweep._core import dtypes
from upsweep._core.expr import F64, DType
from upsweep._core.symbols import as_float, example_of


def as_span(value: Any, times: DType, argument: str) -> Any:
    """A length of time, exactly, in the units of times of that dtype. It may be a symbol."""
    tick = durations.tick_of(times) if times.kind in "mM" else None
    if durations.is_duration(value):
        seconds = durations.in_seconds(value, argument)
        if tick is None:
            raise TypeError(
                f"{argument} is the duration {value}, but times holds {times}; "
                "pass a number in the same unit, or datetimes"
            )
        span: Any = seconds / tick
    else:
        real = as_real(value, argument)
        if tick is not None:
            raise TypeError(
                f"{argument} is the number {value}, but times holds {times}; "
                "pass a duration, such as '5min'"
            )
        is_whole = isinstance(example_of(value), int | np.integer)
        span = as_integer(value, argument) if is_whole else real
    if span <= 0:
        raise ValueError(f"{argument} must be more than 0, not {value}")
    return span


def farthest(span: Any, parts: int, times: DType, is_open: bool) -> tuple[float, bool]:
    """An end of an `Extent`, one of a span's `parts` away.

    Between integers, an open end is a nearer one that is closed.
    """
    if dtypes.kind(times) == "f":
        return as_float(span) / parts, is_open
    exact = Fraction(float(span)) if isinstance(example_of(span), float) else span
    return -(-exact // parts) - 1 if is_open else exact // parts, False


def refuse_duration(value: Any, argument: str) -> TypeError:
    durations.in_seconds(value, argument)
    return TypeError(
        f"{argument} is the duration {value}, but there are no times to measure it in; "
        "pass times=, or a plain number of items"
    )


def dtype_for(span: Any) -> DType:
    """A dtype of times in which that span can be measured."""
    return np.dtype("M8[ns]") if durations.is_duration(span) else F64
