"""Values with gaps, which is what masked arrays and the columns of tables are read as."""

from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from upsweep._calls import dispatch, index
from upsweep._calls.call import NAN, Call, Outcome, members, replaced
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


def gaps_of(call: Call, values: Array, missing: Any) -> Any:
    """Where one output is missing: None, `NAN` or a mask. `missing` is the `Outcome`'s."""
    return NAN if call.rules.gaps == "nan" and dtypes.holds_nan(values.dtype) else missing


def as_masked(values: Array, missing: Any) -> Any:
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
            out.mask = as_masked(written, gaps_of(call, written, outcome.missing)).mask
    return outcome._replace(value=call.out)
