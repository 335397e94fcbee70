"""What every kernel has: its arguments, its scratch memory, and a loop that claims units of work.

A kernel is `void scan(plan, operands, shared, scratch)`. Any number of threads may call it at
once, with the same zeroed `shared` and a `scratch` each. `plan` is 64-bit words: `Sizes`; then
(operand, offset, step, pitch) for each field; then, for each outer axis from the innermost, its
size and a stride for each field; and last, the strides within each field that is an array.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from upsweep._codegen.llvm import atomics
from upsweep._codegen.llvm.builder import POINTER, VOID, Cell, Function, Index, Module, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.lowering import sole_conversions
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.strands import Strand
from upsweep._core.expr import F64, DType, typed
from upsweep._core.program import Program

NAME = "scan"
TURN = atomics.LINE  # in `shared`, after the next unit to claim: the unit whose prefix is ready
CARRY = TURN + 8  # that prefix, in the same cache line
_WORDS_PER_FIELD = 4

Schedule = Literal[
    "walk",
    "rows",
    "columns",
    "runs",
    "interleaved",
    "network",
    "table",
    "blocks",
    "short",
    "sliding",
    "strips",
    "ranges",
    "loops",
]


class Access(NamedTuple):
    """What a kernel takes for granted about a field. A stride of None is read from the plan."""

    step: int | None = None
    pitch: int | None = None
    in_memory: bool = True
    bundle: int = 1  # how many fields, from this one on, lie side by side in each item
    pooled: bool = False  # it is an output that several rows add up to


class Spec(NamedTuple):
    """All that a kernel's code depends on."""

    program: Program
    schedule: Schedule
    access: tuple[Access, ...]
    streaming: bool  # outputs are dense and too large for the cache, so they bypass it
    machine: Machine
    lanes: int = 1  # the rows that a program with a `lookup`, or one in loops, takes at once


class Sizes(NamedTuple):
    """Integers where a launch is planned, and run-time values inside the kernel."""

    length: Any
    width: Any  # the size of the batch axis that `pitch` steps along
    span: Any  # a piece's rows or columns, or a run's positions
    pieces: Any  # units of work for each index of the outer axes
    tiles: Any = 1  # in a piece
    units: Any = 0
    grain: Any = 1  # units claimed at a time
    chained: Any = 0  # whether threads share a row, and so pass prefixes to each other
    threads: Any = 1
    rank: Any = 0  # of the outer axes
    window: Any = 0  # this and the next three are those of a `Window`; or the groups of a table
    lead: Any = 0
    outputs: Any = 0
    block: Any = 0
    inner_start: Any = 0  # the range of blocks whose windows are all whole
    inner_stop: Any = 0
    pooled: Any = 0  # the bytes of the sums that several units add to


Regions = dict[str, Any]  # bytes of scratch memory, by purpose


def padded(size: Any) -> Any:
    return (size + (atomics.LINE - 1)) // atomics.LINE * atomics.LINE


def declare(module: Module, name: str) -> Function:
    """A new function with a kernel's signature."""
    pointers = dict.fromkeys(("plan", "operands", "shared", "scratch"), POINTER)
    return module.function(name, VOID, **pointers)


