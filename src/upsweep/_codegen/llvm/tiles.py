"""The tiles of a long row, and what is kept of each from one phase to the next."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from upsweep._codegen.llvm import inorder, turns
from upsweep._codegen.llvm.builder import Cell, Index, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel
from upsweep._codegen.llvm.states import Parts, Record, parts_of
from upsweep._codegen.llvm.strands import LANES
from upsweep._core.expr import BOOL, used, var
from upsweep._core.program import CACHE_SIZE, Program


class Needs(NamedTuple):
    """Which parts of a state each phase keeps."""

    carry: Parts  # of the state after everything so far
    shown: Parts  # of that, for an output
    total: Parts  # of a run's own state, as it is scanned
    local: Parts  # of that, for an output
    prefix: Parts  # as `carry`; with a guard, `redone` too
    extremes: Parts  # of a run's states, for a guard
    redone: int  # the part of `prefix` that tells whether a run was done again


@functools.lru_cache(CACHE_SIZE)
def needs(program: Program) -> Needs:
    assert program.combine is not None
    state, guard = program.state, program.guard
    carry, shown = inorder.live_parts(program), used(program.project, "left")
    local = used([program.combine[i] for i in shown], "right")
    measures = (guard.low, guard.high) if guard else ()
    local += [*shown, *used(measures, "left")] if guard else []
    total = used([*(program.combine[i] for i in carry), *([guard.safe] if guard else [])], "right")
    total = program.live(tuple(var("left", i, state[i]) for i in total + local))
    prefix = {**carry, len(state): BOOL} if guard else carry
    extremes = {i: x.dtype for i, x in enumerate(measures)}
    kept = parts_of(state, shown), parts_of(state, total), parts_of(state, local)
    return Needs(carry, *kept, prefix, extremes, len(state))


class Tile(NamedTuple):
    start: Val  # the position of its first item
    run: Val  # positions in each of its runs
    # Items to the tile that this thread is likely to take next. It is fetched, since lanes that
    # take turns in a page defeat the CPU's own fetching.
    following: Val
    locals: Record  # by position and column
    totals: Record  # by column
    prefixes: Record  # by column
    extremes: Record  # by column


class Unit:
    """The tiles that a thread claims together."""

    def __init__(self, kernel: Kernel, number: Val, piece: Val, row: Cursor) -> None:
        self.kernel, self.fn, self.sizes = kernel, kernel.fn, kernel.sizes
        self.program, self.parts = kernel.program, needs(kernel.program)
        self.number, self.piece, self.row = number, piece, row
        self.interleaved = kernel.spec.schedule == "interleaved"
        self.width: Index = self.sizes.width if self.interleaved else 1
        self.tile_items: Val = self.sizes.span * self.width * LANES
        # Threads that share a row take its units in turn.
        others = (self.sizes.threads - 1) * self.sizes.chained
        self.skipped: Val = others * self.sizes.tiles * self.tile_items

    @contextmanager
    def tiles(self) -> Iterator[Tile]:
        sizes, scratch, parts = self.sizes, self.kernel.scratch, self.parts
        stride = sizes.span * LANES
        first = turns.head_length(sizes.length) + self.piece * sizes.tiles * stride
        slot = Cell(self.fn, 0)
        stop = (first + sizes.tiles * stride).at_most(sizes.length)
        with self.fn.loop(first, stop, stride) as start:
            yield Tile(
                start,
                ((sizes.length - start) // LANES).at_most(sizes.span),
                self.tile_items + (start + stride >= stop).choose(self.skipped, 0),
                Record(scratch["locals"], parts.local)(slot.get() * sizes.span),
                Record(scratch["totals"], parts.total)(slot.get()),
                Record(scratch["prefixes"], parts.prefix)(slot.get()),
                Record(scratch["extremes"], parts.extremes)(slot.get()),
            )
            slot.set(slot.get() + self.width)
