"""What a call does about the missing items that its container has pointed out."""

from typing import Any, NamedTuple

from upsweep._calls import arrays
from upsweep._calls.arrays import Items, Operand
from upsweep._calls.call import NAN, Call
from upsweep._core import dtypes
from upsweep._core.algebra import DTypes
from upsweep._core.gaps import Gaps, Treatment
from upsweep._run.host import Flattened
from upsweep._run.runner import Runner


class Missing(NamedTuple):
    gaps: Gaps | None = None
    masks: tuple[Operand, ...] = ()
    outputs: Any = None  # where outputs are missing, if that is just where items are


def _treatment(call: Call, cast: DTypes) -> Treatment:
    if call.rules.gaps == "nan":
        return "nan" if dtypes.holds_nan(cast[0]) else "count"
    if call.skipna is None:
        return call.rules.gaps
    if call.skipna:
        return "fill" if call.rules.needs_value else "identity"
    if call.carry is not None:
        raise ValueError("with skipna=False a Stream cannot carry a missing item; fill it first")
    return "spread"


def _treats_nan_as_a_gap(call: Call) -> bool:
    """Whether the call deals with NaN itself. A stream that skips nothing lets it spread."""
    return call.rules.skips_nan or (call.skipna is not None and bool(call.skipna or call.carry))


def missing_in(
    runner: Runner, call: Call, items: Items, cast: DTypes, results: DTypes, tally: int | None
) -> Missing:
    """The masks and the treatment of a call whose flags have been checked.

    `tally` is which of its numbers is the fewest items of a window, if its operator counts none.
    """
    marked = enumerate(() if _treats_nan_as_a_gap(call) else call.missing)
    nan_members = tuple([member for member, mask in marked if mask is NAN])
    masks = tuple(
        arrays.operand(runner, arrays.given(runner, mask, "a mask"), len(items.shape), item)
        for mask, item in zip(call.missing, items.form.shapes, strict=False)
        if mask is not None and mask is not NAN
    )
    if tally is not None:
        return Missing(Gaps("tally", nan_members, bool(call.missing), tally), masks)
    if not (masks or nan_members):
        return Missing()
    how = _treatment(call, cast)
    if how == "stay" and len(masks) == 1 and not (nan_members or call.include_initial):
        ((_, mask),) = masks
        if mask.shape == items.shape and type(mask) is not Flattened:
            return Missing(Gaps(how), masks, mask)
    told_by_nan = not masks and call.out is None and all(map(dtypes.holds_nan, results))
    return Missing(
        Gaps(how, nan_members, how not in ("identity", "nan") and not told_by_nan), masks
    )
