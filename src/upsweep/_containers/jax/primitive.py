"""A job as a primitive of JAX."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive

from upsweep._containers.jax import meshes
from upsweep._core.job import Job, Operands
from upsweep._core.program import CACHE_SIZE
from upsweep._core.window import Windows

# It takes a job's arrays, and then the bytes of each number, as JAX may lack the number's dtype.
PRIMITIVE = Primitive("upsweep")
PRIMITIVE.multiple_results = True


def split(given: Sequence[Any], job: Job, window: Windows | None) -> Operands:
    """The job's operands, from the primitive's arguments."""
    return Operands(tuple(given[: len(job.slots)]), tuple(given[len(job.slots) :]), window)


@functools.lru_cache(CACHE_SIZE)
def _compiled(job: Job, window: Windows | None) -> Any:
    return jax.jit(functools.partial(PRIMITIVE.bind, job=job, window=window))


def _eagerly(*given: Any, job: Job, window: Windows | None) -> Any:
    with jax.disable_jit(False):
        return _compiled(job, window)(*given)


PRIMITIVE.def_impl(_eagerly)
PRIMITIVE.def_abstract_eval(meshes.result_types)
