"""A scan as draws: the aggregates of blocks, a scan of those at each level, and then the outputs.

Each draw fills a layer: a word of its fragments' outputs in each component of up to four textures.
Sizes and strides may be an export's formulas, so only the number of levels branches on one.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from upsweep._backends.gpu.arrangement import rounds_per_item
from upsweep._backends.gpu.programs import block_scans, chaining, is_a_float_sum
from upsweep._backends.gpu.scans import with_two_axes
from upsweep._backends.gpu.tuning import WEBGPU
from upsweep._backends.staging import SOURCE, dense_strides, inputs_read, steady_inputs
from upsweep._codegen.glsl.shader import DRAW_BUFFERS, SAMPLERS, TEXEL_WORDS, Read, Shader
from upsweep._core.counts import ceil_div, either, greatest, round_up
from upsweep._core.expr import I32, U32, Shape, apply, used, var, variables
from upsweep._core.problem import POSITIONS, Field, Problem
from upsweep._core.program import CACHE_SIZE, Program, segmented
from upsweep._core.window import Window

LAYER_WORDS = TEXEL_WORDS * DRAW_BUFFERS
_WORD = 4
_RADIX_LOGS = (3, 4, 7, 14)  # short where there are many fragments
_LONGEST_LOG = 28  # no texture holds so long a row, even once it is padded to whole windows
_IN_ORDER_RADIX_LOGS = (4, 4)

# A field's operand is `LAYER_WORDS * layer + word`. Layer 0 is the source, with a word in a texel.
Texture = tuple[int, int]  # a layer, and which of its textures


class Draw(NamedTuple):
    """One run of a shader. The `n`-th of a plan fills layer `n + 1`.

    One of no texels stays in the plan but is not run, so that the same shaders serve every length.
    """

    shader: Shader
    texels: int
    parameters: tuple[int, ...]
    textures: tuple[Texture, ...]


class Result(NamedTuple):
    """Where the draws leave an output or a final, and its plane's place in the result buffer."""

    texture: Texture
    component: int
    offset: int


class Plan(NamedTuple):
    draws: tuple[Draw, ...]
    results: tuple[Result, ...]


