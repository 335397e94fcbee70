"""Programs with their arrays taken apart into scalars: for small arrays, windows and GPUs."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from upsweep._core import arithmetic, shaped
from upsweep._core.dtypes import Array
from upsweep._core.elimination import elimination
from upsweep._core.evaluate import ARRAY_OPS, LIBRARY_BINARY, LIBRARY_UNARY, Evaluator
from upsweep._core.expr import I32, DType, Expr, Exprs, Role, const, filled, variables, walk
from upsweep._core.job import Job, Slot, Source
from upsweep._core.problem import Field, Problem
from upsweep._core.program import CACHE_SIZE, Program

GPU_SCALARS = 64  # in one array of a GPU's program, whose threads keep them in registers
_MOST_OPERATIONS = 200_000
_LIBRARY_CALL = 10  # as many operations
_SMALL, _FEW_OPERATIONS = 16, 300

Scalars = Mapping[Role, Sequence[Array]]  # for each variable, an array of expressions


def _operations(node: Expr) -> int:
    if node.op in ("reduce", "solve"):
        return node.args[0].size * (3 * node.shape[0] if node.op == "solve" else 1)
    return 0 if node.op in ARRAY_OPS or not node.args else node.size


def _largest(program: Program) -> int:
    types = (*program.inputs, *program.state, *(x.type for x in program.project))
    return max(math.prod(t.shape) for t in types)


def is_small(program: Program) -> bool:
    """Whether its scalars would compile quickly, and run faster than loops.

    Only scalars can be cut into runs along a row, which only an associative program gains by.
    """
    nodes, library = walk(program.step + program.project), LIBRARY_UNARY + LIBRARY_BINARY
    cost = sum(_operations(x) * (_LIBRARY_CALL if x.op in library else 1) for x in nodes)
    most = 1 if program.combine is None else _SMALL
    return cost <= _FEW_OPERATIONS and _largest(program) <= most


def _held(scalars: Iterable[Expr], shape: tuple[int, ...]) -> Array:
    return np.fromiter(scalars, object).reshape(shape)


def _scalar(node: Expr, *args: Expr) -> Expr:
    """The node on those operands. Masks and pivots that are known leave nothing behind."""
    if node.op == "select" and args[0].op == "const":
        return args[1] if args[0].value else args[2]
    made = Expr(node.op, node.dtype, args, node.detail)
    if all(x.op == "const" for x in args):
        return const(Evaluator((made,))({})[0], node.dtype)
    return made


def _reduced(node: Expr, x: Array) -> Iterable[Expr]:
    how, axes = node.detail
    zero, rules = const(0, node.dtype), arithmetic.RULES[node.dtype.kind]
    pair = operator.add if how == "add" else rules["minimum" if how == "min" else "maximum"]
    for terms in np.moveaxis(x, axes, range(-len(axes), 0)).reshape(node.size, -1):
        counted = [term for term in terms if how != "add" or term is not zero]
        yield functools.reduce(pair, counted or [zero])


def _solved(node: Expr, matrix: Array) -> Iterable[Expr]:
    step, count = elimination(node.args[0].type), node.shape[0]
    for column in range(count):
        (matrix,) = _unrolled(
            (step,), {"left": [matrix], "item": [_held([const(column, I32)], ())]}
        )
    return matrix[:, count:].flat


def _scalars(node: Expr, args: list[Array]) -> Iterable[Expr]:
    match node.op:
        case "const":
            return [node]
        case "table":
            return (const(x, node.dtype) for x in shaped.entries(node).flat)
        case "view" | "take":
            flat = [const(0, node.dtype), *itertools.chain(*(x.flat for x in args))]
            return (flat[number] for number in shaped.picks(node).flat)
        case "reduce":
            return _reduced(node, *args)
        case "solve":
            return _solved(node, *args)
    if not node.shape and all(x.item() is arg for x, arg in zip(args, node.args, strict=True)):
        return [node]
    return map(
        _scalar, itertools.repeat(node), *(np.broadcast_to(x, node.shape).flat for x in args)
    )


def _unrolled(roots: Exprs, bindings: Scalars) -> list[Array]:
    found: dict[Expr, Array] = {}
    for node in walk(roots):
        if node.op == "var":
            found[node] = bindings[node.detail[0]][node.detail[1]]
        else:
            found[node] = _held(_scalars(node, [found[x] for x in node.args]), node.shape)
    return [found[root] for root in roots]


def _flat(types: Iterable[DType]) -> tuple[DType, ...]:
    return tuple(t.base for t in types for _ in range(math.prod(t.shape)))


def _variables(role: Role, types: Sequence[DType]) -> list[Array]:
    scalars = iter(variables(role, _flat(types)))
    return [_held(itertools.islice(scalars, math.prod(t.shape)), t.shape) for t in types]


@functools.lru_cache(CACHE_SIZE)
def program_of_scalars(program: Program) -> Program:
    if not program.is_looped:
        return program
    if sum(map(_operations, walk(program.step + program.project))) > _MOST_OPERATIONS:
        raise ValueError(
            f"the function has over {_MOST_OPERATIONS} operations once its arrays are unrolled, as "
            "they are in a window, a Stream, an export and on a GPU; make them smaller"
        )
    state = program.state
    types: dict[Role, Sequence[DType]] = {"left": state, "right": state, "item": program.inputs}
    bindings = {role: _variables(role, own) for role, own in types.items()}

    def flat(roots: Any) -> Any:
        return roots and tuple(itertools.chain(*(x.flat for x in _unrolled(roots, bindings))))

    def flat_state(parts: Any) -> Any:
        return flat(parts and tuple(map(filled, parts, (t.shape for t in state))))

    states = {name: getattr(program, name) for name in ("lift", "step", "combine", "opening")}
    return replace(
        program,
        inputs=_flat(program.inputs),
        project=flat(program.project),
        closing=flat(program.closing),
        **{name: flat_state(parts) for name, parts in states.items()},
    )


def _with_slots(job: Job, looped: bool) -> Job:
    def marked(x: Any) -> Any:
        return x._replace(looped=looped) if type(x) is Slot and x.item else x

    sources: tuple[Source, ...] = tuple(map(marked, job.sources))
    return replace(job, sources=sources, results=tuple(map(marked, job.results)))


def looped(job: Job) -> Job:
    """The job whose slots say that its program has their items as arrays."""
    return _with_slots(job, True)


def job_of_scalars(job: Job) -> Job:
    prologue = job.prologue and program_of_scalars(job.prologue)
    job = replace(job, program=program_of_scalars(job.program), prologue=prologue)
    return _with_slots(job, False)


def for_gpu(problem: Problem) -> Problem:
    """The problem with its arrays taken apart into scalars, which is all that a GPU takes."""
    program = problem.program
    if not program.is_looped:
        return problem
    if (size := _largest(program)) > GPU_SCALARS:
        raise ValueError(
            f"on a GPU, an array in xs, initial, params or the output has at most {GPU_SCALARS} "
            f"scalars in each item, not {size}; use the cpu or the wasm back end"
        )

    def each(fields: Sequence[Field], types: Iterable[DType]) -> tuple[Field, ...]:
        return tuple(itertools.chain(*map(Field.scalars, fields, (t.shape for t in types))))

    return problem._replace(
        program=program_of_scalars(program),
        inputs=each(problem.inputs, program.inputs),
        outputs=each(problem.outputs, (x.type for x in program.project)),
        finals=each(problem.finals, (x.type for x in program.closing)),
    )
