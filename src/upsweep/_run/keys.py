"""Which values may stand in the key of a shortcut, as they are."""

from datetime import timedelta
from types import FunctionType, NoneType
from typing import Any, TypeVar

import numpy as np

from upsweep._core.builtin import Builtin
from upsweep._core.exponential import Smoothing
from upsweep._core.job import Job
from upsweep._core.operator import Operator, sees_only_its_arguments
from upsweep._core.statistics import Statistic

T = TypeVar("T", bound=type)

_DTYPES = {type(np.dtype(code)) for code in np.typecodes["All"]}
KEYED = {
    NoneType,
    bool,
    str,
    timedelta,
    type,
    np.ufunc,
    Operator,
    Builtin,
    Statistic,
    Smoothing,
    Job,
    *_DTYPES,
}


def unchanging(kind: T) -> T:
    """Mark a class whose instances never change, and so may be part of a key."""
    KEYED.add(kind)
    return kind


def is_told_by_its_key(value: Any) -> bool:
    """Whether a shortcut's key holds all that a call could learn from the value."""
    if type(value) is FunctionType:
        return sees_only_its_arguments(value)
    if type(value) is type:  # a dtype; any other class may be an operator that reads anything
        return value in (bool, int, float, complex) or value in np.sctypeDict.values()
    return type(value) in KEYED
