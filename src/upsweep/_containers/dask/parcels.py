"""A job as bytes for the workers. They get its expressions, and none of the caller's functions.

The text of `_saved` would not do, as lazy labels may have any dtype, Python's objects included.
"""

import functools
import io
import pickle
from typing import Any

from upsweep._core.expr import Expr, walk
from upsweep._core.job import Job
from upsweep._core.program import CACHE_SIZE


def _reduced(node: Expr) -> tuple[Any, ...]:
    return Expr, (node.op, node.dtype, node.args, node.detail)


def packed(job: Job) -> bytes:
    program, stream = job.program, io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.dispatch_table = {Expr: _reduced}
    # Operands first, so that a deep expression does not make for deep recursion.
    nodes = walk((*program.lift, *program.step, *(program.combine or ()), *program.project))
    pickler.dump((nodes, job))
    return stream.getvalue()


@functools.lru_cache(CACHE_SIZE)
def unpacked(parcel: bytes) -> Job:
    job: Job = pickle.loads(parcel)[1]
    return job
