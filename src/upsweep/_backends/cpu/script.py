"""A recorded call as instructions for `recall`: its conditions, its arithmetic and its effects.

A script is 64-bit words: `Header`, the registers' first values, and then the instructions. The
registers start with the call's inputs, and then those that own an object.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep._backends.cpu.launcher import Planned
from upsweep._core.problem import Layout
from upsweep._core.symbols import CONDITIONS, MEANINGS, Step, Symbol, Worksheet

MAKERS = ("array", "tuple", "call", "integer")
EFFECTS = (*MAKERS, "move", "locate", "data", "launch", "read", "return")
# Each does the work of two steps, or of a slow one.
REQUIREMENTS = {f"require_{name}": name for name in ("lt", "le", "eq", "ne")}
OPERATIONS = (*MEANINGS, *REQUIREMENTS, "min", "max", "shift", *EFFECTS)
_OPPOSITES = {"lt": "le", "le": "lt", "eq": "ne", "ne": "eq"}  # with the operands swapped


class Header(NamedTuple):
    """Where a script's groups of registers end, in bytes."""

    inputs: Any
    owned: Any  # where the registers that own an object end
    registers: Any


class Instruction(NamedTuple):
    """An operation, and the offsets in bytes of the registers that it writes and reads."""

    operation: Any
    result: Any = 0
    a: Any = 0
    b: Any = 0
    c: Any = 0


class Effect:
    """An operation on lists of values, each in consecutive registers. It stands for its result."""

    def __init__(self, name: str, *lists: Sequence[Any]) -> None:
        self.name, self.lists = name, lists
        self.finding: int | None = None  # the step whose value this gives


class Script:
    """A script being written. Its values are integers, symbols, and what its methods return."""

    def __init__(self, sheet: Worksheet) -> None:
        self._sheet, self._effects = sheet, list[Effect]()
        self._kept: list[object] = []

    def _add(self, name: str, *lists: Sequence[Any]) -> Effect:
        self._effects.append(Effect(name, *lists))
        return self._effects[-1]

    def object(self, thing: object) -> int:
        self._kept.append(thing)
        return id(thing)

    def array(self, layout: Layout) -> Effect:
        dtype, shape, strides = layout
        return self._add("array", [self.object(dtype), len(shape)], shape, strides)

    def data(self, array: Effect | np.ndarray[Any, Any]) -> Effect | int:
        if isinstance(array, Effect):
            return self._add("data", [array])
        self.object(array)
        return array.ctypes.data

    def address_of(self, number: Any) -> Effect:
        return self._add("locate", [number])

    def launch(self, planned: Planned, addresses: Sequence[Any]) -> None:
        self.object(planned.code)
        self._add("launch", planned.words, addresses)

    def read(self, address: Any, finding: Symbol) -> None:
        self._add("read", [address]).finding = finding.place

    def integer(self, value: Any) -> Effect:
        return self._add("integer", [value])

    def call(self, function: Any, *arguments: Any) -> Effect:
        return self._add("call", [self.object(function), len(arguments)], arguments)

    def tuple(self, kind: type, members: Sequence[Any]) -> Effect:
        made = self._add("tuple", [len(members)], members)
        return made if kind is tuple else self.call(tuple.__new__, self.object(kind), made)

    def finished(self, result: Any) -> Any:
        """The words that return the object `result`, and the objects whose addresses they hold."""
        assembler = _Assembler(self._sheet, [*self._effects, Effect("return", [result])])
        return assembler.words(), self._kept


