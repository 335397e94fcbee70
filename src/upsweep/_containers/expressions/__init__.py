"""Polars' expressions. The call is made on Series, once the query has found them."""

import functools
from collections.abc import Sequence
from datetime import timedelta
from types import NoneType
from typing import Any

import polars as pl

from upsweep._calls import dispatch, groups, operators
from upsweep._calls.call import Call, Outcome, members
from upsweep._containers.expressions.deferred import (
    Deferred,
    answer,
    deferred_of,
    is_literal,
    member,
    sample,
    trial,
)
from upsweep._containers.expressions.lists import NO_NULL, in_lists
from upsweep._core.expr import F64
from upsweep._core.program import CACHE_SIZE
from upsweep._core.statistics import Statistic

_CONSTANTS = NoneType, bool, int, str, timedelta
_EXPLODES_TO_NOTHING = not pl.__version__.startswith("1.")  # an empty list, that is


def _is_column(x: Any) -> bool:
    return isinstance(x, pl.Expr) and x.meta.is_column()


def _labels(key: Any) -> Any:
    """Labels that `by` groups as `.over` does that key, in which NaN and null differ."""
    if key.dtype.is_integer() or key.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        return key
    rows = key.to_frame("key").with_row_index()
    return rows.select(pl.col("index").first().over("key")).to_series()


def _in_groups(deferred: Deferred, index: int, columns: Sequence[Any], return_dtype: Any) -> Any:
    """One member of the result, by the keys that follow the call's own columns."""
    own, keys = columns[: len(deferred.inputs)], columns[len(deferred.inputs) :]
    if return_dtype is None:
        return sample(deferred, index, own)
    by = list(map(_labels, keys))
    return member(deferred, index, own, by=groups.codes_of(groups.joint(by)) if by[1:] else by[0])


def _is_as_by_group(call: Call) -> bool:
    """Whether a call with `by` would give what this one gives for each group alone."""
    op = call.op
    traits = op.counted(F64)._traits if type(op) is Statistic else None
    traits = op.definition.traits if type(op) is operators.Bound else traits
    has_labels = call.by is not None or call.segments is not None
    counts_rows = call.valid or call.include_initial or (traits and traits.positional)
    return not (has_labels or counts_rows or call.follows_gaps)


def _over(deferred: Deferred, index: int, inputs: list[Any], /, *args: Any, **options: Any) -> Any:
    """A result's `.over`. Columns are scanned with `by`, as Polars' grouping is far slower."""
    given = args[0] if len(args) == 1 and type(args[0]) in (list, tuple) else args
    keys = [pl.col(x) if isinstance(x, str) else x for x in given]
    has_columns = keys and all(map(_is_column, keys))
    if options or not (has_columns and all(x.meta.is_column_selection() for x in inputs)):
        return pl.Expr.over(_result(deferred, index, inputs), *args, **options)
    return pl.map_batches([*inputs, *keys], functools.partial(_in_groups, deferred, index))


def _result(deferred: Deferred, index: int, inputs: list[Any]) -> Any:
    """One member's expression. It is never cached, as Polars keeps in it the first dtype."""
    is_as_by_group = _is_as_by_group(deferred.call)
    # Lists cannot hold Python's objects, which the items of a selection may be.
    if is_as_by_group and _EXPLODES_TO_NOTHING and not deferred.call.rules.selects:
        # Polars would call Python for each group, but it passes all their lists at once.
        lists = [x.implode() for x in inputs]
        on_lists = functools.partial(in_lists, deferred, index)
        found = pl.map_batches(lists, on_lists, is_elementwise=True).explode(**NO_NULL)
    else:
        found = pl.map_batches(inputs, functools.partial(answer, deferred, index))
    if is_as_by_group:
        found.over = functools.partial(_over, deferred, index, inputs)
    return found


def run(call: Call) -> Outcome:
    deferred = deferred_of(call)
    items, count = deferred.call.items, len(members(tried := trial(deferred)))

    def named(index: int) -> Any:
        found = _result(deferred, index, [x for _, x in deferred.inputs])
        own = items[index] if count == len(items) else None
        is_named = index and isinstance(own, pl.Expr) and not own.meta.has_multiple_outputs()
        return found.alias(own.meta.output_name()) if is_named and own is not None else found

    results = tuple(map(named, range(count)))
    return Outcome(results if isinstance(tried, tuple) else results[0])


@functools.lru_cache(CACHE_SIZE, typed=True)
def _for_any_column(name: str, /, *args: Any, **kwargs: Any) -> Deferred | None:
    """A checked call that has one input, whichever that is."""
    call = dispatch.FUNCTIONS[name](column := pl.col("x"), *args, **kwargs)
    if call.x is not column:
        return None
    trial(deferred := deferred_of(call))
    return deferred._replace(shortcut=(name, args, kwargs))


def _is_constant(value: Any) -> bool:
    """Whether it cannot change, and equals nothing else of its type, as 0.0 does -0.0."""
    return type(value) in _CONSTANTS or (type(value) is float and value != 0)


def quickly(name: str, args: Any, kwargs: Any) -> Any:
    x, *others = args
    for option in ("by", "times"):
        if _is_column(given := kwargs.get(option)):
            kwargs = kwargs | {option: given.meta.output_name()}
    if is_literal(x) or not all(map(_is_constant, (*others, *kwargs.values()))):
        return None
    deferred = _for_any_column(name, *others, **kwargs)
    return deferred and _result(deferred, 0, [x, *(each for _, each in deferred.inputs[1:])])
