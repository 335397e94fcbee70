"""The groups of pandas' labels: a Series, an index, an extension array, or a frame of keys."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from upsweep._calls.groups import Groups, Listed, joint, named, names_of, of_array
from upsweep._containers.columns import is_plain
from upsweep._containers.pandas import private
from upsweep._core.counts import ceil_div
from upsweep._core.dtypes import Array
from upsweep._run.threads import get_num_threads

_FACTORIZED_BY_A_THREAD = 2**17  # labels, at least


def _factorized(values: Any) -> tuple[Array, Any]:
    """Arrow releases the GIL, so each thread can take a part of a long column."""
    threads = min(get_num_threads(), len(values) // _FACTORIZED_BY_A_THREAD)
    if threads < 2 or not isinstance(values, pd.arrays.ArrowExtensionArray):
        is_of_objects = type(values) is pd.arrays.NumpyExtensionArray
        return pd.factorize(np.asarray(values) if is_of_objects else values)  # type: ignore[no-any-return]
    size, codes = ceil_div(len(values), threads), np.empty(len(values), np.intp)
    parts = [slice(start, start + size) for start in range(0, len(values), size)]
    with ThreadPoolExecutor(threads) as pool:
        own, labels = zip(*pool.map(lambda part: pd.factorize(values[part]), parts), strict=True)
        common, distinct = pd.factorize(private.joined(labels))
        renamings = np.split(common, np.cumsum(list(map(len, labels))))

        def rename(part: slice, found: Array, names: Array) -> None:
            np.append(names, -1).take(found, out=codes[part], mode="wrap")

        list(pool.map(rename, parts, own, renamings))
    return codes, distinct


def _of_one_key(labels: Any) -> Groups:
    if is_plain(labels.dtype):
        return of_array(np.asarray(labels))
    if isinstance(labels.dtype, pd.ArrowDtype) and labels.dtype.kind == "O":  # few can be hashed
        return joint([getattr(labels, "array", labels).__arrow_array__()])
    if labels.dtype.kind == "f":  # NA and NaN are both missing
        return of_array(labels.to_numpy(float, na_value=np.nan))
    if isinstance(values := getattr(labels, "array", labels), pd.Categorical):
        return Groups(values.codes, Listed(values.codes, values.categories))
    codes, distinct = _factorized(values)
    return Groups(codes, Listed(codes, distinct))


def groups(labels: Any) -> Groups:
    index = labels.index if isinstance(labels, pd.Series | pd.DataFrame) else None
    if isinstance(labels, pd.DataFrame):
        columns = [labels.iloc[:, i] for i in range(labels.shape[1])]
        return named(joint(columns), labels.columns, index)
    if isinstance(labels, pd.MultiIndex):
        return joint([labels.get_level_values(i) for i in range(labels.nlevels)])
    if not isinstance(labels, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        raise TypeError(f"by is a {type(labels).__name__}; pass the labels themselves")
    found = _of_one_key(labels)
    if names_of(found)[1:]:  # they are a struct's fields
        return named(found, names_of(found), index)
    return named(found, [getattr(labels, "name", None)], index)
