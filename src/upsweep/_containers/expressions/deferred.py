"""A call on expressions: checked at once, and made when a query has found its Series."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upsweep._calls import dispatch, durations, groups, operators, spans, times
from upsweep._calls.call import Call, members
from upsweep._containers import polars
from upsweep._containers.labels import refuse_arrays
from upsweep._containers.named import Finder
from upsweep._core.exponential import Smoothing
from upsweep._core.expr import BOOL, F64, I64
from upsweep._core.forms import of_scalars
from upsweep._core.program import CACHE_SIZE
from upsweep._core.statistics import Statistic
from upsweep._run.recorder import mapped

_VECTORS = "x", "by", "times", "reset", "segments"
_REHEARSED: dict[Any, Any] = {}


def _expression(name: str, value: Any) -> Any:
    """A vector becomes a literal, so that Polars can make up others like it to find the dtype.

    It is copied, as the query may run much later.
    """
    if name == "by" and isinstance(value, pl.Expr) and value.meta.has_multiple_outputs():
        return pl.struct(value)
    if isinstance(value, pl.Expr) or value is None:
        return value
    if isinstance(value, str) and name != "x":
        raise TypeError(f"{name} cannot be a name; pass pl.col({value!r})")
    if name == "by":
        return pl.lit(pl.Series(groups.codes_of(groups.joint([value])).copy()))
    if name == "times":
        given = times.as_times(value)
        is_coarse = given.dtype.kind in "mM" and (durations.tick_of(given.dtype) or 0) >= 1
        return pl.lit(
            pl.Series(given.astype(f"{given.dtype.kind}8[ms]" if is_coarse else given.dtype))
        )
    is_vector = isinstance(value, pl.Series) or np.ndim(value)
    return pl.lit(pl.Series(copy.deepcopy(value))) if is_vector else value


def _has_expressions(by: Any) -> bool:
    """Then it lists keys, and not labels."""
    return isinstance(by, tuple) and any(isinstance(x, pl.Expr) for x in by)


def _with_expressions(call: Call) -> Call:
    if call.carry is not None or call.out is not None:
        raise TypeError("an expression goes with neither out nor a Stream; pass a Series")
    if not any(isinstance(x, pl.Expr) for x in call.items):
        raise TypeError("an option is a Polars expression, and so the input must be one too")
    if any(isinstance(x, pl.Expr) for x in members(call.initial)):
        raise TypeError("initial cannot be an expression; pass a number")
    if any(isinstance(x, pl.Expr) for x in members(call.params)):
        raise TypeError("params cannot be an expression; pass a number or an array")
    refuse_arrays(call, has_many=True)
    call = Finder(pl.col, "a column", None).resolved(call)
    keys = call.by if _has_expressions(call.by) else groups.keys_in(call.by)
    if not (call.by is None or _has_expressions(keys)):
        keys = (groups.joint(keys),)
    by = None if call.by is None else tuple(_expression("by", x) for x in keys)
    others = {name: _expression(name, getattr(call, name)) for name in _VECTORS[2:]}
    items = [_expression("x", x) for x in call.items]
    return call.with_items(items, by=by, params=copy.deepcopy(call.params), **others)


def _inputs(call: Call) -> list[tuple[str, Any]]:
    """The expressions, in the order of `Call.mapped`, each after the name of its field."""
    found: list[tuple[str, Any]] = []
    call.mapped(pl.Expr, lambda name, x: found.append((name, x)))
    return found


class Deferred(NamedTuple):
    """A call that waits for a query to find its Series."""

    call: Call
    inputs: list[tuple[str, Any]]  # its expressions
    key: Any  # all else in it
    # For the shortcut of a Series: the function's name, and its arguments after the first.
    shortcut: tuple[str, Any, Any] | None = None


def _on_series(call: Call, columns: Sequence[Any]) -> Any:
    """One row stands for a number beside other items, or if it is a literal."""
    length, remaining = next((len(x) for x in columns if len(x) != 1), 1), iter(columns)

    def series(name: str, source: Any) -> Any:
        if len(column := next(remaining)) != 1 or length == 1 or name not in ("x", "reset"):
            return column
        is_number = name == "reset" or call.items[1:] or is_literal(source)
        return column.new_from_index(0, length) if is_number else column

    return dispatch.run(call.mapped(pl.Expr, series)).value


def is_literal(x: Any) -> bool:
    return bool(x.meta.is_literal(allow_aliasing=True))


def _rehearsed(deferred: Deferred, columns: Sequence[Any]) -> Any:
    """The result for made-up rows. It is kept, as every query asks for it."""
    key = deferred.key, *((x.dtype, len(x)) for x in columns)
    try:
        found = _REHEARSED.get(key)
    except TypeError:  # an option is an array or a list
        return _on_series(deferred.call, columns)
    if found is None:
        if len(_REHEARSED) >= CACHE_SIZE:
            _REHEARSED.clear()
        found = _REHEARSED[key] = _on_series(deferred.call, columns)
    return found


@functools.cache
def _one_row(dtype: Any) -> Any:
    return pl.Series(np.ones(1, dtype))


def trial(deferred: Deferred) -> Any:
    """A result for some type of item. If there is none, the fault is in the options."""
    errors, names, window = [], [name for name, _ in deferred.inputs], deferred.call.window
    others = {"reset": BOOL} | ({"times": spans.dtype_for(window)} if "times" in names else {})
    for dtype in F64, I64:
        try:
            return _rehearsed(deferred, [_one_row(others.get(name, dtype)) for name in names])
        except TypeError as error:
            errors.append(error)
    raise errors[0]


def member(deferred: Deferred, index: int, columns: Sequence[Any], **more: Any) -> Any:
    """One member of the result. `more` is a further `by`, `reset` or `segments`."""
    if deferred.shortcut:
        name, args, kwargs = deferred.shortcut
        named = {option: x for (option, _), x in zip(deferred.inputs[1:], columns[1:], strict=True)}
        if (found := polars.quickly(name, (columns[0], *args), kwargs | named | more)) is not None:
            return found
    return members(_on_series(deferred.call._replace(**more), columns))[index]


def sample(deferred: Deferred, index: int, columns: Sequence[Any]) -> Any:
    """Polars finds the dtype from made-up rows. It would hide an error, so the real ones raise."""
    try:
        return members(_rehearsed(deferred, columns))[index]
    except (TypeError, ValueError):
        return columns[0]


def answer(deferred: Deferred, index: int, columns: Sequence[Any], return_dtype: Any) -> Any:
    """What a query calls. It passes no dtype until it has found one from made-up rows."""
    return (sample if return_dtype is None else member)(deferred, index, columns)


def deferred_of(call: Call) -> Deferred:
    call = _with_expressions(call)
    if not isinstance(call.op, Statistic | Smoothing):  # the query may run much later
        call = operators.traced(call, of_scalars(len(call.items), call.is_tuple))
    key = mapped(call, lambda x: None if isinstance(x, pl.Expr) else (type(x), x))
    return Deferred(call, _inputs(call), key)
