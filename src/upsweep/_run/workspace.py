"""Where the kernels of an index run, and how their findings come back to Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep import _locks
from upsweep._backends import registry
from upsweep._backends.protocol import BackendUnavailable
from upsweep._core.dtypes import Array
from upsweep._core.expr import DType
from upsweep._run.threads import get_num_threads


@functools.cache
def _kernels() -> Any:
    """The CPU back end's kernels for an index, or None: a GPU's job must not need that back end."""
    try:
        registry.load("cpu")
    except BackendUnavailable:
        return None
    return _locks.imported("upsweep._backends.cpu.indexing")


class Pieces(NamedTuple):
    """A kernel's work: `length` rows, of which a thread claims `size` at a time."""

    kernel: tuple[Any, ...]  # the name of a function of `_codegen.llvm.indexing`, and its arguments
    length: int
    size: int
    words: Sequence[int] = ()


class Workspace:
    """Holds an index's vectors as NumPy arrays. A recording has its own, of stand-ins."""

    def holds(self, x: Any) -> bool:
        return type(x) is np.ndarray

    def empty(self, length: int, dtype: DType) -> Array:
        return np.empty(length, dtype)

    def dense(self, vector: Array) -> Array:
        return np.ascontiguousarray(vector)

    def launch(self, pieces: Pieces, *operands: Any) -> None:
        if kernels := _kernels():
            kernels.launch(kernels.planned(*pieces, get_num_threads()), operands)
        else:
            (name, *arguments), plain = pieces.kernel, _locks.imported("upsweep._backends.indexing")
            getattr(plain, name)(*arguments, pieces.words, *operands)

    def read(self, findings: Array, pick: Callable[[list[int]], int] = max) -> int:
        """One of the int64 words that a kernel's pieces have written."""
        return pick(findings.tolist())

    def values_of(self, vector: Array) -> Array:
        return vector


ON_HOST = Workspace()
