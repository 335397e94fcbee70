"""The short way for a call that was seen before: one look-up, and straight to the kernel."""

from collections.abc import Hashable
from typing import NamedTuple

from upsweep._api.arguments import Array
from upsweep._backends import Launch
from upsweep._core.problem import Layout

_CAPACITY = 512


class Shortcut(NamedTuple):
    """`launch` takes the input, the output and the captured `numbers`."""

    launch: Launch
    result: Layout
    numbers: tuple[Array, ...]


_known: dict[Hashable, Shortcut] = {}
find = _known.get
clear = _known.clear


def remember(key: Hashable, shortcut: Shortcut) -> None:
    if len(_known) >= _CAPACITY:
        clear()
    _known[key] = shortcut
