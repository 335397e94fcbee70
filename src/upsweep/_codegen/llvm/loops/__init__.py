"""Programs that have arrays, and fused backward passes. Each row is scanned in order.

A unit of work is a strip of rows, which may be one. It goes section by section: the section's items
are copied to scratch memory, where the loops find them dense whatever their strides were. Only
a direct field is read or written where it lies.
"""

from collections.abc import Sequence

from upsweep._codegen.llvm.builder import INT, Cell, Function, Index, Type, Val
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec, padded
from upsweep._codegen.llvm.loops import vectors
from upsweep._codegen.llvm.loops.blueprint import Condition, blueprint_of
from upsweep._codegen.llvm.loops.memory import SLACK, Region
from upsweep._codegen.llvm.loops.nests import Routine
from upsweep._codegen.llvm.loops.outputs import Delivery
from upsweep._codegen.llvm.loops.storage import IS_FIRST, ROWS, Transfer, is_narrow
from upsweep._codegen.llvm.loops.transfers import Transfers
from upsweep._codegen.llvm.loops.transfers import shared_bytes as shared_bytes

_FLAG = Type("i8")
_REGISTER_BYTES = 2048  # LLVM spills what does not fit, and WebAssembly has little stack


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    blueprint = blueprint_of(spec)
    storage = blueprint.storage
    regions = {
        **{region.name: region.size for region in (storage.frame, storage.state, storage.tallies)},
        "earlier state": storage.state.size if blueprint.has_nan else 0,
        "items": sizes.block * storage.items.size,
        "records": (sizes.block + 1) * storage.record.size,
        "checkpoints": sizes.tiles * blueprint.primal_bytes,
    }
    return {name: size + SLACK for name, size in regions.items()}


def constants(spec: Spec) -> bytes:
    return bytes(blueprint_of(spec).storage.memory.constants) + bytes(SLACK)


def _fits_registers(spec: Spec) -> bool:
    """Whether states stay in registers. A step of a few scalars would wait for one in memory."""
    storage = blueprint_of(spec).storage
    size = sum(x.size for x in (storage.frame, storage.state, storage.tallies, storage.record))
    return is_narrow(spec.program, spec.lanes, spec.machine) and size <= _REGISTER_BYTES


def _registers(fn: Function, region: Region) -> Val:
    """The region on the stack, from which LLVM takes whatever is only loaded and stored."""
    (address := fn.allocate(f"[{region.size + SLACK} x i8]")).clear(fn.word(region.size))
    return address


