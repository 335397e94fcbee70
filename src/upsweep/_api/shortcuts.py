"""The short way for a call that was seen before: one look-up, and straight to the kernel."""

from collections.abc import Hashable
from typing import NamedTuple

from upsweep._backends import Launch
from upsweep._core.expr import DType
from upsweep._core.problem import Layout

_CAPACITY = 512


class Shortcut(NamedTuple):
    """`launch` takes the input, the output and the captured numbers listed in `arguments`."""

    launch: Launch
    result: Layout
    arguments: tuple[tuple[int, DType], ...]


_known: dict[Hashable, Shortcut] = {}
find = _known.get
clear = _known.clear


def remember(key: Hashable, shortcut: Shortcut) -> None:
    if len(_known) >= _CAPACITY:
        clear()
    _known[key] = shortcut
