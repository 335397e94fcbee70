"""JavaScript that works out what a planner in Python would, for any sizes.

The planner is run on formulas in the place of sizes, and its arithmetic becomes constants of a
function. Where it branches on a formula, it is run again for each answer.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_CONSTANT = re.compile(r"\bv\d+\b")
_TURN = "turn"  # the counter of a `Repeated`


class Code(str):
    """JavaScript, which `spelt` writes as it is."""


class Repeated(NamedTuple):
    """In a list, `item` for each of so many `turns`."""

    turns: Formula
    item: Any


def spelt(value: Any) -> str:
    """The value as a JavaScript expression."""
    match value:
        case Code() | Formula():
            return str(value)
        case Repeated(turns, item):
            return f"...Array.from({{ length: {turns} }}, (_, {_TURN}) => ({spelt(item)}))"
        case dict():
            return "{" + ", ".join(f"{spelt(key)}: {spelt(x)}" for key, x in value.items()) + "}"
        case list() | tuple():
            return f"[{', '.join(map(spelt, value))}]"
    return json.dumps(value)


class _Undecided(Exception):
    """The planner has come to a branch on a condition that has no answer yet."""


def _binary(template: str, neutral: int | None = None) -> Callable[[Formula, Any], Formula]:
    return lambda a, b: a if b == neutral else a.function.constant(template, a, b)


@dataclass(frozen=True)
class Formula:
    """An integer or a truth value that JavaScript will know.

    `==` holds only of formulas that are spelt alike, so a planner may use it to find that strides
    agree for all sizes, but never to test a size.
    """

    text: str
    function: Function = field(compare=False)
    magnitude: int = field(default=2, compare=False)

    def __str__(self) -> str:
        return self.text

    __add__ = __radd__ = _binary("{0} + {1}", neutral=0)
    __sub__, __rsub__ = _binary("{0} - {1}", neutral=0), _binary("{1} - {0}")
    __floordiv__ = _binary("Math.floor({0} / {1})", neutral=1)
    __rfloordiv__ = _binary("Math.floor({1} / {0})")
    # JavaScript's own shifts keep only 32 bits.
    __lshift__, __rlshift__ = _binary("{0} * 2 ** {1}"), _binary("{1} * 2 ** {0}")
    __rshift__ = _binary("Math.floor({0} / 2 ** {1})")
    __lt__, __le__ = _binary("{0} < {1}"), _binary("{0} <= {1}")
    __gt__, __ge__ = _binary("{0} > {1}"), _binary("{0} >= {1}")
    __and__, __or__ = _binary("{0} && {1}", neutral=True), _binary("{0} || {1}", neutral=False)

    def __mul__(self, other: Any) -> Any:
        if other in (0, 1):
            return self if other else 0
        product = self.function.constant("{0} * {1}", self, other)
        return Formula(product.text, self.function, abs(self) * abs(other))

    __rmul__ = __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> int:
        """What a stride comes to if every size is 2. Planners need that only to sort axes."""
        return self.magnitude

    def __bool__(self) -> bool:
        if self not in self.function.answers:
            raise _Undecided(self)
        return self.function.answers[self]

    def bit_length(self) -> Formula:
        return self.function.constant("32 - Math.clz32({0})", self)

    def choose(self, chosen: Any, otherwise: Any) -> Formula:
        return self.function.constant("{0} ? {1} : {2}", self, chosen, otherwise)

    def repeated(self, make: Callable[[Formula], Any]) -> list[Repeated]:
        """Stands for what `make` gives for each number below this one."""
        return [Repeated(self, make(Formula(_TURN, self.function)))]


class Function:
    """A JavaScript function, as it is being written."""

    def __init__(self, parameters: str) -> None:
        self._parameters = parameters
        self._names: dict[str, str] = {}  # of each constant, by its expression
        self.answers: dict[Formula, bool] = {}  # to the branches that lead to the present one

    def given(self, text: str) -> Any:
        """The formula for an expression in the parameters."""
        return Formula(text, self)

    def constant(self, template: str, *operands: Any) -> Formula:
        text = template.format(*map(spelt, operands))
        if _TURN in text:  # it is in scope only within its `Repeated`
            return Formula(f"({text})", self)
        return Formula(self._names.setdefault(text, f"v{len(self._names)}"), self)

    def returning(self, planner: Callable[[], Any]) -> Code:
        """The function that returns what `planner` does.

        A `ValueError` for some sizes becomes a `RangeError` there. One for all sizes is raised.
        """
        lines = self._branches(planner)
        needed = set(_CONSTANT.findall("\n".join(lines)))
        for text, name in reversed(self._names.items()):
            if name in needed:
                needed.update(_CONSTANT.findall(text))
                lines.insert(0, f"const {name} = {text};")
        return Code("\n".join([f"({self._parameters}) => {{", *lines, "}"]))

    def _branches(self, planner: Callable[[], Any]) -> list[str]:
        try:
            return [f"return {spelt(planner())};"]
        except _Undecided as undecided:
            (condition,) = undecided.args
        branches, errors = [], []
        for answer in (True, False):
            self.answers[condition] = answer
            try:
                branches.append(self._branches(planner))
            except ValueError as error:
                branches.append([f"throw new RangeError({spelt(str(error))});"])
                errors.append(error)
        del self.answers[condition]
        if len(errors) == len(branches):
            raise errors[-1]
        return [f"if ({condition}) {{", *branches[0], "}", *branches[1]]
