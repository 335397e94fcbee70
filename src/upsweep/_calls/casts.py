"""The dtypes that a call is computed in.

On the back ends that have no float64, nothing widens past 32 bits unasked.
"""

from collections.abc import Iterable

import numpy as np

from upsweep._backends import registry
from upsweep._calls.operators import Bound
from upsweep._core import dtypes
from upsweep._core.algebra import DTypes, default_dtypes
from upsweep._core.expr import DType


def is_narrow(backend: str | None) -> bool:
    return backend in registry.WITHOUT_FLOAT64


def _is_double(dtype: DType) -> bool:
    return (dtype.kind, dtype.itemsize) in (("f", 8), ("c", 16))


def _halved(dtype: DType) -> DType:
    return np.dtype(f"{dtype.kind}{dtype.itemsize // 2}")


def stored_on(backend: str | None, dtype: DType) -> DType:
    """The dtype in which a back end stores a result: float32, if it has no float64."""
    return _halved(dtype) if is_narrow(backend) and _is_double(dtype) else dtype


def _refuse_doubles(backend: str | None, argument: str, given: Iterable[DType]) -> None:
    for dtype in filter(_is_double, given if is_narrow(backend) else ()):
        raise TypeError(
            f"{argument} is {dtype}, which the {backend} back end lacks; convert it to "
            f"{_halved(dtype)}, or use one of {', '.join(registry.WITH_FLOAT64)}"
        )


def _require_kind(bound: Bound, dtype: DType, argument: str) -> None:
    traits = bound.definition.traits
    if traits and dtypes.kind(dtype) not in traits.kinds:
        taken = ", ".join(dtypes.KIND_NAMES[kind] for kind in traits.kinds)
        raise TypeError(
            f"{argument} has dtype {dtype}, but on every back end {bound.name} takes only {taken}"
        )


def _asked(bound: Bound, given: DTypes, dtype: DType | None, outs: DTypes) -> DTypes:
    """The dtypes that items are cast to by `dtype`, or else by `out`, or else by default."""
    definition = bound.definition
    traits = definition.traits
    for source in given:
        _require_kind(bound, source, "the input")
    if dtype is not None:
        cast = (dtype,) * len(given)
    elif outs and traits and not traits.positional:
        cast = (np.result_type(*outs),) * len(given)
    elif outs and definition.associative and not (definition.lift or definition.project):
        cast = tuple(map(dtypes.native, outs))
    else:
        return default_dtypes(definition, given)
    argument = "out" if dtype is None else "dtype"
    for source, target in zip(given, cast, strict=True):
        if not dtypes.castable(source, target):
            raise TypeError(f"{argument} is {target}, which the input's {source} is not cast to")
        if traits and traits.promote is dtypes.float_dtype and dtypes.kind(target) in "biu":
            raise TypeError(f"{argument} is {target}, but {bound.name} gives floats")
        _require_kind(bound, target, argument)
    return cast


def cast_dtypes(
    bound: Bound,
    stored: DTypes,
    weak: int | None,
    dtype: DType | None,
    outs: DTypes,
    floor: DTypes,
    backend: str | None,
) -> DTypes:
    """What each member of an item is cast to first, which is at least its `floor`."""
    _refuse_doubles(backend, "dtype", [] if dtype is None else [dtype])
    if weak is None:
        cast = _asked(bound, stored, dtype, outs)
    else:
        number, other = stored[weak], stored[1 - weak]
        same_kind = dtypes.kind(other) == number.kind
        typed = other if same_kind else np.result_type(other, number.type(1).item())
        cast = _asked(bound, (typed, typed), dtype, outs)
        cast = tuple(dtypes.wide_dtype(t) if i == weak else t for i, t in enumerate(cast))
    cast = tuple(map(np.promote_types, cast, floor)) if floor else cast
    given = [t for member, t in enumerate(stored) if member != weak]
    _refuse_doubles(backend, "the input", given)
    _refuse_doubles(backend, "out", outs)
    if not is_narrow(backend) or dtype is not None or outs:
        return cast
    has_longs = dtypes.is_long(np.result_type(*given, *floor))
    return tuple(_halved(t) if dtypes.is_long(t) and not has_longs else t for t in cast)
