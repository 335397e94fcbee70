"""Cutting a problem into pieces that fit a device's limits: by rows, and if need be, along them.

A row's pieces pass its state on through one more operand, the carry.
"""

import functools
from collections.abc import Iterator

from upsweep._backends.gpu.arrangement import pitch
from upsweep._backends.staging import inputs_read
from upsweep._core.expr import used
from upsweep._core.problem import Field, Problem
from upsweep._core.program import CACHE_SIZE, closed, resumed
from upsweep._core.window import Window

CARRY = -3
_WINDOW_SCRATCH = 4  # states for each item, at the most

_resumed, _closed = (functools.lru_cache(CACHE_SIZE)(change) for change in (resumed, closed))


def carry_bytes(piece: Problem) -> int:
    return 8 * len(piece.program.state) * (piece.size // piece.length)


def _cut_scan(problem: Problem, most: int) -> Iterator[Problem]:
    program, strides = problem.program, [8 * len(problem.program.state)]
    for size in reversed(problem.batch):
        strides.insert(0, strides[0] * size)
    carry = tuple(Field(CARRY, 8 * i, 0, tuple(strides[1:])) for i in range(len(program.state)))
    for start in range(0, problem.length, most):
        fields = [field.advanced(start) for field in problem.fields]
        piece = problem.with_fields(problem.batch, fields)
        piece = piece._replace(length=min(most, problem.length - start))
        if start:
            piece = piece._replace(program=_resumed(program), inputs=piece.inputs + carry)
        if start + most < problem.length:
            piece = piece._replace(program=_closed(piece.program), finals=carry)
        yield piece


def _cut_windows(problem: Problem, window: Window, most: int) -> Iterator[Problem]:
    own, count = used(problem.program.project, "item"), most - window.size + 1
    for first in range(0, outputs := problem.outputs_in_a_row, count):
        items, part = window.cut(first, min(count, outputs - first), problem.length)
        yield problem._replace(
            length=items.stop - items.start,
            inputs=tuple(
                x.advanced(first if i in own else items.start) for i, x in enumerate(problem.inputs)
            ),
            outputs=tuple(field.advanced(first) for field in problem.outputs),
            window=part,
        )


def _rows(problem: Problem, start: int, count: int) -> Problem:
    """So many rows along the outermost batch axis, which is dropped if `count` is 1."""
    gone = int(count == 1)
    fields = [
        field._replace(offset=field.offset + start * field.strides[0], strides=field.strides[gone:])
        for field in problem.fields
    ]
    return problem.with_fields((count, *problem.batch[1:])[gone:], fields)


def items_within(problem: Problem, limit: int) -> int:
    """How many items a piece may have, if no buffer is to have more than `limit` bytes."""
    program = problem.program
    state = sum(map(pitch, program.state))
    widest = max(
        sum(pitch(program.inputs[i]) for i in inputs_read(program)) + state,
        sum(pitch(x.dtype) for x in (*program.project, *program.closing)) + state,
        _WINDOW_SCRATCH * state if problem.window else 0,
    )
    return (limit - 8 * (len(problem.fields) + 2 * len(program.state))) // widest


class Pieces:
    """A problem's pieces, each with at most so many `items`, in rows of at most `length`."""

    def __init__(self, problem: Problem, items: int, length: int) -> None:
        self._problem, self._items, self._length = problem, items, min(length, items)
        self.is_whole = problem.length <= self._length and problem.size <= items

    def _cut(self, problem: Problem) -> Iterator[Problem]:
        held = problem.size // problem.length * min(problem.length, self._length)
        if held > self._items:
            count = max(self._items // (held // problem.batch[0]), 1)
            for start in range(0, problem.batch[0], count):
                yield from self._cut(_rows(problem, start, min(count, problem.batch[0] - start)))
        elif problem.length <= self._length:
            yield problem
        elif problem.window is None:
            yield from _cut_scan(problem, self._length)
        else:
            yield from _cut_windows(problem, problem.window, self._length)

    def __iter__(self) -> Iterator[Problem]:
        return self._cut(self._problem)
