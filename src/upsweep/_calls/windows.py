"""From a call's `window` and the options that go with it to the rows that each output covers."""

from typing import Any, NamedTuple

from upsweep._calls import durations, spans
from upsweep._calls.call import Call
from upsweep._calls.checks import as_flag, as_integer
from upsweep._core import counts
from upsweep._core.expr import DType
from upsweep._core.window import Extent, Window, Windows

# Whether a window holds the row at its far end, and the one at its near end.
_CLOSED = {
    "right": (False, True),
    "left": (True, False),
    "both": (True, True),
    "neither": (False, False),
}
_LONGEST = 2**62  # no row is longer


class Covered(NamedTuple):
    """A call's windows, and how many rows they must have and do have."""

    windows: Windows
    least: Any  # `min_periods`
    assured: Any  # the rows that every window has

    @property
    def size(self) -> Any:
        """The size of every whole window, or None if they differ."""
        return self.windows.size if type(self.windows) is Window else None


def _closed(call: Call) -> tuple[bool, bool]:
    if not isinstance(call.closed, str | None) or (call.closed or "right") not in _CLOSED:
        raise ValueError(
            f"closed must be one of {', '.join(map(repr, _CLOSED))}, not {call.closed!r}"
        )
    return _CLOSED[call.closed or "right"]


def _least(call: Call, default: Any) -> Any:
    if call.min_periods is None:
        return default
    return as_integer(call.min_periods, "min_periods", least=0)


def in_rows(call: Call) -> tuple[Any, Any, Any]:
    """The window as it was given, and how many rows it reaches back and ahead."""
    if durations.is_duration(call.window):
        raise spans.refuse_duration(call.window, "window")
    size, (far, near) = as_integer(call.window, "window", least=1), _closed(call)
    lead = (size - 1) // 2 if as_flag(call.center, "center") else 0
    back, lead = size - lead if far else size - 1 - lead, lead if near else lead - 1
    return (size, lead, back) if as_flag(call.reverse, "reverse") else (size, back, lead)


def extent_in_rows(call: Call) -> Extent:
    back, lead = (counts.least(count, _LONGEST) or None for count in in_rows(call)[1:])
    return Extent(back, lead, reverse=call.reverse)


def _of_counts(call: Call) -> Covered:
    (size, back, lead), (far, near) = in_rows(call), _closed(call)
    rows, least = size if far != near else size + 1 if far else size - 1, _least(call, size)
    if call.min_periods is not None and least > (rows if far else size):
        raise ValueError(f"min_periods is {least}, more than the window of {size}")
    lacks_own_row = not near and bool((back < 0) | (lead < 0))
    if call.valid:
        if not near and not rows:
            raise ValueError("a window of 1 that is closed at neither end holds no item")
        before, after = (max(back, 0), max(lead, 0)) if lacks_own_row else (back, lead)
        return Covered(Window(rows, before + lead, before + after), least, rows)
    if not (
        lacks_own_row or call.by is not None or (call.reverse and call.has_resets and back > 0)
    ):
        return Covered(Window(rows, lead), least, int(near))
    return Covered(extent_in_rows(call), least, int(near))


def _of_times(call: Call, dtype: DType) -> Covered:
    if call.valid:
        raise ValueError(
            "valid=True does not go with times, as no such window is more whole than another"
        )
    span, (far, near) = spans.as_span(call.window, dtype, "window"), _closed(call)
    parts = 2 if call.center else 1
    back, open_back = spans.farthest(span, parts, dtype, not far)
    lead, open_lead = spans.farthest(span if call.center else 0, parts, dtype, not near)
    extent = Extent(back, None if near and not call.center else lead, open_back, open_lead)
    return Covered(extent.mirrored() if call.reverse else extent, _least(call, 1), int(near))


def covered(call: Call, time_dtype: DType | None) -> Covered:
    """The windows of a call whose flags have been checked."""
    return _of_counts(call) if time_dtype is None else _of_times(call, time_dtype)
