"""The operators of plain means, which give equal items back exactly and do not overflow early.

A sum divided by a count fails both: twenty copies of 101.37 give another number. These keep that
quotient, which is exact wherever the sum is, and look out for flat stretches beside it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upsweep._core.builtin import REAL, Builtin, where_all
from upsweep._core.expr import OF_MEAN
from upsweep._core.trace import amended

EVEN = replace(REAL, quotients=OF_MEAN, settles=True)
_SHRINK = 2.0**-64  # no number of items that are so much smaller overflows


class _Even(NamedTuple):
    """The state of a mean of any number of items."""

    size: Any
    total: Any
    shrunk: Any  # the total again, for where that overflows
    level: Any  # the value of all the items, or 0 if they differ, or NaN if there are none


def lift_even(x: Any, counted: Any) -> Any:
    """The parts after the size, where `counted` is `x`, or 0 if that is a gap."""
    return counted, counted * _SHRINK, x


def merge_even(earlier: Any, later: Any) -> Any:
    p, q = _Even(*earlier), _Even(*later)
    differ = (p.level < q.level) | (p.level > q.level)
    level = np.where(differ, 0, np.where(np.isnan(q.level), p.level, q.level))
    return p.size + q.size, p.total + q.total, p.shrunk + q.shrunk, level


def even_mean(state: Any) -> Any:
    size, total, shrunk, level = state
    mean = np.divide(*where_all(abs(total) < np.inf, (total, size), (shrunk, size * _SHRINK)))
    return amended((level != 0) & ~np.isnan(shrunk), level, mean)


running = Builtin(
    "cummean",
    merge_even,
    EVEN,
    _Even(0, 0, 0, np.nan),
    lift=lambda x: (1.0, *lift_even(x, x)),
    project=even_mean,
)


def of_full_windows(shrink: Any, shrunk_size: Any) -> dict[str, Any]:
    """The functions for windows of a known size. A state is (shrunk total, level)."""
    return {
        "lift": lambda x: (x * shrink, x),
        "combine": lambda p, q: (p[0] + q[0], np.where(p[1] == q[1], p[1], 0)),
        "project": lambda state: amended(state[1] != 0, state[1], state[0] / shrunk_size),
    }


def shrinking(size: Any) -> tuple[Any, Any]:
    """One over the least power of two that is not under `size`, and `size` times that."""
    under = size - 0.5
    coarse = under * 2.0**53  # floats near this lie that power apart; a symbol has no bits to count
    shrink = 1 / (coarse + 1.5 * under - coarse)
    return shrink, size * shrink
