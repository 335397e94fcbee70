"""From an operator, dtypes and options to the one program that does it all."""

import functools
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from upsweep._core import dtypes, gaps, shaped, values
from upsweep._core.algebra import Algebra, DTypes
from upsweep._core.expr import (
    BOOL,
    F64,
    ROUGH,
    U8,
    DType,
    Expr,
    Exprs,
    const,
    filled,
    rewrite,
    select_all,
    substitute,
    var,
    variables,
)
from upsweep._core.gaps import Gaps
from upsweep._core.job import Number, Position, Slot, Source
from upsweep._core.operator import Definition
from upsweep._core.program import Program, mirrored, replacing, segmented
from upsweep._core.replay import Numeral
from upsweep._core.values import Value


class Inputs(NamedTuple):
    """A call's operands, or their sources, in the order that its job takes them.

    The numbers that the operator captured come last.
    """

    items: tuple[Any, ...]  # and then a step's parameters
    times: tuple[Any, ...] = ()  # if the operator takes them
    masks: tuple[Any, ...] = ()  # true at missing items
    resets: tuple[Any, ...] = ()
    seeds: tuple[Any, ...] = ()
    carried: tuple[Any, ...] = ()  # from a stream: whether it has any, and then its last finals
    indexing: tuple[Any, ...] = ()  # the arrays of the index


class Features(NamedTuple):
    """The options that change the program."""

    exclusive: bool = False
    include_initial: bool = False
    skipna: bool = False
    seed: Literal["state", "item"] | None = None  # what `initial` is given as
    gaps: Gaps | None = None
    stops_ahead: bool = False  # the resets are left for `centred.passes` to apply
    mirrored: bool = False  # a window joins its items from the last to the first


class Specialized(NamedTuple):
    """A program, with all else that its job is made of."""

    program: Program
    sources: tuple[Source, ...]
    outputs: tuple[Slot, ...]
    finals: tuple[Slot, ...]  # with gaps, the last says which rows have had no value
    prologue: Program | None
    stop: Expr | None
    arguments: tuple[tuple[int, DType], ...]  # which captured numbers it takes, and as what


def _stored(members: list[Value], member_dtypes: DTypes) -> Exprs:
    pairs = zip(members, member_dtypes, strict=True)
    return tuple(filled(part, x.shape) for x, dtype in pairs for part in values.store(x, dtype))


def _any(flags: Iterable[Expr]) -> Expr:
    return functools.reduce(operator.or_, list(flags) or [const(False, BOOL)])


def _flags(algebra: Algebra, sources: Iterable[Slot]) -> list[Expr]:
    return [shaped.any_of(x.parts[0]) for s in sources for x in algebra.read([s.item], [BOOL])]


def _nan(dtype: DType) -> Value:
    return values.constant(np.array(dtypes.missing(dtype), dtypes.native(dtype)))


def _read_seed(algebra: Algebra, features: Features, stored: DTypes) -> Exprs | None:
    if features.seed == "state":
        return algebra.read_state(stored)
    if features.seed == "item":
        (item,) = algebra.read([()], stored)
        return algebra.lift_of([values.convert(item, algebra.operands[0].dtype)])
    return None


def _read_carried(algebra: Algebra, sources: tuple[Slot, ...]) -> tuple[Expr, Exprs] | None:
    """Whether a stream has met these rows before, and the state that `gaps.skipped` had then."""
    if not sources:
        return None
    (known,) = _flags(algebra, [Slot(BOOL)])
    state = algebra.read_state(tuple(source.dtype for source in sources[1:-1]))
    return known, (*state, ~_flags(algebra, sources[-1:])[0])


