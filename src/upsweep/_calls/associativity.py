"""When a user's operator is tried on a call's own items, and when it has been tried enough."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._calls.arrays import Items
from upsweep._calls.operators import Bound
from upsweep._core.algebra import DTypes
from upsweep._core.expr import BOOL
from upsweep._core.probe import Probe, distinct_items
from upsweep._core.program import CACHE_SIZE
from upsweep._core.symbols import Symbol, example_of
from upsweep._core.trace import Tape
from upsweep._run import shortcuts
from upsweep._run.runner import Runner

# A function that has failed once is tried on every call, whatever it has passed before or since.
_refused: set[Tape] = set()


@functools.lru_cache(CACHE_SIZE)
def _probe(bound: Bound, stored: DTypes, cast: DTypes) -> tuple[Probe, set[Any]]:
    """A probe, and what has passed it: captured numbers, with their items if those were too few."""
    return Probe(bound.definition, stored, cast), set()


def require_associative(
    runner: Runner, bound: Bound, numbers: Sequence[Any], items: Items, cast: DTypes
) -> None:
    """Raise if the operator is plainly not associative, on items whose values are at hand."""
    if bound.definition.traits is not None or not bound.definition.associative:
        return
    probe, passed = _probe(bound, items.dtypes, cast)
    for number in numbers:
        if type(number) is Symbol:
            number.sheet.fix(number)
    key, tape = repr(list(map(example_of, numbers))), bound.definition.combine
    if (key in passed and tape not in _refused) or not all(items.shape):
        return
    own = [runner.values_of(x.value) for x in items.members if x.is_own]
    if any(values is None for values in own):
        return
    arrays = [np.asarray(own.pop(0) if x.is_own else x.value) for x in items.members]
    sample = distinct_items(arrays, items.shape, items.form)
    with_items = key, hash(tuple(member.tobytes() for member in sample))
    if with_items in passed or not len(sample[0]):
        return
    if complaint := probe.complaint(bound.name, sample, numbers):
        if tape not in _refused:
            _refused.add(tape)
            shortcuts.clear()
        raise ValueError(complaint)
    if len(passed) >= CACHE_SIZE:
        passed.clear()
    are_enough = len(sample[0]) >= (2 if items.dtypes == (BOOL,) else 3)
    passed.add(key if are_enough else with_items)
