"""The jobs of exported functions, each made by lowering a call on a few sample items."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from upsweep._calls.call import Call, Rules
from upsweep._calls.lower import Lowered, lower
from upsweep._core.expr import DType, Expr, const, substitute, variables
from upsweep._core.forms import SCALAR, Form
from upsweep._core.job import Job, Number, Source
from upsweep._core.operator import Operator
from upsweep._core.unrolled import job_of_scalars
from upsweep._run.host import HOST
from upsweep._run.runner import Runner

SHAPE = ("outer", "length", "inner")
RULES = Rules("an export", ("xs",), takes_tuples=True)
_AXIS = -2


def typed_name(name: str, dtype: DType) -> str:
    return f"{name}_{dtype.kind}{8 * dtype.itemsize}"


def sample(form: Form, dtype: DType) -> Any:
    """A few distinct positive items, which nearly any operator is defined on."""
    return form.pack([np.roll([2, 3, 5, 7], i).astype(dtype) for i in range(len(form.shapes))])


def lowered(call: Call, runner: Runner = HOST) -> Lowered:
    """The call, lowered to a job that runs along the middle axis of (outer, length, inner)."""
    made = lower(runner, call)
    if any(made.definition.result.shapes):
        raise TypeError(
            f"an export gives scalars, but {call.op.name} gives {made.definition.result}"
        )
    return made._replace(job=replace(job_of_scalars(made.job), axis=_AXIS))


def with_constants(
    job: Job, numbers: Sequence[Any], stays: Callable[[Any], object] = lambda number: False
) -> Job:
    """The job with its numbers built into its program, so that no caller has to pass them."""
    sources: list[Source] = []
    inputs: list[DType] = []
    items: list[Expr] = []
    remaining = iter(numbers)
    for source, group in zip(job.sources, job.variables(), strict=True):
        if isinstance(source, Number) and not stays(number := next(remaining)):
            items += (const(x, x.dtype) for x in np.frombuffer(number.tobytes(), group[0].dtype))
        else:
            sources.append(source)
            inputs += (part.dtype for part in group)
            items += variables("item", inputs)[-len(group) :]
    program = job.program.mapped(lambda roots: substitute(roots, {"item": tuple(items)}))
    return replace(job, program=replace(program, inputs=tuple(inputs)), sources=tuple(sources))


def job_of(call: Call) -> Job:
    """A call's job, which takes nothing but arrays."""
    made = lowered(call)
    return with_constants(made.job, made.operands.numbers)


def cumulative(op: Operator, stored: DType, dtype: DType, **options: Any) -> Job:
    """A built-in scan from one array of `stored` to one of `dtype`."""
    return job_of(Call(RULES, op, sample(SCALAR, stored), dtype=dtype, **options))
