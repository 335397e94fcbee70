"""Cutting the rows of an index into the blocks of `_core.ranged`."""

import numpy as np

from upsweep._core.ranged import Cuts
from upsweep._core.window import Extent
from upsweep._run.indexed import native
from upsweep._run.indexed.index import Index


def cuts(index: Index, extent: Extent) -> Cuts:
    length, order = index.length, index.order
    low, high = index.bounds(extent).arrays(length)
    pivots, marks = native.pivots(index.space, low, high), np.zeros(length + 1, bool)
    marks[pivots] = True
    has_suffix = low < high
    has_prefix = has_suffix & (pivots < high)
    first, last = order[low * has_suffix], order[(high - 1) * has_prefix]
    found = marks[1:], marks[:-1], first, last, has_suffix, has_prefix
    return Cuts._make(map(index.unsorted, found))
