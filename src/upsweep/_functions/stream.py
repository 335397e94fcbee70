"""A scan that goes on from chunk to chunk."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from upsweep._backends import registry
from upsweep._calls import operators
from upsweep._calls.call import Call, Carry, Rules, members, replaced
from upsweep._calls.checks import as_dtype, as_flag, as_integer
from upsweep._core import builtin
from upsweep._core.keywords import naming_keywords
from upsweep._core.operator import Function, Operator
from upsweep._functions.entry import Entry
from upsweep._locks import Turns
from upsweep._run import shortcuts

# A pickle holds the fields of `_Options` and `Carry` under this number. The parts of each
# built-in's state belong to the format. Format 1 has no `names`.
_FORMAT = 2
_STREAM = Rules("Stream", ("chunk",), takes_tuples=True)
_OF_EXTREMES = replace(_STREAM, needs_value=True)


class _Options(NamedTuple):
    op: Any
    axis: Any
    identity: Any
    exclusive: bool
    skipna: bool | None
    dtype: Any
    check: bool
    backend: str | None


def _copied(state: Any) -> Any:
    # A tensor's `clone` keeps its gradient, and a JAX array never changes.
    return replaced(state, object, lambda x: x.clone() if hasattr(x, "clone") else copy.deepcopy(x))


def _shown(state: Any) -> Any:
    return replaced(_copied(state), np.ndarray, lambda x: x[()])


def _of_chunk(options: _Options, carry: Carry, chunk: Any, reset: Any, out: Any) -> Call:
    if carry.dtypes and (count := len(members(chunk))) != len(carry.dtypes):
        raise ValueError(f"chunk has {count} arrays, not {len(carry.dtypes)} as before")
    op = builtin.matching(options.op) or options.op
    rules = _OF_EXTREMES if any(op is extreme for extreme in builtin.EXTREMES) else _STREAM
    given = {"x": chunk, "initial": carry.state, "reset": reset, "out": out, "carry": carry}
    return Call(rules, **options._asdict(), **given)


_PUSH = Entry(_of_chunk)


class Stream:
    """Pushing chunks gives what one `scan` of them all would. The options are those of `scan`.

    Chunks may differ in length along the axis, and in dtype, which is then promoted. A chunk that
    is refused leaves the stream as it was. Columns that come in another order are matched by name.
    Pushes from several threads take turns. A stream pickles if its operator does.

    >>> totals = us.Stream(us.ops.add)
    >>> totals.push([1, 2]), totals.push([3, 4])
    (array([1, 3]), array([ 6, 10]))
    >>> int(totals.state)
    10
    """

    _turns = Turns()  # for a subclass that restores its own state, and so has no other

    @naming_keywords
    def __init__(
        self,
        op: Operator | Function,
        axis: int | str | None = None,
        *,
        identity: Any = None,
        exclusive: bool = False,
        initial: Any = None,
        dtype: DTypeLike | None = None,
        skipna: bool | None = None,
        check: bool = True,
        backend: str | None = None,
    ) -> None:
        operators.require_operator(op)
        registry.load(backend)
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
        self._carry, self._turns = Carry(_copied(initial)), Turns()

    @property
    def state(self) -> Any:
        """A copy of the carry, as wide as it is computed. Before any item it is `initial`."""
        return _shown(self._carry.state)

    @naming_keywords
    def push(self, chunk: Any, *, reset: ArrayLike | None = None, out: Any = None) -> Any:
        """Scan `chunk`, going on from the chunks before it."""
        with self._turns.lock:
            args = self._options, self._carry, chunk, reset, out
            outcome = type(chunk) is np.ndarray and shortcuts.recall(_PUSH.on_runner, args, {})
            result, self._carry = outcome or _PUSH.with_containers(args, {})
        return result

    def __getstate__(self) -> dict[str, Any]:
        carry = self._carry  # read once, as another thread may push
        carry = carry._replace(state=_shown(carry.state))
        return {"format": _FORMAT, **self._options._asdict(), **carry._asdict()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] not in range(1, _FORMAT + 1):
            raise ValueError(
                f"this Stream was saved in format {saved['format']}, and this version of upsweep "
                f"reads up to format {_FORMAT}; upgrade upsweep"
            )
        saved, self._turns = {"names": None} | saved, Turns()
        self._options = _Options._make(saved[name] for name in _Options._fields)
        self._carry = Carry._make(saved[name] for name in Carry._fields)
