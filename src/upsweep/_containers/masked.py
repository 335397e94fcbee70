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
    return np.asarray(x.data), x.mask if np.ma.is_masked(x) else None


def mask_of(values: Array, missing: Any) -> Any:
    return np.isnan(values) if missing is NAN else missing


def option(name: str, values: Array, missing: Any) -> Array:
    """An option as a plain array. Only the items, `out` and labels may have gaps."""
    if missing is None or not (missing := mask_of(values, missing)).any():
        return values
    if name != "segments":
        raise ValueError(f"{name} has missing values; fill them first")
    return np.where(missing, np.nan, values.astype(object))


def without_masks(call: Call) -> Call:
    """The call with plain arrays for its options."""

    def plain(name: str, x: Any) -> Any:
        if name in ("by", "times"):
            return index.read(call, name, x)
        return x if name in ("x", "out") else option(name, *read(x))

    return call.mapped(MaskedArray, plain)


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


def gaps_in(call: Call, values: Array, missing: Any) -> Any:
    """Where one output is missing, or None if it is nowhere. `missing` is the `Outcome`'s."""
    if call.rules.gaps == "nan" and dtypes.holds_nan(values.dtype):
        missing = np.isnan(values)
    return missing if missing is not None and missing.any() else None


def _masked(call: Call, values: Array, missing: Any) -> Any:
    mask: Any = np.ma.nomask
    if (missing := gaps_in(call, values, missing)) is not None:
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
            out.mask = _masked(call, written, outcome.missing).mask
    return outcome._replace(value=call.out)


def run(call: Call) -> Outcome:
    call = without_masks(call)
    if not any(isinstance(x, MaskedArray) for x in call.data):
        return dispatch.run(call)
    if dispatch.library_among(x for x in call.data if not isinstance(x, MaskedArray)):
        raise TypeError("masked arrays go only with NumPy arrays; convert the others")
    value, missing, *others = scanned(call, list(map(read, call.items)))
    if call.out is None:
        value = replaced(value, np.ndarray, lambda values: _masked(call, values, missing))
    return Outcome(value, None, *others)
