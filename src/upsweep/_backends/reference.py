"""The definition of a scan: a plain loop along the axis, with NumPy across the rows."""

import functools
from typing import Any

import numpy as np

from upsweep._backends import views
from upsweep._backends.protocol import Launch
from upsweep._core.evaluate import Evaluator
from upsweep._core.expr import DType, used
from upsweep._core.problem import POSITIONS, Field, Problem
from upsweep._core.window import Window


def _view(problem: Problem, operands: tuple[np.ndarray, ...], field: Field, dtype: DType) -> Any:
    """A field as an array of shape (length, *batch, 1, *item)."""
    if field.operand == POSITIONS:
        return field.offset + field.step * np.arange(problem.length)
    shape = (problem.length, *problem.batch, *dtype.shape)
    whole = views.view(operands[field.operand], field, dtype.base, shape)
    return np.expand_dims(whole, 1 + len(problem.batch))


def _scan(problem: Problem, *operands: np.ndarray) -> None:
    program = problem.program
    view = functools.partial(_view, problem, operands)
    inputs = list(map(view, problem.inputs, program.inputs))
    outputs = list(map(view, problem.outputs, (part.type for part in program.project)))
    finals = list(map(view, problem.finals, (part.type for part in program.closing)))
    lift, step, project = map(Evaluator, (program.lift, program.step, program.project))

    # An input that is not read may be empty. The others are copied, as an output may be an input.
    opening, read = program.opening or (), program.read_throughout
    once = {i: inputs[i][0].copy() for i in used(opening + program.closing, "item")}
    state = Evaluator(opening)({"item": once})
    for position in range(problem.length):
        item = {i: inputs[i][position].copy() for i in read}
        advance = step if position or program.seeded else lift
        before, state = state, advance({"left": state, "item": item})
        shown = project({"left": before if program.exclusive else state, "item": item})
        for output, value in zip(outputs, shown, strict=True):
            output[position] = value
    closing = Evaluator(program.closing)({"left": state, "item": once})
    for final, value in zip(finals, closing, strict=True):
        final[0] = value


def _windows(problem: Problem, window: Window, *operands: np.ndarray) -> None:
    """Write each window, from `suffixes` of its older items and one `prefix` of the newer."""
    program = problem.program
    view = functools.partial(_view, problem, operands)
    inputs = list(map(view, problem.inputs, program.inputs))
    outputs = list(map(view, problem.outputs, (part.dtype for part in program.project)))
    lift, combine, project = map(Evaluator, (program.lift, program.combine or (), program.project))

    def item(position: int, indices: list[int]) -> dict[int, Any]:
        return {i: inputs[i][position] for i in indices}

    lifted, own = used(program.lift, "item"), used(program.project, "item")
    numbers = item(0, used(program.combine or (), "item"))

    def join(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return left or right
        return combine({"left": left, "right": right, "item": numbers})

    suffixes: dict[int, Any] = {}
    prefix, taken = None, 0
    for index in range(problem.outputs_in_a_row):
        end = index + window.lead + 1
        start, stop = max(end - window.size, 0), min(end, problem.length)
        if start in suffixes:
            for position in range(taken, stop):
                prefix = join(prefix, lift({"item": item(position, lifted)}))
        else:
            suffixes, prefix = {}, None
            for position in reversed(range(start, stop)):
                state = lift({"item": item(position, lifted)})
                suffixes[position] = join(state, suffixes.get(position + 1))
        taken = stop
        shown = project({"left": join(suffixes[start], prefix), "item": item(index, own)})
        if program.blank and stop - start < window.size:
            shown = Evaluator(program.blank)({})
        for output, value in zip(outputs, shown, strict=True):
            output[index] = value


def prepare(problem: Problem, threads: int) -> Launch:
    if problem.window is None:
        return functools.partial(_scan, problem)
    return functools.partial(_windows, problem, problem.window)


def source(problem: Problem, assembly: bool) -> str:
    raise ValueError("the reference back end interprets, and has no kernels; name another")


def describe() -> str:
    return "a plain loop that defines the results"
