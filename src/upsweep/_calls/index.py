"""A call's `by` and `times`, checked, as the arrays of its job's index."""

from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import groups, spans, times
from upsweep._calls.arrays import Operand
from upsweep._calls.call import Call
from upsweep._calls.checks import require_vector
from upsweep._core.axes import along
from upsweep._core.expr import DType, Shape
from upsweep._core.job import Role, Slot
from upsweep._run.runner import Runner


class Times(NamedTuple):
    dtype: DType  # as they were given, which tells their unit
    operand: Operand


def read(call: Call, name: str, value: Any) -> Any:
    """What an adapter puts in the place of its own container in `by` or `times`."""
    if name == "by":
        return groups.joint([value])
    return times.as_times(value) if call.carry is None else times.noting_zone(value)


def operand(runner: Runner, vector: Any, role: Role, shape: Shape, axis: int) -> Operand:
    placed = along(vector, len(shape), axis)
    if isinstance(vector, np.ndarray):
        return Operand(Slot(vector.dtype, role=role), runner.index_array(placed))
    return Operand(Slot(runner.dtype_of(vector), role=role), placed)


def label_operands(runner: Runner, call: Call, shape: Shape, axis: int) -> tuple[Operand, ...]:
    if call.by is None:
        return ()
    keys = groups.keys_in(call.by)
    vectors = [key for key in keys if runner.reads_later(key)]
    for vector in vectors:
        require_vector("by", runner.shape_of(vector), shape[axis])
    if at_hand := [key for key in keys if not runner.reads_later(key)]:
        vectors.append(groups.codes_of(groups.joint(at_hand)))
        require_vector("by", vectors[-1].shape, shape[axis])
    return tuple(operand(runner, x, "label", shape, axis) for x in vectors)


def times_of(runner: Runner, call: Call, shape: Shape, axis: int) -> Times | None:
    if (given := call.times) is None:
        return None
    is_at_hand = not runner.reads_later(given)
    if is_at_hand:
        given = times.as_times(given)
        dtype, found = given.dtype, given.shape
    else:
        dtype, found = runner.dtype_of(given), runner.shape_of(given)
    require_vector("times", found, shape[axis])
    if not shape[axis] and isinstance(call.times, list | tuple):
        dtype = spans.dtype_for(call.window)  # an empty list has no type
    times.require_times(dtype)
    vector = times.as_numbers(given) if is_at_hand or dtype.kind in "mM" else given
    return Times(dtype, operand(runner, vector, "time", shape, axis))
