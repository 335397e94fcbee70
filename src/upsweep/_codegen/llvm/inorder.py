"""The plain loop, run by each lane on a row of its own."""

import functools

from upsweep._codegen.elementary import expand
from upsweep._codegen.llvm import masks
from upsweep._codegen.llvm.builder import Index, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.lowering import Values
from upsweep._codegen.llvm.states import Kept, Parts, Registers, parts_of, zeros
from upsweep._core import expr
from upsweep._core.program import CACHE_SIZE, Program

_LIGHT_NODES = 24


@functools.lru_cache(CACHE_SIZE)
def is_light(program: Program) -> bool:
    """Whether the program has so few operations that memory sets the pace."""
    return len(expr.walk(expand(program.step + program.project))) <= _LIGHT_NODES


@functools.lru_cache(CACHE_SIZE)
def live_parts(program: Program) -> Parts:
    guarded = (program.guard.safe,) if program.guard else ()
    return parts_of(program.state, program.live(program.project + program.closing + guarded))


def opening(program: Program, cursor: Cursor) -> Values:
    """The state before the first item. Where there is none, it is one that is never used."""
    parts = live_parts(program)
    if program.opening is None:
        return zeros(cursor.fn, parts, cursor.lanes)
    (item,) = cursor.read([program.opening])
    return cursor.compute_parts(program.opening, parts, {"item": item})


def stepped(
    program: Program, cursor: Cursor, state: Values, item: Values, first: Val | None
) -> Values:
    """The state after `item`, which stands alone where `first` holds."""
    if first is None:
        return cursor.compute_parts(program.step, state, {"left": state, "item": item})
    both = tuple(roots[i] for i in state for roots in (program.lift, program.step))
    values = cursor.compute(both, {"left": state, "item": item})
    return {i: masks.chosen(first, *values[2 * n : 2 * n + 2]) for n, i in enumerate(state)}


def advance(
    program: Program,
    cursor: Cursor,
    kept: Kept,
    position: Val,
    count: int = 1,
) -> None:
    """Scan `count` items at `cursor`. All are read before any is written, so `out` may be `x`."""
    state, outputs = kept.get(), []
    first = None if program.seeded else position.eq(0)
    for item in cursor.read([program.lift, program.step, program.project], count):
        before, state, first = state, stepped(program, cursor, state, item, first), None
        shown = before if program.exclusive else state
        outputs.append(cursor.compute(program.project, {"left": shown, "item": item}))
    kept.set(state)
    cursor.write(outputs)


def walk(program: Program, row: Cursor, length: Index) -> Values:
    """Scan the first `length` items one at a time, and return the state after them."""
    state = Registers(row.fn, opening(program, row))
    with row.fn.loop(0, length) as position:
        advance(program, row.at(position), state, position)
    return state.get()


def close(program: Program, row: Cursor, state: Values) -> None:
    for strand, value in zip(
        row.finals, row.compute(program.closing, {"left": state}), strict=True
    ):
        strand.write([value])
