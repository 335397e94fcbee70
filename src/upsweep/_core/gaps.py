"""Programs that pass over missing items, for any operator and dtype.

Each adds one part to the state, so no identity or NaN has to stand in for a gap.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

from upsweep._core.expr import BOOL, Expr, apply, const, select_all, var, variables
from upsweep._core.program import Program, unless_absent

# What a missing item does to the outputs:
#   stay      it is passed over, and its own output is missing
#   fill      it is passed over, and outputs are missing until there is a value
#   identity  it is passed over, and outputs are the identity's until there is a value
#   spread    its own output and the later ones are missing
#   nan       it is read as NaN, which the operator itself passes over
#   count     it is passed over, and a window with too few values is missing
#   tally     the same, for an operator with no identity, and also where no item is missing
Treatment = Literal["stay", "fill", "identity", "spread", "nan", "count", "tally"]


class Gaps(NamedTuple):
    treatment: Treatment
    nan_members: tuple[int, ...] = ()  # the members of an item in which NaN marks a missing one
    reported: bool = False  # one more output says where the others are missing
    number: int = 0  # which of the operator's is the fewest values of a window


def skipped(program: Program, missing: Expr) -> tuple[Program, Expr]:
    """The program with a flag, and the flag: the state holds a value, or else means nothing."""
    seen, left = var("left", len(program.state), BOOL), variables("left", program.state)
    present, stepped = ~missing, select_all(seen, program.step, program.lift)
    extended = replace(
        program,
        lift=(*program.lift, present),
        step=(*select_all(present, stepped, left), seen | present),
        combine=program.combine and unless_absent(program),
        opening=program.opening and (*program.opening, const(program.seeded, BOOL)),
    )
    return extended, seen


def tallied(program: Program, how: Literal["add", "or"], each: Expr) -> tuple[Program, Expr]:
    """The program with a running total of `each` beside its own state, and that total."""
    earlier, later = (var(role, len(program.state), each.dtype) for role in ("left", "right"))
    extended = replace(
        program,
        lift=(*program.lift, each),
        step=(*program.step, apply(how, earlier, each)),
        combine=program.combine and (*program.combine, apply(how, earlier, later)),
        opening=program.opening and (*program.opening, const(0, each.dtype)),
    )
    return extended, earlier
