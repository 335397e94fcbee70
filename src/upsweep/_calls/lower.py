"""From a call on one runner's arrays to a job and its operands. Every check is made here."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from upsweep._calls import arrays, casts, operators
from upsweep._calls.arrays import Operand
from upsweep._calls.call import Call
from upsweep._calls.checks import as_axis, as_dtype, as_flag, as_number, as_window
from upsweep._calls.missing import Missing, missing_in
from upsweep._calls.operators import Bound
from upsweep._core import dtypes
from upsweep._core.algebra import Algebra, DTypes
from upsweep._core.expr import DType
from upsweep._core.forms import SCALAR, Shape
from upsweep._core.job import Job, Number, Operands, Slot
from upsweep._core.operator import Definition
from upsweep._core.program import CACHE_SIZE
from upsweep._core.replay import Numeral, any_like
from upsweep._core.specialize import Features, Inputs, specialize
from upsweep._core.statistics import Statistic
from upsweep._core.window import Window
from upsweep._run.runner import Runner

_FLAGS = ("check", "exclusive", "reverse", "include_initial", "skipna", "center", "valid")


class Lowered(NamedTuple):
    """A checked call: its job, what that runs on, and what puts its results together."""

    job: Job
    operands: Operands
    outs: tuple[Any, ...]
    definition: Definition
    cast: DTypes
    other_axes: Shape
    missing: Any  # where the outputs are missing, if that is just where the items are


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
) -> _Typed:
    cast = casts.cast_dtypes(bound, stored, weak, dtype, outs, floor, backend)
    traits = bound.definition.traits
    # An extreme skips NaN by another operator, whose result is NaN until it has seen a value.
    if skipna and traits and traits.skipping and dtypes.kind(cast[0]) in "fmM":
        skipping = traits.skipping._define(SCALAR)._replace(identity=bound.definition.identity)
        bound, skipna = operators.interned(bound.name, skipping), False
    algebra = Algebra(bound.definition, stored, cast, initial)
    results = tuple(casts.stored_on(backend, each) for each in algebra.result_dtypes)
    widened = dtype is None and traits and traits.promote is dtypes.total_dtype
    source = np.result_type(*stored) if widened else None
    item = algebra.operands[0].dtype
    return _Typed(bound, skipna, cast, initial, results, source, algebra.carried_dtypes, item)


@functools.lru_cache(CACHE_SIZE)
def _job(
    typed: _Typed,
    sources: Inputs,
    features: Features,
    results: DTypes,
    finals: DTypes,
    course: tuple[int, bool, bool, str | None],
) -> tuple[Job, tuple[tuple[int, DType], ...]]:
    """The job, and which of the operator's numbers it takes, as what."""
    definition = typed.bound.definition
    made = specialize(definition, sources, features, typed.cast, typed.initial, results, finals)
    slots, extras = made.outputs + made.finals, (len(made.finals), made.prologue, made.stop)
    return Job(made.program, made.sources, slots, *course, *extras), made.arguments


def _initial(call: Call, definition: Definition) -> tuple[Any, tuple[Any, ...]]:
    """What `initial` is given as, and its members."""
    if call.initial is None:
        return None, ()
    # The state of a built-in such as logaddexp is its own affair: a lone value is taken as an item.
    as_item = definition.traits and definition.lift and not isinstance(call.initial, tuple)
    if as_item and definition.item == SCALAR:
        return "item", (call.initial,)
    return "state", definition.state.unpack(call.initial, "initial")


def _numeral(runner: Runner, value: Any) -> Numeral:
    """Any number of the type of one member of a step's `initial`."""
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
    return call


