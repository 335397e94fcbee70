"""States that may be of no items. Nothing is combined with an identity: the other is selected."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from upsweep._codegen.gpu.body import Body
from upsweep._core.expr import BOOL, Expr, Exprs, const, select_all, substitute
from upsweep._core.program import Program

TRUE, FALSE = const(True, BOOL), const(False, BOOL)


class State(NamedTuple):
    parts: Exprs
    present: Expr = TRUE

    def otherwise(self, other: Exprs) -> Exprs:
        return self.parts if self.present is TRUE else select_all(self.present, self.parts, other)

    def or_else(self, other: "State") -> "State":
        return State(self.otherwise(other.parts), self.present | other.present)


class States:
    """A program's functions on states. `steady` holds the inputs that `combine` may read."""

    def __init__(self, program: Program, body: Body, steady: Exprs) -> None:
        self._program, self._body, self._steady = program, body, steady
        self.absent = State(program.empty, FALSE)

    def opening(self) -> Exprs:
        return substitute(self._program.opening or (), {"item": self._steady})

    def lifted(self, item: Exprs) -> State:
        return State(substitute(self._program.lift, {"item": item}))

    def stepped(self, state: State, item: Exprs) -> State:
        after = substitute(self._program.step, {"left": state.parts, "item": item})
        return State(state._replace(parts=after).otherwise(self.lifted(item).parts))

    def joined(self, earlier: State, later: State) -> State:
        assert self._program.combine is not None
        both = substitute(
            self._program.combine,
            {"left": earlier.parts, "right": later.parts, "item": self._steady},
        )
        unless_first = later._replace(parts=both).otherwise(earlier.parts)
        certain = earlier.present is TRUE or later.present is TRUE
        return State(
            earlier._replace(parts=unless_first).otherwise(later.parts),
            TRUE if certain else earlier.present | later.present,
        )

    def after(self, prefixes: Sequence[State], local: State) -> State:
        """`local` after each prefix in turn, the innermost first, which keeps a sum monotone."""
        return functools.reduce(lambda later, prefix: self.joined(prefix, later), prefixes, local)

    def variable(self, name: str, state: State) -> State:
        """A variable that starts as `state`. If that is surely present, it stays so."""
        parts = self._body.variables(name, state.parts)
        if state.present is TRUE:
            return State(parts)
        return State(parts, *self._body.variables(f"has_{name}", (state.present,)))

    def assign(self, variable: State, value: State) -> None:
        self._body.assign(variable.parts, value.parts)
        if variable.present is not TRUE:
            self._body.assign((variable.present,), (value.present,))
