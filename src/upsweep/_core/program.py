"""A scan as back ends see it: expressions over the scalars in memory, and nothing else."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from upsweep._core.expr import (
    AMENDED,
    BOOL,
    U8,
    DType,
    Expr,
    ExprLike,
    Exprs,
    const,
    rewrite,
    select,
    select_all,
    substitute,
    typed,
    used,
    var,
    variables,
    walk,
)

CACHE_SIZE = 512  # of each cache of programs, and of what is made from them


class Guard(NamedTuple):
    """When a stretch that was scanned by itself may be joined to its prefix.

    `low` and `high` measure a state (`left`). Over the stretch's states a back end keeps the
    least `low` (`extreme` 0) and the greatest `high` (`extreme` 1), passing over NaN. `safe` takes
    those, the prefix (`left`) and the stretch's last state (`right`). Where it is false, the
    stretch is scanned again, in order, from the prefix.
    """

    low: Expr
    high: Expr
    safe: Expr
    only_range: bool = False  # nothing but the range of floats is at stake

    def extremes(self, state: Exprs, least: ExprLike, greatest: ExprLike) -> Exprs:
        """The two extremes after one more state."""
        low, high = substitute((self.low, self.high), {"left": state})
        return select(low < least, low, least), select(high > greatest, high, greatest)


@dataclass(frozen=True)
class Program:
    """A scan as expressions.

    `item` variables are the inputs at one position, and `left` and `right` are states.
    """

    inputs: tuple[DType, ...]
    lift: Exprs  # the state after an item that has nothing before it
    step: Exprs  # the state after `left` and one more item
    combine: Exprs | None  # the state after `left` and then `right`; None if not associative
    project: Exprs  # what to store for the state `left`
    opening: Exprs | None = None  # the state before the first item
    seeded: bool = False  # the first item is joined to `opening`; otherwise that is only shown
    closing: Exprs = ()  # what to store once for each row's last state, `left`
    guard: Guard | None = None
    exclusive: bool = False  # project the state before each item, not the one after
    blank: Exprs | None = None  # constants to store for a window that reaches past its row
    settles: bool = False  # a state that is not `AMENDED` stays so, whatever is joined to it
    is_mirrored: bool = False  # the running state is the operator's second operand
    # Only for the CPU: an item's group, from 0; or its window's first row and one past its last.
    lookup: Exprs = ()
    # Only in a fused backward pass: the scan, run the other way over the same inputs, whose state
    # before each item is `earlier`.
    primal: "Program | None" = None

    @property
    def state(self) -> tuple[DType, ...]:
        return tuple(part.type for part in self.step)

    @property
    def roots(self) -> Exprs:
        """All the expressions that it computes."""
        own = *self.lift, *self.step, *(self.combine or ()), *self.project, *(self.opening or ())
        return *own, *self.closing, *(self.primal.roots if self.primal else ())

    @property
    def is_looped(self) -> bool:
        """Whether it has arrays, which a kernel goes through in loops."""
        return any(x.shape for x in self.inputs) or any(x.has_arrays for x in self.roots)

    @property
    def empty(self) -> Exprs:
        """The state that stands for no items. Its count, if it has one, is 0."""
        return tuple(const(0, dtype) for dtype in self.state)

    @property
    def read_throughout(self) -> list[int]:
        """The inputs that are read at every position, as a seed is not."""
        return used((*self.lift, *self.step, *self.project, *self.lookup), "item")

    def after(self, before: Exprs, is_first: Expr) -> Exprs:
        """The state after an item, from the one before it."""
        step = substitute(self.step, {"left": before})
        return step if self.seeded else select_all(is_first, self.lift, step)

    def mapped(self, change: Callable[[Exprs], Exprs]) -> "Program":
        """The program with `change` applied to each of its functions that may read items."""
        return replace(
            self,
            lift=change(self.lift),
            step=change(self.step),
            combine=self.combine and change(self.combine),
            project=change(self.project),
            opening=self.opening and change(self.opening),
            primal=self.primal and self.primal.mapped(change),
        )

    def live(self, roots: Exprs) -> list[int]:
        """The parts of a state on which `roots` depend, now or any number of items later."""
        parts = set(used(roots, "left"))
        while more := set(used([self.step[i] for i in parts], "left")) - parts:
            parts |= more
        return sorted(parts)


def replacing(program: Program, condition: Expr, state: Exprs) -> Program:
    """The program in which an item counts as `state` where the condition holds."""
    assert program.combine is not None
    lift = select_all(condition, state, program.lift)
    return replace(program, lift=lift, step=substitute(program.combine, {"right": lift}))


def with_extremes(program: Program) -> Program:
    """The program whose `lift` and `step` also keep the two extremes that its guard asks for."""
    guard, count = program.guard, len(program.state)
    assert guard is not None
    earlier = var("left", count, guard.low.dtype), var("left", count + 1, guard.high.dtype)
    lift = *program.lift, *guard.extremes(program.lift, math.inf, -math.inf)
    return replace(program, lift=lift, step=program.step + guard.extremes(program.step, *earlier))


def segmented(
    program: Program, reset: Expr, identity: Exprs | None, seed: Exprs | None = None
) -> Program:
    """The program that starts afresh wherever `reset` holds. Its state gains a flag for that.

    If `lift` is a step from `seed`, the choice is made before the step, which is then taken once.
    """
    count, left = len(program.state), variables("left", program.state)
    step = select_all(reset, program.lift, program.step)
    if seed is not None:
        step = substitute(program.step, {"left": select_all(reset, seed, left)})
    left_flag, right_flag = var("left", count, BOOL), var("right", count, BOOL)
    combine, project = program.combine, program.project
    if combine is not None:
        right = variables("right", program.state)
        combine = (*select_all(right_flag, right, combine), left_flag | right_flag)
    if program.exclusive and identity is not None:
        project = select_all(reset, substitute(project, {"left": identity}), project)
    return replace(
        program,
        lift=(*program.lift, reset),
        step=(*step, left_flag | reset),
        combine=combine,
        project=project,
        opening=program.opening and (*program.opening, const(False, BOOL)),
        settles=False,
    )


def restarted(program: Program, is_first: Expr) -> Program:
    """The program that starts again from its `opening` wherever `is_first` holds.

    That must hold at the first item.
    """
    opening, lift, project = program.opening or (), program.lift, program.project
    if program.seeded:
        lift = select_all(is_first, substitute(program.step, {"left": opening}), lift)
    if program.exclusive:
        project = select_all(is_first, substitute(project, {"left": opening}), project)
    shown = program.empty if program.exclusive else None
    unseeded = replace(program, lift=lift, project=project, opening=shown, seeded=False)
    return segmented(unseeded, is_first, None)


def mirrored(program: Program) -> Program:
    """The program in which the later of two states comes first."""
    assert program.combine is not None
    left, right = variables("left", program.state), variables("right", program.state)
    combine = substitute(program.combine, {"left": right, "right": left})
    step = substitute(combine, {"right": program.lift})
    return replace(program, combine=combine, step=step, is_mirrored=not program.is_mirrored)


def unless_absent(program: Program) -> Exprs:
    """`combine`, over states with one more part: whether there is anything in them."""
    assert program.combine is not None
    left, right = variables("left", program.state), variables("right", program.state)
    has_left, has_right = (var(role, len(left), BOOL) for role in ("left", "right"))
    joined = select_all(has_right, select_all(has_left, program.combine, right), left)
    return *joined, has_left | has_right


def optional(program: Program) -> Program:
    """The program with one more part, as in `unless_absent`. An absent state is its `opening`."""
    seen, true = var("left", len(program.state), BOOL), const(True, BOOL)
    first = restarted(program, ~seen)
    return replace(
        program,
        lift=(*program.lift, true),
        step=(*first.step[:-1], true),
        combine=program.combine and unless_absent(program),
        project=first.project,
        opening=(*program.empty, const(False, BOOL)),
        seeded=True,
    )


def carrier(dtype: DType) -> DType:
    """The dtype of an array that holds one part of a state."""
    return typed(U8, dtype.shape) if dtype.base == BOOL else dtype


def with_inputs(program: Program, dtypes: Sequence[DType]) -> tuple[Program, Exprs]:
    """The program with more inputs, and the scalars of those dtypes that it reads there."""
    inputs = (*program.inputs, *map(carrier, dtypes))
    stored = variables("item", inputs)[len(program.inputs) :]
    return replace(program, inputs=inputs), tuple(map(Expr.cast, stored, (t.base for t in dtypes)))


def closed(program: Program) -> Program:
    """The program that also stores each row's last state, for `resumed` to go on from."""
    parts = variables("left", program.state)
    return replace(program, closing=tuple(part.cast(carrier(part.dtype)) for part in parts))


