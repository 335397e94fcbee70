"""One rolling call, from checked window arguments to its result."""

import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep import _backends
from upsweep._api import operators, outputs, shortcuts
from upsweep._api.arguments import Array, as_axis, as_flag, layout_of
from upsweep._api.operators import Bound, Items
from upsweep._api.planning import Geometry, Layouts, Operands, result_layouts
from upsweep._api.request import Options
from upsweep._api.resets import reset_mask
from upsweep._api.threads import get_num_threads
from upsweep._core import centred
from upsweep._core.forms import Shape
from upsweep._core.problem import Problem, Window, merged
from upsweep._core.program import Program
from upsweep._core.specialize import CACHE_SIZE, Features, specialize

_CHUNK_ITEMS = 2**17

Selection = tuple[slice, ...]


class Reach(NamedTuple):
    """A window as the caller asked for it."""

    size: int
    center: bool = False
    valid: bool = False
    partial: Any = None  # what a partial window gives, if not its own result

    @property
    def lead(self) -> int:
        return (self.size - 1) // 2 if self.center else 0

    def blank(self, result: Array, axis: int) -> None:
        if self.partial is not None and not self.valid:
            lead, before = self.lead, (slice(None),) * axis
            result[(*before, slice(self.size - 1 - lead))] = self.partial
            result[(*before, slice(max(result.shape[axis] - lead, 0), None))] = self.partial

    def over(self, length: int) -> Window:
        if self.valid:
            return Window(self.size, self.size - 1, max(length - self.size + 1, 0))
        back, lead = min(self.size - 1 - self.lead, length - 1), min(self.lead, length - 1)
        return Window(back + 1 + lead, lead, length)


@functools.lru_cache(CACHE_SIZE)
def _prepared(
    program: Program,
    window: Window,
    axis: int,
    shape: Shape,
    layouts: tuple[Layouts, Layouts],
    backend: _backends.Backend,
    threads: int,
) -> _backends.Launch:
    operands = Operands(shape, axis)
    inputs, outs = map(operands.add, layouts)
    problem = Problem(program, operands.length, operands.batch, inputs, outs, window=window)
    return backend.prepare(merged(problem), threads)


