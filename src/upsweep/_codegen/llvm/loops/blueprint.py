"""All that a looped kernel does to a strip of rows, as routines and transfers, with no code yet.

frame    what is the same all along the rows, the state, and every temporary
items    for each position of a section, its inputs and its outputs
record   in a backward pass, the primal state before a position, and what is kept of its step
next     the record of the primal's following position
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from upsweep._codegen.llvm.kernel import Spec
from upsweep._codegen.llvm.loops import nests
from upsweep._codegen.llvm.loops.lanes import Lanes
from upsweep._codegen.llvm.loops.memory import Memory, Place, Region
from upsweep._codegen.llvm.loops.nests import Routine, Store
from upsweep._core import shaped
from upsweep._core.expr import (
    BOOL,
    F64,
    I32,
    DType,
    Expr,
    Exprs,
    const,
    filled,
    select,
    select_all,
    substitute,
    typed,
    used,
    var,
    variables,
    walk,
)
from upsweep._core.program import CACHE_SIZE, Program

_IS_FIRST, _ROWS = var("param", 0, BOOL), var("param", 1, I32)


class Transfer(NamedTuple):
    """Between a field and scratch memory, where one that `is_wide` has an axis for the rows."""

    field: int
    place: Place
    type: DType
    is_wide: bool


class Delivery(NamedTuple):
    """Outputs on their way out: any sums so far are read, added to, and written with them."""

    read: list[Transfer]
    routine: Routine
    written: list[Transfer]


class Occasion(NamedTuple):
    """A routine for the few positions at which a flag is set."""

    flag: Place
    routine: Routine


class _Draft(NamedTuple):
    read: list[Transfer]
    stores: list[Store]
    written: list[Transfer]


def _after(program: Program, before: Exprs) -> Exprs:
    """The state after an item."""
    step = substitute(program.step, {"left": before})
    return step if program.seeded else select_all(_IS_FIRST, program.lift, step)


class Blueprint:
    def __init__(self, spec: Spec) -> None:
        self._spec, self._program, self.memory = spec, spec.program, Memory()
        self._lanes = Lanes(spec.lanes, self._differs_by_row)
        self.items, self.record = Region("items"), Region("record")
        self._known: dict[Expr, Place] = {}
        self._inputs: dict[int, Transfer] = {}
        self._steady: set[Expr] = set()
        self._opening: list[Store] = []
        self.is_first, self.rows = (
            self._declared(x, self.memory.frame) for x in (_IS_FIRST, _ROWS)
        )
        self._steady.add(_ROWS)
        self._declare_inputs()
        self._sections, self._ends = _Draft([], [], []), _Draft([], [], [])
        self._emptying: list[Store] = []
        self._occasions: dict[Expr, list[Store]] = {}
        self._pooled = iter(
            range(len(self._program.inputs) + len(self._program.project), len(spec.access))
        )

        step, primal = self._step(), self._primal()
        occasional = [*self._occasions, *(x.value for own in self._occasions.values() for x in own)]
        backward = [*(x.value for x in step), *occasional]
        hoisted = self._hoisted([*backward, *(x.value for x in primal)])
        self.start = self._routine([*hoisted, *self._opening])
        self._known |= {x.value: x.place for x in hoisted}
        self.skip, self.state_bytes = self._routine(primal), self.record.size
        kept = self._kept(backward, primal)
        following = (Store(x.value, x.place._replace(region="next")) for x in primal)
        self.replay = self._routine([*following, *kept])
        self._known |= {x.value: x.place for x in kept}
        self.occasions = [self._occasion(*pair) for pair in self._occasions.items()]
        self.step, self.emptying = self._routine(step), self._routine(self._emptying)
        self.sections, self.ends = (
            Delivery(x.read, self._routine(x.stores), x.written)
            for x in (self._sections, self._ends)
        )
        self.read_by_step = self._read_by([*backward, *(x.value for x in primal)])
        self.read_by_skip = self._read_by(x.value for x in primal)
        self.read_at_start = self._read_by(x.value for x in self._opening)
        self.read_at_start += [x for x in self._inputs.values() if spec.access[x.field].step == 0]
        self.positions = [x for x in self._inputs.values() if not spec.access[x.field].in_memory]

    def _differs_by_row(self, x: Expr) -> bool:
        role, index, *_ = x.detail
        return bool(self._spec.access[index].pitch != 0 if role == "item" else role != "param")

    def _routine(self, stores: list[Store]) -> Routine:
        return nests.routine(stores, self._known, self.memory)

    def _declared(self, variable: Expr, region: Region) -> Place:
        (own,) = self._lanes((variable,))
        return self._known.setdefault(own, region.place(own.type))

    def _fresh(self, type: DType, region: Region) -> Expr:
        """A variable for an array that has its strip's shape already."""
        made = var("right", len(self._known), type)
        self._known[made] = region.place(type)
        return made

    def _declare_inputs(self) -> None:
        for index in used(self._program.roots, "item"):
            access, variable = (
                self._spec.access[index],
                var("item", index, self._program.inputs[index]),
            )
            is_staged = access.step != 0 and access.in_memory
            place = self._declared(variable, self.items if is_staged else self.memory.frame)
            (own,) = self._lanes((variable,))
            self._inputs[index] = Transfer(index, place, own.type, own is not variable)
            self._steady.update([own] if access.step == 0 else [])

    def _read_by(self, roots: Iterable[Expr]) -> list[Transfer]:
        read = (self._inputs[index] for index in used(roots, "item"))
        return [x for x in read if x.place.region == "items"]

    def _carried(
        self, program: Program, state: Exprs, live: list[int], region: Region
    ) -> list[Store]:
        """Declare the live parts of a state, and return the stores that advance it."""
        after, stores = _after(program, state), []
        for i in live:
            place = self._declared(state[i], region)
            first = filled((program.opening or program.empty)[i], state[i].shape)
            self._opening.append(Store(self._lanes.in_each_row(first), place))
            stores.append(Store(self._lanes.in_each_row(after[i]), place))
        return stores

    def _primal(self) -> list[Store]:
        if (primal := self._program.primal) is None:
            return []
        left = variables("left", primal.state)
        live = primal.live(tuple(left[i] for i in used(self._program.roots, "earlier")))
        return self._carried(primal, variables("earlier", primal.state), live, self.record)

    def _step(self) -> list[Store]:
        program, first = self._program, len(self._program.inputs)
        if program.primal is not None:  # its `lift` is only a step from its opening
            program = Program(
                (), (), program.step, None, program.project, program.opening, True, exclusive=True
            )
        left = variables("left", program.state)
        stores = self._carried(
            program, left, program.live(program.project + program.closing), self.memory.frame
        )
        shown = left if program.exclusive else _after(program, left)
        for field, output in enumerate(substitute(program.project, {"left": shown}), first):
            access = self._spec.access[field]
            if access.step == 0 or access.pooled:
                stores += self._summed(field, output)
            else:
                stores.append(
                    self._written(field, self._lanes.in_each_row(output), self._sections, True)
                )
        for field, final in enumerate(program.closing, first + len(program.project)):
            self._ends.stores.append(
                self._written(field, self._lanes.in_each_row(final), self._ends, True)
            )
        return stores

    def _written(self, field: int, value: Expr, draft: _Draft, is_wide: bool) -> Store:
        place = (self.items if draft is self._sections else self.memory.frame).place(value.type)
        draft.written.append(Transfer(field, place, value.type, is_wide and self._spec.lanes > 1))
        return Store(value, place)

    def _summed(self, field: int, output: Expr) -> list[Store]:
        """The stores of a step for an output that several positions or rows add up to."""
        access, width, stores = self._spec.access[field], self._spec.lanes, list[Store]()
        term = output.args[0] if output.op == "cast" else output
        own = stores
        if access.step == 0 and (flag := self._occasional_flag(term)) is not None:
            own, term = self._occasions.setdefault(flag, []), filled(term.args[1], term.shape)
        term, is_wide = self._lanes.in_each_row(term), access.pitch != 0
        if not is_wide and width > 1:
            is_row = shaped.spread(shaped.counting(width) < _ROWS, term.shape)
            term = shaped.reduce("add", select(is_row, term, 0), [len(term.shape) - 1])
        draft, region = (
            (self._ends, self.memory.frame) if access.step == 0 else (self._sections, self.items)
        )
        part = self._fresh(term.type, region)
        own.append(Store(part + term if access.step == 0 else term, self._known[part]))
        total = self._totalled(part) if access.step == 0 else part.cast(F64)
        if access.pooled:
            pool = self._fresh(total.type, region)
            draft.stores.append(
                self._written(next(self._pooled), total := pool + total, draft, is_wide)
            )
            draft.read.append(draft.written[-1]._replace(place=self._known[pool]))
        draft.stores.append(self._written(field, total.cast(output.dtype), draft, is_wide))
        return stores

    def _totalled(self, part: Expr) -> Expr:
        """The float64 total of a sum that starts again with each section, and so stays accurate."""
        total = self._fresh(typed(F64, part.shape), self.memory.frame)
        self._opening += (Store(const(0, x.type), self._known[x]) for x in (part, total))
        self._emptying.append(Store(total + part.cast(F64), self._known[total]))
        self._emptying.append(Store(const(0, part.type), self._known[part]))
        return total

    def _occasional_flag(self, term: Expr) -> Expr | None:
        """The condition on the position without which the term is zero, as a seed's gradient is."""
        if term.op != "select" or term.args[2] is not const(0, term.dtype):
            return None
        read = [x for x in walk(term.args[:1]) if x.op == "var"]
        is_position = (
            x.detail[0] == "item" and not self._spec.access[x.detail[1]].in_memory for x in read
        )
        return term.args[0] if all(is_position) and not term.args[0].shape else None

    def _occasion(self, flag: Expr, stores: list[Store]) -> tuple[Routine, Occasion]:
        place = self.memory.frame.place(BOOL)
        return self._routine([Store(flag, place)]), Occasion(place, self._routine(stores))

    def _hoisted(self, roots: list[Expr]) -> list[Store]:
        """The largest values that are the same all along the rows, which are then computed once."""
        steady = set(self._steady)
        for node in walk(roots):
            if node.op != "var" and all(x in steady for x in node.args):
                steady.add(node)
        worth = {x for x in steady if x.args and x.op != "view" and x.size <= nests.MOST_KEPT}
        return [Store(x, self.memory.frame.place(x.type)) for x in walk(roots, worth) if x in worth]

    def _kept(self, backward: list[Expr], primal: list[Store]) -> list[Store]:
        """What the backward step would otherwise take long to find again."""
        found = (x for x in walk((x.value for x in primal), self._known) if x not in self._known)
        costly = {
            x for x in found if x.op in nests.COSTLY | nests.WHOLE and x.size <= nests.MOST_KEPT
        }
        needed = walk(backward, costly | self._known.keys())
        return [Store(x, self.record.place(x.type)) for x in needed if x in costly]


blueprint = functools.lru_cache(CACHE_SIZE)(Blueprint)
