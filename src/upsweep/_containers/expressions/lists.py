"""A call on the groups of a query, which Polars passes all at once as a column of lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from upsweep._containers.expressions.deferred import Deferred, answer, member
from upsweep._run.segments import segment_starts

NO_NULL: dict[str, Any] = {"empty_as_null": False}
_FEW = 8  # groups, which take less time one by one than joined and parted again


def _as_list(column: Any) -> Any:
    """This is `implode`, which would make a query."""
    is_flat = len(column) and not column.dtype.is_nested()
    return column.reshape((1, -1)).cast(pl.List(column.dtype)) if is_flat else column.implode()


def _one_by_one(deferred: Deferred, index: int, lists: Sequence[Any], count: int) -> Any:
    rows = ([x[i % len(x)].alias(x.name) for x in lists] for i in range(count))
    return pl.concat([_as_list(member(deferred, index, columns)) for columns in rows])


def in_lists(deferred: Deferred, index: int, lists: Sequence[Any], return_dtype: Any) -> Any:
    """A list of outputs for each row of the lists. One call takes many, as groups."""
    count = next((len(x) for x in lists if len(x) != 1), 1)
    if count == 1 or return_dtype is None:
        return _as_list(answer(deferred, index, [x[0] for x in lists], return_dtype))
    if not count:
        columns = [x.clear().explode(**NO_NULL) for x in lists]
        return _as_list(member(deferred, index, columns)).clear()
    if count <= _FEW:
        return _one_by_one(deferred, index, lists, count)
    lengths, *others = (x.list.len() for x in lists)
    if not all(map(lengths.equals, others)):  # some stand for numbers
        return _one_by_one(deferred, index, lists, count)
    sizes, call = lengths.to_numpy(), deferred.call
    numbers = np.repeat(np.arange(count, dtype=np.uint32), sizes)
    # Segments are quicker than groups, but only the first starts from `initial`.
    if call.initial is not None:
        more = {"by": numbers}
    elif call.reset is not None:
        more = {"segments": numbers}
    else:  # their flags have a shortcut
        more = {"reset": segment_starts(numbers, bool(call.reverse), 0, len(numbers))}
    found = member(deferred, index, [x.explode(**NO_NULL) for x in lists], **more)
    rows = pl.DataFrame({"list": pl.Series(numbers).set_sorted(), "item": found})
    filled = rows.group_by("list", maintain_order=True).agg("item")["item"]
    if not sizes.all():
        places = np.where(sizes, np.cumsum(sizes > 0) - 1, len(filled))
        filled = pl.concat([filled, found.clear().implode().alias("item")]).gather(places)
    return filled.alias(found.name)