class Kernel:
    """A kernel that is being written: its function, its sizes and its scratch memory."""

    def __init__(self, module: Module, name: str, spec: Spec) -> None:
        self.spec, self.program = spec, spec.program
        module.machine = spec.machine
        self.fn = declare(module, name)
        self._plan, self._operands, self.shared, self._scratch = self.fn.parameters
        self.sizes = Sizes(*self._plan.words(len(Sizes._fields)))
        self.scratch: dict[str, Val] = {}

    def running(self, program: Program) -> "Kernel":
        """The same kernel, for a stretch of code that runs a part of its program."""
        (other := copy.copy(self)).program = program
        return other

    def reserve(self, regions: Regions) -> None:
        for name, size in regions.items():
            self.scratch[name] = self._scratch
            self._scratch += padded(size)

    @contextmanager
    def _claims(self) -> Iterator[tuple[Index, Val]]:
        sizes = self.sizes
        if self.spec.machine.alone:
            yield 0, sizes.units
            return
        with self.fn.repeat() as leave_if:
            first = atomics.update("add", self.shared, sizes.grain)
            leave_if(first >= sizes.units)
            yield first, (first + sizes.grain).at_most(sizes.units)

    @contextmanager
    def claimed(self) -> Iterator[tuple[Val, Val, Val]]:
        """Claim units in order. Yields each one's number, its piece, and its index of the rest."""
        fn, sizes = self.fn, self.sizes
        with self._claims() as (first, stop), fn.loop(first, stop) as unit:
            yield unit, unit % sizes.pieces, unit // sizes.pieces
        if self.spec.streaming:
            fn.do("fence seq_cst")  # nothing weaker orders non-temporal stores
        fn.finish()

    @contextmanager
    def units(self) -> Iterator[tuple[Val, Val, Cursor]]:
        """Claim units in order. Yields each one's number, its piece, and a cursor at its rows."""
        a, b = len(self.program.inputs), len(self.program.inputs) + len(self.program.project)
        with self.claimed() as (unit, piece, outer):
            strands = self.strands(outer)
            yield unit, piece, Cursor(self.fn, 1, strands[:a], strands[a:b], strands[b:])

    def _offsets(self, outer: Val, fields: Val) -> list[Val]:
        count = len(self.spec.access)
        offsets = [
            Cell(self.fn, (fields + 8 * (_WORDS_PER_FIELD * i + 1)).load()) for i in range(count)
        ]
        rest = Cell(self.fn, outer)
        with self.fn.loop(0, self.sizes.rank) as axis:
            words = fields + 8 * _WORDS_PER_FIELD * count + axis * (8 * (count + 1))
            index = rest.get() % words.load()
            rest.set(rest.get() // words.load())
            for i, offset in enumerate(offsets, 1):
                offset.set(offset.get() + index * (words + 8 * i).load())
        return [offset.get() for offset in offsets]

    def _types(self) -> list[DType]:
        """The fields' dtypes. The last are the sums of any outputs that are `pooled`."""
        program = self.program
        outputs = zip(program.project, self.spec.access[len(program.inputs) :], strict=False)
        pools = (typed(F64, part.shape) for part, access in outputs if access.pooled)
        return [*program.inputs, *(x.type for x in program.project + program.closing), *pools]

    def _converted(self) -> dict[int, DType]:
        """By field, the one dtype that an input is converted to, or an output from."""
        program = self.program
        outputs = enumerate(program.project, len(program.inputs))
        stored = {i: part.args[0].dtype for i, part in outputs if part.op == "cast"}
        return sole_conversions(program.roots + program.lookup) | stored

    def within(self, field: int) -> list[Val]:
        """The strides within a field that is an array."""
        count, ranks = len(self.spec.access), [len(type.shape) for type in self._types()]
        first = len(Sizes._fields) + _WORDS_PER_FIELD * count + sum(ranks[:field])
        words = self._plan + (self.sizes.rank * (count + 1) + first) * 8
        return [(words + 8 * axis).load() for axis in range(ranks[field])]

    def constants(self, content: bytes) -> Val:
        """The address of constant bytes. In WebAssembly that is the word before the operands."""
        if self.fn.module.machine.is_wasm:
            return (self._operands + -8).load(POINTER)
        return self.fn.data(content)

    def strands(self, outer: Val) -> tuple[Strand, ...]:
        fields, dtypes, strands = self._plan + 8 * len(Sizes._fields), self._types(), []
        converted = self._converted()
        for i, offset in enumerate(self._offsets(outer, fields)):
            words, access = fields + 8 * _WORDS_PER_FIELD * i, self.spec.access[i]
            step: Index = (words + 16).load() if access.step is None else access.step
            pitch: Index = (words + 24).load() if access.pitch is None else access.pitch
            if access.in_memory:
                offset = (self._operands + words.load() * 8).load(POINTER) + offset
            strands.append(Strand(offset, dtypes[i], step, pitch, access.bundle, converted.get(i)))
        return tuple(strands)
