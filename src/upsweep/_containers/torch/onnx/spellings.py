"""Expressions as ONNX's nodes, in the dtypes that ONNX Runtime has kernels for."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from upsweep._containers.torch.onnx import nodes
from upsweep._containers.torch.onnx.nodes import Node, cast, elementwise, reshaped
from upsweep._containers.torch.onnx.rewrites import spellable
from upsweep._core import shaped
from upsweep._core.axes import with_length
from upsweep._core.elimination import elimination
from upsweep._core.expr import BOOL, F32, F64, I32, I64, U8, Expr, Exprs, Role, Shape, walk

Bindings = Mapping[Role, Sequence[Node]]

_SPELLINGS = {
    **{op: op.title() for op in ("add", "sub", "mul", "div", "neg", "abs", "floor", "ceil")},
    **{op: op.title() for op in ("sqrt", "exp", "log", "sin", "cos", "tan")},
    **{op: op.title() for op in ("sinh", "cosh", "tanh")},
    **{f"arc{op}": f"A{op}" for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "quot": "Div",
    "power": "Pow",
    "rint": "Round",
    "lt": "Less",
    "le": "LessOrEqual",
    "eq": "Equal",
}
_LOGICAL = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}
_WITH_ATTRIBUTES: dict[str, tuple[str, dict[str, int | str]]] = {
    "fmod": ("Mod", {"fmod": 1}),
    "shl": ("BitShift", {"direction": "LEFT"}),
    "shr": ("BitShift", {"direction": "RIGHT"}),
}


def _where(condition: Node, chosen: Node, otherwise: Node) -> Node:
    dtype = chosen.dtype if chosen.dtype in (F32, F64, I32, U8) else I64
    picked = elementwise("Where", dtype, condition, cast(chosen, dtype), cast(otherwise, dtype))
    return cast(picked, chosen.dtype)


def _like(x: Node, value: float) -> Node:
    return nodes.constant(np.full((1,) * len(x.shape), value, x.dtype))


def _of_scalars(node: Expr, args: list[Node]) -> Node:
    match op := node.op:
        case "cast":
            return cast(args[0], node.dtype)
        case "round_to":
            return cast(cast(args[0], node.detail), F32)
        case "select":
            return _where(*args)
        case "ne" if args[0] is args[1] and args[0].dtype.kind == "f":
            return elementwise("IsNaN", BOOL, args[0])
        case "ne":
            return elementwise("Not", BOOL, elementwise("Equal", BOOL, *args))
    if op in _LOGICAL:
        return elementwise("Bitwise" * (node.dtype != BOOL) + _LOGICAL[op], node.dtype, *args)
    if op in _WITH_ATTRIBUTES:
        name, attributes = _WITH_ATTRIBUTES[op]
        return elementwise(name, node.dtype, *args, **attributes)
    if op not in _SPELLINGS:
        cause = "np.gcd or np.lcm" if op == "gcd" else op
        raise TypeError(f"ONNX has no node for {cause}, so a scan that uses it cannot be exported")
    return elementwise(_SPELLINGS[op], node.dtype, *args)


def _reduction(op: str, x: Node, axes: Shape) -> Node:
    """A reduction's node. The axes stay, with size 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return Node(op, x.dtype, shape, (x, nodes.integers(axes)))


def _integer_sum(x: Node, axes: Shape) -> Node:
    """A sum of integers by `CumSum`, which wraps them, as `ReduceSum` may round or saturate."""
    total = cast(x, I64)
    for axis in axes:
        sums = Node("CumSum", I64, total.shape, (total, nodes.integers(axis)))
        total = nodes.gathered(sums, axis, np.array([-1]))
    return cast(total, x.dtype)


