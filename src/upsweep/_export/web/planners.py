"""What the two GPU exports share: a kernel's planner in JavaScript, and its shaders."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from upsweep._backends.staging import RESULT, SOURCE
from upsweep._codegen import rewrites
from upsweep._core.job import Job
from upsweep._core.problem import POSITIONS, Field, Problem
from upsweep._core.window import Window
from upsweep._export.samples import SHAPE
from upsweep._export.standalone import contiguous
from upsweep._export.web.formulas import Code, Function, spelt
from upsweep._export.web.functions import Variant

T = TypeVar("T")
# From a problem, whether the driver is in software, and the shaders' numbers, to a plan.
Planner = Callable[[Problem, bool, dict[T, int]], dict[str, Any]]

_WORD_BYTES = 4


def staged(job: Job, shape: Sequence[int], window: Window | None, starts: Sequence[int]) -> Problem:
    """The job's problem on (outer, length, inner), with its operands where an engine puts them.

    The arrays and numbers begin at the bytes `starts`, and the results follow one another.
    """
    outer, length, inner = shape
    problem = rewrites.for_shaders(contiguous(job, outer, length, inner, window))
    result_bytes = _WORD_BYTES * problem.outputs_in_a_row * math.prod(problem.batch)

    def source(x: Field) -> Field:
        return x._replace(operand=SOURCE, offset=x.offset + starts[x.operand])

    return problem._replace(
        inputs=tuple(x if x.operand == POSITIONS else source(x) for x in problem.inputs),
        outputs=tuple(
            x._replace(operand=RESULT, offset=x.offset + i * result_bytes)
            for i, x in enumerate(problem.outputs)
        ),
    )


def in_javascript(jobs: Mapping[str, Job], planner: Planner[T], shaders: dict[T, int]) -> Code:
    """The `plan` of a `GpuKernel` whose variants have these jobs. It numbers new `shaders`."""
    function = Function("{ variant, outer, length, inner, window }, starts, isSoftware")
    shape = _, length, _ = [function.given(size) for size in SHAPE]
    size, lead, outputs = (function.given(f"window?.{x}") for x in ("size", "lead", "outputs"))

    def plan() -> dict[str, Any]:
        *others, last = jobs
        job = jobs[next((x for x in others if function.given(f"variant === {spelt(x)}")), last)]
        window = Window(size, lead, length - outputs) if job.windowed else None
        starts = [function.given(f"starts[{i}]") for i in range(len(job.slots) + len(job.numbers))]
        return planner(staged(job, shape, window, starts), function.given("isSoftware"), shaders)

    return function.returning(plan)


def compiled(
    variants: Mapping[str, Variant], planner: Planner[T], render: Callable[[T], str]
) -> dict[str, Any] | None:
    """The fields of a `GpuKernel`, or None for a step, whose long rows would need pieces."""
    jobs, shaders = {key: variant.job for key, variant in variants.items()}, dict[T, int]()
    if any(job.program.combine is None for job in jobs.values()):
        return None
    return {"plan": in_javascript(jobs, planner, shaders), "shaders": list(map(render, shaders))}
