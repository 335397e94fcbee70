"""The built-in operators, for `scan`, `rolling` and `Stream`."""

from upsweep._core.builtin import (
    add,
    affine,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    logaddexp,
    logical_and,
    logical_or,
    mean,
    mul,
    var,
)
from upsweep._core.builtin import maximum as max
from upsweep._core.builtin import minimum as min

__all__ = [
    "add",
    "affine",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "logaddexp",
    "logical_and",
    "logical_or",
    "max",
    "mean",
    "min",
    "mul",
    "var",
]