def resumed(program: Program) -> Program:
    """The program that goes on from a state, whose parts are its last inputs."""
    program, state = with_inputs(program, program.state)
    return replace(program, opening=state, seeded=True)


def unless_partial(program: Program, is_whole: Expr) -> Program:
    """The program with its `blank` in `project`, given an expression for where it is not due."""
    assert program.blank is not None
    return replace(
        program, project=select_all(is_whole, program.project, program.blank), blank=None
    )


@functools.lru_cache(CACHE_SIZE)
def needed_parts(program: Program) -> list[int]:
    """The parts of the state on which anything that is stored depends."""
    live = set(used((*program.project, *program.closing), "left"))
    updates = (program.step, program.combine or program.step)
    while True:
        roots = [update[i] for update in updates for i in live]
        if not (more := {*used(roots, "left"), *used(roots, "right")} - live):
            return sorted(live)
        live |= more


def pruned(program: Program) -> Program:
    """The program with only its `needed_parts`."""
    kept = needed_parts(program)
    places = {old: new for new, old in enumerate(kept)}
    left, right = (
        tuple(var(role, places.get(i, 0), dtype) for i, dtype in enumerate(program.state))
        for role in ("left", "right")
    )

    def renamed(roots: Exprs) -> Exprs:
        return substitute(roots, {"left": left, "right": right})

    return replace(
        replace(program, project=()).mapped(
            lambda state: state and renamed(tuple(state[i] for i in kept))
        ),
        project=renamed(program.project),
        closing=renamed(program.closing),
    )


def amendments(program: Program) -> Exprs:
    """The conditions on a state under which its output is `AMENDED`."""
    return tuple(x.args[0] for x in walk(program.project) if x.detail == AMENDED)


def unamended(program: Program) -> Program:
    """The program that makes no `AMENDED` choice."""
    plain = rewrite(program.project, lambda x: x.args[2] if x.detail == AMENDED else x)
    return replace(program, project=plain, settles=False)