class _Strip:
    """The code for one unit."""

    def __init__(self, kernel: Kernel, unit: Val, piece: Val, outer: Val) -> None:
        self._spec, self._fn, self._sizes = kernel.spec, kernel.fn, kernel.sizes
        self._blueprint = blueprint_of(kernel.spec)
        self._storage = self._blueprint.storage
        self._transfers = Transfers(kernel, self._storage, unit, piece, outer)
        self._bases = {**kernel.scratch, "constants": kernel.constants(constants(kernel.spec))}
        self._in_registers = _fits_registers(kernel.spec)

    def _run(self, routine: Routine, hasty: bool = False, **bases: Val) -> None:
        vectors.emit(self._fn, routine, self._bases | bases, self._spec.machine.vector_bytes, hasty)

    def _holds(self, condition: Condition, **bases: Val) -> Val:
        self._run(condition.routine, False, **bases)
        return condition.flag.address(self._bases).load(_FLAG).ne(0)

    def _section(self, index: Val, read: Sequence[Transfer]) -> tuple[Val, Val]:
        """Read a section's items, and return its first position and their count."""
        start = index * self._sizes.block
        count = (self._sizes.length - start).at_most(self._sizes.block)
        self._transfers.read(read, start, count)
        return start, count

    def _items(self, offset: Val) -> Val:
        return self._bases["items"] + offset * self._storage.items.size

    def _at(self, start: Val, offset: Val, first: Index) -> Val:
        """The items of one position. Whatever else depends on the position is set."""
        position, is_first = start + offset, self._storage.known[IS_FIRST]
        is_first.address(self._bases).store(position.eq(first).convert("zext", _FLAG))
        for index, place, _, _ in self._blueprint.positions:
            place.address(self._bases).store(self._transfers.fields[index].at(position).address)
        self._transfers.read_directly(self._blueprint.read_directly, position)
        return self._items(offset)

    def _checkpoint(self, section: Val) -> Val:
        return self._bases["checkpoints"] + section * self._blueprint.primal_bytes

    def _record(self, offset: Val) -> Val:
        return self._bases["records"] + (offset + 1) * self._storage.record.size

    def _find_checkpoints(self) -> None:
        """Keep the primal's state at each section, from the last position to the first."""
        fn, blueprint, sizes = self._fn, self._blueprint, self._sizes
        size = fn.word(blueprint.primal_bytes)
        with fn.loop(1, sizes.tiles) as done:
            start, count = self._section(section := sizes.tiles - done, blueprint.read_by_skip)
            kept = self._checkpoint(section - 1)
            state = _registers(fn, self._storage.record) if self._in_registers else kept
            state.copy_from(self._checkpoint(section), size)
            with fn.loop(0, count) as taken:
                items = self._at(start, offset := count - 1 - taken, sizes.length - 1)
                self._transfers.prefetch(blueprint.read_by_skip, start + offset - sizes.block)
                self._run(blueprint.skip, items=items, record=state)
            if self._in_registers:
                kept.copy_from(state, size)

    def _replay(self, section: Val, start: Val, count: Val) -> None:
        fn, blueprint, region = self._fn, self._blueprint, self._storage.record
        size = fn.word(blueprint.primal_bytes)
        held = [_registers(fn, region) for _ in range(2)] if self._in_registers else []
        (held[0] if held else self._record(count - 1)).copy_from(self._checkpoint(section), size)
        with fn.loop(0, count) as taken:
            items = self._at(start, offset := count - 1 - taken, self._sizes.length - 1)
            self._transfers.prefetch(blueprint.sections.written, start + offset)
            record, following = held or (self._record(offset), self._record(offset - 1))
            self._run(blueprint.replay, items=items, record=record, next=following)
            if held:
                self._record(offset).copy_from(record, fn.word(region.size))
                record.copy_from(following, size)

    def _steps(self, start: Val, count: Val, is_hasty: Val | None) -> None:
        fn, blueprint = self._fn, self._blueprint
        is_last = start + count >= self._sizes.length  # then the next strip is likely to follow
        following, rows = is_last.choose(0, start + count), is_last.choose(self._spec.lanes, 0)
        if size := self._storage.tallies.size:
            self._bases["tallies"].clear(fn.word(size))
        with fn.loop(0, count) as offset:
            here = {"items": self._at(start, offset, 0), "record": self._record(offset)}
            self._transfers.prefetch(blueprint.read_by_step, following + offset, rows)
            if not blueprint.primal_bytes:
                self._transfers.prefetch(blueprint.sections.written, start + offset)
            for condition, routine in blueprint.occasions:
                with fn.when(self._holds(condition, **here)):
                    self._run(routine, False, **here)
            for hasty in (0,) if is_hasty is None else fn.cases(is_hasty, 2):
                self._run(blueprint.step, bool(hasty), **here)
            self._transfers.write_directly(blueprint.written_directly, start + offset)

    def _steps_until_right(self, start: Val, count: Val, has_nan: Condition) -> None:
        """Take steps with plain products, which are twice as fast, and again with care on NaN."""
        fn, size = self._fn, self._fn.word(self._storage.state.size)
        state, earlier, is_hasty = self._bases["state"], self._bases["earlier state"], Cell(fn, 1)
        earlier.copy_from(state, size)
        with fn.repeat() as leave_if:
            self._steps(start, count, is_hasty.get())
            leave_if(is_hasty.get().eq(0))
            leave_if(self._holds(has_nan).eq(0))
            state.copy_from(earlier, size)
            is_hasty.set(0)

    def _deliver(self, delivery: Delivery, turn: Val, start: Index, count: Index) -> None:
        pools, transfers = {x.field for x in delivery.read}, self._transfers
        shared = [
            x for x in delivery.written if x.field in pools or self._spec.access[x.field].pooled
        ]
        with transfers.in_turn(turn, bool(pools)):
            transfers.read(delivery.read, start, count)
            if delivery.routine:
                with self._fn.loop(0, count) as offset:
                    self._run(delivery.routine, items=self._items(offset))
            transfers.write(shared, start, count)
        transfers.write([x for x in delivery.written if x not in shared], start, count)

    def emit(self) -> None:
        blueprint, sizes, transfers = self._blueprint, self._sizes, self._transfers
        transfers.clear_pools()
        self._storage.known[ROWS].address(self._bases).store(transfers.rows.convert("trunc", INT))
        transfers.read(blueprint.read_at_start, 0, 1)
        transfers.read_directly(blueprint.read_directly, 0)
        self._run(blueprint.start, record=self._checkpoint(sizes.tiles - 1))
        if blueprint.primal_bytes:
            self._find_checkpoints()
        with self._fn.loop(0, sizes.tiles) as section:
            start, count = self._section(section, blueprint.read_by_step)
            if blueprint.primal_bytes:
                self._replay(section, start, count)
            if blueprint.has_nan:
                self._steps_until_right(start, count, blueprint.has_nan)
            else:
                self._steps(start, count, None)
            self._run(blueprint.totalling)
            self._deliver(blueprint.sections, section, start, count)
        self._deliver(blueprint.ends, sizes.tiles, 0, 1)


def build(kernel: Kernel) -> None:
    # Padding is computed on too, and whatever it held before might be subnormal, which is slow.
    kernel.scratch["frame"].clear(sum(map(padded, scratch(kernel.spec, kernel.sizes).values())))
    if _fits_registers(kernel.spec):
        storage = blueprint_of(kernel.spec).storage
        for region in (storage.frame, storage.state, storage.tallies):
            kernel.scratch[region.name] = _registers(kernel.fn, region)
    with kernel.claimed() as (unit, piece, outer):
        _Strip(kernel, unit, piece, outer).emit()
