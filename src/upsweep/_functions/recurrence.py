"""First-order linear recurrences."""

from typing import Any

from numpy.typing import ArrayLike

from upsweep._calls.call import Call, Rules
from upsweep._core import builtin
from upsweep._functions import public
from upsweep._functions.entry import Axis

__all__ = ["linear_recurrence"]

_RECURRENCE = Rules("linear_recurrence", ("a", "b"), takes_tuples=True, weak_numbers=True)


def _of_pair(a: Any, b: Any, initial: Any, **options: Any) -> Call:
    state = None if initial is None else (1, initial)
    return Call(_RECURRENCE, builtin.recurrence, (a, b), initial=state, **options)


@public.of_a_b
def linear_recurrence(
    a: ArrayLike,
    b: ArrayLike,
    axis: Axis = None,
    *,
    initial: Any = None,
    reverse: bool = False,
    reset: Any = None,
    segments: Any = None,
    by: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Call:
    """`h[t] = a[t] * h[t - 1] + b[t]`, where `h[-1]` is `initial`. `a` and `b` broadcast.

    With no `initial`, and at a reset, `h[t]` is `b[t]`. Floats are computed in float64, and a
    recurrence that grows is no less accurate than in a loop. The options are those of `scan`.

    >>> us.linear_recurrence([5, 2, 3, 4], [1, 1, 1, 1])
    array([ 1,  3, 10, 41])
    """
    return _of_pair(**locals())
