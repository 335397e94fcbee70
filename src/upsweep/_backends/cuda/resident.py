"""Scanning arrays that are on a GPU already: in place, on their owner's stream, with no waiting."""

from collections.abc import Sequence
from typing import Any

from upsweep._backends.cuda import device
from upsweep._backends.gpu.pieces import Pieces, items_within
from upsweep._backends.gpu.plan import IMMEDIATE, SCRATCH, Plan, in_turn
from upsweep._codegen import rewrites
from upsweep._core.problem import Problem

_PIECE_BYTES, _WINDOWS_IN_A_PIECE = 2**27, 8


def _plan(problem: Problem, gpu: device.Device) -> Plan:
    """The problem's plan. Windows go piece by piece, so that scratch memory stays small."""
    if problem.window is None:
        return gpu.plan(problem)
    items = max(items_within(problem, _PIECE_BYTES), _WINDOWS_IN_A_PIECE * problem.window.size)
    return in_turn(list(map(gpu.plan, Pieces(problem, items, items))))


class Resident:
    """The launch of a problem whose arrays are on a GPU.

    The operands in `numbers` are on the host. They go as kernel parameters, with no copy.
    """

    def __init__(self, problem: Problem, numbers: range) -> None:
        self._numbers = [i for i, x in enumerate(problem.inputs) if x.operand in numbers]
        self._fields, inputs = problem.inputs, list(problem.inputs)
        for i in self._numbers:
            inputs[i] = inputs[i]._replace(operand=IMMEDIATE - i, offset=0)
        # One plan serves every GPU: a compiler needs the scratch's size before it knows which.
        rewritten = rewrites.for_cuda(problem._replace(inputs=tuple(inputs)))
        self._plan = _plan(rewritten, device.numbered(0))
        self.scratch_bytes = self._plan.scratch_bytes
        self._launches: dict[int, device.Launches] = {}

    def __call__(self, operands: Sequence[Any], scratch: int, ordinal: int, stream: int) -> None:
        """Queue the passes. Each operand is an address, or the bytes of a number."""
        if ordinal not in self._launches:
            self._launches[ordinal] = device.Launches(device.numbered(ordinal), self._plan)
        addresses = {**dict(enumerate(operands)), SCRATCH: scratch}
        for i in self._numbers:
            operand, offset, *_ = self._fields[i]
            bits = operands[operand][offset : offset + 8]
            addresses[IMMEDIATE - i] = int.from_bytes(bits, "little", signed=True)
        self._launches[ordinal](addresses, stream)
