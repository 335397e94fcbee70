"""A scan that goes on from chunk to chunk."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from upsweep import _backends
from upsweep._api import operators
from upsweep._api.arguments import as_axis, as_dtype, as_flag, as_integer
from upsweep._api.call import Call, Options
from upsweep._core.algebra import DTypes
from upsweep._core.forms import Shape
from upsweep._core.operator import Function, Operator

# A pickle holds these under this number. The parts of each built-in's state belong to the format.
_FORMAT = 1
_OPTIONS = ("axis", "exclusive", "skipna", "dtype", "check", "backend")
_FIELDS = ("op", "identity", "state", "dtypes", "other_axes")


class Stream:
    """Pushing chunks gives what one `scan` of them all would. The options are those of `scan`.

    Chunks may differ in length along the axis, and in dtype, which is then promoted. A chunk that
    is refused leaves the stream as it was. A stream pickles if its operator does.

    >>> totals = us.Stream(us.ops.add)
    >>> totals.push([1, 2]), totals.push([3, 4])
    (array([1, 3]), array([ 6, 10]))
    >>> int(totals.state)
    10
    """

    def __init__(
        self,
        op: Operator | Function,
        axis: int | None = None,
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
        _backends.load(backend)
        self._op, self._identity = op, copy.deepcopy(identity)
        self._options = Options(
            axis=None if axis is None else as_integer(axis, "axis"),
            exclusive=as_flag(exclusive, "exclusive"),
            skipna=None if skipna is None else as_flag(skipna, "skipna"),
            dtype=None if dtype is None else as_dtype(dtype),
            check=as_flag(check, "check"),
            backend=backend,
        )
        self._state = copy.deepcopy(initial)
        self._dtypes: DTypes = ()
        self._other_axes: Shape | None = None

    @property
    def state(self) -> Any:
        """A copy of the carry, as wide as it is computed. Before any item it is `initial`."""
        return copy.deepcopy(self._state)

    def push(self, chunk: Any, *, reset: ArrayLike | None = None, out: Any = None) -> Any:
        """Scan `chunk`, going on from the chunks before it."""
        items = operators.as_items(chunk, argument="chunk")
        axis = as_axis(self._options.axis, len(items.shape))
        other_axes = items.shape[:axis] + items.shape[axis + 1 :]
        if self._other_axes not in (None, other_axes):
            raise ValueError(
                f"chunk has shape {items.shape}, but apart from the axis of the scan the earlier "
                f"chunks had shape {self._other_axes}"
            )
        if self._dtypes and len(self._dtypes) != len(items.arrays):
            raise ValueError(
                f"chunk has {len(items.arrays)} arrays, not {len(self._dtypes)} as before"
            )
        bound = operators.bind(self._op, items.form, self._identity)
        options = self._options._replace(initial=self._state, reset=reset)
        call = Call(bound, items, options, out, self._dtypes)
        result = call.run()
        self._other_axes = other_axes
        if items.shape[axis]:
            carries = [np.squeeze(final, axis)[()] for final in call.finals]
            self._state, self._dtypes = bound.definition.state.pack(carries), call.cast
        return result

    def __getstate__(self) -> dict[str, Any]:
        options = {name: getattr(self._options, name) for name in _OPTIONS}
        return {
            "format": _FORMAT,
            **options,
            **{name: getattr(self, f"_{name}") for name in _FIELDS},
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] != _FORMAT:
            raise ValueError(
                f"this Stream was saved in format {saved['format']}, and this version of upsweep "
                f"reads up to format {_FORMAT}; upgrade upsweep"
            )
        self._options = Options(**{name: saved[name] for name in _OPTIONS})
        for name in _FIELDS:
            setattr(self, f"_{name}", saved[name])
