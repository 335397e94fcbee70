"""From a call on one runner's arrays to a job and its operands. Every check is made here."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import arrays, casts, index, operators, steps, windows
from upsweep._calls.arrays import Items, Operand
from upsweep._calls.associativity import require_associative
from upsweep._calls.call import Call, Outcome
from upsweep._calls.checks import as_axis, as_dtype, as_flag, as_number
from upsweep._calls.missing import Missing, missing_in
from upsweep._calls.operators import Bound
from upsweep._core import dtypes, unrolled
from upsweep._core.algebra import Algebra, DTypes
from upsweep._core.counts import greatest
from upsweep._core.exponential import Smoothing
from upsweep._core.expr import BOOL, DType, Shape
from upsweep._core.forms import SCALAR
from upsweep._core.gaps import Gaps
from upsweep._core.job import Job, Number, Operands, Slot
from upsweep._core.operator import Definition
from upsweep._core.program import CACHE_SIZE
from upsweep._core.replay import Numeral, any_like
from upsweep._core.specialize import Features, Inputs, specialize
from upsweep._core.statistics import Statistic
from upsweep._core.window import Extent, Window, Windows
from upsweep._run.runner import Runner

_FLAGS = (
    *("check", "exclusive", "reverse", "include_initial"),
    *("skipna", "center", "valid", "return_state"),
)


class Lowered(NamedTuple):
    """A checked call: its job, what that runs on, and what puts its results together."""

    job: Job
    operands: Operands
    outs: tuple[Any, ...]
    definition: Definition
    cast: DTypes
    other_axes: Shape
    missing: Any  # where the outputs are missing, if that is just where the items are

    def outcome(self, call: Call, results: Sequence[Any]) -> Outcome:
        form = self.definition.result
        count = len(form.shapes)
        value = form.pack(results[:count]) if call.out is None else call.out
        return Outcome(value, results[count] if len(self.job.outputs) > count else self.missing)


class _Typed(NamedTuple):
    """An operator at a call's dtypes."""

    bound: Bound
    skipna: bool  # the program must skip NaN, as the operator does not
    cast: DTypes
    initial: tuple[Numeral, ...]
    results: DTypes
    widened_from: DType | None
    state: DTypes
    item: DType  # as computed


@functools.lru_cache(CACHE_SIZE)
def _typed(
    bound: Bound,
    stored: DTypes,
    weak: int | None,
    dtype: DType | None,
    outs: DTypes,
    floor: DTypes,
    backend: str | None,
    skipna: bool,
    initial: tuple[Numeral, ...],
    falls_short: bool,
    params: DTypes,
) -> _Typed:
    cast = casts.cast_dtypes(bound, stored, weak, dtype, outs, floor, backend)
    traits = bound.definition.traits
    # An extreme skips NaN by another operator, whose result is NaN until it has seen a value.
    if skipna and traits and traits.skipping and dtypes.kind(cast[0]) in "fmM":
        skipping = traits.skipping._define(SCALAR)._replace(identity=bound.definition.identity)
        bound, skipna = operators.interned(bound.name, skipping), False
    algebra = Algebra(bound.definition, stored + params, cast, initial)
    results = (
        map(dtypes.float_dtype, algebra.result_dtypes) if falls_short else algebra.result_dtypes
    )
    stored_results = tuple(casts.stored_on(backend, each) for each in results)
    widened = dtype is None and traits and traits.promote is dtypes.total_dtype
    source = np.result_type(*stored) if widened else None
    item = algebra.operands[0].dtype
    return _Typed(
        bound, skipna, cast, initial, stored_results, source, algebra.carried_dtypes, item
    )


@functools.lru_cache(CACHE_SIZE)
def _job(
    typed: _Typed,
    sources: Inputs,
    features: Features,
    results: DTypes,
    finals: DTypes,
    course: tuple[int, bool, bool, str | None],
    ranged: bool,
    may_loop: bool,
) -> tuple[Job, tuple[tuple[int, DType], ...]]:
    """The job, and which of the operator's numbers it takes, as what."""
    definition = typed.bound.definition
    made = specialize(definition, sources, features, typed.cast, typed.initial, results, finals)
    slots, extras = made.outputs + made.finals, (len(made.finals), made.prologue, made.stop)
    job = Job(made.program, made.sources, slots, *course, *extras, ranged)
    if job.program.is_looped:
        loops = may_loop and not unrolled.is_small(job.program)
        job = unrolled.looped(job) if loops else unrolled.job_of_scalars(job)
    return job, made.arguments


def _initial(call: Call, definition: Definition) -> tuple[Any, tuple[Any, ...]]:
    """Whether `initial` is given as an item or as a state, and its members."""
    if call.initial is None:
        return None, ()
    # The state of a built-in such as logaddexp is its own affair: a lone value is taken as an item.
    as_item = definition.traits and definition.lift and not isinstance(call.initial, tuple)
    if as_item and definition.item == SCALAR:
        return "item", (call.initial,)
    return "state", definition.state.unpack(call.initial, "initial")


