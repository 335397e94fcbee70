"""What kernels take for granted about a job, and so must be checked in one that was loaded."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from upsweep._core import dtypes
from upsweep._core.expr import BOOL, I32, I64, U8, U32, DType, Expr, Exprs, used, walk
from upsweep._core.job import Job, Position, Slot, Source, stored_parts
from upsweep._core.program import Program
from upsweep._core.ranged import Cuts
from upsweep._core.window import Extent, Window
from upsweep._saved.allowed import MOST_IN_AN_ARRAY, ROLES, Saved, require

_FARTHEST = 2**62  # no row is longer

Scope = Mapping[str, Sequence[DType]]


def _types_of(roots: Iterable[Expr]) -> tuple[DType, ...]:
    return tuple(x.type for x in roots)


def _require_bound(name: str, roots: Exprs, scope: Scope) -> None:
    for node in walk(roots):
        if node.op == "var":
            role, index, *_ = node.detail
            known = scope.get(role, ())
            is_bound = 0 <= index < len(known) and known[index] == node.type
            require(is_bound, f"its {name} reads a variable that it is not given")


def _gives(roots: Exprs, state: Sequence[DType]) -> bool:
    """Tells whether the roots have the state's types. A scalar may fill an array."""
    pairs = zip(roots, state, strict=False)
    return len(roots) == len(state) and all(x.type in (part, part.base) for x, part in pairs)


def _require_program(program: Program) -> None:
    state, guard = program.state, program.guard
    require(not program.lookup, "it looks up addresses")
    for name in ("lift", "combine", "opening"):
        roots = getattr(program, name)
        require(roots is None or _gives(roots, state), f"its {name} does not give its state")
    needs_opening = state and (program.seeded or program.exclusive)
    require(program.opening is not None or not needs_opening, "it has no opening")
    is_alike = program.blank is None or _types_of(program.blank) == _types_of(program.project)
    require(is_alike, "its blank does not fit its outputs")
    measures = _types_of((guard.low, guard.high)) if guard else ()
    scope: Scope = {"item": program.inputs, "left": state, "right": state, "extreme": measures}
    if primal := program.primal:
        require(not primal.primal and not primal.project, "its primal is not a plain scan")
        _require_program(replace(primal, inputs=program.inputs))
    scope = {**scope, "earlier": primal.state if primal else ()}
    if guard:
        is_typed = guard.safe.dtype == BOOL and all(dtype.kind == "f" for dtype in measures)
        require(is_typed, "its guard has the wrong dtypes")
        _require_bound("guard", (guard.low, guard.high), {"left": state})
    for name, roles in ROLES.items():
        roots = (guard and (guard.safe,)) if name == "guard" else getattr(program, name)
        _require_bound(name, roots or (), {role: scope[role] for role in roles})


def _require_source(source: Source) -> None:
    if isinstance(source, Position):
        return
    require(not source.dtype.subdtype, "it has an operand whose dtype has a shape")
    if isinstance(source, Slot):
        item = source.item
        is_shape = all(0 <= size <= MOST_IN_AN_ARRAY for size in item)
        require(
            is_shape and math.prod(item) <= MOST_IN_AN_ARRAY,
            "it has an item of an impossible shape",
        )
        in_words = item == (2,) and source.dtype in (I32, U32)
        require(not source.role or not item or in_words, "its index is not made of vectors")


def _are_stored_in(scalars: Sequence[DType], sources: Sequence[Source]) -> bool:
    parts = itertools.chain.from_iterable(map(stored_parts, sources))
    return tuple(itertools.islice(parts, len(scalars) + 1)) == tuple(scalars)


def _require_cuts(job: Job) -> None:
    is_empty = job.program == Program((), (), (), (), ())
    require(is_empty and job.ranged and not job.windowed and not job.finals, "it is not just cuts")
    are_rows = all(x in (Slot(U8), Slot(I32), Slot(I64)) for x in job.results)
    require(are_rows and len(job.results) == len(Cuts._fields), "its results are not cuts")


