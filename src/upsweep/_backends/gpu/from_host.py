"""Scanning arrays that are on the host: they are copied to a device, in pieces if need be."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from upsweep._backends.gpu.pieces import CARRY, Pieces, carry_bytes, items_within
from upsweep._backends.protocol import Launch
from upsweep._backends.staging import Staged
from upsweep._core.problem import Problem


class Device(Protocol):
    """A GPU that solves staged problems."""

    @property
    def buffer_bytes(self) -> int:
        """The most that one buffer may hold."""

    @property
    def word_bytes(self) -> int:
        """The least that a kernel can store."""

    def longest(self, problem: Problem) -> int:
        """The most items in a row."""

    def plan(self, problem: Problem) -> Any: ...

    def run(self, plan: Any, source: np.ndarray, result_bytes: int) -> np.ndarray:
        """The bytes of the result buffer, from those of the source."""


def _pieces(problem: Problem, device: Device) -> Pieces:
    items, longest = items_within(problem, device.buffer_bytes), device.longest(problem)
    most = min(items, longest)
    if problem.window and problem.window.size > most // 2 and problem.length > most:
        limit = f"{device.buffer_bytes} bytes a buffer" if most == items else "rounds in a loop"
        raise ValueError(
            f"window is {problem.window.size}, but within this device's limit of {limit} it can "
            f"be at most {most // 2}; use another back end"
        )
    return Pieces(problem, items, longest)


def _run(staged: Staged, device: Device, plan: Any, operands: Mapping[int, np.ndarray]) -> None:
    source = np.empty(staged.source_bytes, np.uint8)
    staged.pack(operands, source)
    staged.unpack(device.run(plan, source, staged.result_bytes), operands)


def prepare(problem: Problem, device: Device) -> Launch:
    pieces = _pieces(problem, device)
    if not pieces.is_whole:
        return lambda *operands: _run_in_pieces(pieces, device, operands)
    staged = Staged(problem, device.word_bytes)
    plan = device.plan(staged.problem)
    return lambda *operands: _run(staged, device, plan, dict(enumerate(operands)))


def _run_in_pieces(pieces: Pieces, device: Device, arrays: Sequence[np.ndarray]) -> None:
    operands = dict(enumerate(arrays))
    for piece in pieces:
        if not any(field.operand == CARRY for field in piece.inputs):
            operands[CARRY] = np.empty(carry_bytes(piece), np.uint8)
        staged = Staged(piece, device.word_bytes)
        _run(staged, device, device.plan(staged.problem), operands)
