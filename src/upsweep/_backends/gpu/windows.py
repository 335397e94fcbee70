"""Windows as two scans of blocks, after van Herk, and Gil and Werman.

Items are numbered from the first window's start, and cut into blocks of the window's size, which
become rows. Window `i` is the suffix of its block from `i`, and the next block's items before the
same place. Those that the row does not have are absent.
"""

import functools
from dataclasses import replace

from upsweep._backends.gpu.plan import Plan, in_turn, plan_scan, planes
from upsweep._backends.gpu.tuning import Tuning
from upsweep._core.counts import ceil_div
from upsweep._core.expr import BOOL, DType, const, substitute, used, var, variables
from upsweep._core.problem import POSITIONS, Field, Problem, merged
from upsweep._core.program import CACHE_SIZE, Program, unless_absent
from upsweep._core.window import Window


@functools.lru_cache(CACHE_SIZE)
def block_scans(program: Program, index: DType) -> tuple[Program, Program]:
    """For the suffixes, and for the outputs.

    Both go on from `program`'s inputs with the item's distance from each end of the row. The second
    then takes the output's distance from the last, and the suffix.
    """
    count, state = len(program.inputs), (*program.state, BOOL)
    left, right, combine = (
        variables("left", state),
        variables("right", state),
        unless_absent(program),
    )
    lift = (*program.lift, (var("item", count, index) | var("item", count + 1, index)) >= 0)
    inputs = (*program.inputs, index, index)
    backward = substitute(combine, {"left": right, "right": left})
    suffixes = Program(inputs, lift, substitute(backward, {"right": lift}), backward, left[:-1])

    suffix = tuple(var("item", i, dtype) for i, dtype in enumerate(program.state, count + 3))
    whole = substitute(combine, {"left": (*suffix, const(True, BOOL)), "right": left})
    return suffixes, replace(
        suffixes,
        inputs=(*inputs, index, *program.state),
        step=substitute(combine, {"right": lift}),
        combine=combine,
        project=substitute(program.project, {"left": whole}),
        opening=tuple(const(0, dtype) for dtype in state),
        exclusive=True,
    )


def plan_windows(problem: Problem, window: Window, tuning: Tuning) -> Plan:
    program, size, count = problem.program, window.size, len(problem.inputs)
    batch, nowhere = (
        (*problem.batch, ceil_div(problem.outputs_in_a_row, size)),
        (0,) * len(problem.batch),
    )
    own, lifted = used(program.project, "item"), used(program.lift, "item")
    ends = Field(POSITIONS, 0, 1, nowhere), Field(POSITIONS, problem.length - 1, -1, nowhere)

    def in_blocks(field: Field, first: int = 0) -> Field:
        return field.advanced(first)._replace(strides=(*field.strides, field.step * size))

    def inputs(first: int) -> tuple[Field, ...]:
        return tuple(
            in_blocks(x, 0 if i in own else first) for i, x in enumerate(problem.inputs + ends)
        )

    backward, forward = block_scans(program, tuning.counter)
    outputs, start = tuple(map(in_blocks, problem.outputs)), -window.back
    suffixes, end = planes(program.state, outputs[0], (size, *batch), 0)
    remaining = in_blocks(Field(POSITIONS, problem.outputs_in_a_row - 1, -1, nowhere))
    second = Problem(forward, size, batch, (*inputs(start + size), remaining, *suffixes), outputs)
    exists = dict.fromkeys(lifted, (count, count + 1))
    wanted = dict.fromkeys([*own, *range(len(second.inputs), len(second.fields))], (count + 2,))
    plans = [plan_scan(merged(second), tuning, exists | wanted, end)]
    if program.state:
        first = Problem(backward, size, batch, inputs(start), suffixes)
        first = first.with_fields(batch, [field.reversed(size) for field in first.fields])
        plans.insert(0, plan_scan(merged(first), tuning, exists, end))
    return in_turn(plans)
