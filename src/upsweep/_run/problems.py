"""From a job and its operands' layouts to problems, which say where each scalar lies.

Sizes and strides may be symbols, and for `body_problem`, values in generated code.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from upsweep._core import chunks, dtypes
from upsweep._core.axes import broadcasts_to
from upsweep._core.expr import DType, Shape
from upsweep._core.job import Job, Number, Operands, Position, Slot
from upsweep._core.problem import POSITIONS, Field, Layout, Layouts, Problem, merged
from upsweep._core.window import Window, Windows


class Placement(NamedTuple):
    """A job with all that its launches depend on."""

    job: Job
    arrays: Layouts
    results: Layouts
    window: Any
    start: int = 0
    groups: int = 0


def packed(dtype: DType, shape: Shape, order: Sequence[int] = ()) -> Layout:
    """A dense layout whose leading axes are in `order`, outermost first."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed([*order, *range(len(order), len(shape))]):
        strides[axis], stride = stride, stride * shape[axis]
    return Layout(dtype, shape, tuple(strides))


def memory_order(job: Job, arrays: Layouts, shape: Shape) -> list[int]:
    """The leading axes of the first array that is not broadcast, outermost first."""
    varying = [axis for axis, size in enumerate(shape) if size != 1]
    for slot, x in zip(job.slots, arrays, strict=True) if len(varying) > 1 else ():
        if slot.leading(x.shape) == shape and all(x.strides[axis] for axis in varying):
            ordered = iter(sorted(varying, key=lambda axis: -abs(x.strides[axis])))
            return [next(ordered) if axis in varying else axis for axis in range(len(shape))]
    return list(range(len(shape)))


def result_layouts(job: Job, arrays: Layouts, window: Windows | None) -> Layouts:
    """The layouts of a job's results. They lie as the input does, so both are walked alike."""
    shape = job.shape(arrays)
    # A compiled graph may be run on other shapes than those that were checked.
    pairs = zip(arrays, job.slots, strict=True)
    if not all(broadcasts_to(x.shape, shape + slot.item) for x, slot in pairs):
        shapes = [x.shape for x in arrays]
        raise ValueError(f"the arrays of a scan must broadcast together, but have shapes {shapes}")
    order, shapes = memory_order(job, arrays, shape), job.result_shapes(shape, window)
    return tuple(packed(r.dtype, s, order) for r, s in zip(job.results, shapes, strict=True))


def placement_of(
    job: Job,
    arrays: Layouts,
    window: Windows | None,
    outs: Layouts = (),
    start: int = 0,
    groups: int = 0,
) -> Placement:
    """The job on these arrays. Its first results are `outs`, and the others are to be made."""
    fresh = result_layouts(job, arrays, window)[len(outs) :]
    return Placement(job, arrays, (*outs, *fresh), window, start, groups)


def launch_operands(operands: Operands, results: Sequence[Any]) -> tuple[Any, ...]:
    """What a launch takes. Fields number their operands in this order."""
    return *operands.arrays, *operands.numbers, *results


def _fields(operand: int, layout: Layout, slot: Slot, axis: int) -> Iterator[Field]:
    leading = len(layout.strides) - len(slot.item)
    strides, offset = list(layout.strides[:leading]), 0
    step = strides.pop(axis)
    for part in dtypes.stored_as(layout.dtype):
        field = Field(operand, offset, step, tuple(strides), tuple(layout.strides[leading:]))
        yield from field.scalars(slot.item) if slot.item and not slot.looped else [field]
        offset += part.itemsize


def body_problem(
    job: Job, shape: Shape, arrays: Layouts, results: Layouts, window: Window | None, start: int = 0
) -> Problem:
    """The problem of the job's body. An axis of size 1 must have a stride of 0."""
    axis, nowhere = len(shape) + job.axis, (0,) * len(shape)
    length, batch = shape[axis], shape[:axis] + shape[axis + 1 :]
    slots, numbers = enumerate(arrays), itertools.count(len(arrays))
    inputs: list[Field] = []
    for source in job.sources:
        match source:
            case Position(from_end):
                field = Field(POSITIONS, start, 1, nowhere[1:])
                inputs.append(field.reversed(length) if from_end else field)
            case Number(dtype):
                inputs += _fields(next(numbers), Layout(dtype, shape, nowhere), Slot(dtype), axis)
            case Slot():
                inputs += _fields(*next(slots), source, axis)
    pairs = zip(numbers, results, job.results, strict=False)
    written = [field for i, x, slot in pairs for field in _fields(i, x, slot, axis)]
    count, extra = len(job.program.project), int(job.prologue is not None)
    outputs, finals = written[:count], written[count:]
    if job.reverse:
        inputs, outputs = ([x.reversed(length) for x in fields] for fields in (inputs, outputs))
    elif extra:
        outputs = [field.advanced(1) for field in outputs]
    return Problem(job.program, length, batch, (*inputs,), (*outputs,), (*finals,), window)


def _repeating(x: Layout) -> Layout:
    """The layout with a stride of 0 along each axis of size 1, so that it broadcasts."""
    pairs = zip(x.shape, x.strides, strict=True)
    return x._replace(strides=tuple(0 if size == 1 else stride for size, stride in pairs))


def problems_of(placement: Placement) -> list[Problem]:
    """The problems that make up a job, to be launched in order. None is empty."""
    job, arrays, results, window, start, groups = placement
    shape = job.shape(arrays)
    arrays, results = (tuple(map(_repeating, layouts)) for layouts in (arrays, results))
    body = body_problem(job, shape, arrays, results, window, start)._replace(groups=groups)
    problems = [body]
    if job.prologue is not None:
        firsts = tuple(field.advanced(-1) for field in body.outputs)
        problems.insert(0, Problem(job.prologue, 1, body.batch, body.inputs, firsts))
    if job.finals and job.program.seeded and not body.length:
        problems.append(
            Problem(chunks.opened(job).program, 1, body.batch, body.inputs, body.finals)
        )
    return [merged(each) for each in problems if each.outputs_in_a_row and all(each.batch)]
