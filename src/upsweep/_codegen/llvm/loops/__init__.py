"""Programs that have arrays, and fused backward passes. Each row is scanned in order.

A unit of work is a strip of rows, which may be one. It goes section by section: the section's items
are copied to scratch memory, where the loops find them dense whatever their strides were.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import INT, Index, Type, Val
from upsweep._codegen.llvm.kernel import TURN, Kernel, Regions, Sizes, Spec, padded
from upsweep._codegen.llvm.loops import vectors
from upsweep._codegen.llvm.loops.blueprint import Delivery, Transfer, blueprint
from upsweep._codegen.llvm.loops.memory import SLACK, strides_of
from upsweep._codegen.llvm.loops.moves import Axis, move
from upsweep._codegen.llvm.loops.nests import Routine

_TURNS = 2 * atomics.LINE  # in `shared`: for each section, how many units have added to its sums


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    plan = blueprint(spec)
    return {
        "frame": plan.memory.frame.size + SLACK,
        "items": sizes.block * plan.items.size + SLACK,
        "records": (sizes.block + 1) * plan.record.size + SLACK,
        "checkpoints": sizes.tiles * plan.state_bytes + SLACK,
    }


def shared_bytes(sizes: Sizes) -> Any:
    """Those of the turns, and of the sums that several units add to."""
    return padded(8 * (sizes.tiles + 1)) + padded(sizes.pooled)


def constants(spec: Spec) -> bytes:
    return bytes(blueprint(spec).memory.constants) + bytes(SLACK)


class _Strip:
    """The code for one unit."""

    def __init__(self, kernel: Kernel, unit: Val, piece: Val, outer: Val) -> None:
        self._kernel, self._fn, self._sizes, self._unit = kernel, kernel.fn, kernel.sizes, unit
        self._plan, first = blueprint(kernel.spec), piece * kernel.spec.lanes
        self._rows = (kernel.sizes.width - first).at_most(kernel.spec.lanes)
        self._fields = [field.at(0, first) for field in kernel.strands(outer)]
        self._bases = {**kernel.scratch, "constants": kernel.constants(constants(kernel.spec))}
        self._has_pool = any(access.pooled for access in kernel.spec.access)

    def _run(self, routine: Routine, **bases: Val) -> None:
        vectors.emit(self._fn, routine, self._bases | bases, self._kernel.spec.machine.vector_bytes)

    def _transfer(
        self, transfers: Sequence[Transfer], start: Index, count: Index, out: bool = False
    ) -> None:
        for index, place, type, is_wide in transfers:
            field = self._fields[index].at(start)
            address = field.address
            if not self._kernel.spec.access[index].in_memory:
                address = (
                    self._kernel.shared + _TURNS + padded(8 * (self._sizes.tiles + 1)) + address
                )
            counts: list[Index] = [
                *type.shape[: len(type.shape) - is_wide],
                *[self._rows] * is_wide,
            ]
            outside = [*self._kernel.within(index), *[field.pitch] * is_wide]
            axes = [
                Axis(*axis)
                for axis in zip(counts, strides_of(type), outside, strict=True)
                if axis[0] != 1
            ]
            if place.region == "items":
                axes.insert(0, Axis(count, self._plan.items.size, field.step))
            own, size = place.address(self._bases), type.base.itemsize
            if out:
                move(address, own, [Axis(n, far, near) for n, near, far in axes], size)
            else:
                move(own, address, axes, size)

    @contextmanager
    def _section(self, index: Val, read: Sequence[Transfer]) -> Iterator[tuple[Val, Val]]:
        start = index * self._sizes.block
        count = (self._sizes.length - start).at_most(self._sizes.block)
        self._transfer(read, start, count)
        yield start, count

    def _at(self, start: Val, offset: Val, first: Index) -> Val:
        """The items of one position. Whatever depends on its number is set."""
        plan, position = self._plan, start + offset
        plan.is_first.address(self._bases).store(position.eq(first).convert("zext", Type("i8")))
        for index, place, _, _ in plan.positions:
            place.address(self._bases).store(self._fields[index].at(position).address)
        return self._bases["items"] + offset * plan.items.size

    @contextmanager
    def _in_turn(self, turn: Val, is_needed: bool) -> Iterator[None]:
        """Units add to the sums in the order of their numbers, whichever threads have them."""
        machine, shared = self._kernel.spec.machine, self._kernel.shared
        waits, counter = is_needed and not machine.alone, shared + _TURNS + turn * 8
        if waits:
            atomics.wait_until(shared + TURN, lambda cleared: cleared.ne(0), machine.triple)
            atomics.wait_until(counter, lambda done: done.eq(self._unit), machine.triple)
        yield
        if waits:
            atomics.store(counter, self._unit + 1)

    def _deliver(self, delivery: Delivery, turn: Val, start: Index, count: Index) -> None:
        pools = {x.field for x in delivery.read}
        shared = [
            x
            for x in delivery.written
            if x.field in pools or self._kernel.spec.access[x.field].pooled
        ]
        with self._in_turn(turn, bool(pools)):
            self._transfer(delivery.read, start, count)
            if delivery.routine:
                with self._fn.loop(0, count) as offset:
                    self._run(
                        delivery.routine,
                        items=self._bases["items"] + offset * self._plan.items.size,
                    )
            self._transfer(shared, start, count, out=True)
        self._transfer([x for x in delivery.written if x not in shared], start, count, out=True)

    def _checkpoint(self, section: Val) -> Val:
        return self._bases["checkpoints"] + section * self._plan.state_bytes

    def _record(self, offset: Val) -> Val:
        return self._bases["records"] + (offset + 1) * self._plan.record.size

    def _find_checkpoints(self) -> None:
        """The primal scan runs from the last position to the first."""
        fn, plan, sizes = self._fn, self._plan, self._sizes
        with (
            fn.loop(1, sizes.tiles) as done,
            self._section(section := sizes.tiles - done, plan.read_by_skip) as (start, count),
        ):
            state = self._checkpoint(section - 1)
            state.copy_from(self._checkpoint(section), fn.word(plan.state_bytes))
            with fn.loop(0, count) as taken:
                items = self._at(start, count - 1 - taken, sizes.length - 1)
                self._run(plan.skip, items=items, record=state)

    def _replay(self, section: Val, start: Val, count: Val) -> None:
        fn, plan = self._fn, self._plan
        self._record(count - 1).copy_from(self._checkpoint(section), fn.word(plan.state_bytes))
        with fn.loop(0, count) as taken:
            items = self._at(start, offset := count - 1 - taken, self._sizes.length - 1)
            self._run(
                plan.replay, items=items, record=self._record(offset), next=self._record(offset - 1)
            )

    def _begin(self) -> None:
        fn, plan, kernel = self._fn, self._plan, self._kernel
        if self._has_pool:
            with fn.when(self._unit.eq(0)):
                (kernel.shared + _TURNS).clear(shared_bytes(self._sizes))
                if not kernel.spec.machine.alone:
                    atomics.store(kernel.shared + TURN, 1)
        plan.rows.address(self._bases).store(self._rows.convert("trunc", INT))
        self._transfer(plan.read_at_start, 0, 1)
        self._run(plan.start, record=self._checkpoint(self._sizes.tiles - 1))

    def emit(self) -> None:
        fn, plan, sizes = self._fn, self._plan, self._sizes
        self._begin()
        if plan.state_bytes:
            self._find_checkpoints()
        with (
            fn.loop(0, sizes.tiles) as section,
            self._section(section, plan.read_by_step) as (start, count),
        ):
            if plan.state_bytes:
                self._replay(section, start, count)
            with fn.loop(0, count) as offset:
                here = {"items": self._at(start, offset, 0), "record": self._record(offset)}
                for test, (flag, routine) in plan.occasions:
                    self._run(test, **here)
                    with fn.when(flag.address(self._bases).load(Type("i8")).ne(0)):
                        self._run(routine, **here)
                self._run(plan.step, **here)
            self._run(plan.emptying)
            self._deliver(plan.sections, section, start, count)
        self._deliver(plan.ends, sizes.tiles, 0, 1)


def build(kernel: Kernel) -> None:
    # Padding is computed on too, and whatever it held before might be subnormal, which is slow.
    kernel.scratch["frame"].clear(sum(map(padded, scratch(kernel.spec, kernel.sizes).values())))
    with kernel.claimed() as (unit, piece, outer):
        _Strip(kernel, unit, piece, outer).emit()
