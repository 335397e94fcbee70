"""A call's arrays, checked, and given the rank that its job takes them in."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep._calls.call import NAN, Call
from upsweep._calls.checks import as_array, as_integer, as_number, converted, require_vector
from upsweep._core import dtypes
from upsweep._core.algebra import DTypes
from upsweep._core.axes import along, broadcasts_to, on_axis
from upsweep._core.dtypes import Array
from upsweep._core.expr import BOOL, DType, Shape
from upsweep._core.forms import MAX_SCALARS, Form, of_scalars
from upsweep._core.job import Number, Slot
from upsweep._core.symbols import Symbol, example_of
from upsweep._run.runner import Runner


class Given(NamedTuple):
    """A runner's own array, a NumPy array or a symbol, with its shape in this call."""

    value: Any
    dtype: DType
    shape: Shape
    is_own: bool


class Operand(NamedTuple):
    """One value that a job is run on, with the source that stands for it in the job."""

    source: Slot | Number
    value: Any


class Items(NamedTuple):
    """The input: an array for each member of an item, broadcasting to `shape` items."""

    members: tuple[Given, ...]
    form: Form
    shape: Shape
    weak: int | None  # a member that was a Python number, and has no say in the dtype

    @property
    def dtypes(self) -> DTypes:
        return tuple([x.dtype for x in self.members])

    @property
    def ranks(self) -> list[int]:
        return list(map(len, self.form.shapes))


def given(runner: Runner, value: Any, argument: str) -> Given:
    if runner.owns(value):
        dtypes.require_supported(dtype := runner.dtype_of(value), argument)
        return Given(value, dtype, runner.shape_of(value), True)
    if type(value) is not Symbol:
        value = as_array(value, argument)
        value = runner.storable(value) if value.ndim else value
    return Given(value, value.dtype, value.shape, False)


def own(runner: Runner, x: Given) -> Any:
    """The value as one of the runner's own arrays."""
    return x.value if x.is_own else runner.constant(x.value)


def _common_shape(members: Sequence[Given], form: Form, argument: str) -> Shape:
    """The shape that the members broadcast to, without their item axes."""
    pairs = zip(members, form.shapes, strict=True)
    first, *others = shapes = [x.shape[: len(x.shape) - len(item)] for x, item in pairs]
    if all(shape == first for shape in others):
        return first
    # np.broadcast_shapes stops at rank 32.
    axes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    common = tuple(next((n for n in sizes if n != 1), 1) for sizes in axes)[::-1]
    if not all(broadcasts_to(shape, common) for shape in shapes):
        listed = " and ".join(str(x.shape) for x in members)
        apart = " apart from the axes of item_ndim" * any(form.shapes)
        raise ValueError(f"{argument} must broadcast together{apart}, but have shapes {listed}")
    return common


def ranks_of(given: Any, count: int, argument: str, array: str) -> list[int]:
    """How many axes each member of an item or a state has."""
    if not isinstance(given, tuple):
        return [operator.index(as_integer(given, argument, least=0))] * count
    if len(given) != count:
        raise ValueError(f"{argument} has {len(given)} numbers, but {array} has {count} arrays")
    return [operator.index(as_integer(rank, argument, least=0)) for rank in given]


def own_shape(x: Given, rank: int, argument: str) -> Shape:
    """The array's last axes, which a function sees."""
    shape = tuple(map(operator.index, x.shape[len(x.shape) - rank :]))
    if not 0 < math.prod(shape) <= MAX_SCALARS:
        raise ValueError(
            f"an item, a state or a parameter has from 1 to {MAX_SCALARS} scalars, but {argument} "
            f"gives one of shape {shape}"
        )
    return shape


def _form(members: Sequence[Given], item_ndim: Any, is_tuple: bool) -> Form:
    if not any(ranks := ranks_of(item_ndim, len(members), "item_ndim", "xs")):
        return of_scalars(len(members), is_tuple)
    leading = [len(x.shape) - rank for x, rank in zip(members, ranks, strict=True)]
    if min(leading) < 0 or not max(leading):
        raise ValueError(
            f"with item_ndim={item_ndim}, xs needs that many axes and one to scan along"
        )
    return Form(tuple(map(own_shape, members, ranks, itertools.repeat("xs"))), is_tuple)


def items_of(runner: Runner, call: Call) -> Items:
    """The call's input, checked."""
    names, values, weak = call.rules.arguments, call.items, None
    members = tuple(map(given, itertools.repeat(runner), values, itertools.cycle(names)))
    if not members:
        raise ValueError("xs is an empty tuple; it needs an array for each member of the state")
    if call.rules.weak_numbers:
        plain = [type(example_of(x)) in (int, float, complex) for x in values]
        numbers = [i for i, x in enumerate(values) if plain[i] or runner.is_weakly_typed(x)]
        weak = numbers[0] if len(numbers) == 1 else None
    form = _form(members, call.item_ndim, call.is_tuple)
    return Items(members, form, _common_shape(members, form, " and ".join(names)) or (1,), weak)


def flattened(runner: Runner, call: Call, items: Items) -> Call:
    """The call over its whole array in C order, with what goes with each item."""
    x = own(runner, *items.members)

    def flat(value: Any) -> Any:
        if value is None or value is NAN or len((mask := _mask(runner, value)).shape) != x.ndim:
            return value
        _require_fit(mask, items.shape)
        return runner.flattened(runner.broadcast(own(runner, mask), x.shape))

    missing = tuple(map(flat, call.missing))
    return call._replace(x=runner.flattened(x), reset=flat(call.reset), missing=missing)


