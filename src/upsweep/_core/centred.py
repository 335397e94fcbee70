"""A window that reaches past its item must stop at a reset on either side, which takes two passes.

The first gives, for each item, the state of the window that starts there and stops before a reset.
The second is an ordinary segmented window that ends at each item, joined to the first's next state.
"""

import functools
from dataclasses import replace

from upsweep._core import handover
from upsweep._core.expr import BOOL, U8, select_all, substitute, var, variables
from upsweep._core.program import Program, segmented
from upsweep._core.specialize import CACHE_SIZE


@functools.lru_cache(CACHE_SIZE)
def passes(program: Program, has_64_bits: bool = True) -> tuple[Program, Program]:
    """Both take the resets after `program`'s inputs. The second then takes the first's outputs."""
    assert program.combine is not None
    count, inputs = len(program.state), (*program.inputs, U8)
    reset = var("item", len(program.inputs), U8).ne(0)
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
    return ahead, segmented(
        replace(program, inputs=(*inputs, *handed), project=project), reset, None
    )
