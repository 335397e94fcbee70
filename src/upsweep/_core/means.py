"""The operators of means. That of equal items is that item, and none overflows before its result.

A sum divided by a count fails both: twenty copies of 101.37 give another number. An even mean keeps
that quotient, which is exact wherever the sum is, and looks out for flat stretches beside it. An
exponential mean steps from one mean toward the next, so it also settles once its items do.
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


def _step(a: Any, a_weight: Any, b: Any, b_weight: Any, weight: Any) -> tuple[Any, Any]:
    """The heavier of two means, and the way from it to their weighted mean.

    From the lighter side a spike would leave its rounding behind. Half a gap cannot overflow.
    """
    start, pull = where_all(b_weight > a_weight, (b, -a_weight), (a, b_weight))
    return start, (b * 0.5 - a * 0.5) * ((pull + pull) / weight)


class _Adjusted(NamedTuple):
    """The mean and the weight stand still during a gap, so they survive one of any length."""

    fade: Any  # of what came before, up to the last value; with no value, up to any one item
    fade_since: Any
    mean: Any  # NaN if there is no value
    weight: Any


def adjusted_ewma(decay: Any) -> Builtin:
    def lift(x: Any) -> Any:
        return decay, 1.0, *where_all(np.isfinite(x), (x, 1.0), (np.nan, 0.0))

    def combine(earlier: Any, later: Any) -> Any:
        p, q = _Adjusted(*earlier), _Adjusted(*later)
        fade = p.fade_since * q.fade
        weight = (faded := p.weight * fade) + q.weight
        start, step = _step(p.mean, faded, q.mean, q.weight, weight)
        waiting, joined = (
            (p.fade, fade * q.fade_since, p.weight),
            (p.fade * fade, q.fade_since, weight),
        )
        *fades, weight = where_all(q.weight == 0, waiting, joined)
        return *fades, start + np.where(np.isnan(step), 0, step), weight

    return Builtin("ewma", combine, REAL, lift=lift, project=lambda state: _Adjusted(*state).mean)


class _Recursive(NamedTuple):
    """A value's weight depends on the gap before it, so the first waits until that is known."""

    first: Any  # NaN if there is no value
    fade: Any  # of what came before, up to the first value; with no value, up to any one item
    fade_since: Any  # the last value
    gain: Any  # the weight that the mean at the first value still has at the last
    rest: Any  # the mean of the other values
    weight: Any  # theirs, which is 1 - gain to all its digits


def recursive_ewma(decay: Any, alpha: Any) -> Builtin:
    def lift(x: Any) -> Any:
        return (value := np.where(np.isfinite(x), x, np.nan)), decay, 1.0, 1.0, value, 0.0

    def combine(earlier: Any, later: Any) -> Any:
        p, q = _Recursive(*earlier), _Recursive(*later)
        fade = p.fade_since * q.fade
        scale, so_far = q.gain / (fade + alpha), (faded := fade * p.weight) + alpha
        rest = np.add(*_step(p.rest, faded, q.first, alpha, so_far))
        weight = (kept := scale * so_far) + q.weight
        # For a single item this choice is known, and the second step is compiled away.
        rest = np.where(q.weight == 0, rest, np.add(*_step(rest, kept, q.rest, q.weight, weight)))
        joined = p.first, p.fade, q.fade_since, scale * fade * p.gain, rest, weight
        joined_or_later = where_all(np.isnan(p.first), q._replace(fade=p.fade * fade), joined)
        waiting = p._replace(fade_since=fade * q.fade_since)
        return where_all(np.isnan(q.first), waiting, joined_or_later)

    def project(state: Any) -> Any:
        s = _Recursive(*state)
        return np.add(*_step(s.first, s.gain, s.rest, s.weight, 1.0))

    return Builtin("ewma", combine, REAL, lift=lift, project=project)
