"""The definition of a scan: a plain loop along the axis, with NumPy across the rows."""

import functools
from typing import Any

import numpy as np

from upsweep._backends import Launch
from upsweep._core.evaluate import Evaluator
from upsweep._core.expr import DType
from upsweep._core.problem import POSITIONS, Field, Problem


class _Memory:
    """Presents memory to NumPy, and keeps its owner alive."""

    def __init__(self, owner: np.ndarray, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def _view(problem: Problem, operands: tuple[np.ndarray, ...], field: Field, dtype: DType) -> Any:
    """A field as an array of shape (length, *batch, 1)."""
    shape = (problem.length, *problem.batch, 1)
    if field.operand == POSITIONS:
        return field.offset + field.step * np.arange(problem.length)
    owner = operands[field.operand]
    address, read_only = owner.__array_interface__["data"]
    interface = {"version": 3, "typestr": dtype.str, "data": (address + field.offset, read_only)}
    return np.asarray(
        _Memory(owner, {**interface, "shape": shape, "strides": (field.step, *field.strides, 0)})
    )


def _scan(problem: Problem, *operands: np.ndarray) -> None:
    program = problem.program
    view = functools.partial(_view, problem, operands)
    inputs = list(map(view, problem.inputs, program.inputs))
    outputs = list(map(view, problem.outputs, (part.dtype for part in program.project)))
    finals = list(map(view, problem.finals, (part.dtype for part in program.closing)))
    lift, step, project = map(Evaluator, (program.lift, program.step, program.project))

    state = Evaluator(program.opening or ())({"item": [x[0].copy() for x in inputs]})
    for position in range(problem.length):
        item = [x[position].copy() for x in inputs]  # a copy, as the output may be the input
        advance = step if position or program.seeded else lift
        before, state = state, advance({"left": state, "item": item})
        shown = project({"left": before if program.exclusive else state, "item": item})
        for output, value in zip(outputs, shown, strict=True):
            output[position] = value
    for final, value in zip(finals, Evaluator(program.closing)({"left": state}), strict=True):
        final[0] = value


def prepare(problem: Problem, threads: int) -> Launch:
    return functools.partial(_scan, problem)
