"""The short way for a call that was seen before: one look-up, and straight to the kernel."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep._api import outputs
from upsweep._api.arguments import Array
from upsweep._backends import Launch
from upsweep._core.problem import Layout

_CAPACITY = 512


class Shortcut(NamedTuple):
    """`launch` takes the input, the output and the captured `numbers`."""

    launch: Launch
    result: Layout
    numbers: tuple[Array, ...]

    def take(self, inputs: Sequence[Array], out: Array | None) -> Array:
        result = outputs.allocate(self.result) if out is None else out
        self.launch(*inputs, result, *self.numbers)
        return result


_known: dict[Hashable, Shortcut] = {}
find = _known.get
clear = _known.clear


def remember(key: Hashable, shortcut: Shortcut) -> None:
    if len(_known) >= _CAPACITY:
        clear()
    _known[key] = shortcut


def key_of(request: tuple[Any, ...], inputs: Sequence[Any], out: Any) -> Hashable:
    """None if the call depends on more than `request` and the layouts of plain, separate arrays."""
    operands = inputs if out is None else [*inputs, out]
    if {*map(type, operands)} != {np.ndarray}:
        return None
    if out is not None and (
        not out.flags.writeable or any(np.may_share_memory(x, out) for x in inputs)
    ):
        return None
    key = request, tuple([(x.dtype, x.shape, x.strides) for x in operands])
    try:
        hash(key)
    except TypeError:  # an option that the whole way will refuse
        return None
    return key
