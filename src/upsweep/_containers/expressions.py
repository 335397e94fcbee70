"""Polars' expressions. The call is made on Series, once the query has found them."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from upsweep._calls import dispatch, durations, groups, operators, times
from upsweep._calls.call import Call, Outcome, members
from upsweep._containers.labels import refuse_arrays
from upsweep._containers.named import Finder
from upsweep._core.exponential import Smoothing
from upsweep._core.forms import of_scalars
from upsweep._core.statistics import Statistic

_VECTORS = "x", "by", "times", "reset", "segments"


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


def _on_series(call: Call, columns: Sequence[Any]) -> Any:
    """One row stands for a number beside other items, or if it is a literal."""
    length, remaining = next((len(x) for x in columns if len(x) != 1), 1), iter(columns)

    def series(name: str, source: Any) -> Any:
        if len(column := next(remaining)) != 1 or length == 1 or name not in ("x", "reset"):
            return column
        is_number = name == "reset" or call.items[1:] or source.meta.is_literal(allow_aliasing=True)
        return column.new_from_index(0, length) if is_number else column

    return dispatch.run(call.mapped(pl.Expr, series)).value


def _tried(call: Call) -> Any:
    """A result for some type of item. If there is none, the fault is in the options."""
    errors = []
    for dtype in pl.Float64, pl.Int64:
        like = {"x": pl.Series([1], dtype=dtype), "reset": pl.Series([True])}
        like["times"] = pl.Series(np.zeros(1, times.like(call.window)))
        try:
            return _on_series(call, [like.get(name, like["x"]) for name, _ in _inputs(call)])
        except TypeError as error:
            errors.append(error)
    raise errors[0]


def _member(call: Call, index: int, columns: Sequence[Any]) -> Any:
    return members(_on_series(call, columns))[index]


def _sample(call: Call, index: int, columns: Sequence[Any]) -> Any:
    """Polars finds the dtype from made-up rows. It would hide an error, so the real ones raise."""
    try:
        return _member(call, index, columns)
    except (TypeError, ValueError):
        return columns[0]


def run(call: Call) -> Outcome:
    call = _with_expressions(call)
    if not isinstance(call.op, Statistic | Smoothing):  # the query may run much later
        call = operators.traced(call, of_scalars(len(call.items), call.is_tuple))
    tried, inputs = _tried(call), [x for _, x in _inputs(call)]

    def result(index: int) -> Any:
        sample, real = (functools.partial(each, call, index) for each in (_sample, _member))
        is_one = not any(x.meta.has_multiple_outputs() for x in inputs)  # as `dtype_of` must be
        dtype = pl.dtype_of(pl.map_batches(inputs, sample)) if is_one else None
        found = pl.map_batches(inputs, real, dtype)
        own = call.items[index] if len(members(tried)) == len(call.items) else None
        is_named = index and isinstance(own, pl.Expr) and not own.meta.has_multiple_outputs()
        return found.alias(own.meta.output_name()) if is_named and own is not None else found

    results = tuple(map(result, range(len(members(tried)))))
    return Outcome(results if isinstance(tried, tuple) else results[0])
