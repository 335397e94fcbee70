"""Centred windows with resets, as two passes: such a window must stop at one on either side.

The first gives, for each item, the state of the window that starts there and stops before a reset.
The second is an ordinary segmented window that ends at each item, joined to the first's next state.
"""

import functools
from dataclasses import replace

from upsweep._core import handover
from upsweep._core.chunks import with_program
from upsweep._core.expr import BOOL, select_all, substitute, var, variables
from upsweep._core.job import Job, Slot
from upsweep._core.program import CACHE_SIZE, Program, segmented


@functools.lru_cache(CACHE_SIZE)
def passes(job: Job, has_64_bits: bool) -> tuple[Job, Job]:
    """The two passes. The second takes the first's results as its last arrays."""
    program, reset, plain = job.program, job.stop, replace(job, stop=None)
    assert program.combine is not None
    assert reset is not None
    count, inputs = len(program.state), program.inputs
    left = variables("left", program.state)
    # Two more parts: the first item is a reset; a later one is.
    starts, stopped = (var("left", count + i, BOOL) for i in range(2))
    next_starts, next_stopped = (var("right", count + i, BOOL) for i in range(2))
    ends = stopped | next_starts
    combine = (*select_all(ends, left, program.combine), starts, ends | next_stopped)
    lift = (*program.lift, reset, reset & ~reset)
    ahead = Program(
        inputs,
        lift,
        substitute(combine, {"right": lift}),
        combine,
        handover.sent((*left, ~starts), has_64_bits),
    )

    handed = [part.dtype for part in ahead.project]
    stored = (var("item", i, dtype) for i, dtype in enumerate(handed, len(inputs)))
    *right, continues = (handover.received(t, has_64_bits, stored) for t in (*program.state, BOOL))
    whole = select_all(continues, substitute(program.combine, {"right": tuple(right)}), left)
    project = substitute(program.project, {"left": whole})
    behind = segmented(replace(program, inputs=(*inputs, *handed), project=project), reset, None)
    first = replace(plain, program=ahead, results=tuple(map(Slot, handed)))
    return first, with_program(plain, behind)