def _place(field: Field) -> tuple[Texture, int]:
    """The texture that holds a field, and the component of its texels."""
    layer, word = divmod(field.operand, LAYER_WORDS)
    return (layer, word // TEXEL_WORDS), word % TEXEL_WORDS


def _radix_logs(program: Program) -> list[int]:
    """How many items a block has at each level that a row may need, as powers of two.

    A program that has loops of its own gets shorter blocks, and so more levels.
    """
    most = max(WEBGPU.most_rounds // (rounds_per_item(program) + 1), 4).bit_length() - 1
    if program.combine is None:
        return [min(log, most // 2) for log in _IN_ORDER_RADIX_LOGS]
    logs = [min(log, most) for log in _RADIX_LOGS]
    # The last draw reads the source, each level, and a window's suffixes.
    textures = ceil_div(len(program.state), TEXEL_WORDS)
    while sum(logs) < _LONGEST_LOG and (len(logs) + 1) * textures < SAMPLERS:
        logs.append(most)
    return logs


def _radix_logs_for(program: Program, length: int) -> list[int]:
    """Those of the `_radix_logs` that a row of this length needs."""
    logs = _radix_logs(program)
    for count in range(len(_RADIX_LOGS), len(logs)):
        if length <= 1 << sum(logs[:count]):
            return logs[:count]
    if length > (most := 1 << sum(logs)):
        raise ValueError(f"WebGL scans at most {most} items along an axis; use another back end")
    return logs


def longest(problem: Problem) -> int:
    """The most items in a row. Windows pad a row to twice its length and an item, at the most."""
    if problem.window is None:
        return 1 << sum(_radix_logs(problem.program))
    return min(1 << sum(_radix_logs(scan)) for scan in _window_scans(problem.program)) // 4


@functools.lru_cache(CACHE_SIZE)
def _showing_states(program: Program) -> Program:
    return replace(program, project=variables("left", program.state), closing=(), exclusive=False)


class _Outputs(NamedTuple):
    """The fragments of each row in a draw. The `j`-th ends at item `first + j * scale`."""

    fragments: int
    first: int = 0
    scale: int = 1


class _Planner:
    def __init__(self, batch: Shape, like: Field) -> None:
        self._batch, self._like = batch, like
        self.draws: list[Draw] = []

    def _draw(
        self,
        program: Program,
        fields: Sequence[Field],
        outputs: _Outputs,
        logs: Sequence[int],
        nested: bool = False,
    ) -> tuple[Field, ...]:
        """Add a draw that reads these inputs and prefixes, and return the fields that it writes."""
        walks: dict[int, tuple[int, Shape]] = {}
        steady = steady_inputs(program)
        textures: dict[Texture, int] = {}
        reads: list[Read | None] = []
        for i, field in enumerate(fields):
            if i < len(program.inputs) and i not in inputs_read(program):
                reads.append(None)
                continue
            texture, component = _place(field)
            layer, is_position = texture[0], field.operand == POSITIONS
            sampler = None if is_position else textures.setdefault(texture, len(textures))
            new = len(walks), (field.step, *field.strides)
            walk, _ = walks.setdefault(layer if layer > 0 else -i, new)
            reads.append(Read(sampler, component, walk, i in steady))
        if len(textures) > SAMPLERS:
            raise ValueError(
                f"this call needs more than WebGL's {SAMPLERS} textures; use another back end"
            )
        shape = (outputs.fragments, *self._batch)
        pitches = dense_strides(self._like, (greatest(outputs.fragments, 1), *self._batch))
        parameters = (
            *(0, outputs.first, outputs.scale, *logs),
            *(number for axis in zip(pitches, shape, strict=True) for number in axis),
            *(stride for _, strides in walks.values() for stride in strides),
            *(field.offset for field, read in zip(fields, reads, strict=True) if read),
        )
        shader = Shader(program, len(self._batch), tuple(reads), len(logs) - 1, nested)
        self.draws.append(Draw(shader, math.prod(shape), parameters, tuple(textures)))
        step, *strides = (pitch * _WORD for pitch in pitches)
        operands = range(
            LAYER_WORDS * len(self.draws), LAYER_WORDS * len(self.draws) + len(program.project)
        )
        return tuple(Field(operand, 0, step, tuple(strides)) for operand in operands)

    def _levels(
        self, program: Program, inputs: tuple[Field, ...], length: int, radix_logs: list[int]
    ) -> list[tuple[Field, ...]]:
        """The fields of each level's prefixes, the innermost first."""
        first, *logs = radix_logs
        count, blocks = ceil_div(length, 1 << first) - 1, (-1 + (1 << first), 1 << first)
        if not program.state:
            return []
        if program.combine is None:  # each goes through the row from its start
            checkpoints = _Outputs(count, *blocks)
            return [self._draw(_showing_states(program), inputs, checkpoints, [first + logs[0]])]
        levels = []
        entries = self._draw(_showing_states(program), inputs, _Outputs(count, *blocks), [first])
        for log in logs:
            levels.append(self._draw(chaining(program), inputs + entries, _Outputs(count), [log]))
            last = (field.advanced((1 << log) - 1) for field in levels[-1])
            entries = tuple(field._replace(step=field.step << log) for field in last)
            count >>= log
        return levels

    def scan(
        self, program: Program, inputs: tuple[Field, ...], length: int, flipped: bool, nested: bool
    ) -> list[Field]:
        """Add a scan's draws, and return its outputs and finals, last first if `flipped`."""
        if len(program.state) > LAYER_WORDS:
            raise ValueError(
                f"the state takes {len(program.state)} words, and WebGL's draw buffers hold "
                f"{LAYER_WORDS}; use another back end"
            )
        logs = _radix_logs_for(program, length)
        levels = self._levels(program, inputs, length, logs)
        fields, logs = sum(levels, inputs), logs[: len(levels) + 1]
        along = _Outputs(length, either(flipped, length - 1, 0), either(flipped, -1, 1))
        written: list[Field] = []
        for shown, outputs, exclusive in (
            (program.project, along, program.exclusive),
            (program.closing, _Outputs(1, length - 1), False),
        ):
            for start in range(0, len(shown), LAYER_WORDS):
                part = replace(
                    program,
                    project=shown[start : start + LAYER_WORDS],
                    closing=(),
                    exclusive=exclusive,
                )
                written += self._draw(part, fields, outputs, logs, nested)
        return written


@functools.lru_cache(CACHE_SIZE)
def _restarting(program: Program) -> Program:
    """The scan that starts afresh in every block, given a position and the blocks' size."""
    position, size = (var("item", len(program.inputs) + i, I32).cast(U32) for i in range(2))
    whole = replace(program, inputs=(*program.inputs, I32, I32))
    return segmented(whole, apply("rem", position, size).eq(0), program.opening)


def _window_scans(program: Program) -> list[Program]:
    return [_restarting(scan) for scan in block_scans(program, I32)]


def _windows(planner: _Planner, problem: Problem, window: Window, flipped: bool) -> list[Field]:
    """Add the draws of windows, and return their outputs.

    A layer is dense, so the blocks are segments of the row here, and not rows of their own.
    """
    size, nowhere = window.size, (0,) * len(problem.batch)
    own = used(problem.program.project, "item")
    counter = Field(POSITIONS, 0, 1, nowhere)
    fields = (*problem.inputs, counter, counter.reversed(problem.length))
    blocks = counter, Field(POSITIONS, size, 0, nowhere)

    def inputs(first: int) -> tuple[Field, ...]:
        return tuple(x.advanced(0 if i in own else first) for i, x in enumerate(fields))

    backward, forward = _window_scans(problem.program)
    start, padded = -window.back, round_up(problem.outputs_in_a_row, size)
    behind = (*(field.reversed(padded) for field in inputs(start)), *blocks)
    suffixes = planner.scan(backward, behind, padded, flipped=True, nested=False)
    ahead = (*inputs(start + size), counter, *suffixes, *blocks)
    return planner.scan(forward, ahead, problem.outputs_in_a_row, flipped, nested=False)


def plan(problem: Problem) -> Plan:
    """The draws of a staged problem."""
    assert all(field.operand in (SOURCE, POSITIONS) for field in problem.inputs)
    problem = with_two_axes(problem) if problem.batch else problem
    program, lead = problem.program, problem.outputs[0]
    planner, flipped = _Planner(problem.batch, lead), lead.step < 0
    if problem.window is None:
        written = planner.scan(
            program, problem.inputs, problem.length, flipped, is_a_float_sum(program)
        )
    else:
        written = _windows(planner, problem, problem.window, flipped)
    last, planes = (
        either(flipped, problem.outputs_in_a_row - 1, 0),
        problem.outputs + problem.finals,
    )
    results = (
        Result(*_place(word), plane.advanced(last).offset)
        for word, plane in zip(written, planes, strict=True)
    )
    return Plan(tuple(planner.draws), tuple(results))
