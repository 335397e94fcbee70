"""Running a job on one chunk of its axis: a scan from a state, and windows from their edges."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from upsweep._core import centred, chunks
from upsweep._core.axes import on_axis
from upsweep._core.expr import Shape
from upsweep._core.job import Job, JobRunner, Operands, shifted
from upsweep._core.window import Window

State: TypeAlias = Sequence[Any]  # an array for each part, with one position along the axis
Selection = tuple[slice, ...]


def sliced(operands: Operands, selection: Selection) -> Operands:
    """The operands of a part of the leading axes. An axis that is broadcast stays so."""

    def part(x: Any) -> Any:
        pairs = zip(x.shape, selection, strict=False)
        return x[tuple(slice(None) if size == 1 else chosen for size, chosen in pairs)]

    return operands.with_arrays(map(part, operands.arrays))


def row_groups(shape: Shape, axis: int, rows: int) -> Iterator[Selection]:
    """Selections of at most `rows` whole rows each, as near to contiguous as they can be."""
    steps = list(shape)
    for other in reversed(range(len(shape))):
        if other != axis:
            steps[other] = min(max(rows, 1), shape[other])
            rows //= steps[other]
    starts = itertools.product(*map(range, [0] * len(shape), shape, steps))
    return (tuple(slice(i, i + n) for i, n in zip(at, steps, strict=True)) for at in starts)


def advance(
    runner: JobRunner, job: Job, operands: Operands, state: State | None
) -> tuple[Sequence[Any], State]:
    """The outputs and the last state of a chunk that is not empty. The first has no `state`."""
    if state is not None:
        job, operands = chunks.resumed(job), operands.with_arrays((*operands.arrays, *state))
    results = runner.run(chunks.closed(job), operands)
    return results[: len(job.outputs)], results[len(job.outputs) :]


def block_of(job: Job, window: Window) -> int:
    """A row of the job's windows that is cut at multiples of this keeps its bits."""
    block: int = (window if job.stop is None else Window(window.size - window.lead)).block
    return block


def windows(
    runner: JobRunner, job: Job, operands: Operands, first: int = 0, count: int | None = None
) -> Sequence[Any]:
    """The `count` outputs from `first` on, or else all, from only the items that they cover."""
    shape, window = job.shape(operands.arrays), operands.window
    assert type(window) is Window
    length, axis = shape[job.axis], len(shape) + job.axis
    count = length - window.shrink if count is None else count

    def part(job: Job, window: Window, first: int, count: int, own: State = ()) -> Sequence[Any]:
        """One job's outputs from `first` on. `own` are more arrays, which start there."""
        items, window = window.cut(first, count, length)
        edges, size = sliced(operands, on_axis(axis, items)).arrays, items.stop - items.start
        triples = zip(operands.arrays, edges, job.read_at_outputs, strict=False)
        arrays = [shifted(runner, x, axis, -first, size) if at else edge for x, edge, at in triples]
        arrays += (shifted(runner, x, axis, 0, size) for x in own)
        start = operands.start + items.start
        return runner.run(job, Operands(tuple(arrays), operands.numbers, window, start))

    if job.stop is None:
        return part(job, window, first, count)
    ahead, behind = centred.passes(job, runner.has_64_bits)
    following = Window(window.lead, window.lead)
    low = first // following.block * following.block
    states = part(ahead, following, low, min(first + count, length - 1) - low)
    states = [x[on_axis(axis, slice(first - low, None))] for x in states]
    return part(behind, Window(window.size - window.lead), first, count, states)
