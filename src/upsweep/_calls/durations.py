"""Durations, as exact fractions of a second."""

import functools
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from upsweep._core.expr import DType

# A count of items, or a span of times.
Length = float | np.integer[Any] | str | timedelta | np.timedelta64

_SECONDS = {"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60)}
_SECONDS |= {f"{prefix}s": Fraction(1, 1000**n) for n, prefix in enumerate(["", *"munpfa"])}
_SPELLINGS = {
    "W": "W w week weeks",
    "D": "D d day days",
    "h": "h H hr hour hours",
    "m": "m min mins minute minutes",
    "s": "s S sec secs second seconds",
    "ms": "ms millisecond milliseconds",
    "us": "us µs μs microsecond microseconds",
    "ns": "ns nanosecond nanoseconds",
}
_UNITS = {spelt: _SECONDS[unit] for unit, words in _SPELLINGS.items() for spelt in words.split()}
_OF_CALENDARS = re.compile(r"[MQYA][SE]?|(?i:mo|months?|q|quarters?|y|yr|years?)")
_TERM = re.compile(r"([0-9]{1,30}(?:\.[0-9]{1,30})?) *([^\W\d_]+) *")


def is_duration(value: Any) -> bool:
    return isinstance(value, str | timedelta | np.timedelta64)


def _calendar_error(value: Any, argument: str) -> ValueError:
    return ValueError(
        f"{argument} is {value!r}, but months and years have no one length; "
        "give it in days, such as '30D'"
    )


@functools.lru_cache(64)
def tick_of(dtype: DType) -> Fraction | None:
    """The seconds in one unit of a datetime64 or a timedelta64, if that has a length."""
    unit, count = np.datetime_data(dtype)
    return _SECONDS[unit] * count if unit in _SECONDS else None


@functools.lru_cache(64)
def _parsed(text: str, argument: str) -> Fraction:
    terms, total, start = text.strip(), Fraction(0), 0
    terms = f"1{terms}" if terms.isalpha() else terms
    while (term := _TERM.match(terms, start)) and term[2] in _UNITS:
        total += Fraction(term[1]) * _UNITS[term[2]]
        if (start := term.end()) == len(terms):
            return total
    if term and _OF_CALENDARS.fullmatch(term[2]):
        raise _calendar_error(text, argument)
    raise ValueError(
        f"{argument} is {text!r}, which is not a duration; write numbers with the units "
        "ns, us, ms, s, min, h, D or W, as in '5min' or '1h30m'"
    )


def in_seconds(duration: Any, argument: str) -> Fraction:
    if isinstance(duration, str):
        return _parsed(duration, argument)
    if hasattr(duration, "to_timedelta64"):  # pandas' has nanoseconds
        duration = duration.to_timedelta64()
    if isinstance(duration, timedelta):
        return duration // timedelta.resolution * _SECONDS["us"]
    if np.isnat(duration) or np.datetime_data(duration.dtype)[0] == "generic":
        raise ValueError(f"{argument} is {duration!r}, which has no length; give it a unit")
    if (tick := tick_of(duration.dtype)) is None:
        raise _calendar_error(duration, argument)
    return int(duration.astype(np.int64)) * tick
