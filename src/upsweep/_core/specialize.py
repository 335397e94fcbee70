"""From an operator, dtypes and options to the one program that does it all."""

import functools
import operator
from dataclasses import replace
from typing import Literal, NamedTuple

from upsweep._core import dtypes, values
from upsweep._core.algebra import Algebra, DTypes
from upsweep._core.expr import (
    BOOL,
    ROUGH,
    DType,
    Expr,
    Exprs,
    rewrite,
    select_all,
    substitute,
    var,
    variables,
)
from upsweep._core.forms import SCALAR, Form
from upsweep._core.operator import Definition
from upsweep._core.program import Program, opening_only, segmented
from upsweep._core.replay import Number

CACHE_SIZE = 512


class Features(NamedTuple):
    """The options that change the program."""

    exclusive: bool = False
    include_initial: bool = False
    skipna: bool = False
    reset: bool = False
    seed: Literal["state", "item"] | None = None  # what `initial` is given as
    keep_state: bool = False  # store each row's last state


class Specialized(NamedTuple):
    """The inputs are, in order: items, positions, resets, seeds, then captured numbers."""

    program: Program
    opening: Program | None  # writes the extra output of `include_initial`
    result_dtypes: DTypes
    state_dtypes: DTypes
    seed_dtypes: DTypes
    arguments: tuple[tuple[int, DType], ...]  # which captured numbers it takes, and as what


@functools.lru_cache(CACHE_SIZE)
def specialize(
    definition: Definition,
    stored: DTypes,
    cast: DTypes,
    outs: DTypes | None,
    features: Features,
    initial: tuple[Number, ...] = (),
    seeds: DTypes = (),
    finals: DTypes = (),
) -> Specialized:
    """`outs`, `seeds` and `finals` are dtypes in memory, where they differ from those computed."""
    algebra = Algebra(definition, stored, cast, initial)
    outs = outs or algebra.result_dtypes
    reset = algebra.read(SCALAR, [BOOL])[0].parts[0] if features.reset else None
    seed_dtypes, seed = _read_seed(algebra, features, seeds)
    identity = _identity(algebra, features)
    program = Program(
        inputs=(),
        lift=algebra.lift or substitute(algebra.step, {"left": seed or ()}),
        step=algebra.step,
        combine=algebra.combine,
        project=stored_parts(algebra.results, definition.result, outs),
        opening=seed or (identity if features.exclusive or features.include_initial else None),
        seeded=seed is not None,
        exclusive=features.exclusive,
    )
    if features.keep_state:
        closing = stored_parts(
            algebra.state("left"), definition.state, finals or algebra.state_dtypes
        )
        program = replace(program, closing=closing)
    if features.skipna and identity is not None:
        program = skipping(program, algebra, identity)
    program = _guarded(program, algebra)
    if definition.traits and definition.traits.rough and cast[0].itemsize <= 4:
        program = program.mapped(lambda roots: rewrite(roots, _roughly))
    if reset is not None:
        program = segmented(program, reset, identity)
    program = with_arguments(program, algebra)
    opening = opening_only(program) if features.include_initial else None
    arguments = tuple(algebra.replay.arguments)
    return Specialized(program, opening, outs, algebra.state_dtypes, seed_dtypes, arguments)


def stored_parts(scalars: list[values.Value], form: Form, member_dtypes: DTypes) -> Exprs:
    encoded = map(values.store, scalars, form.spread(member_dtypes))
    return tuple(part for parts in encoded for part in parts)


def _read_seed(algebra: Algebra, features: Features, stored: DTypes) -> tuple[DTypes, Exprs | None]:
    if features.seed == "state":
        seed = algebra.read(algebra.definition.state, stored or algebra.state_dtypes)
        return algebra.state_dtypes, algebra.as_state(seed)
    if features.seed == "item":
        dtype = algebra.operands[0].dtype
        (item,) = algebra.read(SCALAR, stored or [dtype])
        return (dtype,), algebra.lift_of([values.convert(item, dtype)])
    return (), None


def _identity(algebra: Algebra, features: Features) -> Exprs | None:
    """The identity, if an output can be one."""
    unseeded = features.seed is None
    needs = {
        "exclusive=True": features.exclusive and (unseeded or features.reset),
        "include_initial=True": features.include_initial and unseeded,
        "skipna=True": features.skipna,
    }
    option = next((name for name, needed in needs.items() if needed), None)
    identity = algebra.identity() if option else None
    if option and identity is None:
        remedy = "identity" if algebra.definition.associative else "initial"
        raise ValueError(f"{option} needs the state of no items; pass it as {remedy}=")
    return identity


def skipping(program: Program, algebra: Algebra, identity: Exprs) -> Program:
    """An item with NaN anywhere in it counts as the identity."""
    missing = functools.reduce(operator.or_, map(values.is_missing, algebra.items))
    assert program.combine is not None
    lift = select_all(missing, identity, program.lift)
    return replace(program, lift=lift, step=substitute(program.combine, {"right": lift}))


def _roughly(node: Expr) -> Expr:
    return Expr(node.op, node.dtype, node.args, ROUGH) if node.op in ("exp", "log1p") else node


def _guarded(program: Program, algebra: Algebra) -> Program:
    traits = algebra.definition.traits
    if traits is None or traits.guard is None or program.state[0].kind != "f":
        return program
    guard = traits.guard(variables("left", program.state), variables("right", program.state))
    return replace(program, guard=guard)


def with_arguments(program: Program, algebra: Algebra) -> Program:
    """Captured numbers become the last inputs: ones that are the same at every position."""
    params = [part for _, dtype in algebra.replay.arguments for part in dtypes.stored_as(dtype)]
    bound = tuple(var("item", i, dtype) for i, dtype in enumerate(params, len(algebra.inputs)))
    if params:
        program = program.mapped(lambda roots: substitute(roots, {"param": bound}))
    return replace(program, inputs=(*algebra.inputs, *params))