def _numeral(runner: Runner, value: Any) -> Numeral:
    """A number that stands for one member of a step's `initial`, where only its type matters."""
    if runner.owns(value):
        return any_like(np.empty(0, runner.dtype_of(value)))
    return any_like(np.asarray(value) if isinstance(value, list | tuple) else value)


def _outs(runner: Runner, call: Call, definition: Definition) -> tuple[arrays.Given, ...]:
    if call.out is None:
        return ()
    outs = definition.result.unpack(call.out, "out")
    for out in outs:
        runner.require_output(out)
    return tuple([arrays.given(runner, out, "out") for out in outs])


def _with_flags_checked(call: Call) -> Call:
    flags = {
        name: as_flag(value, name)
        for name in _FLAGS
        if type(value := getattr(call, name)) is not bool
        and (value is not None or name != "skipna")
    }
    call = call._replace(**flags) if flags else call  # type: ignore[arg-type]
    if call.include_initial and (call.exclusive or call.has_resets):
        raise ValueError("include_initial does not go with exclusive, reset or segments")
    if call.valid and call.has_resets:
        raise ValueError("valid=True does not go with reset or segments")
    if call.by is not None and (call.segments is not None or call.valid or call.include_initial):
        raise ValueError("by does not go with segments, valid or include_initial")
    if call.by is not None and call.return_state:
        raise ValueError("return_state does not go with by")
    return call


def checked_input(runner: Runner, call: Call) -> tuple[Call, Items, int]:
    """The call with its flags checked, and flattened if it is to be; its items; and its axis."""
    items, call = arrays.items_of(runner, call), _with_flags_checked(call)
    if call.rules.flattens and call.axis is None and len(items.shape) > 1:
        items = arrays.items_of(runner, call := arrays.flattened(runner, call, items))
    axis = as_axis(call.axis, len(items.shape), items.ranks)
    other_axes = items.shape[:axis] + items.shape[axis + 1 :]
    if call.carry and (earlier := call.carry.other_axes) not in (None, other_axes):
        raise ValueError(
            f"apart from the axis of the scan, chunk has shape {other_axes}, but the earlier "
            f"chunks had shape {earlier}"
        )
    return call, items, axis


