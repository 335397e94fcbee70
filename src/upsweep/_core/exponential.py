"""The operators of exponentially weighted means and variances.

They step from one mean toward the next, so the mean of equal items is that item, and it settles
once its items do. The parts of their states belong to the format of a pickled `Stream`.
"""

import functools
import sys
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
    """The weighted mean of two, as a step from the heavier toward the lighter.

    From the lighter side a spike would leave its rounding behind. Half a gap cannot overflow.
    """
    start, pull = where_all(q_weight > p_weight, (q[0], -p_weight), (p[0], q_weight))
    step = (q[0] * 0.5 - p[0] * 0.5) * ((pull + pull) / weight)
    return (start + np.where(np.isnan(step), 0, step),)


def _mixed_spreads(p: Moments, p_weight: Any, q: Moments, q_weight: Any, weight: Any) -> Moments:
    """The mean, the variance and the pairs' weight of two weighted sets of values together.

    Every term is positive. The pairs' weight is 1 less the sum of the squared weights.
    """
    a, b, gap = p_weight * (unit := 1 / weight), q_weight * unit, q[0] - p[0]
    start, pull = where_all(b > a, (q[0], -a), (p[0], b))
    variance = a * p[1] + b * q[1] + (a * gap) * (b * gap)
    mixed = start + gap * pull, variance, a * (a * p[2] + (b + b)) + b * b * q[2]
    return where_all(b > 0, where_all(a > 0, mixed, q), p)


def _are_enough(pairs: Any) -> Any:
    """Whether the weight of the pairs is large enough to divide a variance by.

    Near underflow, the variance has lost its digits and the quotient's gradient overflows. The
    factor leaves room above the least float32, for the web's GPUs, where the bound is zero.
    """
    return pairs * 2.0**-66 > 2.0**-866


class _Weighing(NamedTuple):
    """How values are weighed. `combine` and `moments` take a `_State`."""

    lift: Function  # the weights of one value, or of NaN
    combine: Function
    moments: Function
    is_empty: Function  # of the weights: there is no value
    weights: int  # how many parts those are


class _State(NamedTuple):
    """The state of a stretch of items.

    All but the fades stand still during a gap, so they survive one of any length.
    """

    fade: Any  # of what came before, up to one of its values; with no value, up to any one item
    fade_since: Any  # its last value
    weights: tuple[Any, ...]
    moments: Moments


def _adjusted(mix: Mix) -> _Weighing:
    """The weighing for `adjust=True`.

    `fade` is up to the last value, and the one weight is that of all the values.
    """

    def lift(value: Any) -> Any:
        return (np.where(np.isnan(value), 0.0, 1.0),)

    def combine(p: _State, q: _State) -> _State:
        (p_weight,), (q_weight,), fade = p.weights, q.weights, p.fade_since * q.fade
        weight = (faded := p_weight * fade) + q_weight
        waiting = p.fade, fade * q.fade_since, p_weight
        *fades, kept = where_all(q_weight == 0, waiting, (p.fade * fade, q.fade_since, weight))
        moments = mix(p.moments, faded, q.moments, q_weight, weight)
        return _State(fades[0], fades[1], (kept,), moments)

    return _Weighing(lift, combine, lambda state: state.moments, lambda weights: weights[0] == 0, 1)


def _recursive(mix: Mix, lone: Function, alpha: Function) -> _Weighing:
    """The weighing for `adjust=False`.

    A value's weight depends on the gap before it, so the first waits until that is known.

    `fade` is up to that first value. The weights are the value, or NaN if there is none; the share
    that all up to it still has at the last; and the share of the others, whose moments are kept.
    The shares add up to 1, and each has all its digits.
    """

    def combine(p: _State, q: _State) -> _State:
        (p_first, p_gain, p_weight), (q_first, q_gain, q_weight) = p.weights, q.weights
        new, whole = alpha(fade := p.fade_since * q.fade)
        scale = q_gain if whole is None else q_gain / whole
        so_far = (faded := fade * p_weight) + new
        rest = mix(p.moments, faded, lone(q_first), new, so_far)
        weight = (kept := scale * so_far) + q_weight
        # For a single item this choice is known, and the second step is compiled away.
        rest = where_all(q_weight == 0, rest, mix(rest, kept, q.moments, q_weight, weight))
        # A share that underflows becomes zero. It could stay subnormal for ever, which is slow.
        gain = np.where((gain := scale * fade * p_gain) < sys.float_info.min, 0.0, gain)
        joined = p.fade, q.fade_since, p_first, gain, weight, *rest
        later = p.fade * fade, q.fade_since, *q.weights, *q.moments
        waiting = p.fade, fade * q.fade_since, *p.weights, *p.moments
        parts = where_all(np.isnan(q_first), waiting, where_all(np.isnan(p_first), later, joined))
        return _State(parts[0], parts[1], parts[2:5], parts[5:])

    def moments(state: _State) -> Moments:
        first, gain, weight = state.weights
        return mix(lone(first), gain, state.moments, weight, 1.0)

    return _Weighing(
        lambda value: (value, 1.0, 0.0), combine, moments, lambda weights: np.isnan(weights[0]), 3
    )


