"""Where the kernels of an index run, and how their findings come back to Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upsweep import _locks
from upsweep._backends import registry
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType
from upsweep._run.threads import get_num_threads


@functools.cache
def _kernels() -> Any:
    registry.load("cpu")
    return _locks.imported("upsweep._backends.cpu.indexing")


class Workspace:
    """That of NumPy's vectors. A recording has its own, in which they are stand-ins."""

    def holds(self, x: Any) -> bool:
        return type(x) is np.ndarray

    def empty(self, length: int, dtype: DType) -> Array:
        return np.empty(length, dtype)

    def dense(self, vector: Array) -> Array:
        return np.ascontiguousarray(vector)

    def launch(
        self,
        kernel: tuple[Any, ...],
        length: int,
        piece: int,
        words: Sequence[int],
        *operands: Any,
    ) -> None:
        """`kernel` names a function of `_codegen.llvm.indexing`, and has its arguments."""
        kernels = _kernels()
        kernels.launch(kernels.planned(kernel, length, piece, get_num_threads(), words), operands)

    def read(self, findings: Array, pick: Callable[[list[int]], int] = max) -> int:
        """One of the int64 words that a kernel's pieces have written."""
        return pick(findings.tolist())

    def values_of(self, vector: Array) -> Array:
        return vector


ON_HOST = Workspace()