def _identity(algebra: Algebra, features: Features, has_resets: bool) -> Exprs | None:
    """The identity, if an output can be one."""
    unseeded, how = features.seed is None, features.gaps and features.gaps.treatment
    needs = {
        "exclusive=True": features.exclusive and (unseeded or has_resets),
        "include_initial=True": features.include_initial and unseeded,
        "skipna=True": features.skipna or how in ("identity", "count"),
    }
    option = next((name for name, needed in needs.items() if needed), None)
    identity = algebra.identity() if option else None
    if option and identity is None:
        remedy = "identity" if algebra.definition.associative else "initial"
        raise ValueError(f"{option} needs the state of no items; pass it as {remedy}=")
    return identity


def _unless_seen(roots: Exprs, seen: Expr, identity: Exprs | None) -> Exprs:
    if identity is None:
        return roots
    left = variables("left", (part.dtype for part in identity))
    return substitute(roots, {"left": select_all(seen, left, identity)})


def _closed_with_flag(program: Program, seen: Expr, identity: Exprs | None) -> Program:
    """The program whose finals tell which rows had no value, and are the identity in those.

    The state itself holds that identity, as it may be a captured number, and finals read no input.
    """
    program = replace(program, closing=(*program.closing, (~seen).cast(U8)))
    if identity is None:
        return program
    *lift, has_value = program.lift
    lift = [*select_all(has_value, tuple(lift), identity), has_value]
    opening = program.opening or (*identity, const(False, BOOL))
    return replace(program, lift=tuple(lift), opening=opening)


def _with_gaps(
    program: Program, algebra: Algebra, given: Gaps, missing: Expr, identity: Exprs | None
) -> tuple[Program, Expr]:
    """The program that treats gaps so, and where its outputs are missing."""
    never, how = const(False, BOOL), given.treatment
    if how == "nan":
        program = replacing(
            program, missing, algebra.lift_of([_nan(x.dtype) for x in algebra.operands])
        )
        if not program.closing:
            return program, never
        how, missing = "stay", never  # a stream's finals always tell whether there was a value
    if how == "spread":
        return gaps.tallied(program, "or", missing)
    if how in ("count", "tally"):
        if missing is not never:
            program = (
                replacing(program, missing, identity)
                if identity
                else gaps.skipped(program, missing)[0]
            )
        program, count = gaps.tallied(program, "add", (~missing).cast(F64))
        (fewest,) = algebra.replay.convert(Numeral(float, slot=given.number), F64).parts
        return program, count < fewest
    traits = algebra.definition.traits
    if how == "stay" and traits and traits.sums and not (program.exclusive or program.closing):
        return replacing(program, missing, tuple(const(-0.0, t) for t in program.state)), missing
    program, seen = gaps.skipped(program, missing)
    if program.exclusive or how == "identity":
        program = replace(program, project=_unless_seen(program.project, seen, identity))
    if program.closing:
        program = _closed_with_flag(program, seen, algebra.identity())
    return program, {"stay": missing, "fill": ~seen, "identity": never}[how]


def _marked(project: Exprs, absent: Expr, outs: DTypes) -> Exprs:
    """The outputs, with NaN or NaT in those that are absent and can hold one."""
    remaining, marked = iter(project), list[Expr]()
    for dtype in outs:
        parts = tuple(next(remaining) for _ in dtypes.stored_as(dtype))
        marks = dtypes.holds_nan(dtype) and absent.op != "const"
        marked += select_all(absent, values.store(_nan(dtype), dtype), parts) if marks else parts
    return tuple(marked)


def _with_detail(program: Program, detail: str, *ops: str) -> Program:
    def marked(node: Expr) -> Expr:
        return Expr(node.op, node.dtype, node.args, detail) if node.op in ops else node

    return program.mapped(lambda roots: rewrite(roots, marked))


