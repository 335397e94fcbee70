"""A scan that goes on from chunk to chunk."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from upsweep._backends import registry
from upsweep._calls import operators
from upsweep._calls.call import Call, Carry, Ledger, Rules, members
from upsweep._calls.checks import as_dtype, as_flag, as_integer
from upsweep._core import builtin
from upsweep._core.keywords import naming_keywords, refuse
from upsweep._core.operator import Function, Operator
from upsweep._functions import feeds
from upsweep._functions.entry import Axis, Entry
from upsweep._functions.feeds import Feed
from upsweep._locks import Turns
from upsweep._run import shortcuts

if TYPE_CHECKING:
    from upsweep._functions.public import Data, Other, T

# A pickle holds the fields of `_Options` and `Carry` under this number. The parts of each
# built-in's state belong to the format. Format 1 has no `names`. A stream of a named function,
# or by group, has a `function` and its `options`, and the fields of a `Ledger`.
_FORMAT = 2
_STREAM = Rules("Stream", ("chunk",), takes_tuples=True)
_OF_EXTREMES = replace(_STREAM, needs_value=True)
_DEFAULTS = {"exclusive": False, "check": True}


class _Options(NamedTuple):
    op: Any
    axis: Any
    identity: Any
    exclusive: bool
    skipna: bool | None
    dtype: Any
    check: bool
    backend: str | None


def _of_chunk(options: _Options, carry: Carry, chunk: Any, reset: Any, out: Any) -> Call:
    feeds.require_same_count(members(chunk), carry)
    op = builtin.matching(options.op) or options.op
    rules = _OF_EXTREMES if any(op is extreme for extreme in builtin.EXTREMES) else _STREAM
    given = {"x": chunk, "initial": carry.state, "reset": reset, "out": out, "carry": carry}
    return Call(rules, **options._asdict(), **given)


_PUSH = Entry(_of_chunk)


class Stream:
    """A scan that goes on from chunk to chunk, as one `scan` of them all, with the same options.

    Chunks may differ in length along the axis, and in dtype, which is then promoted. A chunk that
    is refused leaves the stream as it was. Columns that come in another order are matched by name.
    Pushes from several threads take turns. A stream pickles if its operator does.

    >>> totals = us.Stream(us.ops.add)
    >>> totals.push([1, 2]), totals.push([3, 4])
    (array([1, 3]), array([ 6, 10]))
    >>> int(totals.state)
    10

    `op` may also be a named function of one array, with its options, none of which may look ahead.
    A lone number then gives a number. The stream keeps a state or a window for each group.

    >>> means = us.Stream(us.rolling_mean, window=10)
    >>> means.push([1, 8, 3], by=["a", "b", "a"], times=[0, 1, 2])
    array([1., 8., 2.])
    >>> float(means.push(7, by="a", times=11))
    5.0
    """

    # For a subclass that restores its own state, and so has no others.
    _turns = Turns()
    _feed: Feed | None = None

    def __init__(
        self,
        op: Operator | Function,
        axis: Axis = None,
        *,
        identity: Any = None,
        exclusive: bool = False,
        initial: Any = None,
        dtype: Any = None,
        skipna: bool | None = None,
        check: bool = True,
        backend: str | None = None,
        **options: Any,
    ) -> None:
        operators.require_operator(op)
        registry.require(backend)
        self._options = _Options(
            op,
            axis if axis is None or isinstance(axis, str) else as_integer(axis, "axis"),
            copy.deepcopy(identity),
            as_flag(exclusive, "exclusive"),
            None if skipna is None else as_flag(skipna, "skipna"),
            None if dtype is None else as_dtype(dtype),
            as_flag(check, "check"),
            backend,
        )
        self._carry, self._turns = Carry(feeds.copied(initial)), Turns()
        if name := feeds.name_of(op):
            self._feed = feeds.checked(name, self._chosen() | copy.deepcopy(options))
            self._options, self._carry = self._options._replace(op=None), Carry(ledger=Ledger())
        elif options:
            refuse("Stream", next(iter(options)), (*_Options._fields, "initial"))

    def _chosen(self) -> dict[str, Any]:
        """The options other than `op` that are not at their defaults, before any chunk."""
        given = self._options._asdict() | {"op": None, "initial": self._carry.state}
        return {name: x for name, x in given.items() if x is not _DEFAULTS.get(name)}

    @property
    def state(self) -> Any:
        """A copy of the state so far, before any rounding. Before any item it is `initial`.

        That of a window is the items that are kept. By group it is a dict, with one for each label.
        """
        carry, feed = self._carry, self._feed
        if carry.ledger is None or feed is None:
            return feeds.shown(carry.state)
        return feeds.state_of(feed, carry)

    # An `Operator` may make a tuple of one array, hence the `Any` beside `T`.
    @overload
    def push(
        self, chunk: Data[T], *, reset: Any = ..., by: Any = ..., times: Any = ..., out: Any = ...
    ) -> T | Any: ...
    @overload
    def push(
        self, chunk: Other, *, reset: Any = ..., by: Any = ..., times: Any = ..., out: Any = ...
    ) -> Any: ...
    @naming_keywords
    def push(
        self, chunk: Any, *, reset: Any = None, by: Any = None, times: Any = None, out: Any = None
    ) -> Any:
        """The results for `chunk`, going on from the chunks before it.

        If one chunk has `by` or `times`, all must.
        """
        with self._turns.lock:
            if self._feed is not None or by is not None or times is not None:
                return self._fed(chunk, {"reset": reset, "by": by, "times": times, "out": out})
            args = self._options, self._carry, chunk, reset, out
            outcome = type(chunk) is np.ndarray and shortcuts.recall(_PUSH.on_runner, args, {})
            result, self._carry = outcome or _PUSH.with_containers(args, {})
        return result

    def _fed(self, chunk: Any, given: dict[str, Any]) -> Any:
        """The stream of an operator becomes one of `scan` at its first chunk with `by`."""
        feed, carry = self._feed, self._carry
        if given["times"] is not None and self._options.op is not None:
            raise TypeError("times goes only with a Stream of a window or an exponential mean")
        if feed is None:
            if carry.dtypes:
                raise ValueError("pass by with every chunk or with none; the earlier ones had none")
            feed = Feed("scan", self._chosen() | {"op": self._options.op})
            carry = Carry(other_axes=carry.other_axes, ledger=Ledger())
        result, carry = feeds.pushed(feed, carry, chunk, given)
        self._feed, self._carry = feed, carry
        return result

    def __getstate__(self) -> dict[str, Any]:
        with self._turns.lock:
            carry, feed = self._carry, self._feed
        saved = {"format": _FORMAT, **self._options._asdict(), **carry._asdict()}
        saved |= {
            "state": feeds.shown(carry.state),
            "ledger": carry.ledger and carry.ledger._asdict(),
        }
        return saved | (feed._asdict() if feed else {})

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] not in range(1, _FORMAT + 1):
            raise ValueError(
                f"this Stream was saved in format {saved['format']}, and this version of upsweep "
                f"reads up to format {_FORMAT}; upgrade upsweep"
            )
        ledger = Ledger(**saved["ledger"]) if saved.get("ledger") else None
        saved, self._turns = {"names": None} | saved | {"ledger": ledger}, Turns()
        self._options = _Options._make(saved[name] for name in _Options._fields)
        self._carry = Carry._make(saved[name] for name in Carry._fields)
        self._feed = Feed._make(saved[name] for name in Feed._fields) if ledger else None
