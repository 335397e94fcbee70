"""The structure of an item or a state, and tracing a function over such structures."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from upsweep._core import trace
from upsweep._core.expr import Shape
from upsweep._core.trace import Tape, Traced, Tracer
from upsweep._core.traced_arrays import TracedArray, as_array

MAX_SCALARS = 2**14  # in one member


class Form(NamedTuple):
    """One member or a tuple of them, each a scalar or an array."""

    shapes: tuple[Shape, ...] = ((),)
    is_tuple: bool = False

    def __str__(self) -> str:
        members = [f"an array of shape {shape}" if shape else "a scalar" for shape in self.shapes]
        return f"a tuple of {len(members)} ({', '.join(members)})" if self.is_tuple else members[0]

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
    members = [(tracer.argument(), shape) for shape in form.shapes]
    return form.pack([TracedArray(x, shape) if shape else x for x, shape in members])


def record(
    function: Callable[..., Any], forms: Sequence[Form], captured: list[Any] | None
) -> tuple[Tape, Form]:
    """Trace `function` on arguments of the given forms; return its tape and its result's form."""
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    tracer = Tracer(captured, code.co_consts if code else (), as_array)
    result = trace.run(function, tracer, [_argument(form, tracer) for form in forms])
    if type(result) is Traced:
        results: tuple[int, ...] = (tracer.number_of(result),)
        return Tape(tuple(tracer.steps), results), SCALAR
    if result is None or (isinstance(result, tuple) and not result):
        raise TypeError(f"an operator's function returned {result}; it must return a value")
    given = result if isinstance(result, tuple) else (result,)
    if any(isinstance(member, tuple) for member in given):
        raise TypeError("a state is a scalar, an array or a flat tuple; it cannot nest tuples")
    members = [as_array(tracer, member) for member in given]
    results = tuple(tracer.number_of(member.value) for member in members)
    form = Form(tuple(member.shape for member in members), isinstance(result, tuple))
    return Tape(tuple(tracer.steps), results), form
