"""A call as data: its operator, its arrays, its options as they were given, and its rules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from upsweep._core.algebra import DTypes
from upsweep._core.expr import Shape
from upsweep._run.keys import unchanging

NAN = "nan"  # among `Call.missing`, for a member whose missing items are its NaN or NaT

_DATA = "x", "initial", "params", "reset", "segments", "by", "times", "out", "kept"

# For each of a state's axes, the name of its dimension and its labels. Either may be None.
Names = list[tuple[Any, Any]]


@unchanging
@dataclass(frozen=True, eq=False)
class Rules:
    """What sets a function apart, other than its operator."""

    name: str  # only for messages
    arguments: tuple[str, ...] = ("x",)  # the names of its arrays
    takes_tuples: bool = False  # a tuple is the members of an item, and not itself an array
    flattens: bool = False  # with no axis, it runs over the whole array in C order
    widens: Literal["sum", "product"] | None = None  # as a library's own function of that kind does
    weak_numbers: bool = False  # a Python number beside an array has no say in the dtype
    steps: bool = False  # its function takes a state and an item, and need not be associative
    own_step: bool = False  # that function is upsweep's and captures nothing, so is traced once
    windowed: bool = False
    gaps: Literal["stay", "fill", "identity", "nan"] = "stay"  # their `Treatment`, by default
    skips_nan: bool = False  # its operator passes over NaN by itself
    needs_value: bool = False  # where gaps are skipped, it has no output until there is a value
    selects: bool = False  # each output is one of its items, so a table's may be of any type


class Ledger(NamedTuple):
    """What a stream of a function, or by group, knows of the rows that its state holds.

    That state is a tuple of arrays whose last leading axis has those rows: one for each group of a
    scan, or those that later windows may reach.
    """

    items: int = 0  # how many were pushed
    labels: dict[Any, int] | None = None  # the code of each group
    codes: Any = None  # this and the next two are NumPy's vectors, for the rows
    times: Any = None
    positions: Any = None
    zoned: bool | None = None  # whether its times have a zone, once a chunk has told
    marks: tuple[str, ...] = ()  # of a window, the flags that are kept beside its items
    keys: tuple[str | None, ...] = ()  # the name of each, once a chunk has had several


class Carry(NamedTuple):
    """What a stream keeps of its chunks so far."""

    state: Any = None
    dtypes: DTypes = ()  # that the items were cast to
    other_axes: Shape | None = None
    names: Names | None = None
    ledger: Ledger | None = None


class Call(NamedTuple):
    """A public function's arguments, unchecked. A field has the name of its argument."""

    rules: Rules
    op: Any  # an `Operator`, `Statistic`, `Smoothing` or function, or the `Bound` made of one
    x: Any
    axis: Any = None
    numbers: tuple[Any, ...] = ()  # the operator's parameters, or what it captured
    identity: Any = None
    item_ndim: Any = 0
    state_ndim: Any = 0
    params: Any = None
    output: Any = None
    return_state: Any = False
    check: Any = True
    exclusive: Any = False
    reverse: Any = False
    include_initial: Any = False
    initial: Any = None
    reset: Any = None
    segments: Any = None
    by: Any = None
    times: Any = None
    skipna: Any = None
    dtype: Any = None
    out: Any = None
    backend: Any = None
    window: Any = None  # or, for a function that has none, a half-life that is a span of times
    closed: Any = "right"
    min_periods: Any = None
    center: Any = False
    valid: Any = False
    missing: tuple[Any, ...] = ()  # from a container, for each member: None, `NAN` or a mask
    carry: Carry | None = None  # from a stream, whose state is `initial`, or else `kept`
    kept: tuple[Any, ...] = ()

    @property
    def is_tuple(self) -> bool:
        return self.rules.takes_tuples and isinstance(self.x, tuple)

    @property
    def has_resets(self) -> bool:
        return self.reset is not None or self.segments is not None

    @property
    def follows_gaps(self) -> bool:
        """Whether an output that covers no values is missing only in a column that has gaps."""
        return self.rules.needs_value and self.skipna is not None

    @property
    def items(self) -> tuple[Any, ...]:
        """The array of each member of an item."""
        return self.x if self.is_tuple else (self.x,)

    @property
    def data(self) -> tuple[Any, ...]:
        """Every argument that may be a container's array."""
        index = self.reset, self.segments, *members(self.by), self.times
        steady = *members(self.initial), *members(self.params)
        return *self.items, *steady, *index, *members(self.out), *self.kept

    def with_carry(self, carry: Carry) -> "Call":
        if carry.ledger is None:
            return self._replace(carry=carry, initial=carry.state)
        return self._replace(carry=carry, kept=carry.state or ())

    def with_items(self, items: list[Any], **others: Any) -> "Call":
        return self._replace(x=tuple(items) if self.is_tuple else items[0], **others)

    def mapped(self, kind: Any, change: Callable[[str, Any], Any]) -> "Call":
        """The call with each of its data of that kind changed, given the name of its field."""
        changed = {
            name: replaced(value, kind, lambda x, name=name: change(name, x))  # type: ignore[misc]
            for name in _DATA
            if isinstance(value := getattr(self, name), (kind, tuple))
        }
        return self._replace(**changed)


class Outcome(NamedTuple):
    """What a call gives, before its adapter puts that back into a container."""

    value: Any  # an array, a tuple of them, or the call's `out`
    missing: Any = None  # where outputs are missing, unless NaN tells that
    carry: Carry | None = None
    state: Any = None  # the last, for `return_state`

    @property
    def returned(self) -> Any:
        """What the caller gets: the value, and with it any last state or carry."""
        second = self.state if self.carry is None else self.carry
        return self.value if second is None else (self.value, second)


def members(value: Any) -> tuple[Any, ...]:
    """The members of a tuple, or else the value as the only one."""
    return value if isinstance(value, tuple) else (value,)


def replaced(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Change `value` if it is of that kind, and likewise the members of a tuple."""
    if isinstance(value, tuple):
        return tuple([replaced(member, kind, change) for member in value])
    return change(value) if isinstance(value, kind) else value
