"""Problems that stand for all shapes, as a shader's text depends on no size.

It does depend on which strides agree, so in these none agree by chance. Their rows are long enough
to need every pass.
"""

from upsweep._codegen import rewrites
from upsweep._core.job import Job
from upsweep._core.problem import Problem
from upsweep._core.window import Window
from upsweep._export.standalone import contiguous

_OUTER, _LENGTH, _WINDOW = 2, 30_011, Window(10_007, 13, 22)


def problem(job: Job, inner: int) -> Problem:
    window = _WINDOW if job.windowed else None
    return rewrites.for_shaders(contiguous(job, _OUTER, _LENGTH, inner, window))


def has_every_pass(job: Job) -> bool:
    """The GPUs' engines need every pass, and so a state that combines and that results read."""
    return job.program.combine is not None and bool(problem(job, 1).program.state)


def inputs(example: Problem) -> list[tuple[int, int]]:
    """For each, its operand, and which of a number's bytes it starts at."""
    return [(field.operand, 0 if field.step else field.offset) for field in example.inputs]
