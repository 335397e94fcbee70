"""The structure of an item or a state, and tracing a function over such structures."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from upsweep._core import trace
from upsweep._core.trace import Tape, Traced, Tracer
from upsweep._core.unrolled import Unrolled, scalars_of, stack

T = TypeVar("T")
Shape = tuple[int, ...]

MAX_SCALARS = 64


class Form(NamedTuple):
    """One member or a tuple of them, each a scalar or a small array."""

    shapes: tuple[Shape, ...] = ((),)
    is_tuple: bool = False

    def __str__(self) -> str:
        members = [f"an array of shape {shape}" if shape else "a scalar" for shape in self.shapes]
        return f"a tuple of {len(members)} ({', '.join(members)})" if self.is_tuple else members[0]

    def spread(self, per_member: Iterable[T]) -> list[T]:
        """Repeat each member's entry for each of its scalars."""
        pairs = zip(per_member, self.shapes, strict=True)
        return [entry for entry, shape in pairs for _ in range(math.prod(shape))]

    def group(self, per_scalar: Iterable[T]) -> list[list[T]]:
        source = iter(per_scalar)
        return [[next(source) for _ in range(math.prod(shape))] for shape in self.shapes]

    def pack(self, members: Sequence[Any]) -> Any:
        return tuple(members) if self.is_tuple else members[0]

    def unpack(self, value: Any, argument: str) -> tuple[Any, ...]:
        """The members of a state that the caller gave as `argument`."""
        if not self.is_tuple:
            return (value,)
        if not isinstance(value, tuple) or len(value) != len(self.shapes):
            raise ValueError(f"{argument} must be a tuple of {len(self.shapes)}, as the state is")
        return value


SCALAR = Form()


def of_scalars(count: int, is_tuple: bool) -> Form:
    return Form(((),) * count, True) if is_tuple else SCALAR


def _argument(form: Form, tracer: Tracer) -> Any:
    if form is SCALAR:
        return tracer.argument()
    return form.pack([_unrolled(s, tracer) if s else tracer.argument() for s in form.shapes])


def _unrolled(shape: Shape, tracer: Tracer) -> Unrolled:
    scalars = np.empty(shape, object)
    for index in np.ndindex(shape):
        scalars[index] = tracer.argument()
    return Unrolled(tracer, scalars)


def record(
    function: Callable[..., Any], forms: Sequence[Form], captured: list[Any] | None
) -> tuple[Tape, Form]:
    """Trace `function` on arguments of the given forms; return its tape and its result's form."""
    code = getattr(function, "__code__", None)
    tracer = Tracer(captured, code.co_consts if code else (), stack)
    result = trace.run(function, tracer, [_argument(form, tracer) for form in forms])
    if type(result) is Traced:
        results: tuple[int, ...] = (tracer.number_of(result),)
        return Tape(tuple(tracer.steps), results), SCALAR
    if result is None:
        raise TypeError("an operator's function returned None; it must return the new state")
    members = [scalars_of(m) for m in (result if isinstance(result, tuple) else (result,))]
    if any(isinstance(scalar, tuple) for member in members for scalar in member.flat):
        raise TypeError("a state is a scalar or a flat tuple; it cannot nest tuples")
    results = tuple(tracer.number_of(scalar) for member in members for scalar in member.flat)
    form = Form(tuple(member.shape for member in members), isinstance(result, tuple))
    return Tape(tuple(tracer.steps), results), form


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (goal, 1) for size, goal in pairs)


def with_length(shape: Sequence[int], axis: int, length: int) -> Shape:
    changed = list(shape)
    changed[axis] = length
    return tuple(changed)


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis, counted from the first."""
    return *[slice(None)] * axis, index
