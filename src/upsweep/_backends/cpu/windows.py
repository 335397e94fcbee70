"""Which kernel suits a row of windows, and how its work is cut into units."""

from upsweep._backends.cpu import work
from upsweep._backends.cpu.work import UNIT_ITEMS, Work, ceil_div
from upsweep._codegen.llvm.kernel import Schedule, Sizes, Spec
from upsweep._codegen.llvm.states import record_bytes
from upsweep._codegen.llvm.tracks import LANES
from upsweep._codegen.llvm.windows import SECTION, state_parts
from upsweep._core.problem import Problem

_SUFFIX_BYTES = 2**18  # so that they stay in the second-level cache
_WIDEST_STRIP = 512


def _cut_strips(problem: Problem, sizes: Sizes) -> Sizes:
    width, record = problem.batch[-1], record_bytes(state_parts(problem.program))
    widest = _WIDEST_STRIP if work.lanes_are_nearer(problem) else 2 * LANES
    span = min(max(_SUFFIX_BYTES // (sizes.block * record), 1) * LANES, widest)
    span = width if width < LANES else min(span, work.round_up(width, LANES))
    tiles = ceil_div(UNIT_ITEMS, span * sizes.block)
    pieces = ceil_div(width, span) * ceil_div(sizes.outputs, sizes.block * tiles)
    return sizes._replace(width=width, span=span, tiles=tiles, pieces=pieces)


def _cut_row(problem: Problem, sizes: Sizes) -> Sizes:
    if sizes.inner_stop - sizes.inner_start < LANES:
        sizes = sizes._replace(inner_start=0, inner_stop=0)
    inner, tiles = sizes.inner_stop - sizes.inner_start, ceil_div(UNIT_ITEMS, LANES * sizes.block)
    pieces = ceil_div(inner, LANES * tiles) + ceil_div(sizes.outputs, sizes.block) - inner
    fits = sizes.block * record_bytes(state_parts(problem.program)) <= _SUFFIX_BYTES
    return sizes._replace(span=sizes.block if fits else SECTION, tiles=tiles, pieces=pieces)


def arrange(problem: Problem, threads: int, triple: str) -> Work:
    window, length = problem.window, problem.length
    assert window is not None
    block = min(window.block, window.outputs)
    low = ceil_div(max(window.size - 1 - window.lead, 0), block)
    high = min(window.outputs, length - window.lead) // block
    sizes = Sizes(length, 1, 1, 1, window=window.size, lead=window.lead, outputs=window.outputs)
    sizes = sizes._replace(block=block, inner_start=low, inner_stop=high)

    schedule: Schedule = "strips"
    widest = work.widest_axis(problem)
    fills_lanes = widest is not None and problem.batch[widest] >= LANES
    if work.lanes_are_nearer(problem) and problem.batch[-1] >= LANES:
        sizes = _cut_strips(problem, sizes)
    elif window.size > 1 and (high - low >= 2 * LANES or not fills_lanes):
        schedule = "blocks" if window.block > 1 else "sliding"
        problem = work.with_lane_axis(problem, None)
        sizes = _cut_row(problem, sizes)
    else:
        problem = work.with_lane_axis(problem, widest)
        sizes = _cut_strips(problem, sizes)
    access = work.access(problem, along=schedule != "strips", across=schedule == "strips")
    spec = Spec(problem.program, schedule, access, False, triple)
    return Work(
        problem, spec, work.shared_out(problem, sizes, work.useful_threads(problem, threads))
    )
