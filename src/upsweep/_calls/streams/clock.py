"""Counts the times of all of a stream's chunks in one unit, and refuses any that would round."""

from typing import Any

import numpy as np

from upsweep._calls import times
from upsweep._calls.call import Ledger
from upsweep._calls.checks import require_vector
from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I64, DType


def _exactly(given: Array, clock: DType) -> Array | None:
    """Returns the times in that dtype, or None if it cannot hold them all."""
    if clock.kind == "f" and given.dtype.kind in "iu" and (abs(given.astype(F64)) >= 2**53).any():
        return None
    with np.errstate(all="ignore"):
        try:
            converted = given.astype(clock)
        except OverflowError:
            return None
        same = (converted.astype(given.dtype) == given) | (given != given)
    return converted if same.all() else None


def _clocks(given: DType, earlier: Array | None) -> list[DType]:
    """Lists the dtypes to count in, best first. Integers become floats once a chunk has those."""
    if given.kind in "mM":
        nanoseconds = np.dtype(f"{given.kind}8[ns]")
        return [nanoseconds, np.dtype(given.str)] if earlier is None else [earlier.dtype]
    if given.kind in "iu" and (earlier is None or earlier.dtype == I64):
        return [I64]
    return [F64] if earlier is None or _exactly(earlier, F64) is not None else [I64]


def _on_clock(given: Array, earlier: Array | None) -> Array:
    times.require_times(given.dtype)
    kinds = {x.dtype.kind for x in (given, earlier) if x is not None}
    if len(kinds) > 1 and kinds & {"m", "M"}:
        raise TypeError(f"times holds {given.dtype}, which does not go with the earlier times")
    for clock in _clocks(given.dtype, earlier):
        if (converted := _exactly(given, clock)) is not None:
            return converted
    raise ValueError(f"times has a time that {clock} cannot hold, in which this stream counts them")


def _zoned(earlier: bool | None, given: Array) -> bool | None:
    if {earlier, zoned := times.had_zone(given)} == {True, False}:
        raise ValueError("of this chunk's times and the earlier ones, only some have a zone")
    return earlier if zoned is None else zoned


def timed(ledger: Ledger, value: Any, length: int) -> tuple[Ledger, Array]:
    """Returns the ledger, which now knows whether the times have a zone, and the chunk's times."""
    given = times.noting_zone(value)
    require_vector("times", given.shape, length)
    counted = _on_clock(given, ledger.times)
    return ledger._replace(zoned=_zoned(ledger.zoned, given)), counted