class Roller(NamedTuple):
    program: Program
    axis: int
    numbers: Sequence[Array]
    backend: _backends.Backend
    stops_ahead: bool  # the last array holds resets, which `program` knows nothing of

    def prepared(
        self, program: Program, window: Window, shape: Shape, inputs: list[Array], outs: list[Array]
    ) -> _backends.Launch:
        layouts = tuple(map(layout_of, inputs)), tuple(map(layout_of, outs))
        return _prepared(
            program, window, self.axis, shape, layouts, self.backend, get_num_threads()
        )

    def launch(
        self, program: Program, window: Window, shape: Shape, inputs: list[Array], outs: list[Array]
    ) -> None:
        self.prepared(program, window, shape, inputs, outs)(*inputs, *outs)

    def roll(self, window: Window, shape: Shape, arrays: list[Array], outs: list[Array]) -> None:
        self.launch(self.program, window, shape, [*arrays, *self.numbers], outs)

    def shortcut(self, reach: Reach, x: Array, result: Array) -> shortcuts.Shortcut:
        window = reach.over(x.shape[self.axis])
        launch = self.prepared(self.program, window, x.shape, [x, *self.numbers], [result])

        def run(x: Array, out: Array) -> None:
            launch(x, *self.numbers, out)
            reach.blank(out, self.axis)

        return shortcuts.Shortcut(run, layout_of(result), ())

    def _along(self, start: int, stop: int | None = None) -> Selection:
        return (*[slice(None)] * self.axis, slice(start, stop))

    def roll_part(self, window: Window, first: int, arrays: list[Array], outs: list[Array]) -> None:
        """Compute `outs`, the outputs from `first` on. The arrays all have the full shape."""
        shape, count = arrays[0].shape, outs[0].shape[self.axis]
        if not self.stops_ahead:
            self.roll(Window(window.size, first + window.lead, count), shape, arrays, outs)
            return
        ahead, behind = centred.passes(self.program)
        inputs = [*arrays[:-1], *self.numbers, arrays[-1]]
        states = [np.zeros(outs[0].shape, part.dtype) for part in ahead.project]
        if following := min(count, shape[self.axis] - first - 1):
            self.launch(
                ahead, Window(window.lead, first + window.lead, following), shape, inputs, states
            )
        self.launch(
            behind, Window(window.size - window.lead, first, count), shape, inputs + states, outs
        )

    def roll_in_chunks(
        self, window: Window, shape: Shape, arrays: list[Array], outs: list[Array]
    ) -> None:
        """Needs memory only for a chunk or two, and lets the outputs be the inputs."""
        back = window.size - 1 - window.lead
        least = -(-window.size // window.block) * window.block
        for rows in _row_groups(shape, self.axis, _CHUNK_ITEMS // min(least, window.outputs)):
            sources = [np.broadcast_to(x, shape)[rows] for x in arrays]
            length = least * max(_CHUNK_ITEMS * shape[self.axis] // (sources[0].size * least), 1)
            # A chunk is written only after the next has read the items that they share.
            waiting: list[tuple[Array, Array]] = []
            for first in range(0, window.outputs, length):
                start = max(first - back, 0)
                read = [x[self._along(start, first + length + window.lead)] for x in sources]
                targets = [out[rows][self._along(first, first + length)] for out in outs]
                chunks = [np.empty_like(target) for target in targets]
                self.roll_part(window, first - start, read, chunks)
                _copy_all(waiting)
                waiting = list(zip(targets, chunks, strict=True))
            _copy_all(waiting)


def _copy_all(pairs: list[tuple[Array, Array]]) -> None:
    for target, source in pairs:
        np.copyto(target, source)


def _row_groups(shape: Shape, axis: int, rows: int) -> Iterator[Selection]:
    """Selections of about `rows` whole rows each."""
    steps = list(shape)
    for other in reversed(range(len(shape))):
        if other != axis:
            steps[other] = min(max(rows, 1), shape[other])
            rows //= steps[other]
    for index in np.ndindex(
        *(math.ceil(size / step) for size, step in zip(shape, steps, strict=True))
    ):
        yield tuple(slice(i * step, (i + 1) * step) for i, step in zip(index, steps, strict=True))


def window_axis(bound: Bound, items: Items, reach: Reach, options: Options) -> int:
    """The axis, once the request is known to make sense."""
    if reach.valid and (options.reset is not None or options.segments is not None):
        raise ValueError("valid=True does not go with reset or segments")
    if any(bound.definition.result.shapes):
        raise TypeError(f"rolling gives scalars, but {bound.name} gives {bound.definition.result}")
    return as_axis(options.axis, len(items.shape))


def roll(
    bound: Bound, items: Items, reach: Reach, options: Options, out: Any, key: Hashable
) -> Any:
    """Given a `key`, it leaves a shortcut there for one array and no resets."""
    backend, definition = _backends.load(options.backend), bound.definition
    axis, shape = window_axis(bound, items, reach, options), items.shape
    mask = reset_mask(options.reset, options.segments, shape, axis, reverse=False)
    window = reach.over(shape[axis])
    outs = [] if out is None else outputs.as_outputs(out, definition.result)
    cast = operators.cast_dtypes(bound, items, options.dtype, outs)
    stops_ahead = mask is not None and window.lead > 0
    features = Features(reset=mask is not None and not stops_ahead)
    written = tuple(x.dtype for x in outs) or None
    specialized = specialize(definition, items.dtypes, cast, written, features)
    roller = Roller(
        specialized.program, axis, bound.numbers(specialized.arguments), backend, stops_ahead
    )
    if as_flag(options.check, "check"):
        operators.check_associative(bound, items, cast)

    read, given = (tuple(map(layout_of, xs)) for xs in (items.arrays, outs))
    geometry = Geometry(shape, axis, False, read, (), (), given or None)
    layouts = result_layouts(definition, specialized, geometry, window.outputs)
    results = outs or list(map(outputs.allocate, layouts))
    arrays = [
        outputs.protected(x, outs, outs) for x in (*items.arrays, *([] if mask is None else [mask]))
    ]
    if results[0].size:
        in_place = any(outputs.overlap(x, y) for x in arrays for y in outs)
        run = roller.roll_in_chunks if in_place or stops_ahead else roller.roll
        run(window, shape, arrays, results)
        reach.blank(results[0], axis)
        if key is not None and mask is None and arrays[0].ndim:
            shortcuts.remember(key, roller.shortcut(reach, arrays[0], results[0]))
    return definition.result.pack(results) if out is None else out
