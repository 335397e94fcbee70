"""The variables of a looped kernel, and the region of scratch memory that each one lies in.

frame    what is the same all along the rows, every temporary, and the fields that are direct
state    the program's own state
tallies  sums that start again with each section
items    for each position of a section, its inputs and its outputs
record   in a backward pass, the primal state before a position, and what is kept of its step
next     the record of the primal's following position
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from upsweep._codegen.llvm.kernel import Spec
from upsweep._codegen.llvm.loops import nests
from upsweep._codegen.llvm.loops.lanes import Lanes
from upsweep._codegen.llvm.loops.memory import Memory, Place, Region
from upsweep._codegen.llvm.loops.nests import Routine, Store
from upsweep._codegen.llvm.machine import Machine
from upsweep._core import shaped
from upsweep._core.expr import BOOL, I32, DType, Expr, select, used, var
from upsweep._core.program import Program

IS_FIRST, ROWS = var("param", 0, BOOL), var("param", 1, I32)


class Transfer(NamedTuple):
    """Between a field and scratch memory, where one that `is_wide` has an axis for the rows."""

    field: int
    place: Place
    type: DType
    is_wide: bool


def is_narrow(program: Program, rows: int, machine: Machine) -> bool:
    """Whether a strip is of scalars, and of so few that each step waits for the one before."""
    return rows < machine.vector_bytes // 2 and not program.is_looped


class Storage:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.memory = spec, Memory()
        self.lanes, self.frame = Lanes(spec.lanes, self._differs_by_row), self.memory.frame
        self.state, self.tallies = Region("state"), Region("tallies")
        self.items, self.record = Region("items"), Region("record")
        self.known: dict[Expr, Place] = {}
        self.inputs: dict[int, Transfer] = {}
        self.steady = {ROWS}
        for variable in (IS_FIRST, ROWS):
            self.declared(variable, self.frame)
        for index in used(spec.program.roots, "item"):
            self._declare_input(index)

    def _differs_by_row(self, x: Expr) -> bool:
        role, index, *_ = x.detail
        return bool(self.spec.access[index].pitch != 0 if role == "item" else role != "param")

    def is_direct(self, field: int) -> bool:
        """Whether each step moves the field's item itself, as one vector."""
        return bool(self.spec.access[field].pitch) and not self.spec.streaming

    def _declare_input(self, index: int) -> None:
        access, variable = (
            self.spec.access[index],
            var("item", index, self.spec.program.inputs[index]),
        )
        is_staged = access.step != 0 and access.in_memory and not self.is_direct(index)
        place, (own,) = (
            self.declared(variable, self.items if is_staged else self.frame),
            self.lanes((variable,)),
        )
        self.inputs[index] = Transfer(index, place, own.type, own is not variable)
        if access.step == 0:
            self.steady.add(own)

    def declared(self, variable: Expr, region: Region) -> Place:
        """The place of one of a row's variables."""
        (own,) = self.lanes((variable,))
        return self.known.setdefault(own, region.place(own.type))

    def fresh(self, type: DType, region: Region) -> Expr:
        """A new variable, whose type has any axis for the rows already."""
        made = var("right", len(self.known), type)
        self.known[made] = region.place(type)
        return made

    def store(self, variable: Expr, value: Expr) -> Store:
        return Store(value, self.known[variable])

    def routine(self, stores: Sequence[Store]) -> Routine:
        return nests.routine(stores, self.known, self.memory)

    def staged(self, roots: Iterable[Expr]) -> list[Transfer]:
        """The inputs that `roots` read afresh at each position."""
        read = (self.inputs[index] for index in used(roots, "item"))
        return [x for x in read if x.place.region == self.items.name]

    def in_rows(self, x: Expr) -> Expr:
        """Zero in the lanes that a last strip has to spare."""
        if self.spec.lanes == 1:
            return x
        return select(shaped.spread(shaped.counting(self.spec.lanes) < ROWS, x.shape), x, 0)
