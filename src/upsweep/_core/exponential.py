"""The operators of exponentially weighted means and variances.

They step from one mean toward the next, so the mean of equal items is that item, and it settles
once its items do. The parts of their states belong to the format of a pickled `Stream`.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from upsweep._core.builtin import REAL, Builtin, where_all
from upsweep._core.expr import F64, U64, DType
from upsweep._core.operator import Function
from upsweep._core.trace import Parameter

# The numbers of a call. With times, `_RATE` is the logarithm of the fade in one of their units.
_NUMBERS: list[Any] = [Parameter(slot) for slot in range(3)]
_DECAY, _ALPHA, _FEWEST = _NUMBERS
_RATE = _DECAY

Moments = tuple[Any, ...]  # the mean; for a spread, also the variance and the weight of all pairs
Mix = Callable[[Moments, Any, Moments, Any, Any], Moments]


def _mixed_means(p: Moments, p_weight: Any, q: Moments, q_weight: Any, weight: Any) -> Moments:
    """From the lighter side a spike would leave its rounding behind. Half a gap cannot overflow."""
    start, pull = where_all(q_weight > p_weight, (q[0], -p_weight), (p[0], q_weight))
    step = (q[0] * 0.5 - p[0] * 0.5) * ((pull + pull) / weight)
    return (start + np.where(np.isnan(step), 0, step),)


def _mixed_spreads(p: Moments, p_weight: Any, q: Moments, q_weight: Any, weight: Any) -> Moments:
    """Every term is positive. The pairs' weight is 1 less the sum of the squared weights."""
    a, b, gap = p_weight * (unit := 1 / weight), q_weight * unit, q[0] - p[0]
    start, pull = where_all(b > a, (q[0], -a), (p[0], b))
    variance = a * p[1] + b * q[1] + (a * gap) * (b * gap)
    mixed = start + gap * pull, variance, a * (a * p[2] + (b + b)) + b * b * q[2]
    return where_all(b > 0, where_all(a > 0, mixed, q), p)


class _Weighing(NamedTuple):
    """A state is (fade, fade_since, weights, moments), and each function takes it in that form."""

    lift: Function  # of a value or NaN, its moments, and what it fades those before it by
    combine: Function
    moments: Function
    weights: int  # how many parts those are


class _State(NamedTuple):
    """All but the fades stand still during a gap, so they survive one of any length."""

    fade: Any  # of what came before, up to one of its values; with no value, up to any one item
    fade_since: Any  # its last value
    weights: tuple[Any, ...]
    moments: Moments


def _adjusted(mix: Mix) -> _Weighing:
    """`fade` is up to the last value, and the one weight is that of all the values."""

    def lift(value: Any, moments: Moments, fade: Any) -> _State:
        return _State(fade, 1.0, (np.where(np.isnan(value), 0.0, 1.0),), moments)

    def combine(p: _State, q: _State) -> _State:
        (p_weight,), (q_weight,), fade = p.weights, q.weights, p.fade_since * q.fade
        weight = (faded := p_weight * fade) + q_weight
        waiting = p.fade, fade * q.fade_since, p_weight
        *fades, kept = where_all(q_weight == 0, waiting, (p.fade * fade, q.fade_since, weight))
        moments = mix(p.moments, faded, q.moments, q_weight, weight)
        return _State(fades[0], fades[1], (kept,), moments)

    return _Weighing(lift, combine, lambda state: state.moments, 1)


