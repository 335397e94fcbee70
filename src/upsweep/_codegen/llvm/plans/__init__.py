"""Which kernel suits a problem, and the words that tell it what to do."""

from upsweep import _locks
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.plans import lookups, scans, windows
from upsweep._codegen.llvm.plans.work import Work
from upsweep._core.problem import Problem


def arrange(problem: Problem, threads: int, machine: Machine) -> Work:
    if problem.program.primal or problem.program.is_looped:
        looped: Work = _locks.imported(f"{__name__}.loops").arranged(problem, threads, machine)
        return looped
    if problem.program.lookup:
        return lookups.arranged(problem, threads, machine)
    family = scans if problem.window is None else windows
    schedule, problem = family.choose(problem)
    work: Work = family.scheduled(problem, schedule, threads, machine)
    return work