def _long_extreme(how: str, x: Node, axes: Shape) -> Node:
    """An extreme of 64-bit integers, by halves, as ONNX Runtime's reductions misjudge them."""
    for axis in axes:
        while (size := x.shape[axis]) > 1:
            half = np.arange((size + 1) // 2)
            a, b = (nodes.gathered(x, axis, half + start) for start in (0, size // 2))
            x = _where(elementwise("Less" if how == "min" else "Greater", BOOL, a, b), a, b)
    return x


def _reduced(how: str, x: Node, axes: Shape) -> Node:
    if how == "add":
        return _reduction("ReduceSum", x, axes) if x.dtype.kind == "f" else _integer_sum(x, axes)
    op = "ReduceMin" if how == "min" else "ReduceMax"
    if x.dtype.kind != "f":
        if x.dtype == I32 or x.dtype.itemsize < 4:
            return cast(_reduction(op, cast(x, I32), axes), x.dtype)
        return _long_extreme(how, x, axes)
    if how == "peak":
        return _reduction(op, x, axes)
    has_nan = _reduced("max", elementwise("IsNaN", BOOL, x), axes)  # a runtime may pass over NaN
    return _where(has_nan, _like(x, math.nan), _reduction(op, x, axes))


class Speller:
    """Spells expressions over the rows of one job. `rows` is the vector of those axes' sizes."""

    def __init__(self, rows: Node, all_rows: Shape) -> None:
        self._rows, self._all_rows, self._rank = rows, all_rows, len(all_rows)

    def __call__(self, roots: Exprs, bindings: Bindings) -> list[Node]:
        found: dict[Expr, Node] = {}
        for node in walk(roots := spellable(roots)):
            if node.op == "var":
                found[node] = bindings[node.detail[0]][node.detail[1]]
            else:
                found[node] = self._spelled(node, [found[x] for x in node.args])
        return [found[root] for root in roots]

    def whole(self, x: Node, shape: Shape) -> Node:
        """The value of an expression of that shape, broadcast along no axis."""
        x = self._with_shape(x, x.shape[self._rank :] or (1,) * len(shape))
        return nodes.expanded(x, self._all_rows + shape, self._rows)

    def _with_shape(self, x: Node, shape: Shape) -> Node:
        return reshaped(x, x.shape[: self._rank] + shape)

    def _filled(self, x: Node, shape: Shape) -> Node:
        return nodes.expanded(x, x.shape[: self._rank] + shape, self._rows)

    def _spelled(self, node: Expr, args: list[Node]) -> Node:
        match node.op:
            case "const" | "table":
                values = shaped.entries(node) if node.shape else np.array(node.value)
                return nodes.constant(values[(None,) * self._rank + (...,)])
            case "view":
                return self._viewed(node, *args)
            case "take":
                return self._taken(node, args)
            case "reduce":
                how, axes = node.detail
                x = self._filled(args[0], node.args[0].shape)
                reduced = _reduced(how, x, tuple(axis + self._rank for axis in axes))
                return self._with_shape(reduced, node.shape)
            case "solve":
                return self._solved(node, *args)
        ones = (1,) * len(node.shape)
        pairs = zip(args, node.args, strict=True)
        return _of_scalars(node, [x if of.shape else self._with_shape(x, ones) for x, of in pairs])

    def _viewed(self, node: Expr, x: Node) -> Node:
        """A view's node. What the view repeats is left to be broadcast."""
        walks, rank = node.detail[1], self._rank
        targets = [axis for _, step, axis in walks if step]
        if len(set(targets)) < len(targets):  # it is a diagonal
            return self._taken(node, [x])
        shape: Shape = (1,) * len(node.shape)
        for own, (start, step, axis) in enumerate(walks, rank):
            indices = start + step * np.arange(node.shape[axis] if step else 1)
            if x.shape[own] > 1 and not np.array_equal(indices, np.arange(x.shape[own])):
                x = nodes.gathered(x, own, indices)
            shape = with_length(shape, axis, x.shape[own]) if step else shape
        long = [own for own in range(rank, len(x.shape)) if x.shape[own] > 1]
        moved = iter(sorted(long, key=lambda own: walks[own - rank][2]))
        order = [next(moved) if own in long else own for own in range(len(x.shape))]
        return self._with_shape(nodes.transposed(x, order), shape)

    def _taken(self, node: Expr, args: list[Node]) -> Node:
        picks = shaped.picks(node)
        pairs = zip(args, node.args, strict=True)
        pieces = [self._with_shape(self._filled(x, of.shape), (of.size,)) for x, of in pairs]
        if picks.all():
            picks = picks - 1
        else:
            pieces.insert(0, _like(pieces[0], 0))
        if len({x.shape[:-1] for x in pieces}) > 1:
            pieces = [self.whole(x, x.shape[-1:]) for x in pieces]
        return nodes.gathered(nodes.joined(pieces), self._rank, picks)

    def _solved(self, node: Expr, matrix: Node) -> Node:
        augmented, count = node.args[0], node.shape[0]
        for column in range(count):
            turn = nodes.constant(np.full((1,) * self._rank, column, I32))
            (matrix,) = self((elimination(augmented.type),), {"left": [matrix], "item": [turn]})
        return nodes.gathered(matrix, self._rank + 1, np.arange(count, augmented.shape[1]))
