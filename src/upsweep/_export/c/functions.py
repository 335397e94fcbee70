"""The functions of the C export, and the job behind each value of their flags."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from upsweep._calls import operators
from upsweep._calls.call import Call
from upsweep._core import builtin
from upsweep._core.expr import F32, F64, I32, I64, DType
from upsweep._core.forms import SCALAR
from upsweep._core.job import Job, Slot
from upsweep._export import samples
from upsweep._export.choices import Choices

_DTYPES = (F32, F64, I32, I64)
_BUILTINS = {
    "cumsum": builtin.add,
    "cumprod": builtin.mul,
    "cummax": builtin.maximum,
    "cummin": builtin.minimum,
}


class Flags(enum.IntFlag):
    EXCLUSIVE = 1
    REVERSE = 2


class ArrayParameter(NamedTuple):
    name: str
    dtype: DType


class CFunction(NamedTuple):
    name: str  # without its prefix
    reads: list[ArrayParameter]
    writes: list[ArrayParameter]
    jobs: dict[Flags, Job]
    backward: bool = False  # it runs the adjoints of the jobs


def _parameters(stem: str, slots: list[Slot]) -> list[ArrayParameter]:
    return [ArrayParameter(f"{stem}{i if slots[1:] else ''}", s.dtype) for i, s in enumerate(slots)]


def _with_twin(name: str, call: Call, dtype: DType) -> Iterator[CFunction]:
    """The function for one dtype, and its `_backward` twin if all its arrays are floats."""
    definition, found = call.op.definition, {}
    call = call._replace(x=samples.sample(definition.item, dtype))
    for flags in map(Flags, range(2 ** len(Flags))):
        if definition.has_identity or Flags.EXCLUSIVE not in flags:
            exclusive, reverse = Flags.EXCLUSIVE in flags, Flags.REVERSE in flags
            found[flags] = job = samples.job_of(call._replace(exclusive=exclusive, reverse=reverse))
    name = samples.typed_name(name, dtype)
    xs, ys = job.slots, list(job.results)
    yield CFunction(name, _parameters("x", xs), _parameters("y", ys), found)
    if all(slot.is_inexact for slot in xs + ys):
        reads = _parameters("x", xs) + _parameters("dy", ys)
        yield CFunction(f"{name}_backward", reads, _parameters("dx", xs), found, backward=True)


def exported(choices: Choices) -> list[CFunction]:
    customs, found = choices.customs(_DTYPES, _BUILTINS), list[CFunction]()
    for name, op in _BUILTINS.items():
        for dtype in _DTYPES:
            call = Call(samples.RULES, op, None, dtype=dtype)
            found += _with_twin(name, operators.traced(call, SCALAR), dtype)
    for name, call, dtypes in customs:
        for dtype in dtypes:
            found += _with_twin(name, call, dtype)
    chosen = choices.chosen([function.name for function in found])
    return [function for function in found if function.name in chosen]
