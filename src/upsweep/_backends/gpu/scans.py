"""A scan as passes of the kernel. None waits for another workgroup, so none needs it to progress.

Rows that are too few to fill the device are cut into stretches. One pass finds the aggregates of
the stretches, one chains those in order, and the last scans each stretch after its prefix.

Sizes and strides may be an export's formulas, so nothing here branches on one.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from upsweep._backends.gpu.arrangement import Arrangement, arrange, longest_in_order
from upsweep._backends.gpu.plan import IMMEDIATE, SCRATCH, Pass, Plan, planes
from upsweep._backends.gpu.programs import aggregating, chaining, is_a_float_sum
from upsweep._backends.gpu.tuning import Tuning
from upsweep._backends.staging import inputs_read
from upsweep._codegen.gpu.spec import Access, Space, Spec, Workgroup
from upsweep._core.counts import ceil_div, least
from upsweep._core.problem import POSITIONS, Field, Problem

Masks = Mapping[int, tuple[int, ...]]  # the `mask` of each field's `Access`, by its number


def _pass(
    problem: Problem,
    arrangement: Arrangement,
    masks: Masks,
    nested: bool,
    prefixes: tuple[Field, ...] = (),
) -> Pass:
    """A pass over each stretch. The finals and the `prefixes` step from stretch to stretch."""
    workgroup, depth, length, padded = arrangement
    inputs, varying = len(problem.inputs), len(problem.inputs) + len(problem.outputs)
    reached = {*inputs_read(problem.program), *range(inputs, len(problem.fields) + len(prefixes))}
    reached |= {position for field in reached for position in masks.get(field, ())}
    walks: dict[tuple[int, ...], int] = {}
    accesses: list[Access | None] = []
    for i, field in enumerate((*problem.fields, *prefixes)):
        if i not in reached:
            accesses.append(None)
            continue
        strides = (field.step, field.step * length) if i < varying else (0, field.step)
        walk = walks.setdefault((*strides, *field.strides), len(walks))
        spaces: dict[int, Space] = {POSITIONS: "position", SCRATCH: "scratch"}
        operand = POSITIONS if field.operand <= IMMEDIATE else field.operand
        space = spaces.get(operand, "source" if i < inputs else "result")
        accesses.append(Access(space, walk, strides[0] == 0, masks.get(i, ())))
    sizes, stretches = (*problem.batch[:-1], padded), ceil_div(problem.length, length)
    tracks, rows = stretches * math.prod(sizes), math.prod(problem.batch)
    numbers = (0, problem.length, length, tracks, problem.batch[-1], depth.bit_length() - 1, *sizes)
    streams = bool(problem.program.project) + 1
    states = (stretches - 1 if prefixes else 0) + (0 if problem.program.project else stretches)
    return Pass(
        Spec(problem.program, workgroup, 1 + len(sizes), tuple(accesses), nested),
        ceil_div(tracks, workgroup.threads // depth),
        (*numbers, *(number for walk in walks for number in walk)),
        tuple(field for i, field in enumerate((*problem.fields, *prefixes)) if i in reached),
        rows * (streams * problem.length + states),
    )


def with_two_axes(problem: Problem) -> Problem:
    """The problem with two batch axes at least, as fewer would only make more kernels."""
    missing = max(2 - len(problem.batch), 0)
    fields = [field._replace(strides=(0,) * missing + field.strides) for field in problem.fields]
    return problem.with_fields((1,) * missing + problem.batch, fields)


def _each_turn(turns: Any, make: Callable[[Any], Pass]) -> Iterable[Pass]:
    """What `make` gives for each number below `turns`, which may be a formula."""
    passes: Iterable[Pass] = (
        turns.repeated(make) if hasattr(turns, "repeated") else map(make, range(turns))
    )
    return passes


def _chain(
    problem: Problem, states: tuple[Field, ...], count: int, items: int, tuning: Tuning
) -> Iterable[Pass]:
    """The passes that scan so many `states` of each row in place.

    It takes several where one thread may not loop so long. Each starts at the last result so far.
    """
    program, in_order = chaining(problem.program), Workgroup("inorder", tuning.threads, items)
    reach = max(longest_in_order(problem.program, tuning) - 1, 1)

    def make(turn: int) -> Pass:
        length = least(count - turn * reach, reach + 1)
        rest = tuple(field.advanced(turn * reach) for field in states)
        chain = Problem(program, length, problem.batch, problem.inputs + rest, rest)
        return _pass(chain, Arrangement(in_order, 1, length, problem.batch[-1]), {}, False)

    return _each_turn(ceil_div(count - 1, reach), make)


def plan_scan(
    problem: Problem, tuning: Tuning, masks: Masks | None = None, scratch_from: int = 0
) -> Plan:
    """The passes of a scan, whose scratch memory starts at the byte `scratch_from`.

    Only a window's scans have `masks`, and those need not be monotone.
    """
    problem = with_two_axes(problem)
    program, arrangement = problem.program, arrange(problem, tuning)
    nested, masks = masks is None and is_a_float_sum(program), masks or {}
    whole = ceil_div(problem.length, arrangement.length) - 1
    if not (program.state and (tuning.always_has_prefix or whole)):
        return Plan((_pass(problem, arrangement, masks, nested),), scratch_from)

    like = Field(SCRATCH, 0, 2, (1,) * len(problem.batch))
    states, end = planes(program.state, like, (whole, *problem.batch), scratch_from)
    aggregates = Problem(
        aggregating(program), whole * arrangement.length, problem.batch, problem.inputs, (), states
    )
    input_masks = {field: mask for field, mask in masks.items() if field < len(problem.inputs)}
    passes = (
        _pass(aggregates, arrangement, input_masks, nested),
        *_chain(problem, states, whole, arrangement.workgroup.items, tuning),
        _pass(problem, arrangement, masks, nested, tuple(field.advanced(-1) for field in states)),
    )
    return Plan(passes, end)