def _require_fields(job: Job) -> None:
    """A kernel reads and writes as many scalars as its program has, and of their sizes."""
    program = job.program
    require(_are_stored_in(program.inputs, job.sources), "its sources do not give its inputs")
    require(0 <= job.finals <= len(job.results), "it has more finals than results")
    finals = job.results[len(job.outputs) :]
    fits = _are_stored_in(_types_of(program.project), job.outputs)
    require(fits and program.project, "its results do not hold its outputs")
    require(_are_stored_in(_types_of(program.closing), finals), "its finals do not hold its state")
    if prologue := job.prologue:
        _require_program(prologue)
        fits = _types_of(prologue.project) == _types_of(program.project)
        fits = fits and prologue.inputs == program.inputs and not prologue.closing
        require(fits, "its prologue does not fit its program")


def _require_loops(job: Job) -> None:
    """Only a plain scan has arrays in loops, and only a backward pass has sums."""
    program = job.program
    require(not (job.windowed and program.is_looped), "it has windows of arrays")
    require(not any(slot.summed for slot in job.slots), "it has an operand that is summed")
    for slot in job.results:
        is_wide = dtypes.kind(slot.dtype) in "fc" and slot.dtype.itemsize >= 4
        fits = program.primal and is_wide and all(axis < 0 for axis in slot.summed)
        require(not slot.summed or fits, "it sums a result that cannot be summed")
    if program.primal:
        has_more = job.windowed or job.is_indexed or job.finals or job.prologue
        require(program.exclusive and not has_more, "its backward pass is not a plain scan")


def _require_extent(job: Job, extent: Extent) -> None:
    """A window may leave out its own row, and no row beyond that."""
    times = [slot for slot in job.slots if slot.role == "time"]
    in_floats = any(x.dtype == U32 if x.item else dtypes.kind(x.dtype) == "f" for x in times)
    kind, least = (float, 0) if in_floats else (int, -1)
    spans = (span for span in (extent.back, extent.lead) if span is not None)
    require(all(type(span) is kind and span >= least for span in spans), "its spans do not fit")


def _require_window(saved: Saved) -> None:
    job, window = saved.job, saved.window
    kind = Extent if job.ranged else Window if job.windowed else type(None)
    require(type(window) is kind, "its window is not of the kind that it takes")
    require(job.windowed or job.cuts or not job.ranged, "it is a scan, but has ranges")
    if job.windowed or job.is_grouped:
        require(not job.finals and not job.prologue, "it has results that only a plain scan gives")
    if job.windowed:
        require(job.program.combine is not None, "it has windows, but is not associative")
        read = used(job.program.lift + job.program.step, "item")
        is_read = set(used(job.program.combine or (), "item")) <= set(read)
        require(is_read, "its combine reads an input that its step does not")
        is_scan = job.reverse or job.program.exclusive or job.program.seeded
        require(not is_scan, "it has windows, but the options of a scan")
        require(job.ranged or not job.is_indexed, "it has an index, but no ranges")
    if type(window) is Window:
        require(all(type(n) is int and n >= 0 for n in window), "its window is not made of counts")
    if type(window) is Extent:
        _require_extent(job, window)


def require_sound(saved: Saved) -> None:
    job = saved.job
    for source in (*job.sources, *job.results):
        _require_source(source)
    require(job.slots and job.axis < 0, "it has no array, or no axis")
    require(not any(result.role for result in job.results), "it has an index among its results")
    require(0 <= saved.start <= _FARTHEST, "it starts at no position")
    _require_program(job.program)
    _require_window(saved)
    _require_loops(job)
    if job.cuts:
        _require_cuts(job)
    else:
        _require_fields(job)
    if job.stop is not None:
        require(job.stop.dtype == BOOL, "its stop is not a flag")
        _require_bound("stop", (job.stop,), {"item": job.program.inputs})
