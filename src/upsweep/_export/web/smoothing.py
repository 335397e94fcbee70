"""Exponential means and spreads that take all their options but `adjust` at run time.

Python compiles only the operator that a call needs. An export would have to hold up to sixteen.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from upsweep._core.builtin import REAL, Builtin
from upsweep._core.exponential import Smoothing
from upsweep._core.trace import Parameter

# The first three are those of any `Smoothing`. The flags are 0 or 1.
NUMBERS = ("decay", "alpha", "minPeriods", "ignoreNa", "bias")
_IGNORE_NA: Any = Parameter(NUMBERS.index("ignoreNa"))
_BIAS: Any = Parameter(NUMBERS.index("bias"))


def operator(smoothing: Smoothing) -> Builtin:
    """The operator that reads `ignore_na` and `bias` from its numbers.

    The first changes only `lift`, and the second only `project`, so all choices share a state.
    """
    unset = replace(smoothing, counts=True, ignore_na=False)
    is_spread = smoothing.bias is not None
    off: Any = replace(unset, bias=False if is_spread else None).operator()
    on: Any = replace(unset, ignore_na=True, bias=True if is_spread else None).operator()

    def lift(x: Any) -> Any:
        parts = zip(on._lift(x), off._lift(x), strict=True)
        return tuple(a if a is b else np.where(_IGNORE_NA, a, b) for a, b in parts)

    def project(state: Any) -> Any:
        result = off._project(state)
        return np.where(_BIAS, on._project(state), result) if is_spread else result

    return Builtin(smoothing.name, off._combine, REAL, lift=lift, project=project)
