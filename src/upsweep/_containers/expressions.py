"""Polars' expressions. The call is made on Series, once the query has found them."""

import copy
import functools
from collections.abc import Sequence
from datetime import timedelta
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upsweep._calls import dispatch, durations, groups, operators, spans, times
from upsweep._calls.call import Call, Outcome, members
from upsweep._containers import polars
from upsweep._containers.labels import refuse_arrays
from upsweep._containers.named import Finder
from upsweep._core.exponential import Smoothing
from upsweep._core.expr import BOOL, F64, I64
from upsweep._core.forms import of_scalars
from upsweep._core.program import CACHE_SIZE
from upsweep._core.statistics import Statistic
from upsweep._run.recorder import mapped
from upsweep._run.segments import segment_starts

_VECTORS = "x", "by", "times", "reset", "segments"
_CONSTANTS = NoneType, bool, int, str, timedelta
_FEW = 8  # groups, which take less time one by one than joined and parted again
_REHEARSED: dict[Any, Any] = {}
_NO_NULL: dict[str, Any] = {"empty_as_null": False}
_EXPLODES_TO_NOTHING = not pl.__version__.startswith("1.")  # an empty list, that is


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


class _Pending(NamedTuple):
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
        is_number = name == "reset" or call.items[1:] or _is_literal(source)
        return column.new_from_index(0, length) if is_number else column

    return dispatch.run(call.mapped(pl.Expr, series)).value


def _is_column(x: Any) -> bool:
    return isinstance(x, pl.Expr) and x.meta.is_column()


def _is_literal(x: Any) -> bool:
    return bool(x.meta.is_literal(allow_aliasing=True))


def _rehearsed(pending: _Pending, columns: Sequence[Any]) -> Any:
    """The result for made-up rows. It is kept, as every query asks for it."""
    key = pending.key, *((x.dtype, len(x)) for x in columns)
    try:
        found = _REHEARSED.get(key)
    except TypeError:  # an option is an array or a list
        return _on_series(pending.call, columns)
    if found is None:
        if len(_REHEARSED) >= CACHE_SIZE:
            _REHEARSED.clear()
        found = _REHEARSED[key] = _on_series(pending.call, columns)
    return found


@functools.cache
def _one_row(dtype: Any) -> Any:
    return pl.Series(np.ones(1, dtype))


def _tried(pending: _Pending) -> Any:
    """A result for some type of item. If there is none, the fault is in the options."""
    errors, names, window = [], [name for name, _ in pending.inputs], pending.call.window
    others = {"reset": BOOL} | ({"times": spans.dtype_for(window)} if "times" in names else {})
    for dtype in F64, I64:
        try:
            return _rehearsed(pending, [_one_row(others.get(name, dtype)) for name in names])
        except TypeError as error:
            errors.append(error)
    raise errors[0]


def _member(pending: _Pending, index: int, columns: Sequence[Any], **more: Any) -> Any:
    """One member of the result. `more` is a further `by`, `reset` or `segments`."""
    if pending.shortcut:
        name, args, kwargs = pending.shortcut
        named = {option: x for (option, _), x in zip(pending.inputs[1:], columns[1:], strict=True)}
        if (found := polars.quickly(name, (columns[0], *args), kwargs | named | more)) is not None:
            return found
    return members(_on_series(pending.call._replace(**more), columns))[index]


def _sample(pending: _Pending, index: int, columns: Sequence[Any]) -> Any:
    """Polars finds the dtype from made-up rows. It would hide an error, so the real ones raise."""
    try:
        return members(_rehearsed(pending, columns))[index]
    except (TypeError, ValueError):
        return columns[0]


def _whole(pending: _Pending, index: int, columns: Sequence[Any], return_dtype: Any) -> Any:
    """What a query calls. It passes no dtype until it has found one from made-up rows."""
    return (_sample if return_dtype is None else _member)(pending, index, columns)


def _as_list(column: Any) -> Any:
    """This is `implode`, which would make a query."""
    is_flat = len(column) and not column.dtype.is_nested()
    return column.reshape((1, -1)).cast(pl.List(column.dtype)) if is_flat else column.implode()


def _in_lists(pending: _Pending, index: int, lists: Sequence[Any], return_dtype: Any) -> Any:
    """The same for each row of some lists. One call takes many, as groups."""
    count = next((len(x) for x in lists if len(x) != 1), 1)
    if count == 1 or return_dtype is None:
        return _as_list(_whole(pending, index, [x[0] for x in lists], return_dtype))
    if not count:
        columns = [x.clear().explode(**_NO_NULL) for x in lists]
        return _as_list(_member(pending, index, columns)).clear()
    lengths = [] if count <= _FEW else [x.list.len() for x in lists]
    # Where the lengths differ, some lists stand for numbers.
    if not lengths or not all(map(lengths[0].equals, lengths[1:])):
        rows = ([x[i % len(x)].alias(x.name) for x in lists] for i in range(count))
        return pl.concat([_as_list(_member(pending, index, columns)) for columns in rows])
    sizes, call = lengths[0].to_numpy(), pending.call
    numbers = np.repeat(np.arange(count, dtype=np.uint32), sizes)
    # Segments are quicker than groups, but only the first starts from `initial`.
    more = {"segments" if call.initial is None else "by": numbers}
    if call.initial is call.reset is None:  # and their flags have a shortcut
        more = {"reset": segment_starts(numbers, bool(call.reverse), 0, len(numbers))}
    found = _member(pending, index, [x.explode(**_NO_NULL) for x in lists], **more)
    rows = pl.DataFrame({"list": pl.Series(numbers).set_sorted(), "item": found})
    filled = rows.group_by("list", maintain_order=True).agg("item")["item"]
    if not sizes.all():
        places = np.where(sizes, np.cumsum(sizes > 0) - 1, len(filled))
        filled = pl.concat([filled, found.clear().implode().alias("item")]).gather(places)
    return filled.alias(found.name)


