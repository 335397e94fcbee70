"""How a scan is shared among a GPU's threads: the schedule, and the length of a stretch.

An export runs this on formulas, and each branch on a size then doubles its planner. So the only
such branches are those that choose a kernel.
"""

import math
from typing import NamedTuple

from upsweep._backends.gpu.tuning import Tuning
from upsweep._codegen.gpu.spec import Schedule, Workgroup, staging_word
from upsweep._codegen.rewrites.iteration import most_rounds
from upsweep._core.counts import ceil_div, either, greatest, least
from upsweep._core.expr import DType
from upsweep._core.problem import POSITIONS, Problem
from upsweep._core.program import Program

_COALESCED = 8  # neighbouring items that fill a memory transaction
_FEWEST_THREADS = 32


class Arrangement(NamedTuple):
    """A workgroup, and the tracks that it takes."""

    workgroup: Workgroup
    depth: int  # the threads that share a track
    length: int  # of a stretch
    padded: int  # the last batch axis, with any empty tracks that follow it


def pitch(dtype: DType) -> int:
    """The bytes that a scalar takes in scratch or shared memory."""
    return max(dtype.itemsize, 4)


def _power_above(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _power_below(n: int) -> int:
    return 1 << n.bit_length() >> 1


def rounds_per_item(program: Program) -> int:
    """The most rounds of loops for one item: its own, and those in the program's functions."""
    functions = (program.lift, program.step, program.combine or (), program.project)
    return 1 + sum(map(most_rounds, functions))


def _most_tiles(program: Program, workgroup: Workgroup, tuning: Tuning) -> int:
    """How many tiles a thread can go through within the device's limit on rounds."""
    per_item, items = rounds_per_item(program), workgroup.items
    if workgroup.schedule == "inorder":
        return tuning.most_rounds // (4 + (items + 1) * (2 + per_item))
    fields = len(program.inputs) + len(program.project)
    return tuning.most_rounds // ((items + 1) * (2 * fields + 2) + (2 * items + 40) * per_item)


def longest_in_order(program: Program, tuning: Tuning) -> int:
    """How many items one thread can scan within the device's limit on rounds."""
    return max(_most_tiles(program, Workgroup("inorder", tuning.threads, 1), tuning), 1)


def _run_length(problem: Problem, tuning: Tuning) -> int:
    """How many items a thread takes from each tile."""
    program, fields = problem.program, problem.inputs
    moving = (i for i in program.read_throughout if fields[i].step != 0)
    read = [program.inputs[i] for i in moving if fields[i].operand != POSITIONS]
    widest = max(sum(map(pitch, read)), sum(pitch(x.dtype) for x in program.project))
    run = next((run for most, run in tuning.short_runs if problem.length <= most), tuning.run)
    most = min(run, tuning.run_bytes // widest, longest_in_order(program, tuning))
    return _power_below(max(most, 1))


def _cooperating(
    program: Program, tuning: Tuning, schedule: Schedule, items: int
) -> Workgroup | None:
    """The largest workgroup that fits the device's shared memory and rounds, if any does."""
    shuffles = schedule == "rows" and tuning.lanes > 0
    chain = min(tuning.chain, tuning.lanes) if shuffles else tuning.chain
    workgroup = Workgroup(schedule, tuning.threads, items, chain, shuffles, tuning.lanes_vary)
    needed = sum(map(pitch, program.state))
    needed += workgroup.is_staged * (items + 1) * staging_word(program).itemsize
    threads = min(tuning.threads, _power_below(tuning.shared_bytes // needed))
    if threads < _FEWEST_THREADS or not _most_tiles(program, workgroup, tuning):
        return None
    return workgroup._replace(threads=threads)


def _workgroup(problem: Problem, tuning: Tuning) -> Workgroup:
    program, lead, items = problem.program, problem.outputs[0], _run_length(problem, tuning)
    alone = Workgroup("inorder", tuning.threads, items)
    if not (tuning.cooperates and program.combine):
        return alone
    rows, last = math.prod(problem.batch), problem.batch[-1]
    is_across = (last > 1) & (abs(lead.strides[-1]) < abs(lead.step))
    fills_device = (
        is_across & (last >= _COALESCED) & (rows >= tuning.workgroups * tuning.threads // 2)
    )
    if fills_device | (problem.length <= max(items, tuning.longest_alone)):
        return alone
    schedule: Schedule = "rows" if not is_across else "narrow" if last < _COALESCED else "columns"
    return _cooperating(program, tuning, schedule, items) or alone


def _depth(problem: Problem, workgroup: Workgroup, tuning: Tuning) -> int:
    """How many of a workgroup's threads share one track."""
    if workgroup.schedule == "inorder":
        return 1
    width = 1
    if workgroup.schedule != "rows":  # as many columns side by side as still leave the device full
        rows, width = math.prod(problem.batch), _COALESCED
        for wider in (2 * _COALESCED, _FEWEST_THREADS):
            width = either(rows >= wider * tuning.workgroups // 2, wider, width)
        width = least(width, _power_above(problem.batch[-1]))
    useful = least(
        workgroup.threads // width, _power_above(ceil_div(problem.length, workgroup.items))
    )
    depth: int = greatest(useful, workgroup.items if workgroup.is_staged else 1)
    return depth


def arrange(problem: Problem, tuning: Tuning) -> Arrangement:
    program, length, last = problem.program, problem.length, problem.batch[-1]
    workgroup = _workgroup(problem, tuning)
    depth = _depth(problem, workgroup, tuning)
    width, tile = workgroup.threads // depth, depth * workgroup.items
    padded = last
    if (
        workgroup.schedule != "rows"
    ):  # then no workgroup shares its memory transactions with another
        padded = either((last <= width) & (width < 2 * last), width, last)
    tiles = ceil_div(length, tile)
    if program.combine:
        tracks, wanted = math.prod(problem.batch[:-1]) * padded, tuning.workgroups * width
        stretches = least(greatest(wanted // tracks, 1), longest_in_order(program, tuning))
        fewer = greatest(ceil_div(tiles, stretches), ceil_div(tuning.shortest_stretch, tile))
        tiles = either(tracks * 4 < wanted, fewer, tiles)
    if program.combine is not None:
        tiles = least(tiles, max(_most_tiles(program, workgroup, tuning), 1))
    return Arrangement(workgroup, depth, least(tiles * tile, length), padded)
