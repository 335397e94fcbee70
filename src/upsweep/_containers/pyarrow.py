"""Bare PyArrow arrays and tables. They are read as NumPy reads them, which would lose any null."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from upsweep._calls import dispatch, index
from upsweep._calls.call import Call, Outcome
from upsweep._calls.groups import Groups, Listed, codes_of, joint, named, of_array
from upsweep._calls.times import refuse_missing
from upsweep._containers.carries import matched

_TABLES = pa.RecordBatch, pa.Table


def _count_nulls(x: Any) -> int:
    columns = x.columns if isinstance(x, _TABLES) else [x]
    return sum(pc.sum(pc.is_null(column), min_count=0).as_py() for column in columns)


def _unwrapped(call: Call, name: str, x: Any) -> Any:
    if name == "out":
        raise TypeError("out cannot be a PyArrow array, which is immutable; use the result instead")
    if name in ("by", "times"):
        return index.read(call, name, x)
    nulls = _count_nulls(x)
    if name == "segments" and not isinstance(x, _TABLES):
        # NumPy has NaN for these types' nulls. Beside any other it would round or merge labels.
        has_nan = pa.types.is_floating(x.type) or pa.types.is_temporal(x.type)
        is_lossy = (nulls and not has_nan) or pa.types.is_struct(x.type)
        return x.to_pylist() if is_lossy else np.asarray(x)
    if nulls:
        container = "DataFrame" if isinstance(x, _TABLES) else "Series"
        raise ValueError(
            f"{name} is a PyArrow {type(x).__name__} with nulls ({nulls}), which an array cannot "
            f"hold; fill them, or pass a {container}, from polars.from_arrow(x) or "
            "x.to_pandas(types_mapper=pandas.ArrowDtype)"
        )
    return np.asarray(x)


def groups(labels: Any) -> Groups:
    if isinstance(labels, _TABLES):
        return named(joint(labels.columns), labels.column_names)
    if pa.types.is_struct(labels.type):
        codes = codes_of(joint([*labels.flatten(), labels.is_null()]))
        found = Groups(codes, lambda rows: labels.take(rows).to_pylist())
        return named(found, [field.name for field in labels.type])
    if not pa.types.is_string(labels.type) and not pa.types.is_large_string(labels.type):
        is_plain = pa.types.is_primitive(labels.type) and not labels.null_count
        return of_array(np.asarray(labels)) if is_plain else joint([labels.to_pylist()])
    coded = pa.chunked_array([labels]).dictionary_encode().combine_chunks()
    codes = coded.indices.fill_null(-1).to_numpy()
    return Groups(codes, Listed(codes, coded.dictionary.to_pylist()))


def times(given: Any) -> Any:
    if not isinstance(given, _TABLES) and given.null_count:
        raise refuse_missing(pc.index(pc.is_null(given), True).as_py())
    return np.asarray(given)


def run(call: Call) -> Outcome:
    bare = call.mapped((pa.Array, pa.ChunkedArray, *_TABLES), functools.partial(_unwrapped, call))
    tables = [x for x in call.items if isinstance(x, _TABLES)]
    if call.carry is None or not tables or call.axis not in (0, -2):
        return dispatch.run(bare)
    return matched(bare, [(None, tables[0].column_names)], dispatch.run)
