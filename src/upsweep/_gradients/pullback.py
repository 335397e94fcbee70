"""Running the jobs of reverse mode, in any framework. None stands for a derivative of zero."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from upsweep._core import dtypes
from upsweep._core.forms import Shape
from upsweep._core.job import Arrays, Job, shifted
from upsweep._gradients.adjoint import adjoint
from upsweep._gradients.drafts import Mask
from upsweep._gradients.windows import decomposed


def spread(mask: Sequence[bool], values: Sequence[Any]) -> list[Any]:
    """The inverse of `compress`, with None in the other places."""
    remaining = iter(values)
    return [next(remaining) if chosen else None for chosen in mask]


def operands_needed(job: Job, wanted: Mask, has_64_bits: bool) -> Mask:
    """Which operands `pullback` may read. Of the others it needs only the shapes."""
    given = tuple(result.is_inexact for result in job.results)
    if not any(given) or not any(wanted):
        return (False,) * len(wanted)
    if (
        job.span
        or (plan := adjoint(job, wanted, given, has_64_bits, (False,) * len(wanted))).states
    ):
        return (True,) * len(wanted)
    return tuple(i in plan.taken for i in range(len(wanted)))


def pullback(
    arrays: Arrays, job: Job, operands: Sequence[Any], wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    """The gradient of each wanted operand. For a complex one that is d/d(real) + i d/d(imag)."""
    given = tuple(x is not None for x in cotangents)
    if not any(given) or not any(wanted):
        return [None] * len(operands)
    if job.span:
        gradients = _through_window(arrays, job, operands, wanted, cotangents)
    else:
        states, backward, taken = adjoint(
            job, wanted, given, arrays.has_64_bits, _summed(job, operands)
        )
        available = [*operands, *compress(cotangents, given)]
        available += arrays.run(states, operands) if states else ()
        gradients = spread(wanted, arrays.run(backward, [available[i] for i in taken]))
    return [
        None if full is None else arrays.sum_to(full, tuple(x.shape), slot.dtype)
        for full, x, slot in zip(gradients, operands, job.slots, strict=True)
    ]


def _summed(job: Job, operands: Sequence[Any]) -> Mask:
    """The operands of half floats that are broadcast, whose gradients must be added up wider."""
    shape, pairs = job.shape(x.shape for x in operands), zip(job.slots, operands, strict=True)
    return tuple(dtypes.is_half(slot.dtype) and slot.leading(x.shape) != shape for slot, x in pairs)


def _through_window(
    arrays: Arrays, job: Job, operands: Sequence[Any], wanted: Mask, cotangents: Sequence[Any]
) -> list[Any]:
    assert job.span is not None
    (size, lead, shrink), axis = job.span, job.axis
    length = job.shape(x.shape for x in operands)[axis]
    count, padding = length - shrink, size - 1 - lead
    padded_length = count + size - 1

    def moved(xs: Sequence[Any], offset: int, length: int) -> list[Any]:
        return [None if x is None else shifted(arrays, x, axis, offset, length) for x in xs]

    def stretched(shape: Shape) -> Shape:
        return tuple(length if i == len(shape) + axis else n for i, n in enumerate(shape))

    suffixes, prefixes, join, taken = decomposed(job, arrays.has_64_bits)
    padded = moved(
        [arrays.broadcast(x, stretched(x.shape)) for x in operands], padding, padded_length
    )
    available = [*operands, *moved(arrays.run(suffixes, padded), 0, count)]
    available += moved(arrays.run(prefixes, padded), 1 - size, count)
    varying = [*wanted, *(slot.is_inexact for slot in suffixes.results * 2)]
    joined = [available[i] for i in taken]
    found = pullback(arrays, join, joined, tuple(varying[i] for i in taken), cotangents)
    found = spread([i in taken for i in range(len(available))], found)

    own, halves = found[: len(operands)], found[len(operands) :]
    parts = len(suffixes.results)
    behind = pullback(arrays, suffixes, padded, wanted, moved(halves[:parts], 0, padded_length))
    ahead = pullback(
        arrays, prefixes, padded, wanted, moved(halves[parts:], size - 1, padded_length)
    )
    gradients = moved(list(map(_add, behind, ahead)), -padding, length)
    return list(map(_add, gradients, own))


def _add(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b
