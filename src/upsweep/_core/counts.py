"""Arithmetic on counts that may be known only at run time, so it never branches on one.

A count is an integer, a `Symbol`, or a value in generated code.
"""

from typing import Any

import numpy as np


def ceil_div(a: int, b: int) -> int:
    return (a + (b - 1)) // b


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, for a condition that may be known only at run time."""
    if hasattr(condition, "choose") and not isinstance(condition, np.bool_):
        return condition.choose(chosen, otherwise)
    return chosen if condition else otherwise


def least(a: Any, b: Any) -> Any:
    return either(a < b, a, b)


def greatest(a: Any, b: Any) -> Any:
    return either(a > b, a, b)
