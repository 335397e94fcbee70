"""Running the jobs of reverse mode, in any framework. None stands for a derivative of zero."""

import functools
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, Protocol

from upsweep._core import chunks, ranged
from upsweep._core.axes import with_length
from upsweep._core.expr import Shape
from upsweep._core.job import Job, JobRunner, Operands, Slot, shifted
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Window
from upsweep._gradients import unfused
from upsweep._gradients.adjoint import adjoint
from upsweep._gradients.drafts import Mask
from upsweep._gradients.windows import decomposed, sizes_of


class GradientRunner(JobRunner, Protocol):
    """What reverse mode asks of a runner besides."""

    hidden_axes: int  # leading axes that hold a batch of separate gradients, and are never summed

    def if_empty(self, length: int, x: Any) -> Any:
        """`x` if the length is zero, and else zeros or None. A graph may learn that only later."""

    def sum_at(self, x: Any, rows: Any, axis: int) -> Any:
        """The transpose of `take`, where that keeps the shape."""


class Unread(NamedTuple):
    """A stand-in for an array of which only the shape is needed."""

    shape: Shape


def spread(mask: Sequence[bool], values: Sequence[Any]) -> list[Any]:
    """The inverse of `compress`, with None in the other places."""
    remaining = iter(values)
    return [next(remaining) if chosen else None for chosen in mask]


@functools.lru_cache(CACHE_SIZE)
def arrays_needed(job: Job, wanted: Mask) -> Mask:
    """Which arrays `pullback` may read. Any other may be `Unread`."""
    given, wanted = tuple(result.is_inexact for result in job.results), _inexact(job, wanted)
    if not any(given) or not any(wanted):
        return (False,) * len(wanted)
    if job.windowed or job.finals or job.program.primal:
        return (True,) * len(wanted)
    body = chunks.body(chunks.unamended(job))
    _, taken = adjoint(body, wanted, given, ((),) * len(wanted))
    seeds = job.reads(job.prologue.lift) if job.prologue else (False,) * len(wanted)
    return tuple(i in taken or seeds[i] for i in range(len(wanted)))


def _inexact(job: Job, wanted: Mask) -> Mask:
    """The wanted arrays that can have a gradient, as an index's float times and labels cannot."""
    return tuple(w and slot.is_inexact for w, slot in zip(wanted, job.slots, strict=True))


