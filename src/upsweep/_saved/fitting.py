"""Whether arrays fit a job that a graph carried. No call has checked them, and kernels do not."""

from collections.abc import Sequence
from itertools import compress

from upsweep._core.expr import DType, Shape
from upsweep._core.job import Job, broadcast_shape
from upsweep._core.window import Window, Windows

Types = Sequence[tuple[DType, Shape]]


def require_types(job: Job, arrays: Types) -> None:
    """Refuses arrays of other dtypes, ranks or items. The leading sizes may be symbolic."""
    if len(arrays) != len(job.slots):
        raise ValueError(f"job takes {len(job.slots)} operands, but was given {len(arrays)}")
    summed = (-axis for result in job.results for axis in result.summed)
    rank = max(len(arrays[0][1]) - len(job.slots[0].item), -job.axis, *summed)
    for i, ((dtype, shape), slot) in enumerate(zip(arrays, job.slots, strict=True)):
        if dtype != slot.dtype:
            raise TypeError(f"job takes {slot.dtype} as operand {i}, but was given {dtype}")
        if len(shape) < rank or tuple(shape[rank:]) != slot.item:
            raise ValueError(
                f"job takes {rank} axes of items of shape {slot.item} as operand {i}, "
                f"but was given the shape {tuple(shape)}"
            )


def _require_seeds(job: Job, arrays: Types) -> None:
    """A prologue and finals are found even for empty rows, from one position of the seeds."""
    program, prologue = job.program, job.prologue
    if job.finals and not program.seeded:
        raise ValueError("the input is empty, so return_state needs an initial to return")
    read = job.reads(
        (*(prologue.roots if prologue else ()), *(program.opening or ()), *program.closing)
    )
    for (_, shape), slot in compress(zip(arrays, job.slots, strict=True), read):
        if not slot.leading(shape)[job.axis]:
            raise ValueError("job takes an initial state, but was given an empty operand")


def fitted(job: Job, window: Windows | None, arrays: Types) -> Windows | None:
    """Checks the arrays, and returns the window cut to their length, which may be a new one."""
    require_types(job, arrays)
    if not (job.prologue or job.finals or type(window) is Window):
        return window
    length = broadcast_shape(job.slots, (shape for _, shape in arrays))[job.axis]
    if (job.prologue or job.finals) and not length:
        _require_seeds(job, arrays)
    if type(window) is Window:
        window = window.within(length)
        if length > window.shrink and (window.size < 1 or window.back < -min(window.shrink, 1)):
            raise ValueError(f"job has windows that hold no item of a row of {length}")
    return window