class _Settled:
    """A call with its items, its axis and its operator settled, and then its dtypes."""

    def __init__(self, runner: Runner, call: Call) -> None:
        items, call = arrays.items_of(runner, call), _with_flags_checked(call)
        if call.rules.flattens and call.axis is None and len(items.shape) > 1:
            items = arrays.items_of(runner, call := arrays.flattened(runner, call, items))
        self.axis = axis = as_axis(call.axis, len(items.shape), items.item_ndim)
        self.other_axes = items.shape[:axis] + items.shape[axis + 1 :]
        if call.carry and (earlier := call.carry.other_axes) not in (None, self.other_axes):
            raise ValueError(
                f"chunk has shape {items.shape}, but apart from the axis of the scan the earlier "
                f"chunks had shape {earlier}"
            )
        self.window = (
            as_window(call.window, call.center, call.valid) if call.rules.windowed else None
        )
        if self.window and type(call.op) is Statistic:
            narrow = casts.is_narrow(call.backend)
            call = operators.of_statistic(call, items.dtypes[0], self.window.size, narrow)
        bound, self.captured = operators.bind(call, items.form)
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
        )

    def stored_dtypes(self) -> tuple[DTypes, DTypes]:
        """The dtypes in memory of the outputs, and of a stream's last state."""
        runner, typed = self.runner, self.typed
        results = [out.dtype for out in self.outs]
        results = results or [runner.result_dtype(t, typed.widened_from) for t in typed.results]
        keeps_state = self.call.carry and self.items.shape[self.axis]
        return tuple(results), tuple(map(runner.result_dtype, typed.state)) if keeps_state else ()

    def inputs(self, masks: tuple[Operand, ...]) -> Inputs:
        runner, typed, place = self.runner, self.typed, (self.items.shape, self.axis)
        as_state = typed.state, typed.bound.definition.state.shapes
        seeds = zip(
            self.initial, *([typed.item], [()]) if self.seed == "item" else as_state, strict=False
        )
        return Inputs(
            arrays.item_operands(runner, self.items),
            masks,
            arrays.reset_operands(runner, self.call, *place),
            tuple([arrays.seed_operand(runner, x, t, item, *place) for x, t, item in seeds]),
        )

    def window_over(self, items: tuple[Operand, ...]) -> Window | None:
        """The window, cut to the arrays' own length. Under a compiler that may be symbolic."""
        if self.window is None:
            return None
        lengths = (x.shape[self.axis] for source, x in items if type(source) is Slot)
        return self.window.within(next((n for n in lengths if n != 1), 1))

    def require_room(self, job: Job, window: Window | None) -> None:
        shapes = job.result_shapes(self.items.shape, window) if self.outs else ()
        for out, shape in zip(self.outs, shapes, strict=False):
            if out.shape != shape:
                raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")


def lower(runner: Runner, call: Call) -> Lowered:
    settled = _Settled(runner, call)
    call, items, typed, axis = settled.call, settled.items, settled.typed, settled.axis
    results, finals = settled.stored_dtypes()
    missing = missing_in(runner, call, items, typed.cast, results) if call.missing else Missing()
    inputs = settled.inputs(missing.masks)
    window = settled.window_over(inputs.items)
    stops_ahead = bool(window and call.has_resets and window.lead > 0 and items.shape[axis] > 1)
    features = Features(
        call.exclusive, call.include_initial, typed.skipna, settled.seed, missing.gaps, stops_ahead
    )
    sources = Inputs._make([tuple([source for source, _ in group]) for group in inputs])
    course = axis - len(items.shape), call.reverse, window is not None, call.backend
    job, arguments = _job(typed, sources, features, results, finals, course)
    settled.require_room(job, window)

    given: dict[type, list[Any]] = {Slot: [], Number: []}
    for source, value in itertools.chain(*inputs):
        given[type(source)].append(value)
    what = "a number in the operator or its identity"
    given[Number] += [as_number(settled.captured[slot], dtype, what) for slot, dtype in arguments]
    if call.check:
        operators.check_associative(runner, typed.bound, settled.captured, items, typed.cast)
    return Lowered(
        job,
        Operands(tuple(given[Slot]), tuple(given[Number]), window),
        tuple([out.value for out in settled.outs]),
        typed.bound.definition,
        typed.cast,
        settled.other_axes,
        missing.outputs,
    )