def pullback(
    runner: GradientRunner, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradient of each wanted array. For a complex one that is d/d(real) + i d/d(imag)."""
    given, arrays = tuple(x is not None for x in cotangents), operands.arrays
    wanted = _inexact(job, wanted)
    if not any(given) or not any(wanted):
        return [None] * len(arrays)
    job = chunks.unamended(job)
    if job.prologue:
        return _through_prologue(runner, job, operands, wanted, cotangents)
    if job.program.primal:
        return _through_fused(runner, job, operands, wanted, cotangents)
    if job.windowed:
        through = _through_ranges if job.ranged else _through_window
        gradients = through(runner, job, operands, wanted, cotangents)
    else:
        backward, taken = adjoint(job, wanted, given, _summed(runner, job, arrays))
        available = [*arrays, *compress(cotangents, given)]
        own = operands.with_arrays(available[i] for i in taken)
        # Groups are scanned out of order, so their states are all stored.
        stores = backward.program.primal and backward.is_indexed
        found = unfused.run(runner, backward, own) if stores else runner.run(backward, own)
        gradients = spread(wanted, found)
    gradients = [
        None if full is None else runner.sum_to(full, tuple(x.shape), slot.dtype)
        for full, x, slot in zip(gradients, arrays, job.slots, strict=True)
    ]
    if not (job.finals and job.program.seeded):
        return gradients
    length, finals = job.shape(arrays)[job.axis], cotangents[len(job.outputs) :]
    unstepped = [None if x is None else runner.if_empty(length, x) for x in finals]
    seeds = _through_seeds(runner, chunks.opened(job), operands, wanted, unstepped)
    return list(map(_add, gradients, seeds))


def _summed(runner: GradientRunner, job: Job, arrays: Sequence[Any]) -> tuple[Shape, ...]:
    """For each array, the leading axes along which it is broadcast."""
    shape = job.shape(arrays)
    axes = [i for i in range(runner.hidden_axes, len(shape)) if shape[i] != 1]
    return tuple([tuple([i - len(shape) for i in axes if x.shape[i] == 1]) for x in arrays])


def _through_prologue(
    runner: GradientRunner, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The sum of what comes back through the extra output, and through all the others."""
    shape, count = job.shape(operands.arrays), len(job.outputs)
    axis, length = len(shape) + job.axis, shape[job.axis]
    moved = functools.partial(_each_shifted, runner, axis, cotangents[:count])
    others = [*moved(0 if job.reverse else -1, length), *cotangents[count:]]
    found = pullback(runner, chunks.without_prologue(job), operands, wanted, others)
    first = moved(-length if job.reverse else 0, 1)
    seeds = _through_seeds(runner, chunks.prologue(job), operands, wanted, first)
    return list(map(_add, found, seeds))


def _through_seeds(
    runner: GradientRunner, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradients of a job that reads no item, at one position."""
    seeds, axis = job.reads(job.program.lift), len(job.shape(operands.arrays)) + job.axis
    firsts = operands.with_arrays(
        x if is_seed else Unread(with_length(x.shape, axis, 1))
        for x, is_seed in zip(operands.arrays, seeds, strict=True)
    )
    return pullback(runner, job, firsts, tuple(map(bool.__and__, wanted, seeds)), cotangents)


def _through_fused(
    runner: GradientRunner, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradients of a fused backward pass, by way of the two jobs that it stands for."""
    states, plain, taken = unfused.apart(job, runner.has_64_bits)
    shape, count = job.shape(operands.arrays), len(operands.arrays)

    def repeated(x: Any, slot: Slot) -> Any:
        sizes = (shape[i] if i - len(shape) in slot.summed else n for i, n in enumerate(x.shape))
        return runner.broadcast(x, tuple(sizes))

    whole = [
        x if x is None else repeated(x, s) for x, s in zip(cotangents, job.results, strict=True)
    ]
    available = [*operands.arrays, *(runner.run(states, operands) if states else ())]
    varying = tuple(i >= count or wanted[i] for i in taken)
    found = pullback(
        runner, plain, operands.with_arrays(available[i] for i in taken), varying, whole
    )
    found = spread([i in taken for i in range(len(available))], found)
    if states is None:
        return found
    return list(map(_add, found, pullback(runner, states, operands, wanted, found[count:])))


def _through_window(
    runner: GradientRunner, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradients of windows of one size, by way of two segmented scans and a join."""
    arrays, window, axis = operands.arrays, operands.window, job.axis
    assert type(window) is Window
    size, length = window.size, job.shape(arrays)[axis]
    count = length - window.shrink
    padded_length, numbers = count + size - 1, (*operands.numbers, *sizes_of(window))
    moved = functools.partial(_each_shifted, runner, axis)
    suffixes, prefixes, join, taken = decomposed(job, runner.has_64_bits)
    stretched = [runner.broadcast(x, with_length(x.shape, axis, length)) for x in arrays]
    padded = Operands(tuple(moved(stretched, window.back, padded_length)), numbers)
    available = [*arrays, *moved(runner.run(suffixes, padded), 0, count)]
    available += moved(runner.run(prefixes, padded), 1 - size, count)
    varying = [*wanted, *(slot.is_inexact for slot in suffixes.results * 2)]
    joined = padded.with_arrays(available[i] for i in taken)
    found = pullback(runner, join, joined, tuple(varying[i] for i in taken), cotangents)
    found = spread([i in taken for i in range(len(available))], found)

    own, halves, parts = found[: len(arrays)], found[len(arrays) :], len(suffixes.results)
    behind = pullback(runner, suffixes, padded, wanted, moved(halves[:parts], 0, padded_length))
    later = moved(halves[parts:], size - 1, padded_length)
    ahead = pullback(runner, prefixes, padded, wanted, later)
    gradients = moved(list(map(_add, behind, ahead)), -window.back, length)
    return list(map(_add, gradients, own))


def _through_ranges(
    runner: GradientRunner, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradients of ranged windows, by way of two scans of blocks, their gathers and a join."""
    parts = ranged.decomposed(job, runner.has_64_bits)
    halves = ranged.halves(runner, job, operands)
    own = [not slot.role for slot in job.slots]
    count, size = sum(own), len(parts.scans[0].results)
    varying = (False,) * count + (True,) * (len(halves.joined.arrays) - count)
    found = pullback(runner, parts.join, halves.joined, varying, cotangents)[count:]
    gradients: list[Any] = [None] * len(wanted)
    for side, (scan, given, rows) in enumerate(
        zip(parts.scans, halves.scanned, halves.rows, strict=True)
    ):
        taken = found[side * size : (side + 1) * size]
        states = [None if x is None else runner.sum_at(x, rows, job.axis) for x in taken]
        more = pullback(runner, scan, given, (*compress(wanted, parts.scanned), False), states)
        gradients = list(map(_add, gradients, spread(parts.scanned, more)))
    return gradients


def _each_shifted(
    runner: JobRunner, axis: int, xs: Sequence[Any], offset: int, length: int
) -> list[Any]:
    return [None if x is None else shifted(runner, x, axis, offset, length) for x in xs]


def _add(a: Any, b: Any) -> Any:
    """The sum of two gradients, of which either may be None."""
    return b if a is None else a if b is None else a + b