def operand(runner: Runner, x: Given, rank: int, item: Shape = ()) -> Operand:
    """An array with `rank` leading axes. A number that is on the host stays there."""
    if not (x.shape or item or x.is_own):
        return Operand(Number(x.dtype), as_number(x.value, x.dtype, "a number"))
    array = own(runner, x)
    if item:  # fixes these sizes in a compiled graph, and repeats those of 1
        array = runner.broadcast(array, (*array.shape[: max(array.ndim - len(item), 0)], *item))
    new_axes = (None,) * (rank + len(item) - array.ndim)
    return Operand(Slot(x.dtype, item), array[new_axes] if new_axes else array)


def item_operands(runner: Runner, items: Items) -> tuple[Operand, ...]:
    members = items.members
    if not any(x.shape or x.is_own for x in members):  # a job needs one array, for its shape
        members = tuple(given(runner, np.reshape(x.value, 1), "x") for x in members)
    pairs = zip(members, items.form.shapes, strict=True)
    return tuple([operand(runner, x, len(items.shape), item) for x, item in pairs])


def _mask(runner: Runner, value: Any) -> Given:
    if runner.owns(value):
        mask = Given(value, runner.dtype_of(value), runner.shape_of(value), True)
    else:
        mask = Given(array := converted(value, "reset"), array.dtype, array.shape, False)
    if mask.dtype != bool and all(mask.shape):
        raise TypeError(f"reset must hold booleans, not {mask.dtype}; pass reset != 0")
    return mask if mask.dtype == bool else given(runner, np.empty(mask.shape, bool), "reset")


def _require_fit(mask: Given, shape: Shape, axis: int | None = None) -> None:
    if len(mask.shape) != len(shape) or not broadcasts_to(mask.shape, shape):
        length = math.prod(shape) if axis is None else shape[axis]
        raise ValueError(
            f"reset has shape {mask.shape}; it must have shape ({length},), along the axis, "
            f"or have the input's rank and broadcast to {shape}"
        )


def reset_flags(runner: Runner, reset: Any, shape: Shape, axis: int) -> Any:
    mask = _mask(runner, reset)
    if mask.shape == (shape[axis],):
        return along(own(runner, mask), len(shape), axis)
    _require_fit(mask, shape, axis)
    return own(runner, mask)


def _labels(given: Any) -> Array:
    """The labels of `segments` as an array, in which those that differ still do.

    NumPy would make some equal: as text, or beside a gap as floats.
    """
    if isinstance(given, list | tuple):
        return np.fromiter(given, object)
    labels = converted(given, "segments")
    may_be_rounded = labels.dtype.kind == "f" and not isinstance(given, np.ndarray)
    return np.fromiter(given, object) if may_be_rounded and np.isnan(labels).any() else labels


def segment_flags(runner: Runner, segments: Any, shape: Shape, axis: int, reverse: bool) -> Any:
    if runner.owns(labels := segments):
        found = runner.shape_of(labels)
    else:
        found = (labels := _labels(labels)).shape
    require_vector("segments", found, shape[axis])
    return runner.segment_starts(labels, reverse, len(shape), axis)


def reset_operands(runner: Runner, call: Call, shape: Shape, axis: int) -> tuple[Operand, ...]:
    """The flags from `reset` and `segments`. Each is true where the scan starts afresh."""
    flags = [] if call.reset is None else [reset_flags(runner, call.reset, shape, axis)]
    if call.segments is not None:
        flags.append(segment_flags(runner, call.segments, shape, axis, bool(call.reverse)))
    return tuple([Operand(Slot(BOOL), x) for x in flags])


def _is_cast_by_kernel(source: DType, target: DType) -> bool:
    """Whether a kernel gives what `dtypes.exactly` would, whatever the values."""
    if dtypes.kind(source) in "biuf" and dtypes.kind(target) in "fc":
        return source == target or not dtypes.is_half(target)
    return source == target or (target.kind in "iuc" and np.can_cast(source, target))


def _seed(runner: Runner, value: Any, dtype: DType) -> Given:
    if runner.owns(value):
        seed = given(runner, value, "initial")
        if _is_cast_by_kernel(seed.dtype, dtype):
            return seed
        if not isinstance(value, np.ndarray):
            values = runner.values_of(value)
            dtypes.exactly(np.zeros((), seed.dtype) if values is None else values, dtype, "initial")
            if dtypes.kind(seed.dtype) in "fc" and dtypes.kind(dtype) not in "fc":
                raise TypeError(
                    f"initial is {seed.dtype}, but the state is {dtype}; pass a float dtype"
                )
            return seed
    stored = runner.result_dtype(dtype) if dtype.kind in "iu" else dtype
    if type(value) is Symbol:
        return Given(value, stored, (), False)
    array = dtypes.exactly(
        value if type(value) is int else converted(value, "initial"), stored, "initial"
    )
    array = runner.storable(array) if array.ndim else array
    return Given(array, array.dtype, array.shape, False)


def seed_operand(
    runner: Runner, value: Any, dtype: DType, item: Shape, shape: Shape, axis: int
) -> Operand:
    """The operand for one member of `initial`."""
    seed, expected = _seed(runner, value, dtype), shape[:axis] + shape[axis + 1 :] + item
    if not broadcasts_to(seed.shape, expected):
        raise ValueError(
            f"initial has shape {seed.shape}; it must be a scalar or have the input's shape "
            f"without the axis{', and then the state' * bool(item)}, {expected}"
        )
    if item and not seed.shape and not seed.is_own:
        seed = given(runner, np.broadcast_to(seed.value, item), "initial")
    source, array = operand(runner, seed, len(shape) - 1, item)
    return Operand(source, array[on_axis(axis, None)] if isinstance(source, Slot) else array)
