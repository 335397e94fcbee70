"""`Operator`, and the traced definition that it or a plain function comes down to."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from upsweep._core import forms
from upsweep._core.expr import DType, Exprs, Shape
from upsweep._core.forms import SCALAR, Form
from upsweep._core.keywords import naming_keywords
from upsweep._core.program import Guard
from upsweep._core.symbols import example_of
from upsweep._core.trace import ShapesDisagree, Tape

Function = Callable[..., Any]

_ARGUMENTS = ("combine", "identity", "lift", "project", "name")

# A compiler's graph holds only plain values, so it names an operator by a key.
BY_KEY: WeakValueDictionary[str, Operator] = WeakValueDictionary()
_keys = itertools.count()


@dataclass(frozen=True, eq=False)
class Traits:
    """What a built-in operator knows beyond its functions."""

    kinds: str  # the kinds of dtype that it takes
    form: Form = SCALAR
    promote: Callable[[DType], DType] | None = None  # the default dtype, from the items' common one
    wide: bool = False  # floats are computed in float64, and rounded once on the way out
    identity: Callable[[DType], Any] | None = None  # where it depends on the dtype
    guard: Callable[[Exprs, Exprs], Guard] | None = None  # from the `left` and `right` states
    skipping: Operator | None = None  # stands in for it where NaN is to be skipped
    rough: bool = False  # for float32 and narrower, its `exp` and `log1p` may be `ROUGH`
    sums: bool = False  # it adds, so -0.0 changes no state
    quotients: str | None = None  # the detail of its every `div`: `BY_COUNT` or `OF_MEAN`
    settles: bool = False  # as `Program.settles`
    positional: bool = False  # `lift` also takes the item's position
    time: DType | None = None  # `lift` also takes the item's time, which is stored as this
    blanks: bool = False  # a window that reaches past its row gives NaN


class Definition(NamedTuple):
    """An operator's tapes. Equal definitions share their kernels."""

    item: Form
    state: Form
    result: Form
    combine: Tape  # of two states or, if it is not `associative`, of a state and an item
    lift: Tape | None = None
    project: Tape | None = None
    identity: Tape | None = None
    traits: Traits | None = None
    associative: bool = True
    # A step's tapes take these last, and its `project` takes an item too.
    params: tuple[Shape, ...] = ()

    @property
    def has_identity(self) -> bool:
        return bool(self.identity or (self.traits and self.traits.identity))


class Operator:
    """A named associative operator, traced once.

    `combine(earlier, later)` joins two states, and must satisfy
    `combine(combine(a, b), c) == combine(a, combine(b, c))`. It need not commute.
    `lift(item)` makes a state from an item and `project(state)` an output from a state.
    `identity` is the state of no items.

    >>> spread = us.Operator(
    ...     lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
    ...     lift=lambda x: (x, x),
    ...     project=lambda s: s[1] - s[0],
    ... )
    >>> us.scan(spread, [4, 6, 1, 5])
    array([0, 2, 5, 5])
    """

    _traits: Traits | None = None

    @naming_keywords
    def __init__(
        self,
        combine: Function,
        identity: Any = None,
        *,
        lift: Function | None = None,
        project: Function | None = None,
        name: str | None = None,
    ) -> None:
        for argument, function in (("combine", combine), ("lift", lift), ("project", project)):
            if not callable(function) and (function is not None or argument == "combine"):
                raise TypeError(f"{argument} must be a function, not {type(function).__name__}")
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        self._combine, self._identity, self._lift, self._project = combine, identity, lift, project
        self._name = name_of(combine) if name is None else name
        self._key = str(next(_keys))
        BY_KEY[self._key] = self
        self._definitions: dict[Form, Definition] = {}

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Operator({self._name!r})"

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments, as tapes are no stable format."""
        return {key: getattr(self, f"_{key}") for key in _ARGUMENTS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Operator.__init__(self, **state)

    def _define(self, item: Form) -> Definition:
        if item not in self._definitions:
            traits = self._traits
            if traits is not None and item != traits.form:
                raise ValueError(f"an item of {self._name} is {traits.form}, but xs gives {item}")
            definition = define(self._combine, item, None, self._lift, self._project, traits)
            self._definitions[item] = with_identity(definition, self._identity, None)
        return self._definitions[item]


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def sees_only_its_arguments(function: FunctionType) -> bool:
    """Whether the function's code alone decides its tape, so that it need be traced only once."""
    code = function.__code__
    outside = code.co_names or code.co_freevars or function.__defaults__ or function.__kwdefaults__
    return not outside and CodeType not in map(type, code.co_consts)


def define(
    combine: Function,
    item: Form,
    captured: list[Any] | None,
    lift: Function | None = None,
    project: Function | None = None,
    traits: Traits | None = None,
) -> Definition:
    """The definition that comes of tracing an associative operator's functions."""
    lifted = (
        (item, SCALAR) if traits and (traits.positional or traits.time is not None) else (item,)
    )
    lift_tape, state = forms.record(lift, lifted, captured) if lift else (None, item)
    combine_tape = _record_update(combine, (state, state), captured, "op")
    project_tape, result = forms.record(project, (state,), captured) if project else (None, state)
    return Definition(item, state, result, combine_tape, lift_tape, project_tape, None, traits)


def define_step(
    step: Function, output: Function | None, given: tuple[Form, ...], captured: list[Any]
) -> Definition:
    """The definition that comes of tracing a step, which need not be associative.

    `given` has the forms of the state, the item and each of the parameters.
    """
    state, item, *params = given
    tape = _record_update(step, given, captured, "step")
    project, result = _record(output, given, captured, "output") if output else (None, state)
    shapes = tuple(form.shapes[0] for form in params)
    return Definition(item, state, result, tape, None, project, associative=False, params=shapes)


def _record(
    function: Function, given: tuple[Form, ...], captured: list[Any] | None, argument: str
) -> tuple[Tape, Form]:
    try:
        return forms.record(function, given, captured)
    except ShapesDisagree as error:
        state, other, *params = given
        sources = (
            f"xs gives {other}" if argument == "op" else f"initial is {state}, xs gives {other}"
        )
        sources += f", and params has {', '.join(map(str, params))}" if params else ""
        raise ValueError(f"in {argument} ({name_of(function)}), {error}. Here {sources}") from error


def _record_update(
    function: Function, given: tuple[Form, ...], captured: list[Any] | None, argument: str
) -> Tape:
    tape, returned = _record(function, given, captured, argument)
    if returned != given[0]:
        remedy = (
            "The state has the structure of initial, and as many of its axes as state_ndim says"
            if argument == "step"
            else "A captured array is a constant; one that runs along the axis belongs in xs"
        )
        raise TypeError(
            f"{argument} ({name_of(function)}) must return a state, {given[0]}, but returned "
            f"{returned}. {remedy}"
        )
    return tape


def with_identity(definition: Definition, identity: Any, captured: list[Any] | None) -> Definition:
    if identity is None:
        return definition
    state, members = definition.state, []
    for member, shape in zip(state.unpack(identity, "identity"), state.shapes, strict=True):
        given = np.asarray(example_of(member))
        if given.shape not in (shape, ()) or given.dtype.kind in "SU":
            raise ValueError(f"identity must be a state, {state}, made of numbers")
        members.append(given if given.shape else member)
    tape, _ = forms.record(lambda: tuple(members), (), captured)
    return definition._replace(identity=tape)
