"""When products and recurrences may be regrouped without leaving the plain loop's results."""

import functools
import math

import numpy as np

from upsweep._core.arithmetic import COMPLEX
from upsweep._core.expr import F64, Expr, Exprs, select, var
from upsweep._core.program import Guard

# The normal range of float64, less a margin for rounding and for a complex product's cross terms.
_TINY = float(np.finfo(np.float64).tiny) * 4
_HUGE = float(np.finfo(np.float64).max) / 4
_MAX_GROWTH = 2.0**10
_HARMLESS_GROWTH = 2.0**-23  # in a run; over 2**31 items it compounds to a few ulps
_NEGLIGIBLE = _TINY * 2.0**60

_LOW, _HIGH = var("extreme", 0, F64), var("extreme", 1, F64)


def _size(parts: Exprs) -> Expr:
    return functools.reduce(lambda a, b: select(a > b, a, b), map(abs, parts))


def _finite(parts: Exprs) -> Expr:
    return functools.reduce(Expr.__and__, (abs(part) < math.inf for part in parts))


def _is_nan(parts: Exprs) -> Expr:
    return functools.reduce(Expr.__or__, (part.ne(part) for part in parts))


def _ceiling(parts: Exprs) -> Expr:
    """The size of a number, or inf for a complex NaN, which a running maximum would pass over."""
    return _size(parts) if len(parts) == 1 else select(_is_nan(parts), math.inf, _size(parts))


def product(prefix: Exprs, total: Exprs) -> Guard:
    """The guard of a product.

    Safe while the stretch's own products, and those times the prefix, are all normal.

    A prefix of zero needs only finite products, and one of NaN or inf stays as it is.
    """
    size = _size(prefix)
    stays_normal = (size * _LOW >= _TINY) & ((size * _HIGH <= _HUGE) | size.eq(math.inf))
    safe = (_HIGH <= _HUGE) & (size.eq(0) | ((_LOW >= _TINY) & stays_normal))
    return Guard(low=size, high=_ceiling(prefix), safe=safe | _is_nan(prefix), only_range=True)


def affine(gain: Exprs, offset: Exprs, total: Exprs) -> Guard:
    """The guard for states (A, B) that map h to A * h + B.

    Where A grows, A * h and B cancel and lose what the loop keeps. Where A underflows, the term A *
    h is lost, which matters only if B is as small.
    """
    level = _size(offset)
    keeps_prefix = level.eq(0) | (select(level > 1, level, 1) * _NEGLIGIBLE <= _LOW)
    safe = _finite(total) & (_HIGH <= _MAX_GROWTH) & (level < _HUGE / _MAX_GROWTH) & keeps_prefix
    return Guard(low=_size(gain + offset), high=_ceiling(gain), safe=safe | _is_nan(offset))


def _dot(a: Exprs, b: Exprs) -> Expr:
    return functools.reduce(Expr.__add__, map(Expr.__mul__, a, b))


def recurrence(prefix: Exprs, total: Exprs) -> Guard:
    """The guard of `affine` for one real or complex number, whose growth may also be slow.

    Slow growth magnifies a rounding from run to run, unless the state itself grows as fast.
    """
    half = len(prefix) // 2
    guard, level, gain = affine(prefix[:half], prefix[half:], total), prefix[half:], total[:half]
    unit = tuple(part / _size(level) for part in level)
    carried = (gain[0] * unit[0],) if half == 1 else COMPLEX["multiply"](gain, unit)
    cancels = (_dot(gain, gain) > 1 + _HARMLESS_GROWTH) & (_dot(carried, total[half:]) < 0)
    return guard._replace(safe=guard.safe & ~cancels)
