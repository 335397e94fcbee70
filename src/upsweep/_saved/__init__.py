"""A job as text, which a graph carries to another process. It is data, and is checked when loaded.

The text is JSON: the number of its format, a checksum of its content, and that content. Equal jobs
have the same text in every process, so a framework's cache of compiled graphs finds them again.
"""

import functools
import hashlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._core.job import Job, Operands
from upsweep._core.program import CACHE_SIZE
from upsweep._saved import checks, fitting, records
from upsweep._saved.allowed import Saved, UnsoundError, require

FORMAT = 1  # a new field with a default needs no new format, but a changed meaning does

_FORMAT = re.compile(r'\{"format":([1-9][0-9]{0,8}),')
_SEALED = re.compile(r'"sha256":"([0-9a-f]{64})","content":([ -~]*)\}')


def _checksum(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def sealed(content: str) -> str:
    return f'{{"format":{FORMAT},"sha256":"{_checksum(content)}","content":{content}}}'


def _content(text: str) -> str:
    if not (head := _FORMAT.match(text)):
        raise UnsoundError("it does not start with its format")
    if int(head[1]) > FORMAT:
        raise ValueError(
            f"job was saved in format {head[1]}, and this upsweep reads up to format {FORMAT}; "
            "upgrade upsweep"
        )
    parts = _SEALED.fullmatch(text, head.end())
    if not parts or parts[1] != _checksum(parts[2]):
        raise UnsoundError("it does not match its checksum")
    return parts[2]


@functools.lru_cache(CACHE_SIZE)
def _text(saved: Saved) -> str:
    return sealed(records.written(saved))


def text_of(job: Job, operands: Operands) -> str:
    """Writes the job with its window, its start and any numbers that the operands have."""
    numbers = tuple([x.tobytes() for x in operands.numbers])
    return _text(Saved(job, operands.window, operands.start, numbers))


@functools.lru_cache(CACHE_SIZE)
def loaded(text: str) -> tuple[Job, Operands]:
    """Returns what `text_of` was given, without the arrays."""
    try:
        saved = records.read(_content(text))
        checks.require_sound(saved)
        sizes = [number.dtype.itemsize for number in saved.job.numbers]
        require(list(map(len, saved.numbers)) in ([], sizes), "its numbers do not fit its sources")
    except UnsoundError as error:
        raise ValueError(f"job is damaged, or is not a saved upsweep job: {error}") from None
    pairs = zip(saved.numbers, saved.job.numbers, strict=False)
    numbers = tuple(np.ndarray((), number.dtype, bytearray(data)) for data, number in pairs)
    return saved.job, Operands((), numbers, saved.window, saved.start)


def applied(text: str, arrays: Sequence[Any], types: fitting.Types) -> tuple[Job, Operands]:
    """Loads a job that was saved with its numbers, and gives it arrays of these types."""
    job, saved = loaded(text)
    if len(saved.numbers) != len(job.numbers):
        raise ValueError("job was saved without its numbers")
    window = fitting.fitted(job, saved.window, types)
    return job, Operands(tuple(arrays), saved.numbers, window, saved.start)
