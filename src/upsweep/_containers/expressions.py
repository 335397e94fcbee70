"""Polars' expressions. The call is made on Series, once the query has found them."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from upsweep._calls import dispatch, durations, groups, operators, spans, times
from upsweep._calls.call import Call, Outcome, members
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


def _on_series(call: Call, columns: Sequence[Any]) -> Any:
    """One row stands for a number beside other items, or if it is a literal."""
    length, remaining = next((len(x) for x in columns if len(x) != 1), 1), iter(columns)

    def series(name: str, source: Any) -> Any:
        if len(column := next(remaining)) != 1 or length == 1 or name not in ("x", "reset"):
            return column
        is_number = name == "reset" or call.items[1:] or source.meta.is_literal(allow_aliasing=True)
        return column.new_from_index(0, length) if is_number else column

    return dispatch.run(call.mapped(pl.Expr, series)).value


def _rehearsed(call: Call, columns: Sequence[Any]) -> Any:
    """The result for made-up rows. It is kept, as a query asks for it several times."""
    options = mapped(call, lambda x: None if isinstance(x, pl.Expr) else (type(x), x))
    key = options, *((x.dtype, len(x)) for x in columns)
    try:
        found = _REHEARSED.get(key)
    except TypeError:  # an option is an array or a list
        return _on_series(call, columns)
    if found is None:
        if len(_REHEARSED) >= CACHE_SIZE:
            _REHEARSED.clear()
        found = _REHEARSED[key] = _on_series(call, columns)
    return found


@functools.cache
def _one_row(dtype: Any) -> Any:
    return pl.Series(np.ones(1, dtype))


def _tried(call: Call) -> Any:
    """A result for some type of item. If there is none, the fault is in the options."""
    errors, names = [], [name for name, _ in _inputs(call)]
    others = {"reset": BOOL} | ({"times": spans.dtype_for(call.window)} if "times" in names else {})
    for dtype in F64, I64:
        try:
            return _rehearsed(call, [_one_row(others.get(name, dtype)) for name in names])
        except TypeError as error:
            errors.append(error)
    raise errors[0]


def _member(call: Call, index: int, columns: Sequence[Any]) -> Any:
    return members(_on_series(call, columns))[index]


def _in_lists(call: Call, index: int, lists: Sequence[Any]) -> Any:
    """The same for each row of some lists. One call takes them all, as groups."""
    count = next((len(x) for x in lists if len(x) != 1), 1)
    if count == 1:
        return _member(call, index, [x[0] for x in lists]).implode()
    lengths, *others = (x.list.len() for x in lists)
    if not count:
        return (
            _member(call, index, [x.clear().explode(**_NO_NULL) for x in lists]).implode().clear()
        )
    if not all(map(lengths.equals, others)):  # some stand for numbers
        rows = ([x[i % len(x)] for x in lists] for i in range(count))
        return pl.concat([_member(call, index, columns).implode() for columns in rows])
    sizes = lengths.to_numpy()
    numbers = np.repeat(np.arange(count, dtype=np.uint32), sizes)
    # Segments are quicker than groups, but only the first starts from `initial`.
    call = call._replace(segments=numbers) if call.initial is None else call._replace(by=numbers)
    found = _member(call, index, [x.explode(**_NO_NULL) for x in lists])
    rows = pl.DataFrame({"list": pl.Series(numbers).set_sorted(), "item": found})
    filled = rows.group_by("list", maintain_order=True).agg("item")["item"]
    if not sizes.all():
        places = np.where(sizes, np.cumsum(sizes > 0) - 1, len(filled))
        filled = pl.concat([filled, found.clear().implode().alias("item")]).gather(places)
    return filled.alias(found.name)


def _is_as_by_group(call: Call) -> bool:
    """Whether a call with `by` would give what this one gives for each group alone.

    Lists cannot hold Python's objects, which labels and the items of a selection may be.
    """
    op = call.op
    traits = op.counted(F64)._traits if type(op) is Statistic else None
    traits = op.definition.traits if type(op) is operators.Bound else traits
    has_labels = call.by is not None or call.segments is not None
    counts_rows = call.valid or call.include_initial or (traits and traits.positional)
    return not (has_labels or counts_rows or call.follows_gaps or call.rules.selects)


def _sample(call: Call, index: int, columns: Sequence[Any]) -> Any:
    """Polars finds the dtype from made-up rows. It would hide an error, so the real ones raise."""
    try:
        return members(_rehearsed(call, columns))[index]
    except (TypeError, ValueError):
        return columns[0]


def _result(call: Call, index: int) -> Any:
    inputs, real = [x for _, x in _inputs(call)], functools.partial(_member, call, index)
    is_one = not any(x.meta.has_multiple_outputs() for x in inputs)  # as `dtype_of` must be
    sample = functools.partial(_sample, call, index)
    dtype = pl.dtype_of(pl.map_batches(inputs, sample)) if is_one else None
    if not (_EXPLODES_TO_NOTHING and _is_as_by_group(call)):
        return pl.map_batches(inputs, real, dtype)
    # Inside `.over` Polars would call Python for each group, but it passes all their lists at once.
    lists, on_lists = [x.implode() for x in inputs], functools.partial(_in_lists, call, index)
    dtype = None if dtype is None else dtype.wrap_in_list()
    return pl.map_batches(lists, on_lists, dtype, is_elementwise=True).explode(**_NO_NULL)


def run(call: Call) -> Outcome:
    call = _with_expressions(call)
    if not isinstance(call.op, Statistic | Smoothing):  # the query may run much later
        call = operators.traced(call, of_scalars(len(call.items), call.is_tuple))
    count = len(members(tried := _tried(call)))

    def named(index: int) -> Any:
        found, own = _result(call, index), call.items[index] if count == len(call.items) else None
        is_named = index and isinstance(own, pl.Expr) and not own.meta.has_multiple_outputs()
        return found.alias(own.meta.output_name()) if is_named and own is not None else found

    results = tuple(map(named, range(count)))
    return Outcome(results if isinstance(tried, tuple) else results[0])
