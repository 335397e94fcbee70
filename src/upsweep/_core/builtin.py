"""The built-in operators. They are traced as a user's are, and add only `Traits`."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from upsweep._core import dtypes, guards
from upsweep._core.expr import BOOL
from upsweep._core.forms import Form
from upsweep._core.operator import Function, Operator, Traits

PAIR = Form(((), ()), is_tuple=True)


class Builtin(Operator):
    """An operator of upsweep's own, which has `Traits` and is pickled by its name."""

    def __init__(
        self, name: str, combine: Function, traits: Traits, identity: Any = None, **maps: Function
    ) -> None:
        super().__init__(combine, identity, name=name, **maps)
        self._traits = traits

    def __reduce__(self) -> str:
        return self.name

    __module__ = "upsweep.ops"  # where a pickle finds it by name


def where_all(condition: Any, chosen: Any, otherwise: Any) -> tuple[Any, ...]:
    """`np.where` for each part of two states."""
    return tuple(np.where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True))


def _extreme(name: str, spreading: np.ufunc, skipping: np.ufunc, bound: int) -> Builtin:
    without_nan = Builtin(name, skipping, Traits("fmM", identity=dtypes.missing))
    traits = Traits("biufmM", identity=lambda t: dtypes.bounds(t)[bound], skipping=without_nan)
    return Builtin(name, spreading, traits)


def _compose(p: Any, q: Any) -> Any:
    return p[0] * q[0], q[0] * p[1] + q[1]


def _merge_exponentials(p: Any, q: Any) -> Any:
    """The merge for `logaddexp`. A state (m, r) is exp(m) * (1 + r), where m is the greatest."""
    keeps_lead = p[0] > q[0]
    lead, trail = where_all(keeps_lead, p, q), where_all(keeps_lead, q, p)
    gap = trail[0] - lead[0]
    gap = np.where((p[0] == q[0]) & np.isnan(gap), 0, gap)  # only infinities: a tie has a slope
    return lead[0], lead[1] + (1 + trail[1]) * np.exp(gap)


def merge_some_moments(p: Any, q: Any) -> Any:
    """Chan, Golub and LeVeque's merge of two (count, mean, sum of squared deviations)."""
    count, gap = p[0] + q[0], q[1] - p[1]
    shift = gap * (q[0] / count)
    return count, p[1] + shift, p[2] + (q[2] + gap * shift * p[0])


def allowing_empty(merge_some: Function) -> Function:
    """The same merge, where either state may be of no items. A state's first part is its count."""

    def merge(p: Any, q: Any) -> Any:
        count, *merged = merge_some(p, q)
        return count, *where_all(q[0] == 0, p[1:], where_all(p[0] == 0, q[1:], merged))

    return merge


merge_moments = allowing_empty(merge_some_moments)


def lift_moments(x: Any) -> Any:
    return 1.0, x, x - x  # an infinite item has no variance


def variance(state: Any, ddof: Any) -> Any:
    return np.where((state[0] > ddof) & (state[0] > 0), state[2] / (state[0] - ddof), np.nan)


REAL = Traits("biuf", promote=dtypes.float_dtype, wide=True)

add = Builtin("add", np.add, Traits("biufcm", promote=dtypes.total_dtype, wide=True, sums=True), 0)
mul = Builtin(
    "mul",
    np.multiply,
    Traits("biufc", promote=dtypes.total_dtype, wide=True, guard=guards.product),
    1,
)
maximum = _extreme("max", np.maximum, np.fmax, bound=0)
minimum = _extreme("min", np.minimum, np.fmin, bound=1)
EXTREMES = maximum, minimum
logaddexp = Builtin(
    "logaddexp",
    _merge_exponentials,
    replace(REAL, rough=True),
    (-np.inf, 0.0),
    lift=lambda x: (x, 0.0),
    project=lambda s: s[0] + np.log1p(s[1]),
)
bitwise_and = Builtin("bitwise_and", np.bitwise_and, Traits("biu", identity=lambda t: ~t.type(0)))
bitwise_or = Builtin("bitwise_or", np.bitwise_or, Traits("biu"), 0)
bitwise_xor = Builtin("bitwise_xor", np.bitwise_xor, Traits("biu"), 0)
logical_and = Builtin("logical_and", np.logical_and, Traits("biufc", promote=lambda _: BOOL), True)
logical_or = Builtin("logical_or", np.logical_or, Traits("biufc", promote=lambda _: BOOL), False)
AFFINE = Traits("biufc", PAIR, promote=dtypes.total_dtype, wide=True, guard=guards.recurrence)
affine = Builtin("affine", _compose, AFFINE, (1, 0))
recurrence = Builtin("linear_recurrence", _compose, AFFINE, (1, 0), project=lambda s: s[1])
mean = Builtin(
    "mean",
    lambda p, q: (p[0] + q[0], p[1] + q[1]),
    REAL,
    (0, 0),
    lift=lambda x: (1.0, x),
    project=lambda s: s[1] / s[0],
)
var = Builtin(
    "var", merge_moments, REAL, (0, 0, 0), lift=lift_moments, project=lambda s: variance(s, 1)
)

# NumPy's and Python's spellings of the operators above, by identity: a function may not hash.
_SPELLINGS: dict[int, Operator] = {
    id(function): builtin
    for builtin, functions in (
        (add, (np.add, operator.add)),
        (mul, (np.multiply, operator.mul)),
        (maximum, (np.maximum,)),
        (minimum, (np.minimum,)),
        (logaddexp, (np.logaddexp,)),
        (bitwise_and, (np.bitwise_and, operator.and_)),
        (bitwise_or, (np.bitwise_or, operator.or_)),
        (bitwise_xor, (np.bitwise_xor, operator.xor)),
        (logical_and, (np.logical_and,)),
        (logical_or, (np.logical_or,)),
    )
    for function in functions
}


def matching(function: object) -> Operator | None:
    """The built-in operator that a ufunc or one of Python's `operator` functions spells, if any."""
    return _SPELLINGS.get(id(function))
