"""Running the jobs of reverse mode, in any framework. None stands for a derivative of zero."""

import functools
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, Protocol

from upsweep._core import chunks, ranged
from upsweep._core.forms import Shape, with_length
from upsweep._core.job import Framework, Job, Operands, Slot, shifted
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Window
from upsweep._gradients import unfused
from upsweep._gradients.adjoint import adjoint
from upsweep._gradients.drafts import Mask
from upsweep._gradients.windows import decomposed, sizes_of


class Differentiable(Framework, Protocol):
    hidden_axes: int  # leading axes that hold a batch of separate gradients, and are never summed

    def if_empty(self, length: int, x: Any) -> Any:
        """`x` if the length is zero, and else zeros or None. A graph may learn that only later."""

    def sum_at(self, x: Any, rows: Any, axis: int) -> Any:
        """The transpose of `take`, where that keeps the shape."""


class Unread(NamedTuple):
    """It stands for an array of which only the shape is needed."""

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
    """Float times and labels have no gradient in an index."""
    return tuple(w and slot.is_inexact for w, slot in zip(wanted, job.slots, strict=True))


def pullback(
    framework: Differentiable, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradient of each wanted array. For a complex one that is d/d(real) + i d/d(imag)."""
    given, arrays = tuple(x is not None for x in cotangents), operands.arrays
    wanted = _inexact(job, wanted)
    if not any(given) or not any(wanted):
        return [None] * len(arrays)
    job = chunks.unamended(job)
    if job.prologue:
        return _through_prologue(framework, job, operands, wanted, cotangents)
    if job.program.primal:
        return _through_fused(framework, job, operands, wanted, cotangents)
    if job.windowed:
        through = _through_ranges if job.ranged else _through_window
        gradients = through(framework, job, operands, wanted, cotangents)
    else:
        backward, taken = adjoint(job, wanted, given, _summed(framework, job, arrays))
        available = [*arrays, *compress(cotangents, given)]
        own = operands.with_arrays(available[i] for i in taken)
        # Groups are scanned out of order, so their states are all stored.
        stores = backward.program.primal and backward.is_indexed
        found = unfused.run(framework, backward, own) if stores else framework.run(backward, own)
        gradients = spread(wanted, found)
    gradients = [
        None if full is None else framework.sum_to(full, tuple(x.shape), slot.dtype)
        for full, x, slot in zip(gradients, arrays, job.slots, strict=True)
    ]
    if not (job.finals and job.program.seeded):
        return gradients
    length, finals = job.shape(arrays)[job.axis], cotangents[len(job.outputs) :]
    unstepped = [None if x is None else framework.if_empty(length, x) for x in finals]
    seeds = _through_seeds(framework, chunks.opened(job), operands, wanted, unstepped)
    return list(map(_add, gradients, seeds))


def _summed(framework: Differentiable, job: Job, arrays: Sequence[Any]) -> tuple[Shape, ...]:
    """For each array, the leading axes along which it is broadcast."""
    shape = job.shape(arrays)
    axes = [i for i in range(framework.hidden_axes, len(shape)) if shape[i] != 1]
    return tuple([tuple([i - len(shape) for i in axes if x.shape[i] == 1]) for x in arrays])


def _through_prologue(
    framework: Differentiable, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The sum of what comes back through the extra output, and through all the others."""
    shape, count = job.shape(operands.arrays), len(job.outputs)
    axis, length = len(shape) + job.axis, shape[job.axis]

    def moved(offset: int, length: int) -> list[Any]:
        outputs = cotangents[:count]
        return [None if x is None else shifted(framework, x, axis, offset, length) for x in outputs]

    others = [*moved(0 if job.reverse else -1, length), *cotangents[count:]]
    found = pullback(framework, chunks.without_prologue(job), operands, wanted, others)
    first = moved(-length if job.reverse else 0, 1)
    seeds = _through_seeds(framework, chunks.prologue(job), operands, wanted, first)
    return list(map(_add, found, seeds))


def _through_seeds(
    framework: Differentiable, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradients of a job that reads no item, at one position."""
    seeds, axis = job.reads(job.program.lift), len(job.shape(operands.arrays)) + job.axis
    firsts = operands.with_arrays(
        x if is_seed else Unread(with_length(x.shape, axis, 1))
        for x, is_seed in zip(operands.arrays, seeds, strict=True)
    )
    return pullback(framework, job, firsts, tuple(map(bool.__and__, wanted, seeds)), cotangents)


def _through_fused(
    framework: Differentiable, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """A second derivative goes back through the two jobs that a fused one stands for."""
    states, plain, taken = unfused.apart(job, framework.has_64_bits)
    shape, count = job.shape(operands.arrays), len(operands.arrays)

    def repeated(x: Any, slot: Slot) -> Any:
        sizes = (shape[i] if i - len(shape) in slot.summed else n for i, n in enumerate(x.shape))
        return framework.broadcast(x, tuple(sizes))

    whole = [
        x if x is None else repeated(x, s) for x, s in zip(cotangents, job.results, strict=True)
    ]
    available = [*operands.arrays, *(framework.run(states, operands) if states else ())]
    varying = tuple(i >= count or wanted[i] for i in taken)
    found = pullback(
        framework, plain, operands.with_arrays(available[i] for i in taken), varying, whole
    )
    found = spread([i in taken for i in range(len(available))], found)
    if states is None:
        return found
    return list(map(_add, found, pullback(framework, states, operands, wanted, found[count:])))


def _through_window(
    framework: Differentiable, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    arrays, window, axis = operands.arrays, operands.window, job.axis
    assert type(window) is Window
    size, length = window.size, job.shape(arrays)[axis]
    count = length - window.shrink
    padded_length, numbers = count + size - 1, (*operands.numbers, *sizes_of(window))

    def moved(xs: Sequence[Any], offset: int, length: int) -> list[Any]:
        return [None if x is None else shifted(framework, x, axis, offset, length) for x in xs]

    suffixes, prefixes, join, taken = decomposed(job, framework.has_64_bits)
    stretched = [framework.broadcast(x, with_length(x.shape, axis, length)) for x in arrays]
    padded = Operands(tuple(moved(stretched, window.back, padded_length)), numbers)
    available = [*arrays, *moved(framework.run(suffixes, padded), 0, count)]
    available += moved(framework.run(prefixes, padded), 1 - size, count)
    varying = [*wanted, *(slot.is_inexact for slot in suffixes.results * 2)]
    joined = padded.with_arrays(available[i] for i in taken)
    found = pullback(framework, join, joined, tuple(varying[i] for i in taken), cotangents)
    found = spread([i in taken for i in range(len(available))], found)

    own, halves, parts = found[: len(arrays)], found[len(arrays) :], len(suffixes.results)
    behind = pullback(framework, suffixes, padded, wanted, moved(halves[:parts], 0, padded_length))
    later = moved(halves[parts:], size - 1, padded_length)
    ahead = pullback(framework, prefixes, padded, wanted, later)
    gradients = moved(list(map(_add, behind, ahead)), -window.back, length)
    return list(map(_add, gradients, own))


def _through_ranges(
    framework: Differentiable, job: Job, operands: Operands, wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    parts = ranged.decomposed(job, framework.has_64_bits)
    halves = ranged.halves(framework, job, operands)
    own = [not slot.role for slot in job.slots]
    count, size = sum(own), len(parts.scans[0].results)
    varying = (False,) * count + (True,) * (len(halves.joined.arrays) - count)
    found = pullback(framework, parts.join, halves.joined, varying, cotangents)[count:]
    gradients: list[Any] = [None] * len(wanted)
    for side, (scan, given, rows) in enumerate(
        zip(parts.scans, halves.scanned, halves.rows, strict=True)
    ):
        taken = found[side * size : (side + 1) * size]
        states = [None if x is None else framework.sum_at(x, rows, job.axis) for x in taken]
        more = pullback(framework, scan, given, (*compress(wanted, parts.scanned), False), states)
        gradients = list(map(_add, gradients, spread(parts.scanned, more)))
    return gradients


def _add(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b
