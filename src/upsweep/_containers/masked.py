"""NumPy's masked arrays, and the scan with missing items that pandas and Polars come to as well."""

from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from upsweep._calls import dispatch, index
from upsweep._calls.call import NAN, Call, Outcome, members, replaced
from upsweep._calls.groups import Groups, of_array
from upsweep._calls.times import refuse_missing
from upsweep._core import dtypes
from upsweep._core.dtypes import Array

Gapped = tuple[Any, Any]  # values, and what `Call.missing` has for them


def read(x: Any) -> Gapped:
    if not isinstance(x, MaskedArray):
        return x, None
    return np.asarray(x), mask if (mask := np.ma.getmask(x)).any() else None


def mask_of(values: Array, missing: Any) -> Any:
    return np.isnan(values) if missing is NAN else missing


def option(name: str, values: Array, missing: Any) -> Array:
    """An option as a plain array. Only the items, `out` and labels may have gaps."""
    if missing is None or not (missing := mask_of(values, missing)).any():
        return values
    if name != "segments":
        raise ValueError(f"{name} has missing values; fill them first")
    return np.where(missing, np.nan, values.astype(object))


def has_only_items(call: Call) -> bool:
    """Whether no option can be a container, so that none needs a look."""
    has_no_index = call.reset is call.segments is call.by is call.times is None
    return has_no_index and call.initial is call.params is call.out is None


def without_masks(call: Call) -> Call:
    """The call with plain arrays for its options."""

    def plain(name: str, x: Any) -> Any:
        if name in ("by", "times"):
            return index.read(call, name, x)
        return x if name in ("x", "out") else option(name, *read(x))

    return call if has_only_items(call) else call.mapped(MaskedArray, plain)


def groups(labels: Any) -> Groups:
    values, missing = read(labels)
    if missing is None or values.ndim != 1:
        return of_array(values)
    return of_array(np.where(missing, np.nan, values.astype(object)))


def times(given: Any) -> Any:
    values, missing = read(given)
    if missing is not None:
        raise refuse_missing(int(missing.argmax()))
    return values


def gaps_of(call: Call, values: Array, missing: Any) -> Any:
    """Where one output is missing: None, `NAN` or a mask. `missing` is the `Outcome`'s."""
    return NAN if call.rules.gaps == "nan" and dtypes.holds_nan(values.dtype) else missing


def _masked(values: Array, missing: Any) -> Any:
    mask: Any = np.ma.nomask
    if (missing := mask_of(values, missing)) is not None and missing.any():
        mask = np.empty_like(values, bool)
        mask.T[...] = missing.T  # an item's own axes come last
    return MaskedArray(values, mask)


def scanned(call: Call, items: list[Gapped], **options: Any) -> Outcome:
    """The outcome of a call on plain arrays with gaps, in the place of its own items."""
    values, missing = zip(*items, strict=True)
    plain = call.with_items(list(values), missing=missing, **options)
    if call.out is None:
        return dispatch.run(plain)
    for out in members(call.out):
        has_no_room = type(out) is np.ndarray and out.dtype.kind in "biu"
        if has_no_room and any(np.any(mask_of(*item)) for item in items):
            raise TypeError(
                f"out is {out.dtype}, which cannot hold missing items; pass a masked one"
            )
    outcome = dispatch.run(
        plain._replace(out=replaced(call.out, MaskedArray, lambda x: read(x)[0]))
    )
    for out, written in zip(members(call.out), members(outcome.value), strict=True):
        if isinstance(out, MaskedArray):
            out.mask = _masked(written, gaps_of(call, written, outcome.missing)).mask
    return outcome._replace(value=call.out)


def run(call: Call) -> Outcome:
    call = without_masks(call)
    data = call.data
    others = [x for x in data if not isinstance(x, MaskedArray)]
    if len(others) == len(data):
        return dispatch.run(call)
    if dispatch.library_among(others):
        raise TypeError("masked arrays go only with NumPy arrays; convert the others")
    value, missing, *others = scanned(call, list(map(read, call.items)))
    if call.out is None:
        value = replaced(value, np.ndarray, lambda x: _masked(x, gaps_of(call, x, missing)))
    return Outcome(value, None, *others)