def _faded(earlier: Any, later: Any, dtype: DType) -> Any:
    """How much fades between two times.

    Integers are subtracted first, as a float would round nanoseconds since 1970.
    """
    if dtype.kind in "iu":
        return np.exp((later.astype(U64) - earlier.astype(U64)).astype(F64) * _RATE)
    return np.exp((later.astype(F64) - earlier.astype(F64)) * _RATE)


Fades = tuple[Any, Any]  # the first two parts of a `_State`


class _Fading(NamedTuple):
    """The parts of a state that tell how much fades between values."""

    lift: Function  # of whether an item is a value, and any time
    fades: Callable[[Any, Any], tuple[Fades, Fades]]  # of two neighbours, from their parts
    joined: Function  # of those parts, the fades of both together, and which has no value


def _by_items(ignore_na: bool) -> _Fading:
    def lift(is_value: Any) -> Any:
        return np.where(is_value, _DECAY, 1.0) if ignore_na else _DECAY, 1.0

    return _Fading(lift, lambda p, q: (p, q), lambda p, q, fades, are_empty: fades)


def _by_times_of_values(time: DType, adjust: bool) -> _Fading:
    """Fading by the time between values.

    The parts are the time of the first value, unless weights are adjusted, and of the last.
    """

    def fades(p: Any, q: Any) -> Any:
        return (1.0, _faded(p[-1], q[0], time)), (1.0, 1.0)

    def joined(p: Any, q: Any, fades: Fades, are_empty: Any) -> Any:
        last = np.where(are_empty[1], p[-1], q[-1])
        return (last,) if adjust else (np.where(are_empty[0], q[0], p[0]), last)

    return _Fading(lambda is_value, at: (at,) if adjust else (at, at), fades, joined)


def _by_times_of_items(time: DType) -> _Fading:
    """Fading by the time between items, but not on the way to a gap.

    The parts are the fades, whether the first item is a value, its time, and that of the last item.
    """

    def fades(p: Any, q: Any) -> Any:
        return (p[0], p[1] * np.where(q[2], _faded(p[4], q[3], time), 1.0)), q[:2]

    def joined(p: Any, q: Any, fades: Fades, are_empty: Any) -> Any:
        return *fades, p[2], p[3], q[4]

    return _Fading(lambda is_value, at: (1.0, 1.0, is_value, at, at), fades, joined)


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
        if not self.bias:
            variance = np.where(_are_enough(pairs), variance / pairs, np.nan)
        return np.where(np.isnan(mean), np.nan, np.sqrt(variance) if self.root else variance)

    def _weighing(self, is_timed: bool) -> _Weighing:
        mix = _mixed_means if self.bias is None else _mixed_spreads

        def alpha(fade: Any) -> tuple[Any, Any]:
            """A new value's weight, and the sum of all the weights unless that is 1."""
            return (1 - fade, None) if is_timed else (_ALPHA, fade + _ALPHA)

        return _adjusted(mix) if self.adjust else _recursive(mix, self._lone, alpha)

    def _lone(self, value: Any) -> Moments:
        return (value,) if self.bias is None else (value, 0.0, 0.0)

    @functools.cache  # noqa: B019 - there are few of these
    def operator(self, time: DType | None = None) -> Builtin:
        """The operator for times of that dtype, or for none.

        A state is the weights, the moments, any count, and then what its fading keeps.
        """
        weighing = self._weighing(time is not None)
        if time is None:
            fading = _by_items(self.ignore_na)
        else:
            fading = (
                _by_times_of_items(time)
                if self.ignore_na
                else _by_times_of_values(time, self.adjust)
            )
        middle = weighing.weights
        end = middle + len(self._lone(0.0))

        def parsed(parts: Any, fades: Fades = (1.0, 1.0)) -> _State:
            return _State(*fades, parts[:middle], parts[middle:end])

        def lift(x: Any, *at: Any) -> Any:
            value = np.where(is_value := np.isfinite(x), x, np.nan)
            count = [np.where(is_value, 1.0, 0.0)] * self.counts
            return *weighing.lift(value), *self._lone(value), *count, *fading.lift(is_value, *at)

        def combine(earlier: Any, later: Any) -> Any:
            kept = [parts[end + self.counts :] for parts in (earlier, later)]
            state = weighing.combine(*map(parsed, (earlier, later), fading.fades(*kept)))
            count = [earlier[end] + later[end]] if self.counts else []
            are_empty = [weighing.is_empty(parts) for parts in (earlier, later)]
            return (
                *state.weights,
                *state.moments,
                *count,
                *fading.joined(*kept, state[:2], are_empty),
            )

        def project(parts: Any) -> Any:
            result = self._result(weighing.moments(parsed(parts)))
            return np.where(parts[end] >= _FEWEST, result, np.nan) if self.counts else result

        return Builtin(self.name, combine, replace(REAL, time=time), lift=lift, project=project)
