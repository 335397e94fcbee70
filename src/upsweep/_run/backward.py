"""A fused backward pass where no kernel fuses it: chunk by chunk, from a checkpoint for each."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from upsweep._core.axes import on_axis
from upsweep._core.counts import ceil_div
from upsweep._core.expr import I64, Shape
from upsweep._core.job import Job, Operands, stored_parts
from upsweep._gradients import unfused
from upsweep._run import chunked
from upsweep._run.runner import Runner

# What a chunk's states may take. On the host they stay in the cache; a GPU wants few launches.
HOST_BYTES, DEVICE_BYTES = 2**23, 2**28
_FUSING = (None, "cpu", "wasm")
_FEWEST_ROWS = 16  # unless they are columns

Piece = tuple[Any, Any]  # a subscript of a result, and its values


def takes_one_kernel(job: Job, operands: Operands, order: Sequence[int] = ()) -> bool:
    """Whether the fused job runs as one kernel on the host, which goes along each row in order.

    The kernels of plain jobs do better on a few rows, which they cut into runs, and on items of a
    few scalars, which they move together. `order` has the axes as they lie in memory.
    """
    shape = job.shape(operands.arrays)
    order = order or range(len(shape))
    columns = math.prod(shape[i] for i in order[order.index(len(shape) + job.axis) + 1 :])
    has_rows = columns > 1 or math.prod(shape) >= _FEWEST_ROWS * shape[job.axis]
    fills_lanes = has_rows and all(len(stored_parts(slot)) == 1 for slot in job.slots)
    return job.backend in _FUSING and all(shape) and (fills_lanes or job.program.combine is None)


def _stored_bytes(job: Job, shape: Shape) -> int:
    """What the two plain jobs would store on the way, if they took the whole axis at once."""
    states, _, _ = unfused.apart(job, True)
    stored = [*(states.results if states else ()), *(x for x in job.results if x.summed)]
    return math.prod(shape) * sum(x.dtype.itemsize * math.prod(x.item) for x in stored)


def is_one_chunk(job: Job, operands: Operands, budget: int) -> bool:
    shape = job.shape(operands.arrays)
    return bool(_stored_bytes(job, shape) <= budget or shape[job.axis] < 2)


def _spans(job: Job, operands: Operands, budget: int) -> list[slice]:
    """The chunks, in the order of the scan that is differentiated."""
    shape = job.shape(operands.arrays)
    size, length = _stored_bytes(job, shape), shape[job.axis]
    step = max(budget * length // max(size, 1), math.isqrt(length), 1)
    step = ceil_div(length, ceil_div(length, step))  # the last chunk's states are found only once
    found = [slice(first, min(first + step, length)) for first in range(0, length, step)]
    return found if job.reverse else found[::-1]


def in_chunks(
    runner: Runner, job: Job, operands: Operands, budget: int, outs: Sequence[Any] = ()
) -> Iterator[list[Piece]]:
    """For each chunk, its piece of each result; or of one summed along the axis, its total.

    If no result is summed, they may be given as `outs`, and the pieces are then views of those.
    """
    states, plain, taken = unfused.apart(job, runner.has_64_bits)
    shape, spans = job.shape(operands.arrays), _spans(job, operands, budget)
    axis = len(shape) + job.axis

    def advance(job: Job, span: slice, arrays: Any, state: Any, outs: Sequence[Any] = ()) -> Any:
        skipped = (np.asarray(n, I64) for n in (span.start, shape[axis] - span.stop))
        given = Operands((*arrays, *state), (*operands.numbers, *skipped), None, operands.start)
        part = unfused.on_chunk(job, bool(state), runner.has_64_bits)
        results = runner.deliver(part, given, [x[on_axis(axis, span)] for x in outs])
        return results[: len(job.results)], results[len(job.results) :]

    def items(span: slice) -> Sequence[Any]:
        return chunked.sliced(operands, on_axis(axis, span)).arrays

    checkpoints: list[Sequence[Any]] = [()]
    if states is not None:
        for span in spans[:-1]:
            checkpoints.append(advance(states, span, items(span), checkpoints[-1])[1])
    carried, totals = (), dict[int, Any]()
    for span in reversed(spans):
        own = items(span)
        available = [*own, *(advance(states, span, own, checkpoints.pop())[0] if states else ())]
        found, carried = advance(plain, span, [available[i] for i in taken], carried, outs)
        pieces: list[Piece] = []
        for i, piece in enumerate(unfused.summed(runner, job, found)):
            if job.axis in job.results[i].summed:
                totals[i] = totals[i] + piece if i in totals else piece
            pieces.append((..., totals[i]) if i in totals else (on_axis(axis, span), piece))
        yield pieces
