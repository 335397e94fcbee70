"""What every kernel for windows does with an item or a block."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from upsweep._codegen.llvm.builder import WORD, Cell, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Sizes
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Parts, parts_of
from upsweep._core.expr import substitute
from upsweep._core.program import Program, amendments, needed_parts, unamended

_WORTH_A_LOOK = 8  # outputs in a block


def state_parts(program: Program) -> Parts:
    return parts_of(program.state, needed_parts(program))


def prepended(program: Program, cursor: Cursor, item: Values, suffix: Values) -> Values:
    assert program.combine is not None
    joined = substitute(program.combine, {"left": program.lift})
    return cursor.compute_parts(joined, suffix, {"item": item, "right": suffix})


def lifted(program: Program, cursor: Cursor, item: Values) -> Values:
    return cursor.compute_parts(program.lift, state_parts(program), {"item": item})


def joined(
    program: Program, cursor: Cursor, suffix: Values, prefix: Values, item: Values
) -> Values:
    assert program.combine is not None
    return cursor.compute_parts(
        program.combine, suffix, {"left": suffix, "right": prefix, "item": item}
    )


def items(program: Program, cursor: Cursor, count: int = 1) -> list[Values]:
    return cursor.read([program.lift, program.step], count)


def alone(program: Program, cursor: Cursor) -> Values:
    """The state of the one item at `cursor`."""
    return lifted(program, cursor, *items(program, cursor))


def own_items(program: Program, cursor: Cursor, count: int = 1) -> list[Values]:
    """What is read at an output's own position."""
    return cursor.read([program.combine or (), program.project], count)


def chosen(condition: Val, these: Values, otherwise: Values) -> Values:
    return {i: condition.choose(value, otherwise[i]) for i, value in these.items()}


class Block(NamedTuple):
    """Positions in a row. The windows may reach past either end of it."""

    first: Val  # of the outputs
    outputs: Val
    pivot: Val
    start: Val  # of the first window
    low: Val  # the range of the suffixes' items that exist
    high: Val


def block_at(sizes: Sizes, index: Val) -> Block:
    first = index * sizes.block
    pivot, count = first + sizes.lead, (sizes.outputs - first).at_most(sizes.block)
    start = pivot - sizes.window + 1
    return Block(first, count, pivot, start, start.at_least(0), pivot.at_most(sizes.length))


def amends(program: Program, cursor: Cursor, shared: Values) -> Val:
    """Whether a window in any lane may be amended, by the state of items that all hold."""
    (condition,) = cursor.compute(amendments(program), {"left": shared})
    return condition.any()


def sparing(kernel: Kernel, may_amend: Val) -> Iterator[Kernel]:
    """Write the code twice. Where nothing may be amended, it keeps no parts for that."""
    for case in kernel.fn.cases(may_amend.convert("zext", WORD), 2):
        yield kernel if case else kernel.running(unamended(kernel.program))


def sparing_block(kernel: Kernel, block: Block, rows: Iterable[Cursor]) -> Iterator[Kernel]:
    """`sparing`, by the last two items before the block's pivot in each of `rows`."""
    fn, program = kernel.fn, kernel.program
    if not program.settles or kernel.spec.schedule in ("sliding", "short"):
        yield kernel
        return
    first_shared = (block.start + block.outputs - 1).at_least(0)
    is_worth_a_look = (block.high - first_shared >= 2) & (block.outputs >= _WORTH_A_LOOK)
    may_amend = Cell(fn, is_worth_a_look.eq(0))
    with fn.when(is_worth_a_look):
        for row in rows:
            (earlier,) = items(program, row.at(block.high - 2))
            shared = prepended(program, row, earlier, alone(program, row.at(block.high - 1)))
            may_amend.set(may_amend.get() | amends(program, row, shared))
    yield from sparing(kernel, may_amend.get())


def unless_all_blank(kernel: Kernel, block: Block) -> AbstractContextManager[None]:
    if kernel.program.blank is None:
        return nullcontext()
    return kernel.fn.when((block.start + block.outputs > 0) & (block.pivot < kernel.sizes.length))


def blank_outputs(kernel: Kernel, block: Block) -> Iterator[Val]:
    """Loop over the outputs that are to be blank: their windows reach past an end of the row."""
    if kernel.program.blank is not None:
        before, after = -block.start, kernel.sizes.length - block.pivot
        for start, stop in ((0, before.at_most(block.outputs)), (after.at_least(0), block.outputs)):
            with kernel.fn.loop(start, stop) as index:
                yield block.first + index


def write_blank(program: Program, output: Cursor) -> None:
    output.write([output.compute(program.blank or (), {})])


def write_window(
    kernel: Kernel, block: Block, output: Cursor, suffix: Values, prefix: Values
) -> None:
    """At an end of the row, either of the two may hold no items."""
    program = kernel.program
    (own,) = own_items(program, output)
    whole = joined(program, output, suffix, prefix, own)
    whole = chosen(block.pivot < kernel.sizes.length, whole, suffix)
    whole = chosen(block.low < block.high, whole, prefix)
    output.write([output.compute(program.project, {"left": whole, "item": own})])
