"""Windows as two scans of blocks, after van Herk, and Gil and Werman.

Items are numbered from the first window's start, and cut into blocks of the window's size, which
become rows. Window `i` is the suffix of its block from `i`, and the next block's items before the
same place. Those that the row does not have are absent.
"""

from upsweep._backends.gpu.plan import Plan, in_turn, planes
from upsweep._backends.gpu.programs import block_scans
from upsweep._backends.gpu.scans import plan_scan
from upsweep._backends.gpu.tuning import Tuning
from upsweep._core.counts import ceil_div
from upsweep._core.expr import used
from upsweep._core.problem import POSITIONS, Field, Problem, merged
from upsweep._core.window import Window


def plan_windows(problem: Problem, window: Window, tuning: Tuning) -> Plan:
    program, size, count = problem.program, window.size, len(problem.inputs)
    batch = (*problem.batch, ceil_div(problem.outputs_in_a_row, size))
    nowhere = (0,) * len(problem.batch)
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
