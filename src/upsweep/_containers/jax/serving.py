"""Python's part in XLA's call: the plans that the handler lacks, and jobs that are not native.

The call may have been saved by another process, so nothing about it is taken for granted.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from upsweep import _saved
from upsweep._backends import registry
from upsweep._backends.cpu import xla
from upsweep._backends.cpu.xla import frames
from upsweep._containers.jax import buffers, versions
from upsweep._core.dtypes import Array
from upsweep._core.expr import U8
from upsweep._core.job import Job, Operands
from upsweep._core.problem import Layout, Layouts
from upsweep._run import host, problems, threads
from upsweep._run.foreign import array_at
from upsweep._saved import fitting


def is_native(job: Job) -> bool:
    """Whether the job's launches need no Python. Those of an index depend on its values."""
    return registry.is_cpu(job.backend) and not job.is_indexed


def _placed(request: frames.Request) -> tuple[problems.Placement, Layouts]:
    """The job on the request's buffers, and the layouts of the bytes of its numbers."""
    (job, saved), given = _saved.loaded(request.job), len(request.operands)
    found = buffers.recognized(request.axes, (*request.operands, *request.results))
    layouts, count = tuple(x.first_copy for x in found), len(job.slots)
    arrays, numbers, results = layouts[:count], layouts[count:given], layouts[given:]
    sizes = [(x.dtype, math.prod(x.shape)) for x in numbers]
    if given < count or sizes != [(U8, number.dtype.itemsize) for number in job.numbers]:
        raise ValueError(f"job takes {count} arrays, and then {len(job.numbers)} numbers as bytes")
    window = fitting.fitted(job, saved.window, [(x.dtype, x.shape) for x in arrays])
    placement = problems.placement_of(job, arrays, window, start=saved.start)
    expected, taken = ([(x.dtype, x.shape) for x in xs] for xs in (placement.results, results))
    if expected != taken:
        raise ValueError(f"job gives results of the types {expected}, but XLA expects {taken}")
    return placement._replace(results=results), numbers


def _array(layout: Layout, address: int) -> Array:
    dtype, shape, strides = layout
    return array_at(address, dtype, shape, strides, None) if all(shape) else np.empty(shape, dtype)


def _run(placement: problems.Placement, numbers: Layouts, addresses: Sequence[int]) -> None:
    job, arrays, results, window, start, _ = placement
    views = tuple(map(_array, (*arrays, *numbers, *results), addresses))
    read, written = views[: -len(results)], views[-len(results) :]
    operands = Operands(read[: len(arrays)], read[len(arrays) :], window, start)
    for target, result in zip(written, host.HOST.run(job, operands), strict=True):
        target[...] = result


def plan_for(request: frames.Request) -> int:
    """The address of the handler's plan for such calls, once the call has been checked."""
    threads.get_num_threads()  # which settles the count
    (placement, numbers), count = _placed(request), threads.NATIVE_COUNT.value
    # No kernel runs on empty rows, and their sums must still be cleared.
    is_empty = not all(placement.job.shape(placement.arrays))
    if is_native(placement.job) and not (is_empty and placement.job.program.primal):
        return HANDLER.entered(request, count, host.launches(placement, count))
    return HANDLER.entered(request, count, functools.partial(_run, placement, numbers))


HANDLER = xla.Handler(plan_for, threads.NATIVE_COUNT, versions.FFI_VERSION)
