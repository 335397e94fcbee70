"""8-byte scalars, and arrays of labels, times and positions, as pairs of 32-bit words."""

import functools
from dataclasses import replace

import numpy as np

from upsweep._core.dtypes import Array
from upsweep._core.expr import F64, I32, I64, U32, U64, DType, Expr, Exprs, substitute, variables
from upsweep._core.job import Job, Slot, Source, stored_parts
from upsweep._core.program import CACHE_SIZE

_WORDS = {I64: I32, F64: U32}  # the dtype of the words tells what they stand for


def low_and_high(x: Expr) -> Exprs:
    """The two words of an 8-byte scalar."""
    return tuple((x.bitcast(U64) >> shift).cast(U32) for shift in (0, 32))


def of_words(low: Expr, high: Expr, dtype: DType) -> Expr:
    return (low.bitcast(U32).cast(U64) | (high.bitcast(U32).cast(U64) << 32)).bitcast(dtype)


def in_words(x: Array) -> Array:
    return np.ascontiguousarray(x)[..., None].view(_WORDS[x.dtype])


def whole(slot: Slot, x: Array) -> Array:
    """An array of an index, from its words if it is in words."""
    if not slot.item:
        return x
    return np.ascontiguousarray(x).view(I64 if x.dtype == I32 else F64)[..., 0]


@functools.lru_cache(CACHE_SIZE)
def taking_words(job: Job, split: tuple[bool, ...]) -> Job:
    """The job in which the arrays that are `split` are `in_words`."""
    sources: list[Source] = []
    inputs: list[DType] = []
    items: list[Expr] = []
    remaining = iter(split)
    for source in job.sources:
        is_split = type(source) is Slot and next(remaining)
        stored = (
            source._replace(dtype=_WORDS[source.dtype], item=(2,))
            if type(source) is Slot and is_split
            else source
        )
        sources.append(stored)
        first = len(inputs)
        inputs += stored_parts(stored)
        parts = variables("item", inputs)[first:]
        if is_split and parts:
            parts = (of_words(parts[0], parts[1], stored_parts(source)[0]),)
        items += parts
    program = job.program.mapped(lambda roots: substitute(roots, {"item": tuple(items)}))
    return replace(job, program=replace(program, inputs=tuple(inputs)), sources=tuple(sources))
