"""Expressions for a strip of rows at once, in which those rows are one more axis: the last."""

from collections.abc import Callable

import numpy as np

from upsweep._codegen.llvm.loops.memory import walk_strides
from upsweep._core import shaped
from upsweep._core.expr import I32, Expr, Exprs, rewrite, typed, var, walk
from upsweep._core.shaped import Walk


def _gathered(node: Expr) -> Expr:
    """Loops load whole vectors, so a view that strides along its last axis is copied first."""
    if node.op != "view" or not node.shape:
        return node
    _, strides = walk_strides(node, node.shape)
    if strides[-1] in (0, node.dtype.itemsize):
        return node
    kept = [axis for axis, stride in enumerate(strides) if stride]
    distinct = shaped.picks(node)[tuple(slice(None) if stride else 0 for stride in strides)]
    return shaped.along(shaped.take(node.args, distinct), node.shape, kept)


def _fused(node: Expr) -> Expr:
    """A derivative's product and sum are one operation, `add_scaled`, which may round once."""
    if node.op == "add":
        for product, other in (node.args, node.args[::-1]):
            if product.op == "scale" and product.shape == node.shape:
                return Expr("add_scaled", node.dtype, (*product.args, other))
    return node


class Lanes:
    """Turns a row's expressions into a strip's. What is the same in every row stays as it is."""

    def __init__(self, width: int, varies: Callable[[Expr], bool]) -> None:
        self._width, self._varies = width, varies
        self._made: dict[Expr, Expr] = {}
        self._wide: set[Expr] = set()

    def __call__(self, roots: Exprs) -> Exprs:
        for node in walk(roots, self._made):
            if node not in self._made:
                varies = self._varies(node) if node.op == "var" else self._wide & {*node.args}
                if varies and self._width > 1:
                    self._wide.add(node)
                self._made[node] = self._widened(node) if node in self._wide else self._same(node)
        return rewrite(tuple(self._made[root] for root in roots), lambda x: _fused(_gathered(x)))

    def in_each_row(self, root: Expr) -> Expr:
        """With an entry for each row, whether or not they differ."""
        (made,) = self((root,))
        if root in self._wide or self._width == 1:
            return made
        return shaped.along(made, (*root.shape, self._width), range(len(root.shape)))

    def _same(self, node: Expr) -> Expr:
        args = tuple(self._made[x] for x in node.args)
        if node.op == "view":
            return shaped.view(args[0], *node.detail)
        return Expr(node.op, node.dtype, args, node.detail)

    def _widened(self, node: Expr) -> Expr:
        rank, shape = len(node.shape), (*node.shape, self._width)
        if node.op == "var":
            return var(node.detail[0], node.detail[1], typed(node.dtype, shape))
        if node.op == "view":
            return shaped.view(self._made[node.args[0]], shape, (*node.detail[1], Walk(0, 1, rank)))
        if node.op in ("reduce", "solve"):
            return self._same(node)
        if node.op == "take":
            picked = shaped.picks(node)[..., None]
            picked = np.where(picked, (picked - 1) * self._width + 1 + np.arange(self._width), 0)
            args = tuple(self._spread(x, (*x.shape, self._width)) for x in node.args)
            return Expr("take", node.dtype, args, (shape, picked.astype(I32).tobytes()))
        each = (
            self._spread(x, shape) if x.shape or x in self._wide else self._made[x]
            for x in node.args
        )
        return Expr(node.op, node.dtype, tuple(each), node.detail)

    def _spread(self, x: Expr, shape: tuple[int, ...]) -> Expr:
        axes = [*range(len(x.shape)), *[len(shape) - 1] * (x in self._wide)]
        return shaped.along(self._made[x], shape, axes)
