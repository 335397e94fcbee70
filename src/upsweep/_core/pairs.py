"""The operators of covariances and correlations, over the pairs that have both values."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upsweep._core.builtin import PAIR, REAL, Builtin, allowing_empty, variance
from upsweep._core.operator import Function
from upsweep._core.statistics import Statistic
from upsweep._core.trace import Parameter, amended

_OF_PAIRS = replace(REAL, form=PAIR)
_FEWEST, _DDOF = Parameter(0), Parameter(1)


class _Comoments(NamedTuple):
    size: Any
    x_mean: Any
    y_mean: Any
    xx: Any  # the sums of products of deviations
    yy: Any
    xy: Any


def _lift(pair: Any) -> _Comoments:
    x, y = pair
    nothing = (x - x) + (y - y)  # an infinite item has no deviation
    return _Comoments(1.0, x, y, nothing, nothing, nothing)


def _merge_some(earlier: Any, later: Any) -> _Comoments:
    """The merge of two states that are not empty, as that of moments is."""
    p, q = _Comoments(*earlier), _Comoments(*later)
    size, dx, dy = p.size + q.size, q.x_mean - p.x_mean, q.y_mean - p.y_mean
    x_shift, y_shift = dx * (share := q.size / size), dy * share
    x_pull = x_shift * p.size
    xx, yy, xy = q.xx + dx * x_pull, q.yy + dy * (y_shift * p.size), q.xy + dy * x_pull
    return _Comoments(size, p.x_mean + x_shift, p.y_mean + y_shift, p.xx + xx, p.yy + yy, p.xy + xy)


_merge = allowing_empty(_merge_some)


def covariance(state: _Comoments) -> Any:
    return variance((state.size, state.x_mean, state.xy), _DDOF)


def correlation(state: _Comoments) -> Any:
    scale = np.sqrt(state.xx) * np.sqrt(state.yy)
    ratio = state.xy / scale
    ratio = amended(abs(ratio) > 1, np.copysign(1.0, ratio), ratio)
    return np.where((scale > 0) & (scale < np.inf), ratio, np.nan)


def window_of_pairs(name: str, result: Function) -> Statistic:
    def lift(pair: Any) -> Any:
        return _lift(pair)._replace(size=np.where(np.isnan(pair[0]) | np.isnan(pair[1]), 0.0, 1.0))

    def shown(state: Any) -> Any:
        return result(_Comoments(*state))

    def project(state: Any) -> Any:
        return np.where(state[0] >= _FEWEST, shown(state), np.nan)

    counted = Builtin(name, _merge, _OF_PAIRS, lift=lift, project=project)
    full = Builtin(name, _merge_some, replace(_OF_PAIRS, blanks=True), lift=_lift, project=shown)
    return Statistic(lambda dtype: counted, full, lambda *numbers: numbers)
