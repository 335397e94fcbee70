"""How the work of a program with a `lookup` is cut into units.

All rows look up the same, so lanes lie across eight of them where there are that many.
"""

from upsweep._codegen.llvm.kernel import Schedule, Sizes, Spec
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.plans import scans, work
from upsweep._codegen.llvm.plans.work import Work
from upsweep._codegen.llvm.strands import LANES
from upsweep._core.counts import ceil_div, greatest
from upsweep._core.problem import Problem

_LEAST_OUTPUTS = 2**14  # in a unit of windows
_WINDOWS_IN_A_UNIT = 2  # its first block reads a whole window again, so it is at least so many long


def arranged(problem: Problem, threads: int, machine: Machine) -> Work:
    widest = work.widest_axis(problem)
    across = widest is not None and bool(problem.batch[widest] >= LANES)
    problem = work.with_lane_axis(problem, widest if across else None)
    length, width = problem.length, problem.batch[-1]
    strips = ceil_div(width, LANES) if across else 1
    schedule: Schedule = "table" if problem.window is None else "ranges"
    if problem.window is None:
        sizes = Sizes(length, width, length, strips, window=problem.groups)
    else:
        longest = problem.window.size
        span = greatest(_WINDOWS_IN_A_UNIT * longest, _LEAST_OUTPUTS)
        sizes = Sizes(length, width, span, strips * ceil_div(length, span), window=longest)
    access = work.access(problem, along=not across, across=across)
    # Staging also keeps a store from holding up the next loads, where arrays lie 2**k bytes apart.
    streaming = schedule == "table" and not across and scans.streams(problem, schedule, access, 1)
    spec = Spec(problem.program, schedule, access, streaming, machine, LANES if across else 1)
    return Work(
        problem, spec, work.shared_out(problem, sizes, work.useful_threads(problem, threads))
    )
