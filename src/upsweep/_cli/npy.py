"""Reading .npy files without loading them, and writing one whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from upsweep._core.dtypes import Array
from upsweep._core.expr import DType, Shape
from upsweep._export import temporary

_DAMAGED, _SHORT = (
    "has a damaged header",
    "is truncated: it holds less data than its header describes",
)
# By the words in NumPy's and the system's messages, which speak of their own workings.
_CAUSES = {
    "greater than file size": _SHORT,
    "[WinError 8]": _SHORT,
    "EOF:": "is truncated: it ends within its header",
    "Python objects": "holds pickled objects, which are never loaded; save an array of numbers",
    "magic string": "is not a .npy file",
}
_OTHER_FORMATS = [
    ".arrow",
    ".csv",
    ".feather",
    ".gz",
    ".h5",
    ".hdf5",
    ".json",
    ".npz",
    ".parquet",
    ".tsv",
    ".xlsx",
]


def mapped(path: Path) -> Array:
    try:
        return np.asarray(npy.open_memmap(path, "r"))
    except (ValueError, OverflowError, SyntaxError, TokenError, OSError) as error:
        if isinstance(error, OSError) and error.filename:  # it could not even be opened
            raise
        causes = (cause for words, cause in _CAUSES.items() if words in str(error))
        other = f"cannot be mapped: {error}" if isinstance(error, OSError) else _DAMAGED
        raise ValueError(f"{path} {next(causes, other)}") from error


@contextmanager
def _replacing(path: Path, heed_interrupt: Callable[[], None]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete and on the disk."""
    if path.exists() and not path.is_file():
        raise ValueError(f"the output {path} is not a regular file")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"the output is in NumPy's .npy format, not {path.suffix}; rename {path}")
    target = path.resolve()
    try:
        with temporary.hidden_folder(target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            heed_interrupt()
            draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error


def _stretches(shape: Shape, corner: Shape, portion: Array) -> Iterator[tuple[int, Array]]:
    """The parts of `portion` that are contiguous in an array of `shape`, after their offsets."""
    cut = max((axis for axis, size in enumerate(shape) if portion.shape[axis] < size), default=0)
    for index in np.ndindex(portion.shape[:cut]):
        first = (*(i + start for i, start in zip(index, corner, strict=False)), *corner[cut:])
        yield int(np.ravel_multi_index(first, shape)) * portion.itemsize, portion[index].ravel()


class Output(ExitStack):
    """A file that takes the place of `path` as the block ends, once it has been saved."""

    def __init__(self, path: Path, heed_interrupt: Callable[[], None]) -> None:
        super().__init__()
        self._path, self._heed_interrupt = path, heed_interrupt

    def save(
        self, dtype: DType, shape: Shape, transposed: bool, portions: Iterable[tuple[Shape, Array]]
    ) -> None:
        """By plain writes: on a full disk, a store to a mapped file would end the process."""
        header = {
            "descr": npy.dtype_to_descr(dtype),
            "fortran_order": transposed,
            "shape": shape[::-1] if transposed else shape,
        }
        file = self.enter_context(_replacing(self._path, self._heed_interrupt))
        npy.write_array_header_1_0(file, header)
        data = file.tell()
        for corner, portion in portions:
            self._heed_interrupt()
            for offset, stretch in _stretches(shape, corner, portion):
                file.seek(data + offset)
                file.write(stretch.view(np.uint8).data)