class _Settled:
    """A call with its items, its axis and its operator settled, and then its dtypes."""

    def __init__(self, runner: Runner, call: Call) -> None:
        call, items, self.axis = checked_input(runner, call)
        self.other_axes = items.shape[: self.axis] + items.shape[self.axis + 1 :]
        self.times = index.times_of(runner, call, items.shape, self.axis)
        self.window: Windows | None = None
        call, uncounted = self._with_operator(call, items)
        self.signature = steps.signature_of(runner, call)
        bound, self.captured = operators.bind(call, items.form, self.signature)
        self.tally, falls_short = None, False
        if uncounted and ((fewest := greatest(uncounted.least, 1)) > 1 or not uncounted.assured):
            self.tally, falls_short = len(self.captured), bool(fewest > uncounted.assured)
            self.captured = (*self.captured, operators.capped(fewest))
        definition = bound.definition
        if self.window and any(definition.result.shapes):
            raise TypeError(f"rolling gives scalars, but {bound.name} gives {definition.result}")
        self.runner, self.call, self.items = runner, call, items
        self.outs = _outs(runner, call, definition)
        self.seed, self.initial = _initial(call, definition)
        self.typed = _typed(
            bound,
            items.dtypes,
            items.weak,
            None if call.dtype is None else as_dtype(call.dtype),
            tuple([out.dtype for out in self.outs]),
            call.carry.dtypes if call.carry else (),
            call.backend,
            bool(call.skipna),
            () if definition.associative else tuple([_numeral(runner, x) for x in self.initial]),
            falls_short,
            tuple([x.dtype for x in self.signature.params]),
        )

    def _with_operator(self, call: Call, items: Items) -> tuple[Call, windows.Covered | None]:
        """The call with its operator chosen; and its windows, if that does not count items."""
        if type(call.op) is Smoothing:
            return operators.of_smoothing(call, self.times), None
        if not call.rules.windowed:
            return call, None
        covered = windows.covered(call, self.times.dtype if self.times else None)
        self.window = covered.windows
        if type(call.op) is not Statistic:
            return call, covered
        narrow = casts.is_narrow(call.backend)
        return operators.of_statistic(call, items.dtypes[0], covered, narrow), None

    def stored_dtypes(self) -> tuple[DTypes, DTypes]:
        """The dtypes in memory of the outputs, and of any last state."""
        runner, typed = self.runner, self.typed
        results = [out.dtype for out in self.outs]
        results = results or [runner.result_dtype(t, typed.widened_from) for t in typed.results]
        call, length = self.call, self.items.shape[self.axis]
        if call.return_state and call.initial is None and not length:
            raise ValueError("the input is empty, so return_state needs an initial to return")
        keeps_state = call.return_state or (call.carry and length)
        return tuple(results), tuple(map(runner.result_dtype, typed.state)) if keeps_state else ()

    def _carried(self) -> tuple[Operand, ...]:
        if not (kept := self.call.kept):
            return ()
        runner, rank = self.runner, len(self.items.shape)
        shapes = (), *self.typed.bound.definition.state.shapes, ()
        given = (arrays.given(runner, x, "the stream's state") for x in kept)
        return tuple(
            [arrays.operand(runner, x, rank, item) for x, item in zip(given, shapes, strict=True)]
        )

    def inputs(self, masks: tuple[Operand, ...]) -> Inputs:
        """The call's operands, each with its source, in the order that its job takes them."""
        runner, typed, place = self.runner, self.typed, (self.items.shape, self.axis)
        as_state = typed.state, typed.bound.definition.state.shapes
        seeds = zip(
            self.initial, *([typed.item], [()]) if self.seed == "item" else as_state, strict=False
        )
        is_ranged = type(window := self.window) is Extent
        timed = (self.times.operand,) if self.times else ()
        resets = arrays.reset_operands(runner, self.call, *place)
        edges = [Operand(Slot(BOOL, role="reset"), x) for _, x in resets if is_ranged or timed]
        params = (arrays.operand(runner, x, len(place[0]), x.shape) for x in self.signature.params)
        return Inputs(
            (*arrays.item_operands(runner, self.items), *params),
            tuple([Operand(Slot(slot.dtype), x) for slot, x in timed if not is_ranged]),
            masks,
            () if type(window) is Extent and not window.ends_at_own_row else resets,
            tuple([arrays.seed_operand(runner, x, t, item, *place) for x, t, item in seeds]),
            self._carried(),
            (*index.label_operands(runner, self.call, *place), *timed, *edges),
        )

    def window_over(self, items: tuple[Operand, ...]) -> Windows | None:
        """The window, cut to the arrays' own length. Under a compiler that may be symbolic."""
        if type(self.window) is not Window:
            return self.window
        lengths = (x.shape[self.axis] for source, x in items if type(source) is Slot)
        return self.window.within(next((n for n in lengths if n != 1), 1))

    def require_room(self, job: Job, window: Windows | None) -> None:
        shapes = job.result_shapes(self.items.shape, window) if self.outs else ()
        for out, shape in zip(self.outs, shapes, strict=False):
            if out.shape != shape:
                raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")


def lower(runner: Runner, call: Call) -> Lowered:
    """The job and the operands of a call, which is checked on the way."""
    settled = _Settled(runner, call)
    call, items, typed, axis = settled.call, settled.items, settled.typed, settled.axis
    results, finals = settled.stored_dtypes()
    missing = Missing()
    if call.missing or settled.tally is not None:
        missing = missing_in(runner, call, items, typed.cast, results, settled.tally)
    if finals and call.carry and call.carry.ledger and not missing.gaps:
        missing = Missing(Gaps("stay"))  # so that its state has one form, whatever its chunks lack
    inputs = settled.inputs(missing.masks)
    window = settled.window_over(inputs.items)
    may_stop = type(window) is Window and inputs.resets and not call.reverse
    stops_ahead = bool(may_stop and window and window.lead > 0 and items.shape[axis] > 1)
    options = call.exclusive, call.include_initial, typed.skipna, settled.seed, missing.gaps
    features = Features(*options, stops_ahead, mirrored=bool(window) and call.reverse)
    sources = Inputs._make([tuple([source for source, _ in group]) for group in inputs])
    course = axis - len(items.shape), call.reverse and not window, bool(window), call.backend
    ranged, may_loop = type(window) is Extent, not window and call.carry is None
    job, arguments = _job(typed, sources, features, results, finals, course, ranged, may_loop)
    settled.require_room(job, window)

    given: dict[type, list[Any]] = {Slot: [], Number: []}
    for source, value in itertools.chain(*inputs):
        given[type(source)].append(value)
    what = "a number in the operator or its identity"
    given[Number] += [as_number(settled.captured[slot], dtype, what) for slot, dtype in arguments]
    if call.check:
        require_associative(
            runner, typed.bound, settled.captured[: settled.tally], items, typed.cast
        )
    return Lowered(
        job,
        Operands(tuple(given[Slot]), tuple(given[Number]), window),
        tuple([out.value for out in settled.outs]),
        typed.bound.definition,
        typed.cast,
        settled.other_axes,
        missing.outputs,
    )
