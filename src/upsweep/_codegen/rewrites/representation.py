"""Rewriting a program so that each value of some dtype is held in several parts."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

from upsweep._codegen.rewrites.iteration import Loop, iterate
from upsweep._core.algebra import DTypes
from upsweep._core.expr import DType, Expr, Exprs, select_all, var, walk
from upsweep._core.program import Program


class Representation(Protocol):
    """A way to hold values in parts. Inputs and stored outputs keep their own dtypes."""

    def parts(self, dtype: DType) -> DTypes: ...

    def split(self, x: Expr) -> Exprs: ...

    def joined(self, parts: Exprs, dtype: DType) -> Expr: ...

    def operation(self, node: Expr, args: list[Exprs]) -> Exprs: ...


def _flat(groups: Iterable[Exprs]) -> Exprs:
    return tuple(itertools.chain.from_iterable(groups))


class _Rewriter:
    def __init__(self, representation: Representation, state: DTypes) -> None:
        self._representation = representation
        widths = (len(representation.parts(dtype)) for dtype in state)
        self._starts = list(itertools.accumulate(widths, initial=0))
        self._known: dict[Expr, Exprs] = {}

    def grouped(self, roots: Exprs) -> list[Exprs]:
        for node in walk(roots):
            if node not in self._known:
                self._known[node] = self._node(node, [self._known[arg] for arg in node.args])
        return [self._known[root] for root in roots]

    def state(self, roots: Exprs) -> Exprs:
        return _flat(self.grouped(roots))

    def stored(self, roots: Exprs) -> Exprs:
        return tuple(
            map(self._representation.joined, self.grouped(roots), (x.dtype for x in roots))
        )

    def _node(self, node: Expr, args: list[Exprs]) -> Exprs:
        if node.op == "select":
            return select_all(args[0][0], args[1], args[2])
        if node.op == "iterate":
            return self._loop(node, _flat(args))
        if node.op != "var":
            return self._representation.operation(node, args)
        role, index = node.detail
        if role == "item":
            return self._representation.split(node)
        dtypes = enumerate(self._representation.parts(node.dtype), self._starts[index])
        return tuple(var(role, i, dtype) for i, dtype in dtypes)

    def _loop(self, node: Expr, initial: Exprs) -> Exprs:
        (update, done, most), index = node.detail
        inner = _Rewriter(self._representation, tuple(x.dtype for x in update))
        results = iterate(Loop(inner.state(update), inner.state((done,))[0], most), initial)
        return results[inner._starts[index] : inner._starts[index + 1]]


def represented(program: Program, representation: Representation) -> Program:
    rewriter = _Rewriter(representation, program.state)
    return replace(
        program.mapped(rewriter.state),
        project=rewriter.stored(program.project),
        closing=rewriter.stored(program.closing),
        guard=None,
    )
