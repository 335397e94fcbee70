"""Which kernel suits a scan, and how its work is cut into units.

Whatever changes the order of combination follows from shape, strides and program alone. The number
of threads decides only who does what.
"""

import math
from typing import Any

from upsweep._codegen.llvm import inorder, network, traffic, turns
from upsweep._codegen.llvm.kernel import Access, Schedule, Sizes, Spec
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.plans.work import (
    ITEMS_PER_THREAD,
    UNIT_ITEMS,
    Work,
    access,
    lanes_are_nearer,
    shared_out,
    useful_threads,
    widest_axis,
    with_lane_axis,
)
from upsweep._codegen.llvm.states import record_bytes
from upsweep._codegen.llvm.strands import BLOCK, LANES
from upsweep._codegen.llvm.tiles import needs
from upsweep._core import symbols
from upsweep._core.counts import ceil_div, either, greatest, least, round_up
from upsweep._core.problem import Field, Problem

RUN = 128  # items in a run: a tile's local states then fit the first-level cache
_UNFETCHED_RUN = 48  # WebAssembly cannot prefetch, and a CPU does so only for lanes this close
_SHORTEST_RUN = 32
FOLDED_FROM = 128  # shorter rows are not worth cutting into runs
SIDE_BY_SIDE_BELOW = 400  # shorter rows do better with a lane each, where there are enough
_NARROW, _INTERLEAVED_UP_TO = 16, 64
_WORTH_MANY_THREADS = 2**22  # items, of a light program
_VECTORISED_FROM = 64  # items; below this a scalar loop is as fast, and compiles sooner
_WIDE = 128  # columns; in a narrower strip, too many cache lines are shared with its neighbours
_PAGE_BYTES = 4096
_STRIP_BYTES = 2**14  # of states, for a strip of columns
_CHAINED_BYTES = 3 * 2**16  # of local states, between one exchange of prefixes and the next
STREAMING_BYTES = 2**24


def flipped_lanes(problem: Problem) -> Problem:
    def flipped(field: Field) -> Field:
        *outer, pitch = field.strides
        offset = field.offset + (problem.batch[-1] - 1) * pitch
        return field._replace(offset=offset, strides=(*outer, -pitch))

    return problem.with_fields(problem.batch, list(map(flipped, problem.fields)))


def _interleaves(problem: Problem) -> bool:
    swept = [problem.inputs[i] for i in problem.program.read_throughout] + list(problem.outputs)
    return all(field.step == field.strides[-1] * problem.batch[-1] for field in swept)


def is_narrow(problem: Problem) -> Any:
    """Whether runs beat a vector of columns, which is quicker for light work but has one thread."""
    width = problem.batch[-1]
    if not inorder.is_light(problem.program):
        return width < _NARROW
    return (width < LANES) | ((width < _NARROW) & (problem.size >= _WORTH_MANY_THREADS))


def choose(problem: Problem) -> tuple[Schedule, Problem]:
    batch, length = problem.batch, problem.length
    folds = (problem.program.combine is not None) & (length >= FOLDED_FROM)
    if lanes_are_nearer(problem):
        width, lead = batch[-1], problem.outputs[0]
        few_strips = (width <= _INTERLEAVED_UP_TO) & (problem.size < 8 * length * width)
        needs_threads = (problem.size >= 8 * ITEMS_PER_THREAD) & (
            not inorder.is_light(problem.program)
        )
        if folds & (is_narrow(problem) | (few_strips & needs_threads)):
            oriented = problem if lead.step * lead.strides[-1] > 0 else flipped_lanes(problem)
            if _interleaves(oriented):
                return "interleaved", oriented
        if width >= LANES and problem.size >= _VECTORISED_FROM:
            return "columns", problem
    widest = widest_axis(problem)
    side_by_side = widest is not None and batch[widest] >= LANES
    if not (side_by_side and length < SIDE_BY_SIDE_BELOW) and folds:
        return "runs", with_lane_axis(problem, None)
    vectorised = side_by_side and problem.size >= _VECTORISED_FROM
    problem = with_lane_axis(problem, widest)
    if not vectorised:
        return "walk", problem
    lead = problem.outputs[0]
    return "rows", problem if lead.step * lead.strides[-1] >= 0 else flipped_lanes(problem)


def _cut_rows(problem: Problem, threads: int, machine: Machine) -> Sizes:
    width, enough = problem.batch[-1], round_up(ceil_div(UNIT_ITEMS, problem.length), LANES)
    # A lone row's script then has no division, which would be a tenth of a short scan's time.
    span = either(width <= 1, 1, least(enough, width))
    return Sizes(problem.length, width, span, ceil_div(width, span))


