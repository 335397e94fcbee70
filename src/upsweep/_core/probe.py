"""Catch an operator that is plainly not associative, by trying it on a few of its own items."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from upsweep._core import dtypes, values
from upsweep._core.algebra import Algebra, DTypes
from upsweep._core.evaluate import Evaluator
from upsweep._core.expr import Expr, Exprs, substitute, var, walk
from upsweep._core.operator import Definition

_SAMPLED = 64
_KEPT = 6
_ROUNDINGS_FORGIVEN = 16


def _stored_scalars(members: Sequence[np.ndarray]) -> list[np.ndarray]:
    """One array for each scalar in memory, from arrays whose first axis counts items."""
    scalars = []
    for member in members:
        flat = np.ascontiguousarray(member).reshape(len(member), -1)
        scalars += list(flat.view(dtypes.stored_as(member.dtype)[0]).T)
    return scalars


def distinct_items(arrays: Sequence[np.ndarray], shape: tuple[int, ...], rank: int) -> list[Any]:
    """A few different finite items, from the start of the input and from all over it."""
    size = math.prod(shape)
    spread = np.arange(_SAMPLED) * (size - 1) // (_SAMPLED - 1)
    index = np.unravel_index(np.concatenate([np.arange(min(size, _KEPT)), spread]), shape)
    members = [np.broadcast_to(x, shape + x.shape[x.ndim - rank :])[index] for x in arrays]
    finite = np.logical_and.reduce([np.isfinite(m).reshape(len(m), -1).all(1) for m in members])
    first_seen: dict[bytes, int] = {}
    for i in np.flatnonzero(finite):
        first_seen.setdefault(b"".join(m[i : i + 1].tobytes() for m in members), int(i))
    kept = list(first_seen.values())[:_KEPT]
    return [member[kept] for member in members]


class Probe:
    """Compares (a op b) op c with a op (b op c) over every triple of some items."""

    def __init__(self, definition: Definition, stored: DTypes, cast: DTypes) -> None:
        algebra = self._algebra = Algebra(definition, stored, cast)
        assert algebra.combine is not None
        combine, count = algebra.combine, len(algebra.inputs)

        def lifted(copy: int) -> Exprs:
            items = enumerate(algebra.inputs, copy * count)
            moved = tuple(var("item", i, dtype) for i, dtype in items)
            return substitute(algebra.lift, {"item": moved})

        def join(left: Exprs, right: Exprs) -> Exprs:
            return substitute(combine, {"left": left, "right": right})

        a, b, c = map(lifted, range(3))
        self._sides = join(join(a, b), c), join(a, join(b, c))
        self._evaluate = Evaluator(self._sides[0] + self._sides[1])
        floats = [t for t in (*cast, *algebra.state_dtypes) if dtypes.kind(t) in "fc"]
        self._epsilon = max(map(dtypes.epsilon, floats), default=dtypes.epsilon(np.dtype("f4")))

    def check(self, name: str, items: Sequence[np.ndarray], captured: Sequence[Any]) -> None:
        algebra = self._algebra
        triples = np.array(list(itertools.product(range(len(items[0])), repeat=3)))
        numbers = [
            dtypes.exactly(captured[slot], dtype, "a number in the operator")[None]
            for slot, dtype in algebra.replay.arguments
        ]
        scalars = _stored_scalars(items)
        nodes = self._evaluate.every_node(
            {
                "item": [scalar[pick] for pick in triples.T for scalar in scalars],
                "param": _stored_scalars(numbers),
            }
        )
        failed, finite = np.zeros(len(triples), bool), np.ones(len(triples), bool)
        with np.errstate(all="ignore"):
            for left, right in zip(*self._sides, strict=True):
                failed |= self._differ(left, right, nodes)
                finite &= np.isfinite(nodes[left]) & np.isfinite(nodes[right])
        if not (found := np.flatnonzero(failed & finite)).size:
            return
        worst = max(found.tolist(), key=lambda i: len(set(triples[i])))
        form = algebra.definition.item
        a, b, c = (form.pack([m[i].tolist() for m in items]) for i in triples[worst])
        first, second = (self._show(side, nodes, worst, len(triples)) for side in self._sides)
        raise ValueError(
            f"op ({name}) is not associative: for a = {a}, b = {b} and c = {c}, op(op(a, b), c) is "
            f"{first} but op(a, op(b, c)) is {second}. Use upsweep.reductions, which runs a step "
            "in order, or pass check=False if it is associative on your data"
        )

    def _differ(self, left: Expr, right: Expr, nodes: dict[Expr, Any]) -> Any:
        a, b = nodes[left], nodes[right]
        if left.dtype.kind != "f":
            return a != b
        # Rounding is relative to the largest value on the way, which may have cancelled since.
        passed = (n for n in walk((left, right)) if n.dtype.kind == "f" and n.op != "const")
        largest = functools.reduce(np.fmax, (abs(nodes[node]) for node in passed), 0.0)
        rounding = _ROUNDINGS_FORGIVEN * self._epsilon * largest
        return abs(a - b) > np.maximum(rounding, self._epsilon**0.5 * np.maximum(abs(a), abs(b)))

    def _show(self, side: Exprs, nodes: dict[Expr, Any], triple: int, count: int) -> Any:
        form, state_dtypes = self._algebra.definition.state, self._algebra.state_dtypes
        numbers = []
        for value in values.assemble(form.spread(state_dtypes), side):
            parts = [np.broadcast_to(nodes[part], count)[triple].item() for part in value.parts]
            numbers.append(complex(*parts) if len(parts) == 2 else parts[0])
        members = zip(form.group(numbers), form.shapes, strict=True)
        return form.pack([np.reshape(member, shape).tolist() for member, shape in members])
