"""What a `Stream` of a public function does with its options, its chunks and its state."""

import copy
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import dispatch, durations, spans, windows
from upsweep._calls.call import Call, Carry, members, replaced
from upsweep._calls.checks import as_flag
from upsweep._core.axes import on_axis
from upsweep._functions.entry import Entry

_OF_CHUNKS = "reset", "by", "times", "out"


class Feed(NamedTuple):
    """The name of a stream's function, and the options that are the same for every chunk."""

    function: str
    options: dict[str, Any]


def name_of(op: Any) -> str | None:
    """The name of a public function, or None for anything else."""
    wrapped = getattr(op, "__wrapped__", None)
    return next((name for name, each in dispatch.FUNCTIONS.items() if each is wrapped), None)


def _call(function: str, chunk: Any, **options: Any) -> Call:
    return dispatch.FUNCTIONS[function](**{"xs" if "op" in options else "x": chunk}, **options)


def _of_chunk(function: str, carry: Carry, chunk: Any, /, **options: Any) -> Call:
    return _call(function, chunk, **options).with_carry(carry)


_PUSH = Entry(_of_chunk)


def checked(function: str, options: dict[str, Any]) -> Feed:
    if not dispatch.takes_one_array(function):
        raise TypeError(
            f"a Stream takes an operator or a function of one array, and not {function}"
        )
    for name in _OF_CHUNKS:
        if options.pop(name, None) is not None:
            raise TypeError(f"{name} belongs to a chunk; pass it to push")
    if options.get("segments") is not None:
        raise TypeError("a Stream takes no segments; pass reset or by to push")
    call = _call(function, None, **options)
    for name in ("center", "reverse"):
        if as_flag(getattr(call, name), name):
            raise ValueError(f"a Stream cannot look ahead, as {name}=True does")
    if call.rules.windowed:
        windows.covered(call, None if call.valid else spans.dtype_for(call.window))
    elif durations.is_duration(call.window):
        spans.as_span(call.window, spans.dtype_for(call.window), "halflife")
    return Feed(function, options)


def require_same_count(items: tuple[Any, ...], carry: Carry) -> None:
    if carry.dtypes and len(items) != len(carry.dtypes):
        raise ValueError(f"chunk has {len(items)} arrays, not {len(carry.dtypes)} as before")


def _as_one_item(value: Any) -> Any:
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return np.asarray(value)[None] if isinstance(value, Number | np.generic) else [value]
    return value[None] if getattr(value, "shape", None) == () else value


def pushed(feed: Feed, carry: Carry, chunk: Any, given: dict[str, Any]) -> tuple[Any, Carry]:
    """The result of a chunk, with the options that are `given` beside it, and the new carry."""
    given = {name: value for name, value in given.items() if value is not None}
    items = members(chunk) if "op" in feed.options else (chunk,)
    if is_number := all(
        isinstance(x, Number | np.generic) or getattr(x, "shape", None) == () for x in items
    ):
        given = {name: replaced(value, object, _as_one_item) for name, value in given.items()}
        chunk = replaced(chunk, object, _as_one_item)
    require_same_count(items, carry)
    result, carry = _PUSH.with_containers((feed.function, carry, chunk), feed.options | given)
    is_one = is_number and "op" not in feed.options and len(result) == 1
    return result[0] if is_one else result, carry


def copied(state: Any) -> Any:
    # A tensor's `clone` keeps its gradient, and a JAX array never changes.
    return replaced(state, object, lambda x: x.clone() if hasattr(x, "clone") else copy.deepcopy(x))


def shown(state: Any) -> Any:
    """A copy for the caller, with NumPy's scalars for its arrays of no axes."""
    return replaced(copied(state), np.ndarray, lambda x: x[()])


def state_of(feed: Feed, carry: Carry) -> Any:
    """What `Stream.state` gives: a state or a window's items, or a dict of those by label."""
    ledger = carry.ledger
    assert ledger is not None
    if carry.state is None or carry.other_axes is None:
        return shown(feed.options.get("initial"))
    axis, is_window = len(carry.other_axes), ledger.positions is not None and not carry.dtypes

    def of_rows(rows: Any) -> Any:
        if is_window:
            return shown(carry.state[0][on_axis(axis, rows)])
        *parts, unseen = (x[(*on_axis(axis, rows), ...)] for x in carry.state)
        return None if unseen.all() else shown(tuple(parts) if parts[1:] else parts[0])

    if ledger.labels is None:
        return of_rows(slice(None) if is_window else 0)
    if not is_window:
        return {label: of_rows(code) for label, code in ledger.labels.items()}
    order, ends = np.argsort(ledger.codes, kind="stable"), np.cumsum(np.bincount(ledger.codes))
    return dict(zip(ledger.labels, map(of_rows, np.split(order, ends[:-1])), strict=True))
