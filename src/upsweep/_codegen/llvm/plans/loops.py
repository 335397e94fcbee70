"""How a looped program or a fused backward pass is cut into strips of rows, and sections.

None of this depends on the number of threads, so neither does the order of any sum.
"""

import functools
import math
import operator
from typing import NamedTuple

from upsweep._codegen.llvm.kernel import Access, Sizes, Spec
from upsweep._codegen.llvm.loops.blueprint import blueprint_of
from upsweep._codegen.llvm.loops.storage import is_narrow
from upsweep._codegen.llvm.machine import Machine
from upsweep._codegen.llvm.plans.scans import STREAMING_BYTES
from upsweep._codegen.llvm.plans.work import ITEMS_PER_THREAD, Work, with_lane_axis
from upsweep._core.counts import ceil_div, greatest, least, round_up
from upsweep._core.expr import F64, Shape, walk
from upsweep._core.problem import POSITIONS, Field, Problem
from upsweep._core.program import CACHE_SIZE, Program

_FEWEST_ROWS = 3  # that are worth a vector
_VECTORS = 4  # of rows in a full strip
_WIDE_STRIP = 256  # rows of scalars that lie side by side, whose memory sets the pace
_SMALL_STATE, _SMALL_STEP = 256, 1024  # scalars, so that a strip's arrays stay in the cache
_SECTION_BYTES = 2**18
_SHORTEST_SECTION, _MOST_CHECKPOINTS = 16, 512
_CLAIMS_PER_THREAD = 16


class _Bulk(NamedTuple):
    held: int  # the scalars of the largest array that goes in, goes out or is carried
    largest: int  # those of the largest on the way
    last_axis: int  # of that one


@functools.lru_cache(CACHE_SIZE)
def _bulk(program: Program) -> _Bulk:
    nodes = walk(program.roots)
    largest = max(nodes, key=lambda x: x.size)
    held = max(x.size for x in (*program.project, *(x for x in nodes if x.op == "var")))
    return _Bulk(held, largest.size, (1, *largest.shape)[-1])


def _nearest(problem: Problem, axis: int | None) -> int:
    """The least stride of any field that is swept: along a batch axis, or else along the rows."""
    swept = [x for x in problem.inputs + problem.outputs if x.step and x.operand != POSITIONS]
    strides = (abs(x.step if axis is None else x.strides[axis]) for x in swept)
    return functools.reduce(least, filter(None, strides), 2**62)


def _lane_axis(problem: Problem, full: int) -> int | None:
    """The batch axis that best fills a strip, of those along which scalars move in vectors."""

    def merit(axis: int) -> tuple[bool, bool, int, int]:
        size, stride = problem.batch[axis], _nearest(problem, axis)
        has_columns = stride <= F64.itemsize and not problem.program.is_looped
        is_dense = least(stride, _nearest(problem, None)) <= F64.itemsize and size >= _FEWEST_ROWS
        has_scalars = _bulk(problem.program).held == 1
        return bool(has_columns), bool(is_dense) and has_scalars, least(size, full), -stride

    axes = range(len(problem.batch))
    return max(axes, key=merit, default=None) if len(axes) != 1 else 0


def _strip(problem: Problem, machine: Machine) -> int:
    """The rows in a strip. Where rows are few and arrays fill the lanes, it is one."""
    lanes = machine.vector_bytes // 4
    bulk, width, full = _bulk(problem.program), problem.batch[-1], _VECTORS * lanes
    if bulk.held > _SMALL_STATE or bulk.largest > _SMALL_STEP:
        return 1
    is_side_by_side = _nearest(problem, -1) <= F64.itemsize
    if bulk.largest == 1 and width >= 2 * _WIDE_STRIP and is_side_by_side:
        return _WIDE_STRIP
    if is_side_by_side and is_narrow(problem.program, width, machine):
        return operator.index(width)
    if width >= lanes and math.prod(problem.batch) >= 2 * full:
        return full if width >= full else lanes
    return lanes if bulk.last_axis < lanes and width >= _FEWEST_ROWS * bulk.last_axis else 1


