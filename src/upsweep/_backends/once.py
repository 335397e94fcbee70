"""Keeps what was compiled in memory, so that a process makes each kernel once."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

from upsweep._core.program import CACHE_SIZE
from upsweep._locks import COMPILING

T = TypeVar("T")


def once(make: Callable[..., T], size: int | None = CACHE_SIZE) -> Callable[..., T]:
    """Returns `make` with its last results kept. Threads that need the same one take turns."""
    made = functools.lru_cache(size)(make)

    @functools.lru_cache(size)
    def in_turn(*arguments: Hashable) -> T:
        with COMPILING:
            return made(*arguments)

    return in_turn
