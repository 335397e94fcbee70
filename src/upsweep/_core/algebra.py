"""An operator at particular dtypes: its functions as expressions, over a state that is stable."""

from collections.abc import Iterable, Sequence

import numpy as np

from upsweep._core import dtypes, values
from upsweep._core.expr import (
    F32,
    I64,
    DType,
    Expr,
    Exprs,
    Role,
    Shape,
    substitute,
    typed,
    var,
    variables,
)
from upsweep._core.operator import Definition
from upsweep._core.replay import Numeral, Replayer, Term, common_dtype
from upsweep._core.values import Value

DTypes = tuple[DType, ...]


def _common_dtypes(*states: Sequence[Term]) -> DTypes:
    """For each member, the dtype that holds it in all of `states`."""
    return tuple(map(common_dtype, zip(*states, strict=True)))


def default_dtypes(definition: Definition, given: DTypes) -> DTypes:
    """The dtypes that items are cast to when the caller names none."""
    traits = definition.traits
    if traits is None or traits.promote is None:
        return tuple(map(dtypes.native, given))
    return (traits.promote(np.result_type(*given)),) * len(given)


class Algebra:
    """An operator's `lift`, `step`, `combine` and results as expressions, at given dtypes.

    `stored` and `cast` give, for each member of an item, its dtype in memory and as computed.

    A step that is not associative may start from `initial`, a stand-in for each member of its
    state, and then has no `lift`. Its parameters follow the item's members in `stored`.
    """

    def __init__(
        self, definition: Definition, stored: DTypes, cast: DTypes, initial: Sequence[Numeral] = ()
    ) -> None:
        self.definition = definition
        # Roundings would add up differently in each grouping, so a user's half floats stay wide.
        self._rounds = definition.traits is not None or not definition.associative
        self.replay = Replayer(self._rounds)
        self.inputs: list[DType] = []
        self._cast = cast
        self._wide = definition.traits is not None and definition.traits.wide
        given = self.read(definition.item.shapes + definition.params, stored)
        self.items, self._params = given[: len(cast)], given[len(cast) :]
        self._extra = [Value(I64, (self._new_input(I64),))] if self.positional else []
        if definition.traits and definition.traits.time is not None:
            self._extra = self.read([()], [definition.traits.time])
        self.operands = self._widened(self.items)

        first = self._started(initial) if initial else self._lifted(self.operands)
        self.state_dtypes = self._stable_dtypes(first if initial else self._typed(first))
        self.lift = () if initial else self.as_state(first)
        left = self.state("left")
        self.combine: Exprs | None = None
        if definition.associative:
            self.combine = self.as_state(self._update(left, self.state("right")))
            self.step = substitute(self.combine, {"right": self.lift})
        else:
            self.step = self.as_state(self._update(left, self.operands))
        self.result_dtypes, self.results = self._project(left)

    @property
    def positional(self) -> bool:
        return self.definition.traits is not None and self.definition.traits.positional

    @property
    def carried_dtypes(self) -> DTypes:
        """The dtypes of arrays that hold a state with nothing lost."""
        stays_wide = not self._rounds
        return tuple(F32 if stays_wide and dtypes.is_half(t) else t for t in self.state_dtypes)

    def read(self, shapes: Iterable[Shape], member_dtypes: Iterable[DType]) -> list[Value]:
        """Declare further inputs, and return the values that they hold."""
        return [
            values.load(dtype, (self._new_input(typed(t, shape)) for t in dtypes.stored_as(dtype)))
            for shape, dtype in zip(shapes, member_dtypes, strict=True)
        ]

    def state(self, role: Role) -> list[Value]:
        return self._variables(role, self.state_dtypes)

    def as_state(self, terms: Sequence[Term], what: str = "a number in the operator") -> Exprs:
        members = zip(terms, self.state_dtypes, self.definition.state.shapes, strict=True)
        return values.parts_of(self.replay.convert(x, t, what).spread(s) for x, t, s in members)

    def read_state(self, stored: DTypes) -> Exprs:
        """Declare further inputs that hold a state."""
        given = self.read(self.definition.state.shapes, stored)
        return values.parts_of(map(values.convert, given, self.carried_dtypes))

    def lift_of(self, items: list[Value]) -> Exprs:
        return self.as_state(self._lifted(items))

    def identity(self) -> Exprs | None:
        definition = self.definition
        if definition.identity is not None:
            return self.as_state(self.replay(definition.identity, ()), "identity")
        if definition.traits is None or definition.traits.identity is None:
            return None
        made = definition.traits.identity(self.operands[0].dtype)
        members = definition.state.unpack(made, "identity")
        return self.as_state([Numeral(np.asarray(m).dtype, m) for m in members], "identity")

    def _new_input(self, dtype: DType) -> Expr:
        self.inputs.append(dtype)
        return var("item", len(self.inputs) - 1, dtype)

    def _widened(self, items: list[Value]) -> list[Value]:
        cast = map(values.convert, items, self._cast)
        return [values.convert(x, dtypes.wide_dtype(x.dtype)) if self._wide else x for x in cast]

    def _lifted(self, items: list[Value]) -> Sequence[Term]:
        lift = self.definition.lift
        return self.replay(lift, items + self._extra) if lift else items

    def _typed(self, terms: Sequence[Term]) -> list[Value]:
        return self._variables("left", _common_dtypes(terms))

    def _started(self, initial: Sequence[Numeral]) -> list[Term]:
        """The first state. A Python number in it has no say in the dtype, but an array does."""
        pairs = zip(initial, self._typed(initial), strict=True)
        return [variable if variable.shape else number for number, variable in pairs]

    def _update(self, state: Sequence[Term], other: Sequence[Term]) -> list[Term]:
        return self.replay(self.definition.combine, [*state, *other, *self._params])

    def _variables(self, role: Role, member_dtypes: DTypes) -> list[Value]:
        members = zip(member_dtypes, self.definition.state.shapes, strict=True)
        types = (typed(part, shape) for t, shape in members for part in dtypes.computed_as(t))
        return values.assemble(member_dtypes, variables(role, types))

    def _stable_dtypes(self, first: Sequence[Term]) -> DTypes:
        """Promote the state until an update leaves its dtypes as they are."""
        definition, state = self.definition, first
        previous: DTypes = ()
        while True:
            other = state if definition.associative else self.operands
            # A replayer of its own, so that these trials ask for no kernel arguments.
            updated = Replayer()(definition.combine, [*state, *other, *self._params])
            found = _common_dtypes(state, updated)
            if found == previous:
                return found
            state, previous = self._variables("left", found), found

    def _project(self, state: list[Value]) -> tuple[DTypes, list[Value]]:
        definition = self.definition
        given = state if definition.associative else [*state, *self.operands, *self._params]
        terms = self.replay(definition.project, given) if definition.project else state
        found = _common_dtypes(terms)
        if self._wide:
            narrowest = min(self._cast, key=lambda dtype: dtype.itemsize)
            found = tuple(narrowest if dtype.kind in "fc" else dtype for dtype in found)
        return found, list(map(self.replay.convert, terms, found))
