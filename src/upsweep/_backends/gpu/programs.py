"""The programs that a GPU runs for the stages of a scan or a window."""

import functools
from dataclasses import replace

from upsweep._core.expr import BOOL, DType, const, substitute, var, variables, walk
from upsweep._core.program import CACHE_SIZE, Program, unless_absent


@functools.lru_cache(CACHE_SIZE)
def is_a_float_sum(program: Program) -> bool:
    """Whether `combine` only adds and selects floats, so that the scan must stay monotone."""
    done = {node.op for node in walk(program.combine or ()) if node.dtype.kind == "f"}
    return "add" in done and done <= {"add", "sub", "select", "var", "const", "opaque", "bitcast"}


@functools.lru_cache(CACHE_SIZE)
def aggregating(program: Program) -> Program:
    """The same scan, which stores only its last state."""
    return replace(program, project=(), closing=variables("left", program.state), exclusive=False)


@functools.lru_cache(CACHE_SIZE)
def chaining(program: Program) -> Program:
    """The scan of `program`'s states, which it takes after `program`'s inputs."""
    assert program.combine is not None
    lift = tuple(var("item", i, t) for i, t in enumerate(program.state, len(program.inputs)))
    step, left = substitute(program.combine, {"right": lift}), variables("left", program.state)
    return Program((*program.inputs, *program.state), lift, step, None, left)


@functools.lru_cache(CACHE_SIZE)
def block_scans(program: Program, index: DType) -> tuple[Program, Program]:
    """The two scans of a window's blocks: for the suffixes, and for the outputs.

    Both go on from `program`'s inputs with the item's distance from each end of the row. The second
    then takes the output's distance from the last, and the suffix.
    """
    count, state = len(program.inputs), (*program.state, BOOL)
    left, right = variables("left", state), variables("right", state)
    combine = unless_absent(program)
    lift = (*program.lift, (var("item", count, index) | var("item", count + 1, index)) >= 0)
    inputs = (*program.inputs, index, index)
    backward = substitute(combine, {"left": right, "right": left})
    suffixes = Program(inputs, lift, substitute(backward, {"right": lift}), backward, left[:-1])

    suffix = tuple(var("item", i, dtype) for i, dtype in enumerate(program.state, count + 3))
    whole = substitute(combine, {"left": (*suffix, const(True, BOOL)), "right": left})
    return suffixes, replace(
        suffixes,
        inputs=(*inputs, index, *program.state),
        step=substitute(combine, {"right": lift}),
        combine=combine,
        project=substitute(program.project, {"left": whole}),
        opening=tuple(const(0, dtype) for dtype in state),
        exclusive=True,
    )
