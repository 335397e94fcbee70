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
from upsweep._core.expr import F32, F64, Expr, Exprs, Shape, substitute, var, walk
from upsweep._core.forms import Form
from upsweep._core.operator import Definition

_SAMPLED = 64
_KEPT = 6
_MOST_TRIED = 2**20  # scalars of a value over all the triples, so that large items are tried less
_ROUNDINGS_FORGIVEN = 16
_JITTER = 1e-5


def _stored_parts(members: Sequence[np.ndarray]) -> list[np.ndarray]:
    """One array for each part in memory, from arrays whose first axis counts items."""
    split = (np.ascontiguousarray(x)[..., None].view(dtypes.stored_as(x.dtype)[0]) for x in members)
    return [part for parts in split for part in np.moveaxis(parts, -1, 0)]


def _per_triple(x: Any, node: Expr, ufunc: np.ufunc) -> Any:
    return ufunc.reduce(x, tuple(range(-len(node.shape), 0)))


def _sampled(arrays: Sequence[np.ndarray], shape: Shape, form: Form, count: int) -> list[Any]:
    size = math.prod(shape)
    spread = np.arange(count) * (size - 1) // (count - 1)
    sizes = tuple(n for n in shape if n != 1) or (1,)  # NumPy takes at most 63 index arrays
    index = np.unravel_index(np.concatenate([np.arange(min(size, count)), spread]), sizes)
    pairs = zip(arrays, form.shapes, strict=True)
    members = [np.broadcast_to(x, shape + item).reshape(sizes + item)[index] for x, item in pairs]
    rows = [member.reshape(len(member), -1) for member in members]
    unseen = np.logical_and.reduce([np.isfinite(x).all(1) for x in rows])
    kept: list[int] = []
    while len(kept) < _KEPT and unseen.any():
        kept.append(i := unseen.argmax())
        unseen &= np.logical_or.reduce([(x != x[i]).any(1) for x in rows])
    return [member[kept] for member in members]


def distinct_items(arrays: Sequence[np.ndarray], shape: Shape, form: Form) -> list[Any]:
    """A few different finite items, from the start of the input and from all over it."""
    few = _sampled(arrays, shape, form, _SAMPLED)
    exhausted = len(few[0]) >= 3 or math.prod(shape) <= _SAMPLED
    more = min(_SAMPLED**2, _MOST_TRIED // max(map(math.prod, form.shapes)))
    return few if exhausted else _sampled(arrays, shape, form, more)


def _jittered(member: np.ndarray, number: int) -> np.ndarray:
    if member.dtype.kind not in "fc":
        return member
    noise = np.sin(np.arange(member.size) + 0.1 * number + 1).reshape(member.shape)
    return np.asarray(member * (1 + _JITTER * noise))


def _shown(member: Any) -> Any:
    """A member as a message shows it. NumPy abridges a large array."""
    return (
        member.tolist() if member.size <= _SAMPLED else np.array2string(member, threshold=_SAMPLED)
    )


class Probe:
    """Compares (a op b) op c with a op (b op c) over every triple of some items.

    It computes in float64, where rounding is far smaller than any true difference. A triple must
    also fail with its floats moved a little, or it may only have fallen on a tie.
    """

    def __init__(self, definition: Definition, stored: DTypes, cast: DTypes) -> None:
        stored, cast = (tuple(map(dtypes.wide_dtype, group)) for group in (stored, cast))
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
        self._most_triples = max(_MOST_TRIED // max(node.size for node in walk(combine)), 1)
        narrowed = {node.dtype for node in walk(combine) if node.args} & {F32}
        halves = [node.op for node in walk(combine) if node.op.startswith("to_")]
        self._epsilon = 2.0**-7 if halves else float(np.finfo(F32 if narrowed else F64).eps)

    def complaint(self, name: str, items: Sequence[np.ndarray], captured: Sequence[Any]) -> str:
        """What shows that the operator is not associative, or "" if these items do not."""
        algebra, items = self._algebra, [x.astype(dtypes.wide_dtype(x.dtype)) for x in items]
        every = itertools.product(range(len(items[0])), repeat=3)
        triples = np.array(
            sorted(every, key=lambda triple: -len(set(triple)))[: self._most_triples]
        )
        numbers = [
            dtypes.exactly(captured[slot], dtype, "a number in the operator")[None]
            for slot, dtype in algebra.replay.arguments
        ]
        nodes, failed = self._try(items, triples, numbers)
        if failed.any():
            failed &= self._try(list(map(_jittered, items, itertools.count())), triples, numbers)[1]
        if not (found := np.flatnonzero(failed)).size:
            return ""
        worst, form = found[0], algebra.definition.item
        a, b, c = (form.pack([_shown(m[i]) for m in items]) for i in triples[worst])
        first, second = (self._show(side, nodes, worst, len(triples)) for side in self._sides)
        return (
            f"op ({name}) is not associative: for a = {a}, b = {b} and c = {c}, op(op(a, b), c) is "
            f"{first} but op(a, op(b, c)) is {second}. Use upsweep.reductions, which runs a step "
            "in order, or pass check=False if it is associative on your data"
        )

    def _try(
        self, items: Sequence[np.ndarray], triples: np.ndarray, numbers: Sequence[np.ndarray]
    ) -> tuple[dict[Expr, Any], Any]:
        """Every value on the way, and which triples fail."""
        scalars = _stored_parts(items)
        picked = [scalar[pick] for pick in triples.T for scalar in scalars]
        nodes = self._evaluate.every_node({"item": picked, "param": _stored_parts(numbers)})
        failed, finite = np.zeros(len(triples), bool), np.ones(len(triples), bool)
        with np.errstate(all="ignore"):
            for left, right in zip(*self._sides, strict=True):
                failed |= self._differ(left, right, nodes)
                both = np.isfinite(nodes[left]) & np.isfinite(nodes[right])
                finite &= _per_triple(both, left, np.logical_and)
        return nodes, failed & finite

    def _differ(self, left: Expr, right: Expr, nodes: dict[Expr, Any]) -> Any:
        a, b = nodes[left], nodes[right]
        if left.dtype.kind != "f":
            return _per_triple(a != b, left, np.logical_or)
        # Rounding is relative to the largest value on the way, which may have cancelled since.
        passed = (n for n in walk((left, right)) if n.dtype.kind == "f" and n.op != "const")
        largest = functools.reduce(
            np.fmax, (_per_triple(abs(nodes[x]), x, np.fmax) for x in passed), 0.0
        )
        excess = np.where(
            abs(a - b) > self._epsilon**0.5 * np.maximum(abs(a), abs(b)), abs(a - b), 0
        )
        return _per_triple(excess, left, np.fmax) > _ROUNDINGS_FORGIVEN * self._epsilon * largest

    def _show(self, side: Exprs, nodes: dict[Expr, Any], triple: int, count: int) -> Any:
        form, state_dtypes = self._algebra.definition.state, self._algebra.state_dtypes
        members = []
        for value in values.assemble(state_dtypes, side):
            first, *second = (
                np.broadcast_to(nodes[x], (count, *x.shape))[triple] for x in value.parts
            )
            members.append(_shown(first + 1j * second[0] if second else first))
        return form.pack(members)