def _access(problem: Problem) -> list[Access]:
    """What a kernel knows of each field: which strides are zero. Such an output is a sum."""

    def given(field: Field) -> Access:
        step, pitch = (None if stride else 0 for stride in (field.step, field.strides[-1]))
        return Access(step, pitch, field.operand != POSITIONS)

    def written(field: Field) -> Access:
        sizes = zip((problem.length, *problem.batch), (field.step, *field.strides), strict=True)
        along, *across = (bool(not stride and size > 1) for size, stride in sizes)
        return Access(0 if along else None, 0 if across[-1] else None, pooled=any(across))

    results = (
        map(written, problem.outputs)
        if problem.program.primal
        else [Access()] * len(problem.outputs)
    )
    return [*map(given, problem.inputs), *results, *[Access()] * len(problem.finals)]


def _streamed(problem: Problem, access: list[Access]) -> list[Access]:
    """With the pitch of each large output of scalars side by side, which bypasses the cache."""
    found, first = list(access), len(problem.inputs)
    for i, (field, output) in enumerate(
        zip(problem.outputs, problem.program.project, strict=True), first
    ):
        size, is_plain = output.dtype.itemsize, access[i] == Access() and not output.shape
        if is_plain and field.strides[-1] == size and problem.size * size >= STREAMING_BYTES:
            found[i] = Access(pitch=size)
    return found


def _direct(problem: Problem, access: list[Access]) -> list[Access]:
    """With the pitch of each field that has a vector at each position, for the step to move.

    In a narrow strip each step waits for the one before, so it has the time.
    """
    found, program = list(access), problem.program
    for i, dtype in enumerate((*program.inputs, *(x.dtype for x in program.project))):
        if access[i] == Access() and problem.fields[i].strides[-1] == dtype.itemsize:
            found[i] = Access(pitch=dtype.itemsize)
    return found


def _pool(
    problem: Problem, field: Field, item: Shape, start: int, across: bool
) -> tuple[Field, int]:
    """The field of an output's float64 sums, in the order that a strip has them, and its end."""
    *outer, lanes = zip(problem.batch, field.strides, strict=True)
    along, own = (problem.length, field.step), [(n, 1) for n in item]
    axes = [*outer, *([along, *own, lanes] if across else [lanes, along, *own])]
    size, strides = F64.itemsize, list[int]()
    for count, stride in reversed(axes):
        strides.insert(0, size if stride else 0)
        size *= count if stride else 1
    batch, inner = strides[: len(outer)], strides[len(outer) :]
    pitch, step, *within = [inner[-1], *inner[:-1]] if across else inner
    return Field(POSITIONS, start, step, (*batch, pitch), tuple(within)), start + size


def arranged(problem: Problem, threads: int, machine: Machine) -> Work:
    lanes, program = machine.vector_bytes // 4, problem.program
    problem = with_lane_axis(problem, _lane_axis(problem, _VECTORS * lanes))
    strip, access, pooled = _strip(problem, machine), _access(problem), 0
    for field, output, known in zip(
        problem.outputs, program.project, access[len(problem.inputs) :], strict=False
    ):
        if known.pooled:
            pool, pooled = _pool(problem, field, output.shape, pooled, strip > 1)
            problem = problem._replace(finals=(*problem.finals, pool))
            access.append(Access(in_memory=False))
    narrow = is_narrow(program, strip, machine)
    if narrow and strip > 1 and problem.batch[-1] % strip == 0:
        access = _direct(problem, access)
    elif not narrow and strip > lanes and not machine.alone:
        access = _streamed(problem, access)
    streaming = not narrow and any(x.pitch for x in access)
    spec = Spec(program, "loops", tuple(access), streaming, machine, strip)
    blueprint, length, pieces = (
        blueprint_of(spec),
        problem.length,
        ceil_div(problem.batch[-1], strip),
    )
    fitting = _SECTION_BYTES // max(blueprint.storage.items.size + blueprint.storage.record.size, 1)
    section = round_up(
        greatest(length // _MOST_CHECKPOINTS if blueprint.primal_bytes else 0, fitting + 1),
        _SHORTEST_SECTION,
    )
    units, weight = pieces * math.prod(problem.batch[:-1]), _bulk(program).largest
    threads = least(least(threads, units), greatest(problem.size * weight // ITEMS_PER_THREAD, 1))
    has_pool = any(known.pooled for known in access)
    sizes = Sizes(
        *(length, problem.batch[-1], strip, pieces),
        tiles=ceil_div(length, section),
        units=units,
        grain=1 if has_pool else ceil_div(units, _CLAIMS_PER_THREAD * threads),
        threads=threads,
        rank=len(problem.batch) - 1,
        block=least(section, length),
        pooled=pooled,
    )
    return Work(problem, spec, sizes, weight)
