"""Numbers that write down what is done with them, so that it can be done again with others.

Checks and planners run on a `Symbol` as on a number. Its arithmetic becomes steps of a `Worksheet`,
and a branch on it becomes a condition. So for any numbers that meet the conditions, the steps give
what the Python would.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from upsweep._core.expr import F32, F64, DType

LIMIT = 2**53  # a symbol stands for a smaller integer, so sums do not overflow and floats hold it

# A step's result is 64 bits. Those that start with "f" take floats, and `single` gives a float32.
MEANINGS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne", "and_", "or_")},
    **{f"f{name}": getattr(operator, name) for name in ("add", "sub", "mul", "truediv")},
    **{f"f{name}": getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    "select": lambda condition, chosen, otherwise: chosen if condition else otherwise,
    "gcd": math.gcd,
    "to_float": float,
    "fexpm1": math.expm1,
    "single": np.float32,
}
CONDITIONS = ("require", "forbid")


class Unrecordable(Exception):
    """What is being done depends on more than a worksheet can hold."""


class Step(NamedTuple):
    """An operation on earlier steps. An input or a finding has an index, a constant its bits."""

    name: str
    arguments: tuple[int, ...]


class Worksheet:
    """The steps and conditions that some symbols have written down, each once and in order."""

    def __init__(self) -> None:
        self.steps: dict[Step, int] = {}
        self.inputs = 0
        self._settled: dict[int, Any] = {}  # the steps whose values a condition has fixed
        self._equalities: dict[int, tuple[bool, int, int]] = {}

    def input(self, example: Any) -> Symbol:
        self.inputs += 1
        return Symbol(self, self._add(Step("input", (self.inputs - 1,))), example)

    def finding(self, example: int) -> Symbol:
        """A new symbol for a word that a kernel has written. It may be past `LIMIT`."""
        return Symbol(self, self._add(Step("finding", (len(self.steps),))), example)

    def place(self, value: Any) -> int:
        """The step that gives a symbol or a number."""
        if isinstance(value := self.simplest(value), Symbol):
            return value.place
        if isinstance(value, float):
            (value,) = struct.unpack("q", struct.pack("d", value))
        if not -(2**63) <= value < 2**63:
            raise Unrecordable
        return self._add(Step("constant", (int(value),)))

    def simplest(self, value: Any) -> Any:
        return self._settled.get(value.place, value) if isinstance(value, Symbol) else value

    def apply(self, name: str, *operands: Any) -> Any:
        operands = tuple(map(self.simplest, operands))
        example = MEANINGS[name](*map(example_of, operands))
        if not any(isinstance(x, Symbol) for x in operands):
            return example
        if (plain := _without_a_step(name, operands)) is not None:
            return plain
        place = self._add(Step(name, tuple(map(self.place, operands))))
        if name in ("eq", "ne") and not isinstance(operands[1], Symbol):
            self._equalities[place] = name == "eq", operands[0].place, operands[1]
        return self._settled.get(place, Symbol(self, place, example))

    def decide(self, condition: Symbol) -> bool:
        """Take the branch that the example takes, on the condition that others would."""
        holds = bool(condition.example)
        if condition.place not in self._settled:
            self._add(Step(CONDITIONS[not holds], (condition.place,)))
            self._settled[condition.place] = holds
            if (equality := self._equalities.get(condition.place)) and equality[0] == holds:
                self._settled[equality[1]] = equality[2]
        return holds

    def fix(self, value: Any) -> None:
        """Add the condition that a symbol has the very bits of its example."""
        if isinstance(value := self.simplest(value), Symbol):
            same = self._add(Step("eq", (value.place, self.place(value.item().example))))
            self._add(Step("require", (same,)))

    def _add(self, step: Step) -> int:
        return self.steps.setdefault(step, len(self.steps))


def _without_a_step(name: str, operands: tuple[Any, ...]) -> Any:
    """The result, if it is plain from the operands."""
    a, b = operands[0], operands[-1]
    if name == "select" and not isinstance(a, Symbol):
        return operands[1] if a else b
    if isinstance(b, Symbol):
        same = name in ("lt", "le", "eq", "ne") and isinstance(a, Symbol) and a.place == b.place
        return name in ("le", "eq") if same else None
    if (name, b) in (("add", 0), ("sub", 0), ("mul", 1), ("floordiv", 1), ("or_", 0)):
        return a
    if name == "and_" and b is True and type(example_of(a)) is bool:
        return a
    return 0 if (name, b) in (("mul", 0), ("mod", 1), ("and_", 0)) else None


def example_of(value: Any) -> Any:
    """The value that a symbol has in the call that is recorded. Any other value is itself."""
    return value.example if isinstance(value, Symbol) else value


def _is_float(value: Any) -> bool:
    return isinstance(example_of(value), float)


def _binary(name: str, swapped: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if not isinstance(other, Symbol | int | float):
            return NotImplemented
        pair = (other, self) if swapped else (self, other)
        if not all(type(example_of(x)) in (bool, int, float) for x in pair):
            raise Unrecordable  # NumPy's scalars have rules of their own
        if name != "truediv" and not any(map(_is_float, pair)):
            return self.sheet.apply(name, *pair)
        return self.sheet.apply(f"f{name}", *map(as_float, pair))

    return method


class Symbol:
    """An integer, a float or a truth value, which in the call that is recorded is `example`."""

    __slots__ = ("example", "place", "sheet")
    shape, ndim = (), 0

    def __init__(self, sheet: Worksheet, place: int, example: Any) -> None:
        self.sheet, self.place, self.example = sheet, place, example

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __and__ = __rand__ = _binary("and_")
    __or__ = __ror__ = _binary("or_")
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", swapped=True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", swapped=True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", swapped=True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", swapped=True)
    __le__, __ge__ = _binary("le"), _binary("le", swapped=True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self.sheet.apply("select", self < 0, -self, self)

    def choose(self, chosen: Any, otherwise: Any) -> Any:
        return self.sheet.apply("select", self, chosen, otherwise)

    def __bool__(self) -> bool:
        return self.sheet.decide(self) if type(self.example) is bool else bool(self != 0)

    def __index__(self) -> int:
        """The symbol's value, on the condition that it has no other."""
        value = operator.index(self.example)
        bool(self == value)
        return value

    def __hash__(self) -> int:
        return hash(operator.index(self))

    def __float__(self, *ignored: Any, **also: Any) -> NoReturn:
        raise Unrecordable

    __array__ = __float__

    @property
    def dtype(self) -> DType:
        return np.dtype(type(self.example))

    def item(self) -> Symbol:
        """The same value as a Python number."""
        return Symbol(self.sheet, self.place, np.asarray(self.example).item())

    def stored_as(self, dtype: DType) -> Any:
        """What a kernel reads as `dtype` at the start of the step's result, if a step gives it."""
        number = self.item()
        if dtype in (F64, F32):
            with np.errstate(over="ignore"):
                wide = as_float(number)
                stored = self.sheet.apply("single", wide) if dtype == F32 else wide
        elif dtype.kind in "iu" and dtype.isnative and not _is_float(number):
            low, high = max(np.iinfo(dtype).min, -LIMIT), min(np.iinfo(dtype).max, LIMIT)
            if not low <= number <= high:
                raise Unrecordable
            stored = self.sheet.simplest(number)
        else:
            return None
        return stored if isinstance(stored, Symbol) else np.asarray(stored, dtype)


def _applied(name: str, *operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Symbol):
            return operand.sheet.apply(name, *operands)
    return MEANINGS[name](*operands)


def as_float(number: Any) -> Any:
    return number if _is_float(number) else _applied("to_float", number)


def stored(number: Any, dtype: DType) -> Any:
    """A launch's operand for a number that a word of that dtype holds."""
    return number.stored_as(dtype) if isinstance(number, Symbol) else np.asarray(number, dtype)


def expm1(number: Any) -> Any:
    return _applied("fexpm1", number)


def gcd(a: Any, b: Any) -> Any:
    return _applied("gcd", a, b)
