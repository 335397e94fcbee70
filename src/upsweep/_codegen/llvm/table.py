"""Scans within groups: the plain loop, with a table that holds a state for each group."""

from upsweep._codegen.llvm import inorder
from upsweep._codegen.llvm.builder import BIT, VOID, Type, Val
from upsweep._codegen.llvm.cursor import Cursor
from upsweep._codegen.llvm.kernel import Kernel, Regions, Sizes, Spec
from upsweep._codegen.llvm.states import Table, entry_bytes

_BYTE = Type("i8")


def scratch(spec: Spec, sizes: Sizes) -> Regions:
    entry = entry_bytes(inorder.live_parts(spec.program), spec.lanes)
    return {"states": sizes.window * entry, "begun": sizes.window}


def strip_at(kernel: Kernel, origin: Cursor, strip: Val) -> Cursor:
    """The last strip overlaps the one before, and writes the same values there again."""
    lanes = kernel.spec.lanes
    return origin.at(0, (strip * lanes).at_most(kernel.sizes.width - lanes)).with_lanes(lanes)


def looked_up(kernel: Kernel, here: Cursor, which: int) -> Val:
    roots, scalar = (kernel.program.lookup[which],), here.with_lanes(1)
    return scalar.compute(roots, {"item": scalar.read([roots])[0]})[0]


def build(kernel: Kernel) -> None:
    fn, sizes, program = kernel.fn, kernel.sizes, kernel.program
    states = Table(kernel.scratch["states"], inorder.live_parts(program), kernel.spec.lanes)
    with kernel.units() as (_, piece, origin):
        begun, zero = kernel.scratch["begun"], fn.constant(0, _BYTE)
        fn.call(VOID, "llvm.memset.p0.i64", begun, zero, sizes.window, fn.constant(0, BIT))
        rows = strip_at(kernel, origin, piece)
        with fn.loop(0, sizes.length) as position:
            here = rows.at(position)
            group = looked_up(kernel, here, 0)
            is_first = (begun + group).load(_BYTE).eq(0)
            # A branch, as a choice would cost every item what only a group's first needs.
            for case in fn.cases(is_first.convert("zext", _BYTE), 2):
                if case:
                    (begun + group).store(fn.constant(1, _BYTE))
                    states(group).set(inorder.opening(program, here))
                inorder.advance(program, here, states(group), fn.word(1 - case))