def _narrowest_strip(problem: Problem) -> int:
    """A core fetches to the end of a page, and so takes lines from its neighbour's cache."""
    item = problem.program.project[0].dtype.itemsize
    narrowest: int = either(problem.size * item < STREAMING_BYTES, _PAGE_BYTES // item, _WIDE)
    return narrowest


def _cut_columns(problem: Problem, threads: int, machine: Machine) -> Sizes:
    *outer, width = problem.batch
    widest = _STRIP_BYTES * LANES // max(record_bytes(inorder.live_parts(problem.program)), LANES)
    rows, sharing = math.prod(outer), 1
    if threads > 1:
        sharing = either(rows < 4 * threads, threads // symbols.gcd(threads, rows), 1)
        if inorder.is_light(problem.program):
            sharing = least(sharing, greatest(width // _narrowest_strip(problem), 1))
    span = round_up(ceil_div(width, round_up(ceil_div(width, widest), sharing)), 4 * LANES)
    return Sizes(problem.length, width, span, ceil_div(width, span))


def _has_rows_to_share(rows: int, threads: int) -> bool:
    return threads == 1 or bool((rows % threads == 0) | (rows >= 8 * threads))


def _cut_runs(problem: Problem, threads: int, machine: Machine) -> Sizes:
    *outer, width = problem.batch
    length, rows = problem.length, math.prod(outer)
    run = _UNFETCHED_RUN if machine.is_wasm else RUN
    span = greatest(run // width // BLOCK * BLOCK, _SHORTEST_RUN)
    count = ceil_div(length - turns.head_length(length), LANES * span)
    if _has_rows_to_share(rows, threads):
        return Sizes(length, width, span, count, grain=count)
    tile_bytes = span * width * max(record_bytes(needs(problem.program).local), LANES)
    tiles = greatest(least(_CHAINED_BYTES // tile_bytes, ceil_div(rows * count, 2 * threads)), 1)
    return Sizes(length, width, span, ceil_div(count, tiles), tiles, chained=1)


def _cut_network(problem: Problem, threads: int, machine: Machine) -> Sizes:
    length, rows = problem.length, math.prod(problem.batch)
    body = length - turns.head_length(length)
    if _has_rows_to_share(rows, threads):
        return Sizes(length, 1, body, 1)
    longest = _CHAINED_BYTES // problem.program.state[0].itemsize
    span = round_up(least(longest, ceil_div(rows * body, 2 * threads)), turns.STRIDE)
    return Sizes(length, 1, span, ceil_div(body, span), chained=1)


_CUTS = {
    "walk": _cut_rows,
    "rows": _cut_rows,
    "columns": _cut_columns,
    "runs": _cut_runs,
    "interleaved": _cut_runs,
    "network": _cut_network,
}


def streams(problem: Problem, schedule: Schedule, known: tuple[Access, ...], threads: int) -> bool:
    written = traffic.written_items(problem.program, known)
    fields, sizes = [problem.outputs[i] for i in written], list(written.values())

    def dense(field: Field, size: int) -> bool:
        pitch = field.strides[-1]
        if schedule in ("columns", "interleaved"):
            return abs(pitch) == size and problem.batch[-1] >= (
                _WIDE if schedule == "columns" else 0
            )
        short_rows = problem.length < SIDE_BY_SIDE_BELOW and pitch == field.step * problem.length
        return abs(field.step) == size and (schedule in ("runs", "network", "table") or short_rows)

    # Buffering is extra work, which pays only where memory and not the cores sets the pace.
    waits_for_memory = sum(sizes) >= 8 or threads >= 3 or schedule in ("columns", "runs", "network")
    large = problem.size * sum(sizes) >= STREAMING_BYTES
    return bool(large and waits_for_memory and all(map(dense, fields, sizes)))


def scheduled(problem: Problem, schedule: Schedule, threads: int, machine: Machine) -> Work:
    threads = useful_threads(problem, threads)
    if schedule == "runs" and network.suits(problem.program):
        schedule = "network"
    across = schedule in ("columns", "interleaved")
    known = access(problem, along=not across, across=across)
    may_stream = not machine.alone and threads >= machine.streams_from
    streaming = may_stream and streams(problem, schedule, known, threads)
    spec = Spec(problem.program, schedule, known, streaming, machine)
    sizes = _CUTS[schedule](problem, threads, machine)
    return Work(problem, spec, shared_out(problem, sizes, threads))
