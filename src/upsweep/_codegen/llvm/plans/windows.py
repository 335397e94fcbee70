"""Which kernel suits a row of windows, and how its work is cut into units."""

from upsweep._codegen.llvm.kernel import Schedule, Sizes, Spec
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.plans import work
from upsweep._codegen.llvm.plans.work import UNIT_ITEMS, Work
from upsweep._codegen.llvm.states import record_bytes
from upsweep._codegen.llvm.strands import LANES
from upsweep._codegen.llvm.windows.blocks import SECTION
from upsweep._codegen.llvm.windows.steps import state_parts
from upsweep._core.counts import ceil_div, either, greatest, least, round_up
from upsweep._core.problem import Problem

_SUFFIX_BYTES = 2**18  # so that they stay in the second-level cache
_WIDEST_STRIP = 512
_WORTH_A_TILE = 4  # blocks; fewer go faster one at a time
_SHORT_BLOCK = 60  # up to here, the steps between sections would be much of the work
_LONG_BLOCK = 16  # from here, blocks one at a time beat gathering across rows


def _blocks(problem: Problem) -> Sizes:
    window, length, outputs = problem.window, problem.length, problem.outputs_in_a_row
    assert window is not None
    block = least(window.block, outputs)
    low = ceil_div(greatest(window.back, 0), block)
    high = least(outputs, length - window.lead) // block
    sizes = Sizes(length, 1, 1, 1, window=window.size, lead=window.lead, outputs=outputs)
    return sizes._replace(block=block, inner_start=low, inner_stop=high)


def _cut_strips(problem: Problem, sizes: Sizes) -> Sizes:
    # A derivative that is zero throughout has no state.
    width, record = problem.batch[-1], max(record_bytes(state_parts(problem.program)), 1)
    widest = either(work.lanes_are_nearer(problem), _WIDEST_STRIP, 2 * LANES)
    span = least(greatest(_SUFFIX_BYTES // (sizes.block * record), 1) * LANES, widest)
    span = either(width < LANES, width, least(span, round_up(width, LANES)))
    tiles = ceil_div(UNIT_ITEMS, span * sizes.block)
    pieces = ceil_div(width, span) * ceil_div(sizes.outputs, sizes.block * tiles)
    return sizes._replace(width=width, span=span, tiles=tiles, pieces=pieces)


def _cut_row(problem: Problem, sizes: Sizes, schedule: Schedule, threads: int) -> Sizes:
    """The sizes for windows along a row. Each call repeats these steps, so they are few."""
    fills_lanes = sizes.inner_stop - sizes.inner_start >= LANES
    low, high = (either(fills_lanes, end, 0) for end in (sizes.inner_start, sizes.inner_stop))
    spare = (high - low) % LANES
    high -= either((spare < _WORTH_A_TILE) & (sizes.block >= _LONG_BLOCK), spare, 0)
    inner, span = high - low, sizes.block
    tiles = sizes.outputs if threads == 1 else ceil_div(UNIT_ITEMS, LANES * sizes.block)
    pieces = 1 if threads == 1 else ceil_div(inner, LANES * tiles)
    pieces += ceil_div(sizes.outputs, sizes.block) - inner
    if schedule == "blocks":
        fits = span * record_bytes(state_parts(problem.program)) <= _SUFFIX_BYTES
        span = either(fits, span, SECTION)
    return sizes._replace(span=span, tiles=tiles, pieces=pieces, inner_start=low, inner_stop=high)


def choose(problem: Problem) -> tuple[Schedule, Problem]:
    window, sizes, widest = problem.window, _blocks(problem), work.widest_axis(problem)
    assert window is not None
    if work.lanes_are_nearer(problem) and problem.batch[-1] >= LANES:
        return "strips", problem
    fills_lanes = widest is not None and problem.batch[widest] >= LANES
    suits_a_row = (sizes.inner_stop - sizes.inner_start >= 2 * LANES) | (sizes.block >= _LONG_BLOCK)
    if window.size > 1 and (not fills_lanes or suits_a_row):
        schedule: Schedule = "blocks" if window.block > _SHORT_BLOCK else "short"
        return schedule if window.block > 1 else "sliding", work.with_lane_axis(problem, None)
    return "strips", work.with_lane_axis(problem, widest)


def scheduled(problem: Problem, schedule: Schedule, threads: int, machine: Machine) -> Work:
    across, threads = schedule == "strips", work.useful_threads(problem, threads)
    sizes = _blocks(problem)
    sizes = _cut_strips(problem, sizes) if across else _cut_row(problem, sizes, schedule, threads)
    access = work.access(problem, along=not across, across=across)
    spec = Spec(problem.program, schedule, access, False, machine)
    return Work(problem, spec, work.shared_out(problem, sizes, threads))