def _with_traits(program: Program, algebra: Algebra, cast: DTypes, outs: DTypes) -> Program:
    if (traits := algebra.definition.traits) is None:
        return program
    if traits.guard and program.state[0].kind == "f":
        sides = (variables(role, program.state) for role in ("left", "right"))
        program = replace(program, guard=traits.guard(*sides))
    if traits.rough and cast[0].itemsize <= 4:
        program = _with_detail(program, ROUGH, "exp", "log1p")
    if traits.quotients:
        program = _with_detail(program, traits.quotients, "div")
    if traits.blanks:
        program = replace(program, blank=values.store(_nan(outs[0]), outs[0]))
    return replace(program, settles=traits.settles)


def _with_arguments(program: Program, algebra: Algebra) -> Program:
    """The program whose last inputs are its captured numbers, the same at every position."""
    params = [part for _, dtype in algebra.replay.arguments for part in dtypes.stored_as(dtype)]
    bound = tuple(var("item", i, dtype) for i, dtype in enumerate(params, len(algebra.inputs)))
    if params:
        program = program.mapped(lambda roots: substitute(roots, {"param": bound}))
    return replace(program, inputs=(*algebra.inputs, *params))


def specialize(
    definition: Definition,
    inputs: Inputs,
    features: Features,
    cast: DTypes,
    initial: tuple[Numeral, ...],
    outs: DTypes,
    finals: DTypes,
) -> Specialized:
    """The program that stores outputs as the dtypes `outs`, and any last state as `finals`."""
    algebra = Algebra(definition, tuple(source.dtype for source in inputs.items), cast, initial)
    masks, resets = _flags(algebra, inputs.masks), _flags(algebra, inputs.resets)
    seed = _read_seed(algebra, features, tuple(source.dtype for source in inputs.seeds))
    carried = _read_carried(algebra, inputs.carried)
    identity = _identity(algebra, features, bool(resets))
    program = Program(
        inputs=(),
        lift=algebra.lift or substitute(algebra.step, {"left": seed or ()}),
        step=algebra.step,
        combine=algebra.combine,
        project=_stored(algebra.results, outs),
        opening=seed or (identity if features.exclusive or features.include_initial else None),
        seeded=seed is not None,
        closing=_stored(algebra.state("left"), finals) if finals else (),
        exclusive=features.exclusive,
    )
    if features.skipna and identity is not None:
        program = replacing(program, _any(map(values.is_missing, algebra.items)), identity)
    program = _with_traits(program, algebra, cast, outs)
    prologue, reported = None, bool(features.gaps and features.gaps.reported)
    if features.include_initial and (first := program.opening):
        shown = program.project + (const(0, U8),) * reported
        prologue = Program((), first, first, None, shown)
    if features.gaps:
        masks += (values.is_missing(algebra.items[i]) for i in features.gaps.nan_members)
        program, absent = _with_gaps(program, algebra, features.gaps, _any(masks), identity)
        project = _marked(program.project, absent, outs)
        program = replace(program, project=project + (absent.cast(U8),) * reported)
        identity = identity and (*identity, const(0, program.state[-1]))
    if carried:
        opening = select_all(*carried, program.opening or program.empty)
        program = replace(program, opening=opening, seeded=True)
    reset = _any(resets) if resets else None
    if reset is not None and not features.stops_ahead:
        restarts = seed if not (definition.associative or features.gaps) else None
        program = segmented(program, reset, identity, restarts)
    program = mirrored(program) if features.mirrored else program

    arguments, unseen = tuple(algebra.replay.arguments), bool(finals and features.gaps)
    items, *others, index = inputs
    others_in_turn = [source for group in others for source in group]
    numbers = (Number(dtype) for _, dtype in arguments)
    return Specialized(
        _with_arguments(program, algebra),
        (*items, *[Position()] * algebra.positional, *others_in_turn, *index, *numbers),
        (*map(Slot, outs, definition.result.shapes), *[Slot(BOOL)] * reported),
        (*map(Slot, finals, definition.state.shapes), *[Slot(BOOL)] * unseen),
        prologue and _with_arguments(prologue, algebra),
        reset if features.stops_ahead else None,
        arguments,
    )
