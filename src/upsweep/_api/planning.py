"""Everything about a scan that follows from layouts and options alone, worked out once."""

import functools
from typing import NamedTuple

from upsweep import _backends
from upsweep._api import outputs
from upsweep._backends import Launch
from upsweep._core.forms import Form, Shape
from upsweep._core.operator import Definition
from upsweep._core.problem import POSITIONS, Field, Layout, Problem, fields_of, merged
from upsweep._core.specialize import CACHE_SIZE, Specialized

Layouts = tuple[Layout, ...]


class Geometry(NamedTuple):
    """The operands of a launch are, in order: items, reset, seeds, outputs, finals, numbers."""

    shape: Shape
    axis: int
    reverse: bool
    items: Layouts
    reset: Layouts
    seeds: Layouts
    outs: Layouts | None


class Plan(NamedTuple):
    launches: tuple[Launch, ...]
    results: Layouts
    finals: Layouts


class Operands:
    """Numbers the operands of a launch, and finds their fields."""

    def __init__(self, shape: Shape, axis: int) -> None:
        self._rank, self._axis, self._count = len(shape), axis, 0
        self.length = shape[axis]
        self.batch = shape[:axis] + shape[axis + 1 :]

    def add(self, layouts: Layouts, form: Form | None = None) -> tuple[Field, ...]:
        fields: list[Field] = []
        for layout, item in zip(layouts, form.shapes if form else [()] * len(layouts), strict=True):
            fields += fields_of(self._count, layout, item, self._rank, self._axis)
            self._count += 1
        return tuple(fields)

    def add_numbers(self, specialized: Specialized) -> tuple[Field, ...]:
        return self.add(tuple(Layout(dtype, (), ()) for _, dtype in specialized.arguments))


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def result_layouts(
    definition: Definition, specialized: Specialized, geometry: Geometry, length: int
) -> Layouts:
    shape = with_length(geometry.shape, geometry.axis, length)
    shapes = [shape + item for item in definition.result.shapes]
    if geometry.outs is not None:
        for out, expected in zip(geometry.outs, shapes, strict=True):
            outputs.require_fit(out, expected)
        return geometry.outs
    order = outputs.axis_order(geometry.items, geometry.shape, len(definition.item.shapes[0]))
    pairs = zip(specialized.result_dtypes, shapes, strict=True)
    return tuple(outputs.packed(dtype, shape, order) for dtype, shape in pairs)


@functools.lru_cache(CACHE_SIZE)
def plan_scan(
    definition: Definition,
    specialized: Specialized,
    geometry: Geometry,
    backend: _backends.Backend,
    threads: int,
) -> Plan:
    operands, state = Operands(geometry.shape, geometry.axis), definition.state
    length, batch = operands.length, operands.batch
    extra = specialized.opening is not None
    results = result_layouts(definition, specialized, geometry, length + extra)
    finals: Layouts = ()
    if specialized.program.closing:
        shape = with_length(geometry.shape, geometry.axis, 1)
        members = zip(specialized.state_dtypes, state.shapes, strict=True)
        finals = tuple(outputs.packed(dtype, shape + item) for dtype, item in members)

    inputs = operands.add(geometry.items, definition.item)
    if definition.traits and definition.traits.positional:
        inputs += (Field(POSITIONS, 0, 1, (0,) * len(batch)),)
    inputs += operands.add(geometry.reset)
    inputs += operands.add(
        geometry.seeds, state if len(geometry.seeds) == len(state.shapes) else None
    )
    written = operands.add(results, definition.result)
    closed = operands.add(finals, state if finals else None)
    inputs += operands.add_numbers(specialized)
    if geometry.reverse:
        inputs = tuple(field.reversed(length) for field in inputs)
        written = tuple(field.reversed(length + extra) for field in written)

    body = tuple(field.advanced(extra) for field in written)
    problems = [Problem(specialized.program, length, batch, inputs, body, closed)]
    if specialized.opening is not None:
        problems.append(Problem(specialized.opening, 1, batch, inputs, written))
    launches = tuple(backend.prepare(merged(p), threads) for p in problems if p.size)
    return Plan(launches, results, finals)
