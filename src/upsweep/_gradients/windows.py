"""A window as two segmented scans and a join, which reverse mode can go back through in O(n).

The items are padded with absent ones until every window is whole. Cut into blocks of the window's
size, window `i` is then the suffix of a block from `i`, and the prefix of the next up to its end.
"""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upsweep._core.expr import BOOL, I64, apply, substitute, variables
from upsweep._core.job import Job
from upsweep._core.program import CACHE_SIZE, Program, segmented, unless_absent, unless_partial
from upsweep._core.window import Window
from upsweep._gradients.drafts import Draft, blank_at_nan, handed_on


class Decomposition(NamedTuple):
    """The three jobs that a window comes to.

    `join` takes those of [operands, suffixes, prefixes] that are in `taken`.
    """

    suffixes: Job
    prefixes: Job
    join: Job
    taken: list[int]


def sizes_of(window: Window) -> tuple[Any, ...]:
    """The size of a block, and how many absent items come before the row and after it."""
    return tuple(
        np.asarray(n, I64) for n in (window.size, window.back, window.lead - window.shrink)
    )


@functools.lru_cache(CACHE_SIZE)
def decomposed(job: Job, has_64_bits: bool) -> Decomposition:
    """The window's three jobs. Each takes the window's own numbers, and then `sizes_of` it."""
    program, plain = blank_at_nan(job.program), replace(job, windowed=False)
    combine, state = unless_absent(program), (*program.state, BOOL)
    left, right = variables("left", state), variables("right", state)
    slots, stored = handed_on(left, has_64_bits)

    def blockwise(reverse: bool) -> Job:
        draft = Draft(plain)
        size, before, after = (draft.integer() for _ in range(3))
        present = ((position := draft.position()) >= before) & (draft.position(True) >= after)
        lift = (*program.lift, present)
        ordered = substitute(combine, {"left": right, "right": left}) if reverse else combine
        scan = Program((), lift, substitute(ordered, {"right": lift}), ordered, stored)
        starts = apply("is_multiple", position + int(reverse), size)
        return draft.finished(segmented(scan, starts, None), slots, reverse)

    draft = Draft(plain)
    suffix, prefix = (tuple(draft.received(t, has_64_bits) for t in state) for _ in range(2))
    size, before, after = (draft.integer() for _ in range(3))
    in_two_blocks = ~apply("is_multiple", position := draft.position(), size)
    if program.blank is not None:
        program = unless_partial(program, (position >= before) & (draft.position(True) >= after))
    whole = substitute(
        combine, {"left": suffix, "right": (*prefix[:-1], prefix[-1] & in_two_blocks)}
    )
    join = Program((), (), (), (), substitute(program.project, {"left": whole}))
    pruned = draft.finished(join, job.results).pruned(keep=len(job.slots))
    return Decomposition(blockwise(True), blockwise(False), *pruned)
