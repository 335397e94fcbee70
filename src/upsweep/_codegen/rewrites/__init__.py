"""Problems rewritten for GPUs: with no guards, and for the web's, in 32-bit scalars alone."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

from upsweep._codegen.rewrites import rules
from upsweep._codegen.rewrites.floats import Compensated, Paired, Scaled
from upsweep._codegen.rewrites.integers import Words
from upsweep._codegen.rewrites.representation import represented
from upsweep._core import unrolled
from upsweep._core.expr import (
    F32,
    F64,
    I32,
    I64,
    U32,
    DType,
    Expr,
    Exprs,
    rewrite,
    substitute,
    var,
)
from upsweep._core.problem import POSITIONS, Field, Problem
from upsweep._core.program import CACHE_SIZE, Program, pruned, unless_partial, with_inputs
from upsweep._core.words import low_and_high, of_words


def _rewritten(program: Program, rule: Callable[[Expr], Expr]) -> Program:
    changed = program.mapped(lambda roots: rewrite(roots, rule))
    return replace(changed, closing=rewrite(program.closing, rule))


def _is_product(program: Program) -> bool:
    return program.guard is not None and program.guard.only_range


@functools.lru_cache(CACHE_SIZE)
def _for_cuda(program: Program) -> Program:
    program = _rewritten(program, rules.portable)
    program = represented(program, Scaled(F64)) if _is_product(program) else program
    return pruned(_rewritten(replace(program, guard=None), rules.for_cuda))


@functools.lru_cache(CACHE_SIZE)
def _blanking(program: Program) -> Program:
    program, (behind, ahead) = with_inputs(program, (I64, I64))
    return unless_partial(program, (behind | ahead) >= 0)


def _without_blank(problem: Problem) -> Problem:
    """The problem that blanks by itself, given how far each window is from the row's ends."""
    if problem.program.blank is None or (window := problem.window) is None:
        return problem
    nowhere = (0,) * len(problem.batch)
    behind = Field(POSITIONS, -window.back, 1, nowhere)
    ahead = Field(POSITIONS, problem.length - 1 - window.lead, -1, nowhere)
    inputs = (*problem.inputs, behind, ahead)
    return problem._replace(program=_blanking(problem.program), inputs=inputs)


def for_cuda(problem: Problem) -> Problem:
    """The problem in scalars, with no guard, no blank and no operation that CUDA lacks."""
    problem = _without_blank(unrolled.for_gpu(problem))
    return problem._replace(program=_for_cuda(problem.program))


def _stored_in_words(roots: Exprs) -> Exprs:
    words: list[Expr] = []
    for x in roots:
        if x.dtype.itemsize == 8:
            words += low_and_high(x)
        else:
            words.append(x)
    return tuple(words)


def _in_words(program: Program, positions: tuple[bool, ...]) -> Program:
    """The program that has two words in memory for 8 bytes, and one for a position."""
    inputs: list[DType] = []

    def new_input(dtype: DType) -> Expr:
        inputs.append(dtype)
        return var("item", len(inputs) - 1, dtype)

    def read(dtype: DType, is_position: bool) -> Expr:
        if is_position or dtype.itemsize < 8:
            return new_input(I32 if is_position else dtype).cast(dtype)
        return of_words(new_input(U32), new_input(U32), dtype)

    items = tuple(map(read, program.inputs, positions))
    program = program.mapped(lambda roots: substitute(roots, {"item": items}))
    project, closing = _stored_in_words(program.project), _stored_in_words(program.closing)
    return replace(program, inputs=tuple(inputs), project=project, closing=closing)


@functools.lru_cache(CACHE_SIZE)
def _for_shaders(program: Program, positions: tuple[bool, ...], in_windows: bool) -> Program:
    sums = Paired() if in_windows or program.is_mirrored else Compensated()
    doubles = Scaled(F32) if _is_product(program) else sums
    program = represented(_in_words(_rewritten(program, rules.portable), positions), doubles)
    program = represented(_rewritten(program, rules.for_shaders), Words())
    return pruned(_rewritten(program, rules.hardened))


def _word_fields(fields: Iterable[Field], dtypes: Iterable[DType]) -> tuple[Field, ...]:
    return tuple(
        field._replace(offset=field.offset + offset)
        for field, dtype in zip(fields, dtypes, strict=True)
        for offset in range(0, 1 if field.operand == POSITIONS else dtype.itemsize, 4)
    )


def for_shaders(problem: Problem) -> Problem:
    """The problem in bool and 32-bit scalars. Inputs and outputs may be shorter integers."""
    assert problem.program.blank is None  # it takes positions, of which a shader counts too few
    problem = unrolled.for_gpu(problem)
    program, positions = problem.program, tuple(f.operand == POSITIONS for f in problem.inputs)
    if any(positions) and problem.length >= 2**31:
        raise ValueError(
            "the web's GPUs count positions only to 2**31, and the axis has more items than that; "
            "use another back end"
        )
    return problem._replace(
        program=_for_shaders(program, positions, problem.window is not None),
        inputs=_word_fields(problem.inputs, program.inputs),
        outputs=_word_fields(problem.outputs, (x.dtype for x in program.project)),
        finals=_word_fields(problem.finals, (x.dtype for x in program.closing)),
    )
