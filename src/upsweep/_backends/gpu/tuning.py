"""What suits a kind of device, as data, and the schedule that follows from it for a problem."""

import math
from typing import NamedTuple

from upsweep._codegen.gpu.spec import Group, Schedule, staging_word
from upsweep._codegen.rewrites.loops import most_rounds
from upsweep._core.counts import ceil_div
from upsweep._core.expr import I32, I64, DType
from upsweep._core.problem import POSITIONS, Problem
from upsweep._core.program import Program

_COALESCED = 8  # neighbouring items that fill a memory transaction
_FEWEST_THREADS = 32
_RUNS = ((16, 128), (4, 8), (2, 0))  # the most items for a thread, in rows longer than so many


class Tuning(NamedTuple):
    counter: DType  # of positions and addresses
    threads: int  # in a workgroup
    shared_bytes: int
    groups: int  # enough workgroups to fill the device; a quarter of that is worth a single pass
    cooperates: bool = True  # otherwise each track is left to one thread
    lanes: int = 0  # threads that can shuffle among themselves, if any can
    lanes_vary: bool = False  # a driver may give any kernel fewer
    chain: int = 16
    run_bytes: int = 64  # of a thread's items in one tile
    shortest_stretch: int = 1024  # keeps the traffic in states under 1% of that in items
    most_rounds: int = 2**62  # of all the loops in one thread


CUDA = Tuning(I64, threads=256, shared_bytes=48 * 1024, groups=512, lanes=32)
# Mesa's software driver ends a thread's loops, in silence, after 65,535 rounds in all.
WEBGPU = Tuning(
    I32, threads=128, shared_bytes=16 * 1024, groups=512, lanes_vary=True, most_rounds=60_000
)
SOFTWARE = WEBGPU._replace(threads=32, groups=32, cooperates=False, run_bytes=4)


class Arrangement(NamedTuple):
    """`depth` threads share each stretch of `length`. The last batch axis is `padded` in tracks."""

    group: Group
    depth: int
    length: int
    padded: int


def pitch(dtype: DType) -> int:
    """The bytes that a scalar takes in scratch or shared memory."""
    return max(dtype.itemsize, 4)


def _power_above(n: int) -> int:
    return 1 << (n - 1).bit_length()


def rounds_per_call(program: Program) -> int:
    functions = (program.lift, program.step, program.combine or (), program.project)
    return 1 + sum(map(most_rounds, functions))


def _rounds(program: Program, items: int, depth: int) -> int:
    """The most rounds of loops that a thread may take for one tile."""
    per_call = rounds_per_call(program)
    fields = len(program.inputs) + len(program.project)
    if depth == 1:
        return 4 + (items + 1) * (2 + per_call)
    return (items + 1) * (2 * fields + 2) + (2 * items + 40) * per_call


def longest_in_order(program: Program, tuning: Tuning) -> int:
    return max(tuning.most_rounds // _rounds(program, 1, 1), 1)


def _run(problem: Problem, tuning: Tuning) -> int:
    """How many items a thread takes from each tile."""
    program, fields = problem.program, problem.inputs
    read = [i for i in program.read_throughout if fields[i].step and fields[i].operand != POSITIONS]
    sides = [program.inputs[i] for i in read], [x.dtype for x in program.project]
    widest = max(sum(map(pitch, side)) for side in sides)
    items = 1 << max(tuning.run_bytes // widest, 1).bit_length() - 1
    return min(items, next(run for run, length in _RUNS if problem.length > length))


def _together(problem: Problem, tuning: Tuning, schedule: Schedule, items: int) -> Group | None:
    """The largest workgroup whose shared memory fits, if any does."""
    program = problem.program
    shuffles = schedule == "rows" and tuning.lanes > 0
    chain = min(tuning.chain, tuning.lanes) if shuffles else tuning.chain
    group = Group(schedule, tuning.threads, items, chain, shuffles, tuning.lanes_vary)
    needed = sum(map(pitch, program.state))
    needed += group.is_staged * (items + 1) * staging_word(program).itemsize
    threads = min(tuning.threads, 1 << (tuning.shared_bytes // needed).bit_length() >> 1)
    if threads < _FEWEST_THREADS or _rounds(program, items, threads) > tuning.most_rounds:
        return None
    return group._replace(threads=threads)


def _shared_out(problem: Problem, tuning: Tuning) -> tuple[Group, int]:
    """The workgroup, and how many of its threads go to one track."""
    program, lead, items = problem.program, problem.outputs[0], _run(problem, tuning)
    rows, last = math.prod(problem.batch), problem.batch[-1]
    is_across = last > 1 and abs(lead.strides[-1]) < abs(lead.step)
    schedule: Schedule = "rows" if not is_across else "narrow" if last < _COALESCED else "columns"
    fills_device = schedule == "columns" and rows >= tuning.groups * tuning.threads // 2
    cooperates = (
        tuning.cooperates and program.combine and problem.length > items and not fills_device
    )
    group = _together(problem, tuning, schedule, items) if cooperates else None
    if group is None:
        return Group("inorder", tuning.threads, items), 1
    width = min(_power_above(last), _FEWEST_THREADS) if is_across else 1
    while width > _COALESCED and rows < width * tuning.groups // 2:
        width //= 2
    depth = min(group.threads // width, _power_above(ceil_div(problem.length, items)))
    return group, max(depth, items if group.is_staged else 1)


def arrange(problem: Problem, tuning: Tuning) -> Arrangement:
    program, length, last = problem.program, problem.length, problem.batch[-1]
    group, depth = _shared_out(problem, tuning)
    width, tile = group.threads // depth, depth * group.items
    # Then no workgroup shares its memory transactions with another.
    padded = width if group.schedule != "rows" and _power_above(last) == width else last
    groups = math.prod(problem.batch[:-1]) * padded / width
    tiles = ceil_div(length, tile)
    if program.combine and groups * 4 < tuning.groups:
        stretches = min(int(tuning.groups / groups), longest_in_order(program, tuning))
        tiles = max(ceil_div(tiles, stretches), ceil_div(tuning.shortest_stretch, tile))
    if program.combine is not None:
        tiles = min(tiles, max(tuning.most_rounds // _rounds(program, group.items, depth), 1))
    return Arrangement(group, depth, min(tiles * tile, length), padded)
