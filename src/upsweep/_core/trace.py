"""Run a Python function on stand-ins and record what it does, as a tape with no dtypes yet.

A plain function is traced on every call, so recording costs one tuple an operation. The tape is
the cache key; `replay` turns it into expressions only when it is new.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from upsweep._core.arithmetic import UFUNCS
from upsweep._core.expr import AMENDED
from upsweep._core.symbols import example_of

Step = tuple[Any, ...]

MOST_STEPS = 20_000
NUMBERS = (bool, int, float, complex, np.generic)
_BRANCHED = (
    "an operator cannot branch on the values it combines. For `a if condition else b` write "
    "np.where(condition, a, b); for max and min, np.maximum(a, b) and np.minimum(a, b); "
    "for `and`, `or` and `not`, the operators &, | and ~"
)
_CONVERTED = (
    "an operator cannot turn the values it combines into Python numbers or indices. Use NumPy's "
    "ufuncs (np.exp for math.exp) and x.astype(dtype), and for table[i], "
    "np.where(np.arange(len(table)) == i, table, 0).sum(). An array along the axis belongs in xs"
)
WITH_AXES = "An item has axes only by item_ndim, and a step's initial only by state_ndim"
# How PyTorch and JAX say that they were given a stand-in.
_NOT_TAKEN = re.compile(r"(not |got \(.*|upsweep[\w.]*\.)Traced(Array)?\b")
_FOREIGN = (
    "an operator works on stand-ins, which take only Python's operators and NumPy's functions, "
    "whichever library the arrays are from. For torch.maximum or jnp.maximum write np.maximum, "
    "and so on"
)


class ShapesDisagree(ValueError):
    """Raised where arrays inside a function do not fit. Its caller knows their sources."""


class Tape(NamedTuple):
    """What a function did when it was traced.

    Each step is (name, detail, *operands). Values are numbered from the arguments on.
    """

    steps: tuple[Step, ...]
    results: tuple[int, ...]


class Parameter:
    """In a built-in operator, stands for the float that its call gives as number `slot`."""

    def __init__(self, slot: int) -> None:
        self.slot = slot


class Tracer:
    """Collects one tape.

    Numbers go to `captured`, to become kernel arguments, unless they are among `literals` (the
    constants in the function's own code). With no `captured` list every number is a literal.
    """

    __slots__ = ("arguments", "as_array", "captured", "literals", "refused", "steps")

    def __init__(
        self, captured: list[Any] | None, literals: Sequence[Any], as_array: Callable[..., Any]
    ) -> None:
        self.as_array = as_array  # makes a traced array of any value, given this tracer first
        self.arguments = 0
        self.captured = captured
        self.literals = literals
        self.steps: list[Step] = []
        self.refused = False

    def argument(self) -> Traced:
        self.arguments += 1
        return Traced(self, self.arguments - 1)

    def record(self, name: str, *operands: Any, detail: Any = None) -> Traced:
        return Traced(self, self._append((name, detail, *map(self.number_of, operands))))

    def literal(self, number: Any) -> Traced:
        # `repr` tells -0.0 from 0.0.
        return self.record("literal", detail=(number_type(number), number, repr(number)))

    def number_of(self, value: Any) -> int:
        """The position of `value` on the tape, which it joins if it is a number."""
        if type(value) is Traced:
            if value.tracer is not self:
                raise TypeError("an operator used a value that it kept from an earlier call")
            return value.position
        if type(value) is Parameter:
            return self._append(("captured", (float, value.slot)))
        if isinstance(value, np.ndarray) and value.ndim == 0:
            return self.number_of(value[()])
        if not isinstance(example_of(value), NUMBERS):
            raise TypeError(
                "an operator can use only numbers, NumPy arrays and its arguments, not "
                f"{type(value).__name__}. Any other captured array belongs in xs, or in params"
            )
        if self.captured is None or any(value is literal for literal in self.literals):
            return self.literal(value).position
        self.captured.append(value)
        return self._append(("captured", (number_type(value), len(self.captured) - 1)))

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        if len(self.steps) > MOST_STEPS:
            raise ValueError(
                f"an operator can have at most {MOST_STEPS} operations and numbers, as Python's "
                "loops are unrolled; do part of its work before or after the scan"
            )
        return self.arguments + len(self.steps) - 1


def number_type(number: Any) -> np.dtype[Any] | type:
    """A dtype, or the type of a Python number, which takes the dtype of what it meets."""
    if isinstance(number := example_of(number), bool | np.generic | np.ndarray):
        return np.asarray(number).dtype
    return int if isinstance(number, int) else float if isinstance(number, float) else complex


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *others: self.call(name, self, *others)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self.call(name, other, self)


class Traceable:
    """Python's operators and NumPy's functions, each sent to `call` under its NumPy name."""

    __slots__ = ()

    def call(self, name: str, *operands: Any, detail: Any = None) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __neg__, __pos__ = _forward("negative"), _forward("positive")
    __abs__, __invert__ = _forward("absolute"), _forward("invert")
    conj = conjugate = _forward("conjugate")
    real, imag = property(_forward("real")), property(_forward("imag"))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __round__(self) -> Any:
        return self.call("rint", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(_BRANCHED)

    def astype(self, dtype: Any) -> Any:
        return self.call("astype", self, detail=np.dtype(dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc.__name__ not in UFUNCS or method != "__call__" or options:
            suffix = "" if method == "__call__" else f".{method}"
            keywords = " with keyword arguments" if options else ""
            raise TypeError(f"an operator cannot use {_whole_name(ufunc)}{suffix}{keywords}")
        return self.call(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where and len(args) == 3:
            return self.call("where", *args)
        if function is np.clip:
            return _clip(*args, **options)
        if function in (np.real, np.imag):
            return self.call(function.__name__, *args)
        raise TypeError(
            f"an operator cannot use {_whole_name(function)}; it can use NumPy's ufuncs, np.where "
            "and np.clip, and can rearrange, reduce, multiply and solve arrays"
        )


def _whole_name(function: Any) -> str:
    """The function's name with its module's, which a ufunc may not tell."""
    name = function.__name__
    module = "numpy" if getattr(np, name, None) is function else getattr(function, "__module__", "")
    return f"{module.replace('numpy', 'np', 1)}.{name}" if module else str(name)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            if bound is not None:
                a = ufunc(a, bound)
    return a


class Traced(Traceable):
    """A scalar that an operator is computing with."""

    __slots__ = ("position", "tracer")

    def __init__(self, tracer: Tracer, position: int) -> None:
        self.tracer = tracer
        self.position = position

    def call(self, name: str, *operands: Any, detail: Any = None) -> Any:
        for operand in operands:
            if type(operand) is not Traced and isinstance(operand, _ARRAYS):
                return self._as_array().call(name, *operands, detail=detail)
        return self.tracer.record(name, *operands, detail=detail)

    def _as_array(self) -> Any:
        return self.tracer.as_array(self.tracer, self)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._as_array().__array_function__(function, types, args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.matmul:  # it takes no scalar, and its error says how to get axes
            return self._as_array().__array_ufunc__(ufunc, method, *operands, **options)
        return super().__array_ufunc__(ufunc, method, *operands, **options)

    def __getitem__(self, index: Any) -> Any:
        if any(
            x is not None and x is not ... for x in (index if type(index) is tuple else [index])
        ):
            raise TypeError(f"a scalar is not subscriptable. {WITH_AXES}")
        return self._as_array()[index]

    def __iter__(self) -> NoReturn:
        raise TypeError(f"a scalar is not iterable. {WITH_AXES}")

    def __matmul__(self, other: Any) -> Any:
        return self._as_array() @ other

    def __rmatmul__(self, other: Any) -> Any:
        return other @ self._as_array()

    def __index__(self) -> NoReturn:
        self.tracer.refused = True
        raise TypeError(_CONVERTED)

    __float__ = __int__ = __complex__ = __index__

    def __repr__(self) -> str:
        return "<traced scalar>"


_ARRAYS = Traceable, np.ndarray, list


def amended(condition: Traced, exact: Traced, plain: Traced) -> Any:
    """`np.where`, for a built-in operator that makes an `AMENDED` choice."""
    return condition.call("where", condition, exact, plain, detail=AMENDED)


def rounded_like(value: Traced, model: Traced) -> Any:
    """The value in the dtype of `model`, if that is a float. A tape has no dtypes to ask for."""
    return value.call("like", value, model)


def run(function: Callable[..., Any], tracer: Tracer, arguments: Sequence[Any]) -> Any:
    """The function's result on stand-ins, with errors that say what an operator may not do."""
    try:
        return function(*arguments)
    except (IndexError, ValueError) as error:
        if tracer.refused:  # NumPy replaces the error of __index__ and __float__ with its own
            raise TypeError(_CONVERTED) from error
        raise
    except TypeError as error:
        if _NOT_TAKEN.search(str(error)):
            raise TypeError(f"{_FOREIGN} ({str(error).splitlines()[0]})") from error
        raise
