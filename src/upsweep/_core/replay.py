"""Turn a tape into expressions, once the dtypes of its arguments are known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upsweep._core import array_steps, dtypes, shaped, values
from upsweep._core.arithmetic import COMPARISONS, INTEGER, RULES
from upsweep._core.expr import (
    BOOL,
    F64,
    I32,
    I64,
    U64,
    DType,
    Expr,
    Exprs,
    Shape,
    const,
    select,
    select_all,
    var,
)
from upsweep._core.trace import Tape, number_type
from upsweep._core.values import Value


class Numeral(NamedTuple):
    """A number in a tape, which has no dtype of its own until it meets a value.

    It is a literal, which may be an array; captured number `slot`; or an array of Python's numbers.
    """

    dtype: DType | type
    literal: Any = None
    slot: int | None = None
    listed: "tuple[Numeral, ...]" = ()  # those numbers, which `literal` picks as a `take` does

    @property
    def shape(self) -> Shape:
        return self.literal.shape if isinstance(self.literal, np.ndarray) else ()


Term = Value | Numeral


def any_like(number: Any) -> Numeral:
    """Any number of the same type, where only dtypes matter."""
    kind = number_type(number)
    return Numeral(kind, 1 if isinstance(kind, type) else np.ones((), kind)[()])


def _is_weak(term: Term) -> bool:
    return isinstance(term.dtype, type)


def default_dtype(term: Term) -> DType:
    return np.dtype(term.dtype)


def common_dtype(terms: Sequence[Term]) -> DType:
    return np.result_type(*(t.dtype() if isinstance(t.dtype, type) else t.dtype for t in terms))


def _aligned(given: Sequence[Value]) -> Sequence[Value]:
    """The arrays among them, broadcast to one shape."""
    if len(shapes := {x.shape for x in given} - {()}) < 2:
        return given
    return [x.spread(np.broadcast_shapes(*shapes)) if x.shape else x for x in given]


def _is_a_choice(result: Expr, among: Exprs) -> bool:
    if result in among:
        return True
    return result.op == "select" and all(_is_a_choice(x, among) for x in result.args[1:])


class Replayer:
    """Replays the tapes of one operator, and lists the kernel arguments that they need.

    Unless it `rounds`, a half float that is computed keeps all the digits of its float32.
    """

    def __init__(self, rounds: bool = True) -> None:
        self._rounds = rounds
        self.arguments: list[tuple[int, DType]] = []

    def __call__(self, tape: Tape, arguments: Sequence[Term]) -> list[Term]:
        terms: list[Term] = list(arguments)
        for name, detail, *operands in tape.steps:
            terms.append(self._step(name, detail, [terms[i] for i in operands]))
        return [terms[i] for i in tape.results]

    def convert(self, term: Term, dtype: DType, what: str = "a number in the operator") -> Value:
        if isinstance(term, Value):
            return values.convert(term, dtype)
        if term.listed:
            members = (self.convert(x, dtype, what) for x in term.listed)
            return array_steps.STEPS["take"]((term.shape, term.literal.tobytes()), *members)
        if term.slot is None:
            return values.constant(dtypes.exactly(term.literal, dtype, what))
        if (term.slot, dtype) not in self.arguments:
            self.arguments.append((term.slot, dtype))
        earlier = self.arguments[: self.arguments.index((term.slot, dtype))]
        first = sum(len(dtypes.stored_as(t)) for _, t in earlier)
        stored = (var("param", i, t) for i, t in enumerate(dtypes.stored_as(dtype), first))
        return values.load(dtype, stored)

    def _typed(self, term: Term) -> Value:
        return self.convert(term, default_dtype(term))

    def _step(self, name: str, detail: Any, operands: list[Term]) -> Term:
        if name in ("literal", "captured"):
            dtype = detail[0]
            dtypes.require_supported(np.dtype(dtype), "a number in the operator")
            return (
                Numeral(dtype, detail[1]) if name == "literal" else Numeral(dtype, slot=detail[1])
            )
        if name == "table":
            dtype, shape, content = detail
            dtypes.require_supported(dtype, "an array in the operator")
            return Numeral(dtypes.native(dtype), np.frombuffer(content, dtype).reshape(shape))
        if name in array_steps.STEPS:
            return self._on_arrays(name, detail, operands)
        result = self._on_each_scalar(name, detail, operands)
        if not (shapes := {term.shape for term in operands} - {()}):
            return result
        assert isinstance(result, Value)
        return result.spread(np.broadcast_shapes(*shapes))

    def _on_arrays(self, name: str, detail: Any, operands: list[Term]) -> Term:
        first = operands[0]
        if name == "view" and isinstance(first, Numeral) and first.listed:
            return first._replace(literal=shaped.viewed(first.literal, *detail))
        numbers = tuple(
            x for x in operands if isinstance(x, Numeral) and _is_weak(x) and not x.shape
        )
        if name == "take" and len(numbers) == len(operands):
            kind = number_type(common_dtype(numbers).type(0).item())
            return Numeral(kind, np.frombuffer(detail[1], I32).reshape(detail[0]), listed=numbers)
        dtype = common_dtype(operands)
        result = array_steps.STEPS[name](detail, *(self.convert(x, dtype) for x in operands))
        is_computed = name in ("reduce", "solve")
        return values.rounded(*result) if is_computed and self._rounds else result

    def _on_each_scalar(self, name: str, detail: Any, operands: list[Term]) -> Term:
        if name == "like":
            value, dtype = self._typed(operands[0]), default_dtype(operands[1])
            both_are_floats = dtypes.kind(dtype) == dtypes.kind(value.dtype) == "f"
            return values.convert(value, dtype) if both_are_floats else value
        if name == "astype":
            dtypes.require_supported(detail, "astype")
            value = values.convert(given := self._typed(operands[0]), detail)
            is_unrounded = value is given and not self._rounds
            return values.rounded(value.dtype, value.parts) if is_unrounded else value
        if name in ("real", "imag"):
            return _component(self._typed(operands[0]), name)
        if name == "where":
            flag, dtype = values.convert(self._typed(operands[0]), BOOL), common_dtype(operands[1:])
            choices = (self.convert(term, dtype) for term in operands[1:])
            (condition,), a, b = (x.parts for x in _aligned([flag, *choices]))
            return Value(dtype, select_all(condition, a, b, detail))
        if name.startswith("logical_"):
            operands = [values.convert(self._typed(term), BOOL) for term in operands]
        if name in COMPARISONS and all(default_dtype(term).kind in "iu" for term in operands):
            return self._compare_integers(name, *operands)
        result = self._ufunc(name, operands)
        if all(_is_weak(term) and not term.shape for term in operands):
            # Only while a state's dtype is being found from a Python number, which stays one.
            return any_like(result.dtype.type(1).item())
        return result

    def _ufunc(self, name: str, operands: list[Term]) -> Value:
        *inputs, output = getattr(np, name).resolve_dtypes((*(t.dtype for t in operands), None))
        rules = [RULES.get(dtypes.kind(dtype), {}) for dtype in inputs]
        if name not in rules[0] or rules[0] is not rules[-1]:
            raise TypeError(f"an operator cannot use np.{name} on {' and '.join(map(str, inputs))}")
        args = _aligned(list(map(self.convert, operands, inputs)))
        if inputs[0].kind == "c":
            return Value(output, rules[0][name](*(arg.parts for arg in args)))
        parts = values.parts_of(args)
        result = rules[0][name](*parts)
        stays = not self._rounds or (output == inputs[0] and _is_a_choice(result, parts))
        return Value(output, (result,)) if stays else values.rounded(output, (result,))

    def _compare_integers(self, name: str, *pair: Term) -> Value:
        """Compare by true value, even where neither dtype holds the other's range."""
        shared = common_dtype(pair)

        def holding(term: Term) -> DType:
            if isinstance(term, Value) or term.dtype is not int:
                return default_dtype(term)
            low, high = dtypes.bounds(shared)
            is_known = term.slot is None and not term.listed
            fits = low <= term.literal <= high if is_known else shared == U64
            return shared if fits else I64

        (a,), (b,) = (x.parts for x in _aligned([self.convert(x, holding(x)) for x in pair]))
        dtype, rule = np.promote_types(a.dtype, b.dtype), INTEGER[name]
        if dtype != F64:
            return Value(BOOL, (rule(a.cast(dtype), b.cast(dtype)),))
        by_sign = rule((a >= 0).cast(I64), (b >= 0).cast(I64))
        return Value(BOOL, (select((a < 0) | (b < 0), by_sign, rule(a.cast(U64), b.cast(U64))),))


def _component(value: Value, name: str) -> Value:
    if value.dtype.kind == "c":
        part = value.parts[name == "imag"]
        return Value(part.dtype, (part,))
    return value if name == "real" else Value(value.dtype, (const(0, value.parts[0].dtype),))