def _labels(key: Any) -> Any:
    """Labels that `by` groups as `.over` does that key, in which NaN and null differ."""
    if key.dtype.is_integer() or key.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        return key
    rows = key.to_frame("key").with_row_index()
    return rows.select(pl.col("index").first().over("key")).to_series()


def _in_groups(pending: _Pending, index: int, columns: Sequence[Any], return_dtype: Any) -> Any:
    """The same by the keys that follow the call's own columns."""
    own, keys = columns[: len(pending.inputs)], columns[len(pending.inputs) :]
    if return_dtype is None:
        return _sample(pending, index, own)
    by = list(map(_labels, keys))
    return _member(pending, index, own, by=groups.codes_of(groups.joint(by)) if by[1:] else by[0])


def _is_as_by_group(call: Call) -> bool:
    """Whether a call with `by` would give what this one gives for each group alone."""
    op = call.op
    traits = op.counted(F64)._traits if type(op) is Statistic else None
    traits = op.definition.traits if type(op) is operators.Bound else traits
    has_labels = call.by is not None or call.segments is not None
    counts_rows = call.valid or call.include_initial or (traits and traits.positional)
    return not (has_labels or counts_rows or call.follows_gaps)


def _over(pending: _Pending, index: int, inputs: list[Any], /, *args: Any, **options: Any) -> Any:
    """A result's `.over`. Columns are scanned with `by`, as Polars' grouping is far slower."""
    given = args[0] if len(args) == 1 and type(args[0]) in (list, tuple) else args
    keys = [pl.col(x) if isinstance(x, str) else x for x in given]
    has_columns = keys and all(map(_is_column, keys))
    if options or not (has_columns and all(x.meta.is_column_selection() for x in inputs)):
        return pl.Expr.over(_result(pending, index, inputs), *args, **options)
    return pl.map_batches([*inputs, *keys], functools.partial(_in_groups, pending, index))


def _result(pending: _Pending, index: int, inputs: list[Any]) -> Any:
    """It is made anew for each call, as Polars keeps in it the first dtype that it finds."""
    is_as_by_group = _is_as_by_group(pending.call)
    # Lists cannot hold Python's objects, which the items of a selection may be.
    if is_as_by_group and _EXPLODES_TO_NOTHING and not pending.call.rules.selects:
        # Polars would call Python for each group, but it passes all their lists at once.
        lists, on_lists = (
            [x.implode() for x in inputs],
            functools.partial(_in_lists, pending, index),
        )
        found = pl.map_batches(lists, on_lists, is_elementwise=True).explode(**_NO_NULL)
    else:
        found = pl.map_batches(inputs, functools.partial(_whole, pending, index))
    if is_as_by_group:
        found.over = functools.partial(_over, pending, index, inputs)
    return found


def _pending(call: Call) -> _Pending:
    call = _with_expressions(call)
    if not isinstance(call.op, Statistic | Smoothing):  # the query may run much later
        call = operators.traced(call, of_scalars(len(call.items), call.is_tuple))
    key = mapped(call, lambda x: None if isinstance(x, pl.Expr) else (type(x), x))
    return _Pending(call, _inputs(call), key)


def run(call: Call) -> Outcome:
    pending = _pending(call)
    items, count = pending.call.items, len(members(tried := _tried(pending)))

    def named(index: int) -> Any:
        found = _result(pending, index, [x for _, x in pending.inputs])
        own = items[index] if count == len(items) else None
        is_named = index and isinstance(own, pl.Expr) and not own.meta.has_multiple_outputs()
        return found.alias(own.meta.output_name()) if is_named and own is not None else found

    results = tuple(map(named, range(count)))
    return Outcome(results if isinstance(tried, tuple) else results[0])


@functools.lru_cache(CACHE_SIZE, typed=True)
def _for_any_column(name: str, /, *args: Any, **kwargs: Any) -> _Pending | None:
    """A checked call that has one input, whichever that is."""
    call = dispatch.FUNCTIONS[name](column := pl.col("x"), *args, **kwargs)
    if call.x is not column:
        return None
    _tried(pending := _pending(call))
    return pending._replace(shortcut=(name, args, kwargs))


def _is_constant(value: Any) -> bool:
    """Whether it cannot change, and equals nothing else of its type, as 0.0 does -0.0."""
    return type(value) in _CONSTANTS or (type(value) is float and value != 0)


def quickly(name: str, args: Any, kwargs: Any) -> Any:
    x, *others = args
    for option in ("by", "times"):
        if _is_column(given := kwargs.get(option)):
            kwargs = kwargs | {option: given.meta.output_name()}
    if _is_literal(x) or not all(map(_is_constant, (*others, *kwargs.values()))):
        return None
    pending = _for_any_column(name, *others, **kwargs)
    return pending and _result(pending, 0, [x, *(each for _, each in pending.inputs[1:])])