def _recursive(mix: Mix, lone: Function, alpha: Function) -> _Weighing:
    """A value's weight depends on the gap before it, so the first waits until that is known.

    `fade` is up to that first value. The weights are the value, or NaN if there is none; the share
    that all up to it still has at the last; and the share of the others, whose moments are kept.
    The shares add up to 1, and each has all its digits.
    """

    def lift(value: Any, moments: Moments, fade: Any) -> _State:
        return _State(fade, 1.0, (value, 1.0, 0.0), moments)

    def combine(p: _State, q: _State) -> _State:
        (p_first, p_gain, p_weight), (q_first, q_gain, q_weight) = p.weights, q.weights
        new, whole = alpha(fade := p.fade_since * q.fade)
        scale = q_gain if whole is None else q_gain / whole
        so_far = (faded := fade * p_weight) + new
        rest = mix(p.moments, faded, lone(q_first), new, so_far)
        weight = (kept := scale * so_far) + q_weight
        # For a single item this choice is known, and the second step is compiled away.
        rest = where_all(q_weight == 0, rest, mix(rest, kept, q.moments, q_weight, weight))
        joined = p.fade, q.fade_since, p_first, scale * fade * p_gain, weight, *rest
        later = p.fade * fade, q.fade_since, *q.weights, *q.moments
        waiting = p.fade, fade * q.fade_since, *p.weights, *p.moments
        parts = where_all(np.isnan(q_first), waiting, where_all(np.isnan(p_first), later, joined))
        return _State(parts[0], parts[1], parts[2:5], parts[5:])

    def moments(state: _State) -> Moments:
        first, gain, weight = state.weights
        return mix(lone(first), gain, state.moments, weight, 1.0)

    return _Weighing(lift, combine, moments, 3)


def _elapsed(earlier: Any, later: Any, dtype: DType) -> Any:
    """Integers are subtracted first, as a float would round nanoseconds since 1970."""
    if dtype.kind in "iu":
        return (later.astype(U64) - earlier.astype(U64)).astype(F64)
    return later.astype(F64) - earlier.astype(F64)


@dataclass(frozen=True)
class Smoothing:
    """The options that choose an operator. It takes `1 - alpha`, `alpha` and `min_periods`."""

    name: str
    adjust: bool = True
    ignore_na: bool = False
    counts: bool = False  # outputs need more than one value
    bias: bool | None = None  # None for a mean
    root: bool = False

    def _result(self, moments: Moments) -> Any:
        if self.bias is None:
            return moments[0]
        mean, variance, pairs = moments
        variance = variance if self.bias else np.where(pairs > 0, variance / pairs, np.nan)
        return np.where(np.isnan(mean), np.nan, np.sqrt(variance) if self.root else variance)

    @functools.cache  # noqa: B019 - there are few of these
    def operator(self, time: DType | None = None) -> Builtin:
        """With times, a state ends with its first and its last, from which the fades follow."""
        extra, mix = ((), _mixed_means) if self.bias is None else ((0.0, 0.0), _mixed_spreads)

        def lone(value: Any) -> Moments:
            return value, *extra

        def alpha(fade: Any) -> tuple[Any, Any]:
            return (_ALPHA, fade + _ALPHA) if time is None else (1 - fade, None)

        weighing = _adjusted(mix) if self.adjust else _recursive(mix, lone, alpha)
        middle, end = 2 + weighing.weights, 3 + weighing.weights + len(extra)

        def parsed(parts: Any) -> _State:
            return _State(parts[0], parts[1], parts[2:middle], parts[middle:end])

        def lift(x: Any, *at: Any) -> Any:
            value = np.where(is_value := np.isfinite(x), x, np.nan)
            fade = 1.0 if at else np.where(is_value, _DECAY, 1.0) if self.ignore_na else _DECAY
            state = weighing.lift(value, lone(value), fade)
            count = [np.where(is_value, 1.0, 0.0)] * self.counts
            timing = [is_value] * self.ignore_na + [*at, *at] if at else []
            return *state[:2], *state.weights, *state.moments, *count, *timing

        def combine(earlier: Any, later: Any) -> Any:
            p, q, timing = parsed(earlier), parsed(later), ()
            if time is not None:
                fade = np.exp(_elapsed(earlier[-1], later[-2], time) * _RATE)
                fade = np.where(later[-3], fade, 1.0) if self.ignore_na else fade
                p = p._replace(fade_since=p.fade_since * fade)
                timing = (*earlier[end + self.counts : -1], later[-1])
            state = weighing.combine(p, q)
            count = [earlier[end] + later[end]] if self.counts else []
            return *state[:2], *state.weights, *state.moments, *count, *timing

        def project(parts: Any) -> Any:
            result = self._result(weighing.moments(parsed(parts)))
            return np.where(parts[end] >= _FEWEST, result, np.nan) if self.counts else result

        return Builtin(self.name, combine, replace(REAL, time=time), lift=lift, project=project)