class _Assembler:
    def __init__(self, sheet: Worksheet, effects: Sequence[Effect]) -> None:
        self._sheet, self._effects = sheet, effects
        makers = [effect for effect in effects if effect.name in MAKERS]
        self._homes: dict[Effect | int, int] = {x: i for i, x in enumerate(makers, sheet.inputs)}
        self._values = [0] * (sheet.inputs + len(makers))
        self._owned, self._instructions = len(self._values), list[Instruction]()
        self._steps, self._moves = list(sheet.steps), list[int]()

    def _register(self, value: int = 0) -> int:
        self._values.append(value)
        return len(self._values) - 1

    def _emit(self, name: str, *registers: int) -> None:
        self._instructions.append(Instruction(OPERATIONS.index(name), *(8 * r for r in registers)))

    def _place(self, value: Any) -> int:
        place = self._sheet.place(value)
        if place == len(self._steps):
            self._steps.append(next(reversed(self._sheet.steps)))
        return place

    def _quickest(self, step: Step) -> Step:
        name, arguments = step
        if name in CONDITIONS:
            test, pair = self._steps[arguments[0]]
            if test not in _OPPOSITES:
                test, pair = "ne", (arguments[0], self._place(0))
            test, pair = (test, pair) if name == "require" else (_OPPOSITES[test], pair[::-1])
            return Step(f"require_{test}", pair)
        if name == "select" and (test_step := self._steps[arguments[0]]).name == "lt":
            extremes = {arguments[1:]: "min", arguments[:0:-1]: "max"}
            if extreme := extremes.get(test_step.arguments):
                return Step(extreme, arguments[1:])
        if (
            name in ("floordiv", "mod")
            and (divisor := self._steps[arguments[1]]).name == "constant"
        ):
            (value,) = divisor.arguments
            if value > 0 and value.bit_count() == 1:
                name, value = (
                    ("and_", value - 1) if name == "mod" else ("shift", value.bit_length() - 1)
                )
                return Step(name, (arguments[0], self._place(value)))
        return step

    def _computed(self, place: int, home: int | None = None) -> int:
        """The register of a step. It is computed here if it has not been, in `home` if given."""
        if place not in self._homes:
            name, arguments = self._quickest(self._steps[place])
            if name in ("input", "constant"):
                return self._homes.setdefault(
                    place, arguments[0] if name == "input" else self._register(arguments[0])
                )
            operands = list(map(self._computed, arguments))
            self._homes[place] = self._register() if home is None else home
            self._emit(name, self._homes[place], *operands)
        return self._homes[place]

    def _listed(self, values: Sequence[Any]) -> int:
        """The first of consecutive registers that hold `values`."""
        if len(values) == 1 and isinstance(values[0], Effect):
            return self._homes[values[0]]
        first = len(self._values)
        self._values += [0] * len(values)
        moves = {}
        for home, value in enumerate(values, first):
            if isinstance(value, Effect):
                moves[home] = self._homes[value]
            elif (step := self._steps[place := self._place(value)]).name == "constant":
                self._values[home] = step.arguments[0]
            else:
                moves[home] = self._computed(place, home)
        self._moves += [
            word for home, source in moves.items() if home != source for word in (home, source)
        ]
        return first

    def _test_conditions(self) -> None:
        """Test each as soon as its findings are read. Effects before that write only new arrays."""
        unknown: set[int] = set()
        for place, (name, arguments) in enumerate(self._steps[:]):
            if place in self._homes or name in ("input", "constant"):
                continue
            if name == "finding" or not unknown.isdisjoint(arguments):
                unknown.add(place)
            elif name in CONDITIONS:
                self._computed(place, 0)

    def words(self) -> bytes:
        self._test_conditions()
        for effect in self._effects:
            lists = list(map(self._listed, effect.lists))
            while moves := self._moves[:4]:  # two at a time; a lone one is done twice
                self._emit("move", *(moves * 2)[:4])
                del self._moves[:4]
            if effect not in self._homes:
                self._homes[effect] = self._register()
            self._emit(effect.name, self._homes[effect], *lists)
            if effect.finding is not None:
                self._homes[effect.finding] = self._homes[effect]
                self._test_conditions()
        inputs = self._sheet.inputs
        header = Header(8 * inputs, 8 * self._owned, 8 * len(self._values))
        code = [word for instruction in self._instructions for word in instruction]
        return np.array([*header, *self._values[inputs:], *code], np.int64).tobytes()
