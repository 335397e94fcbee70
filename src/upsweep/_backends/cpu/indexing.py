"""Planning and launching the kernels that prepare a job's index."""

from collections.abc import Iterable, Sequence
from typing import Any

from upsweep._backends.cpu import jit, launcher, pool
from upsweep._backends.once import once
from upsweep._codegen.llvm import indexing
from upsweep._codegen.llvm.builder import Module
from upsweep._codegen.llvm.kernel import NAME
from upsweep._core.counts import ceil_div, least
from upsweep._core.dtypes import Array

_RELEASES_GIL_FROM = 2**17  # rows


@once
def _compiled(name: str, *spec: Any) -> jit.Code:
    def source() -> str:
        getattr(indexing, name)(module := Module(), *spec)
        return str(module)

    return jit.Code((name, *spec), source)


def planned(
    kernel: tuple[Any, ...], length: int, piece: int, words: Sequence[int], threads: int
) -> launcher.Planned:
    code = _compiled(*kernel)
    pieces = ceil_div(length, piece)
    workers = least(pieces - 1, min(threads - 1, pool.MAX_WORKERS))
    resources = launcher.Resources(
        workers, pieces > 1, length >= _RELEASES_GIL_FROM, scratch_bytes=0
    )
    return launcher.Planned(code, [code.address(NAME), *resources, pieces, piece, length, *words])


def launch(planned: launcher.Planned, operands: Iterable[Array]) -> None:
    launcher.PortableLaunch(planned)(*operands)
