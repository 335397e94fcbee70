"""All that a looped kernel does to a strip of rows, as routines and transfers, with no code yet."""

import functools
import operator
from dataclasses import replace
from typing import NamedTuple

from upsweep._codegen.llvm.kernel import Spec
from upsweep._codegen.llvm.loops import nests
from upsweep._codegen.llvm.loops.memory import Place, Region
from upsweep._codegen.llvm.loops.nests import Routine, Store
from upsweep._codegen.llvm.loops.outputs import Outputs
from upsweep._codegen.llvm.loops.storage import IS_FIRST, Storage
from upsweep._core import shaped
from upsweep._core.expr import (
    BOOL,
    Expr,
    Exprs,
    filled,
    substitute,
    used,
    variables,
    walk,
)
from upsweep._core.program import CACHE_SIZE, Program


class Condition(NamedTuple):
    """A routine that sets a flag."""

    routine: Routine
    flag: Place


def _values(stores: list[Store]) -> list[Expr]:
    return [store.value for store in stores]


class Blueprint:
    """A kernel's routines, in the order that they run.

    Attributes:
        start: Once for a strip: what is the same at every position, and the openings.
        skip: A step of the primal scan, in place, on the way to a checkpoint.
        replay: The same from one record to the next, which also keeps what is costly.
        occasions: What to do before a step, if a condition holds.
        step: The program's own.
        has_nan: Whether a section's products must be taken again, so that zero times inf is zero.
        totalling: After a section, for the outputs that are summed along the axis.
        sections: The outputs of a section.
        ends: Those of a strip.
    """

    def __init__(self, spec: Spec) -> None:
        self.storage = storage = Storage(spec)
        outputs, self._opening = Outputs(storage), list[Store]()
        carried, primal = self._own(spec.program, outputs), self._primal(spec.program)
        step, occasions = carried + outputs.step, outputs.occasions
        own = [*_values(step), *occasions, *(x.value for each in occasions.values() for x in each)]

        hoisted = self._hoisted([*own, *_values(primal)])
        self.start = storage.routine([*hoisted, *self._opening, *outputs.opening])
        storage.known.update(hoisted)
        self.skip, self.primal_bytes = storage.routine(primal), storage.record.size
        kept = self._kept(own, primal)
        following = (Store(x.value, x.place._replace(region="next")) for x in primal)
        self.replay = storage.routine([*following, *kept])
        storage.known.update(kept)
        self.occasions = [
            (self._condition(flag), storage.routine(x)) for flag, x in occasions.items()
        ]
        self.step = storage.routine(step)
        self.has_nan = (
            self._nan_check(outputs) if spec.program.primal and outputs.is_scaled else None
        )
        self.totalling = storage.routine(outputs.totalling)
        self.sections, self.ends = outputs.sections.finished(), outputs.ends.finished()

        steady = [x for x in storage.inputs.values() if spec.access[x.field].step == 0]
        self.read_at_start = steady + storage.staged(_values(self._opening))
        self.read_directly = [x for x in storage.inputs.values() if storage.is_direct(x.field)]
        self.written_directly = outputs.direct.written
        self.read_by_skip = storage.staged(_values(primal))
        self.read_by_step = storage.staged([*own, *_values(primal)])
        self.positions = [x for x in storage.inputs.values() if not spec.access[x.field].in_memory]

    def _carried(
        self, program: Program, state: Exprs, live: list[int], region: Region
    ) -> list[Store]:
        """Declare the live parts of a state, and return the stores that advance it."""
        after, stores = program.after(state, IS_FIRST), []
        in_each_row = self.storage.lanes.in_each_row
        for i in live:
            place, shape = self.storage.declared(state[i], region), state[i].shape
            first = filled((program.opening or program.empty)[i], shape)
            self._opening.append(Store(in_each_row(first), place))
            stores.append(Store(in_each_row(after[i]), place))
        return stores

    def _primal(self, program: Program) -> list[Store]:
        if (primal := program.primal) is None:
            return []
        left, earlier = (variables(role, primal.state) for role in ("left", "earlier"))
        live = primal.live(tuple(left[i] for i in used(program.roots, "earlier")))
        return self._carried(primal, earlier, live, self.storage.record)

    def _own(self, program: Program, outputs: Outputs) -> list[Store]:
        if program.primal is not None:  # its `lift` is only a step from its opening
            program = replace(program, seeded=True)
        left, first = variables("left", program.state), len(program.inputs)
        live = program.live(program.project + program.closing)
        stores = self._carried(program, left, live, self.storage.state)
        shown = left if program.exclusive else program.after(left, IS_FIRST)
        add = outputs.add_gradient if program.primal else outputs.add_output
        for field, output in enumerate(substitute(program.project, {"left": shown}), first):
            add(field, output)
        for field, final in enumerate(program.closing, first + len(program.project)):
            outputs.add_final(field, final)
        return stores

    def _condition(self, flag: Expr) -> Condition:
        place = self.storage.frame.place(BOOL)
        return Condition(self.storage.routine([Store(flag, place)]), place)

    def _nan_check(self, outputs: Outputs) -> Condition:
        storage = self.storage
        state = [
            (x, True) for x, place in storage.known.items() if place.region == storage.state.name
        ]
        watched = (storage.in_rows(x) if by_row else x for x, by_row in state + outputs.tallies)
        sums = [shaped.reduce("add", x) for x in watched]
        return self._condition(functools.reduce(operator.or_, (x.ne(x) for x in sums)))

    def _hoisted(self, roots: list[Expr]) -> list[Store]:
        """The largest values that are the same all along the rows, which are then computed once."""
        steady = set(self.storage.steady)
        for node in walk(roots):
            if node.op != "var" and all(x in steady for x in node.args):
                steady.add(node)
        worth = {x for x in steady if x.args and x.op != "view" and x.size <= nests.MOST_KEPT}
        return [
            Store(x, self.storage.frame.place(x.type)) for x in walk(roots, worth) if x in worth
        ]

    def _kept(self, roots: list[Expr], primal: list[Store]) -> list[Store]:
        """What the backward step would otherwise take long to find again."""
        known, slow = self.storage.known, nests.COSTLY | nests.WHOLE
        found = (x for x in walk(_values(primal), known) if x not in known)
        costly = {x for x in found if x.op in slow and x.size <= nests.MOST_KEPT}
        needed = walk(roots, costly | known.keys())
        return [Store(x, self.storage.record.place(x.type)) for x in needed if x in costly]


blueprint_of = functools.lru_cache(CACHE_SIZE)(Blueprint)
