"""What CUDA's and WebGPU's devices share: they run compute kernels, planned from a tuning."""

from upsweep._backends.gpu.arrangement import longest_in_order
from upsweep._backends.gpu.plan import Plan
from upsweep._backends.gpu.scans import plan_scan
from upsweep._backends.gpu.tuning import UNLIMITED, Tuning
from upsweep._backends.gpu.windows import plan_windows
from upsweep._core.problem import Problem


def plan(problem: Problem, tuning: Tuning) -> Plan:
    """The passes of a scan or a window."""
    if problem.window is None:
        return plan_scan(problem, tuning)
    return plan_windows(problem, problem.window, tuning)


class Compute:
    """The planning half of a `from_host.Device`."""

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning

    def longest(self, problem: Problem) -> int:
        """The most items in a row. Only one that cannot be cut into stretches has a limit."""
        program = problem.program
        return longest_in_order(program, self.tuning) if program.combine is None else UNLIMITED

    def plan(self, problem: Problem) -> Plan:
        return plan(problem, self.tuning)
