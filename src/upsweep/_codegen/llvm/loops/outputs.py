"""How a looped kernel's outputs leave it: as they are, or summed along the axis or over rows.

A sum is kept in its own dtype only within a section. Beyond that it is float64, and where several
units add to it, it is *pooled* in the memory that they share.
"""

from typing import NamedTuple

from upsweep._codegen.llvm.loops.memory import Region
from upsweep._codegen.llvm.loops.nests import Routine, Store
from upsweep._codegen.llvm.loops.storage import Storage, Transfer
from upsweep._core import shaped
from upsweep._core.expr import F64, Expr, const, filled, typed, walk


class Delivery(NamedTuple):
    """Outputs on their way out: any sums so far are read, added to, and written with them."""

    read: list[Transfer]
    routine: Routine
    written: list[Transfer]


class _Pending:
    """A delivery that is being put together."""

    def __init__(self, storage: Storage, region: Region) -> None:
        self._storage, self.region = storage, region
        self.read, self.stores, self.written = list[Transfer](), list[Store](), list[Transfer]()

    def writing(self, field: int, value: Expr, by_row: bool = True) -> Store:
        place, is_wide = self.region.place(value.type), by_row and self._storage.spec.lanes > 1
        self.written.append(Transfer(field, place, value.type, is_wide))
        return Store(value, place)

    def pooling(self, field: int, value: Expr, by_row: bool) -> Expr:
        """The pool's new total, with the value added."""
        pool = self._storage.fresh(value.type, self.region)
        self.stores.append(self.writing(field, pool + value, by_row))
        self.read.append(self.written[-1]._replace(place=self._storage.known[pool]))
        return pool + value

    def finished(self) -> Delivery:
        return Delivery(self.read, self._storage.routine(self.stores), self.written)


def _unrounded(output: Expr) -> Expr:
    """A gradient before it is cast to the dtype that stores it."""
    while output.op == "cast" or (output.op.startswith("to_") and output.dtype.kind != "f"):
        (output,) = output.args
    return output


class Outputs:
    """Collects what the step, and the routines around it, must do for each output."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._spec, program = storage, storage.spec, storage.spec.program
        self._pools = iter(
            range(len(program.inputs) + len(program.project), len(self._spec.access))
        )
        self.sections, self.ends = (
            _Pending(storage, storage.items),
            _Pending(storage, storage.frame),
        )
        self.direct = _Pending(storage, storage.frame)
        self.is_scaled = any(x.op == "scale" for x in walk(program.step + program.project))
        self.opening, self.step, self.totalling = list[Store](), list[Store](), list[Store]()
        self.occasions: dict[Expr, list[Store]] = {}  # by the flag that they wait for
        self.tallies: list[tuple[Expr, bool]] = []  # with whether each has an axis for the rows

    def add_output(self, field: int, output: Expr) -> None:
        pending = self.direct if self._storage.is_direct(field) else self.sections
        self.step.append(pending.writing(field, self._storage.lanes.in_each_row(output)))

    def add_final(self, field: int, final: Expr) -> None:
        self.ends.stores.append(self.ends.writing(field, self._storage.lanes.in_each_row(final)))

    def add_gradient(self, field: int, gradient: Expr) -> None:
        """Adding zero gives every zero one sign, whichever way a section's products were taken."""
        storage, access, term = self._storage, self._spec.access[field], _unrounded(gradient)
        if access.step != 0 and not access.pooled:
            self.add_output(field, _with(gradient, term, term + 0))
            self._watch(storage.lanes.in_each_row(term), True)
            return
        stores, by_row = self.step, access.pitch != 0
        if access.step == 0 and self._is_occasional(term):
            stores, term = (
                self.occasions.setdefault(term.args[0], []),
                filled(term.args[1], term.shape),
            )
        term = storage.lanes.in_each_row(term)
        if not by_row and self._spec.lanes > 1:
            term = shaped.reduce("add", storage.in_rows(term), [len(term.shape) - 1])
        pending = self.ends if access.step == 0 else self.sections
        total = (
            self._along_axis(term, by_row, stores) if access.step == 0 else self._here(term, by_row)
        )
        if access.pooled:
            total = pending.pooling(next(self._pools), total, by_row)
        pending.stores.append(pending.writing(field, total.cast(gradient.dtype), by_row))

    def _tallied(self, term: Expr, by_row: bool, stores: list[Store]) -> Expr:
        tally = self._storage.fresh(term.type, self._storage.tallies)
        stores.append(self._storage.store(tally, tally + term))
        self.tallies.append((tally, by_row))
        return tally

    def _watch(self, term: Expr, by_row: bool) -> None:
        """A NaN at any position stays in a tally, which is quicker to look over than a section."""
        if self.is_scaled:
            self._tallied(term, by_row, self.step)

    def _here(self, term: Expr, by_row: bool) -> Expr:
        kept = self._storage.fresh(term.type, self._storage.items)
        self.step.append(self._storage.store(kept, term))
        self._watch(term, by_row)
        return kept.cast(F64)

    def _along_axis(self, term: Expr, by_row: bool, stores: list[Store]) -> Expr:
        storage, tally = self._storage, self._tallied(term, by_row, stores)
        total = storage.fresh(typed(F64, term.shape), storage.frame)
        self.opening.append(storage.store(total, const(0, total.type)))
        self.totalling.append(storage.store(total, total + tally.cast(F64)))
        return total

    def _is_occasional(self, term: Expr) -> bool:
        """Whether it is zero but at certain positions, as a seed's gradient is."""
        if term.op != "select" or term.args[0].shape or term.args[2] is not const(0, term.dtype):
            return False
        read = (x.detail for x in walk(term.args[:1]) if x.op == "var")
        return all(role == "item" and not self._spec.access[i].in_memory for role, i, *_ in read)


def _with(root: Expr, old: Expr, new: Expr) -> Expr:
    """A chain of conversions, of another value."""
    return new if root is old else Expr(root.op, root.dtype, (_with(root.args[0], old, new),))
