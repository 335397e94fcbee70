"""Windows whose bounds are looked up. Neither bound ever moves back, and a window may be empty.

A block starts with a pass backward over its first window, whose end is the pivot. It goes on for
as long as its windows hold the last few items before that, and their prefixes grow on the way.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from upsweep._codegen.llvm import inorder
from upsweep._codegen.llvm.builder import Cell, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Registers, Table, entry_bytes, zeros
from upsweep._codegen.llvm.table import looked_up, strip_at
from upsweep._codegen.llvm.windows import steps
from upsweep._codegen.llvm.windows.steps import state_parts

# Where a program `settles`, the items that all of a block's windows hold tell whether any is
# amended. They are an eighth of its first window, and at most this many.
_MOST_SHARED = 4


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    return {"suffixes": sizes.window * entry_bytes(state_parts(spec.program), spec.lanes)}


def _write(kernel: Kernel, output: Cursor, suffix: Values, prefix: Values | None = None) -> None:
    program = kernel.program
    (own,) = steps.own_items(program, output)
    whole = suffix if prefix is None else steps.joined(program, output, suffix, prefix, own)
    output.write([output.compute(program.project, {"left": whole, "item": own})])


class _Block:
    """The outputs from `upcoming` on whose windows start at `latest` at the latest."""

    def __init__(
        self, kernel: Kernel, rows: Cursor, upcoming: Cell, stop: Val, low: Val, latest: Val
    ) -> None:
        self.kernel, self.fn, self.program = kernel, kernel.fn, kernel.program
        self.rows, self.upcoming, self.stop = rows, upcoming, stop
        self.low, self.latest = low, latest
        self.parts = state_parts(kernel.program)
        self.suffixes = Table(kernel.scratch["suffixes"], self.parts, rows.lanes)

    def backward(self, shared: Values) -> None:
        suffix = Registers(self.fn, {i: shared[i] for i in self.parts})
        self.suffixes(self.latest - self.low).set(suffix.get())
        for position in _prepending(self.kernel, self.rows, suffix, self.low, self.latest):
            self.suffixes(position - self.low).set(suffix.get())

    @contextmanager
    def _outputs(self, until_past: Val | None = None) -> Iterator[tuple[Cursor, Values, Val]]:
        """Loop over the outputs that are left. Yields each, its suffix, and its window's end."""
        with self.fn.repeat() as leave_if:
            leave_if((index := self.upcoming.get()) >= self.stop)
            output = self.rows.at(index)
            low, high = (looked_up(self.kernel, output, end) for end in range(2))
            leave_if(low > self.latest)
            if until_past is not None:
                leave_if(high > until_past)
            yield output, self.suffixes(low - self.low).get(), high
            self.upcoming.set(index + 1)

    def forward(self, pivot: Val) -> None:
        fn, program, rows = self.fn, self.program, self.rows
        with self._outputs(until_past=pivot) as (output, suffix, _):
            _write(self.kernel, output, suffix)
        first = rows.at(pivot.at_most(self.kernel.sizes.length - 1))
        prefix, taken = Registers(fn, steps.alone(program, first)), Cell(fn, pivot + 1)
        with self._outputs() as (output, suffix, high):
            with fn.loop(taken.get(), high) as position:
                (item,) = steps.items(program, rows.at(position))
                prefix.set(inorder.stepped(program, rows, prefix.get(), item, None))
            taken.set(high)
            _write(self.kernel, output, suffix, prefix.get())


def _prepending(
    kernel: Kernel, rows: Cursor, suffix: Registers, low: Val, high: Val
) -> Iterator[Val]:
    """Loop back over the items from `low` to `high`. Yields each position once it is joined."""
    with kernel.fn.loop(0, high - low) as done:
        (item,) = steps.items(kernel.program, rows.at(position := high - 1 - done))
        suffix.set(steps.prepended(kernel.program, rows, item, suffix.get()))
        yield position


def _roll_block(
    kernel: Kernel, rows: Cursor, upcoming: Cell, stop: Val, low: Val, pivot: Val
) -> None:
    program, latest = kernel.program, pivot - 1
    shared, versions = Registers(kernel.fn, steps.alone(program, rows.at(latest))), iter([kernel])
    if program.settles:
        latest = pivot - ((pivot - low) // 8).at_least(1).at_most(_MOST_SHARED)
        list(_prepending(kernel, rows, shared, latest, pivot - 1))
        versions = steps.sparing(kernel, steps.amends(program, rows, shared.get()))
    for version in versions:
        block = _Block(version, rows, upcoming, stop, low, latest)
        block.backward(shared.get())
        block.forward(pivot)


def build(kernel: Kernel) -> None:
    fn, sizes = kernel.fn, kernel.sizes
    with kernel.units() as (_, piece, origin):
        stretches = (sizes.length - 1) // sizes.span + 1
        rows, first = strip_at(kernel, origin, piece // stretches), piece % stretches * sizes.span
        upcoming, stop = Cell(fn, first), (first + sizes.span).at_most(sizes.length)
        with fn.repeat() as leave_if:
            leave_if((index := upcoming.get()) >= stop)
            low, high = (looked_up(kernel, rows.at(index), end) for end in range(2))
            with fn.when(low < high):
                _roll_block(kernel, rows, upcoming, stop, low, high)
            with fn.when(low >= high):
                _write(kernel, rows.at(index), zeros(fn, state_parts(kernel.program), rows.lanes))
                upcoming.set(index + 1)
