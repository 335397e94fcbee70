"""One scan, from the caller's arguments to its result. All checks come before the first write."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep import _backends
from upsweep._api import operators, outputs
from upsweep._api.arguments import Array, as_axis, as_flag, broadcasts_to, layout_of
from upsweep._api.operators import Bound, Items
from upsweep._api.planning import Geometry, plan_scan
from upsweep._api.resets import reset_mask
from upsweep._api.threads import get_num_threads
from upsweep._core import dtypes
from upsweep._core.algebra import DTypes
from upsweep._core.forms import SCALAR, Shape
from upsweep._core.replay import stand_in
from upsweep._core.specialize import Features, specialize


class Options(NamedTuple):
    """The common options, as the caller gave them."""

    axis: Any = None
    exclusive: bool = False
    reverse: bool = False
    include_initial: bool = False
    initial: Any = None
    reset: Any = None
    segments: Any = None
    skipna: bool | None = None
    dtype: Any = None
    backend: str | None = None
    check: bool = True


def _features(bound: Bound, options: Options, keep_state: bool) -> Features:
    definition = bound.definition
    features = Features(
        exclusive=as_flag(options.exclusive, "exclusive"),
        include_initial=as_flag(options.include_initial, "include_initial"),
        skipna=options.skipna is not None and as_flag(options.skipna, "skipna"),
        reset=options.reset is not None or options.segments is not None,
        keep_state=keep_state,
    )
    if features.include_initial and (features.exclusive or features.reset):
        raise ValueError("include_initial does not go with exclusive, reset or segments")
    if options.initial is None:
        return features
    # The state of a built-in such as logaddexp is its own affair: a lone value is taken as an item.
    as_item = definition.traits and definition.lift and not isinstance(options.initial, tuple)
    return features._replace(seed="item" if as_item and definition.item == SCALAR else "state")


def _skipping(bound: Bound, cast: DTypes, features: Features) -> tuple[Bound, Features]:
    """An extreme skips NaN by another operator, whose result is NaN until it has seen a value."""
    traits = bound.definition.traits
    if features.skipna and traits and traits.skipping and dtypes.kind(cast[0]) in "fmM":
        replaced = traits.skipping._define(SCALAR)._replace(identity=bound.definition.identity)
        return Bound(bound.name, replaced, bound.captured), features._replace(skipna=False)
    return bound, features


def _seed(value: Any, dtype: Any, item: Shape, shape: Shape, axis: int) -> Array:
    """One member of `initial`, with the input's rank."""
    seed = dtypes.exactly(value, dtype, "initial")
    expected = shape[:axis] + shape[axis + 1 :] + item
    if not broadcasts_to(seed.shape, expected):
        raise ValueError(
            f"initial has shape {seed.shape}; it must be a scalar or have the input's shape "
            f"without the axis, {expected}"
        )
    return np.expand_dims(np.broadcast_to(seed, expected), axis) if seed.ndim or item else seed


class Call:
    """A scan that has been checked and compiled, and is ready to `run`."""

    def __init__(
        self, bound: Bound, items: Items, options: Options, out: Any, floor: DTypes | None = None
    ) -> None:
        """Given `floor`, it keeps each row's last state, and computes in at least those dtypes."""
        backend = _backends.load(options.backend)
        axis = self.axis = as_axis(options.axis, len(items.shape), items.item_ndim)
        reverse = as_flag(options.reverse, "reverse")
        features = _features(bound, options, keep_state=floor is not None)
        outs = [] if out is None else outputs.as_outputs(out, bound.definition.result)
        cast = operators.cast_dtypes(bound, items, options.dtype, outs)
        cast = self.cast = tuple(map(np.promote_types, cast, floor)) if floor else cast
        bound, features = _skipping(bound, cast, features)
        definition = bound.definition
        seed_form = definition.state if features.seed == "state" else SCALAR
        initial = seed_form.unpack(options.initial, "initial") if features.seed else ()
        specialized = specialize(
            definition,
            items.dtypes,
            cast,
            tuple(x.dtype for x in outs) or None,
            features,
            () if definition.associative else tuple(map(stand_in, initial)),
        )

        mask = reset_mask(options.reset, options.segments, items.shape, axis, reverse)
        masks = [] if mask is None else [mask]
        members = zip(initial, specialized.seed_dtypes, seed_form.shapes, strict=False)
        seeds = [_seed(*member, items.shape, axis) for member in members]
        arrays: Sequence[Array] = items.arrays
        if outs:
            aligned = [body_of(x, axis, options) for x in outs if x.ndim > axis]
            arrays = [outputs.protected(x, outs, aligned) for x in arrays]
            masks, seeds = ([outputs.protected(x, outs) for x in xs] for xs in (masks, seeds))
        read, masked, seeded, written = (
            tuple(map(layout_of, x)) for x in (arrays, masks, seeds, outs)
        )
        geometry = Geometry(items.shape, axis, reverse, read, masked, seeded, written or None)

        self.numbers = bound.numbers(specialized.arguments)
        settled = not as_flag(options.check, "check") or operators.check_associative(
            bound, items, cast
        )
        self.plan = plan_scan(definition, specialized, geometry, backend, get_num_threads())
        # Whether a later call on the same layouts may do nothing but launch.
        self.repeatable = settled and len(self.plan.launches) == 1 and definition.result == SCALAR
        self.inputs = [*arrays, *masks, *seeds]
        self.results = outs or list(map(outputs.allocate, self.plan.results))
        self.finals = list(map(outputs.allocate, self.plan.finals))
        self._returned = definition.result.pack(self.results) if out is None else out

    def run(self) -> Any:
        for launch in self.plan.launches:
            launch(*self.inputs, *self.results, *self.finals, *self.numbers)
        return self._returned


def body_of(out: Array, axis: int, options: Options) -> Array:
    """The outputs that belong to items: all but that of `include_initial`."""
    if not options.include_initial:
        return out
    return out[(slice(None),) * axis + (slice(-1) if options.reverse else slice(1, None),)]
