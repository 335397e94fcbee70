"""The expression IR: one immutable node type over bool, integers, float32 and float64.

Nodes are interned, so equal expressions are one object and compare and hash in constant time.
`evaluate` defines what each operation means. A node may be an array, by the operations of `shaped`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from upsweep._locks import INTERNING

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Exprs: TypeAlias = tuple["Expr", ...]
ExprLike: TypeAlias = "Expr | float"
Role: TypeAlias = Literal["item", "left", "right", "param", "extreme", "earlier"]

BOOL, F32, F64 = np.dtype(np.bool_), np.dtype(np.float32), np.dtype(np.float64)
I32, I64 = np.dtype(np.int32), np.dtype(np.int64)
U8, U16 = np.dtype(np.uint8), np.dtype(np.uint16)
U32, U64 = np.dtype(np.uint32), np.dtype(np.uint64)

# The detail of an `exp` of at most 0, or a `log1p` of a finite number of at least 0, whose result
# may be off by 1e-9 of itself or by 1e-60. That is invisible in a float32 output.
ROUGH = "rough"
# The detail of a `div` by a count that is the same at every position.
BY_COUNT = "by count"
# The detail of a `div` that gives a mean, and so is finite wherever its dividend is.
OF_MEAN = "of mean"
# The detail of a `select`, in `project`, whose first choice is its second without the rounding, and
# so has the second's derivative.
AMENDED = "amended"

_COMPARISONS = frozenset({"lt", "le", "eq", "ne", "is_multiple"})
_has_arrays = attrgetter("has_arrays")
_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def typed(dtype: DType, shape: Shape) -> DType:
    """A dtype with a shape, as one of NumPy's subarray dtypes. `base` and `shape` undo this."""
    return np.dtype((dtype, shape)) if shape else dtype


def _shape(op: str, args: Exprs, detail: Any) -> Shape:
    if op == "var":
        return tuple(detail[2:])
    if op in ("table", "view", "take"):
        return tuple(detail[0])
    if op == "reduce":
        return tuple(n for axis, n in enumerate(args[0].shape) if axis not in detail[1])
    if op == "solve":
        rows, columns, *others = args[0].shape
        return rows, columns - rows, *others
    shape: Shape = ()
    for x in args:
        if shape and x.shape and x.shape != shape:
            raise ValueError(f"the operands of {op} have shapes {shape} and {x.shape}")
        shape = shape or x.shape
    return shape


class Expr:
    """A node: an operation on typed scalars.

    A constant's `detail` is its bytes, and a variable's is its role and its number.

    An operation on scalars also takes arrays of one shape, with scalars beside them.
    """

    __slots__ = ("__weakref__", "args", "detail", "dtype", "has_arrays", "op", "shape")
    op: str
    dtype: DType
    shape: Shape
    has_arrays: bool  # it is one, or there is one beneath it
    args: Exprs
    detail: Any

    def __new__(cls, op: str, dtype: DType, args: Exprs = (), detail: Any = None) -> Expr:
        key = (op, dtype.str, args, detail)
        node = _interned.get(key)
        if node is None:
            node = super().__new__(cls)
            node.op, node.dtype, node.args, node.detail = op, np.dtype(dtype.str), args, detail
            node.shape = _shape(op, args, detail)
            node.has_arrays = bool(node.shape) or any(map(_has_arrays, args))
            with INTERNING:  # another thread must see neither half a node nor a twin of its own
                node = _interned.setdefault(key, node)
        return node

    @property
    def type(self) -> DType:
        return typed(self.dtype, self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> Any:
        """The NumPy scalar that a constant holds."""
        return np.frombuffer(self.detail, self.dtype)[0]

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use select")

    def __add__(self, other: ExprLike) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: ExprLike) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: ExprLike) -> Expr:
        return apply("mul", self, other)

    def __truediv__(self, other: ExprLike) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return apply("div", other, self)

    def __and__(self, other: ExprLike) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: ExprLike) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: ExprLike) -> Expr:
        return apply("xor", self, other)

    def __lshift__(self, other: ExprLike) -> Expr:
        return apply("shl", self, other)

    def __rshift__(self, other: ExprLike) -> Expr:
        return apply("shr", self, other)

    def __lt__(self, other: ExprLike) -> Expr:
        return apply("lt", self, other)

    def __le__(self, other: ExprLike) -> Expr:
        return apply("le", self, other)

    def __gt__(self, other: ExprLike) -> Expr:
        return apply("lt", other, self)

    def __ge__(self, other: ExprLike) -> Expr:
        return apply("le", other, self)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def eq(self, other: ExprLike) -> Expr:
        return apply("eq", self, other)

    def ne(self, other: ExprLike) -> Expr:
        return apply("ne", self, other)

    def cast(self, dtype: DType) -> Expr:
        """Convert as NumPy does, except that a float outside an integer's range saturates."""
        if dtype == self.dtype:
            return self
        return self.ne(0) if dtype == BOOL else Expr("cast", dtype, (self,))

    def bitcast(self, dtype: DType) -> Expr:
        return self if dtype == self.dtype else Expr("bitcast", dtype, (self,))


def filled(x: Expr, shape: Shape) -> Expr:
    """An array of that shape, from one or from a scalar."""
    return x if x.shape or not shape else Expr("view", x.dtype, (x,), (shape, ()))


def const(value: Any, dtype: DType) -> Expr:
    # Held as bytes, so that 0.0 and -0.0 differ and a NaN equals itself.
    scalar = Expr("const", dtype.base, detail=np.array(value, dtype.base).tobytes())
    return filled(scalar, dtype.shape)


def var(role: Role, index: int, dtype: DType) -> Expr:
    return Expr("var", dtype.base, detail=(role, index, *dtype.shape))


def variables(role: Role, dtypes: Iterable[DType]) -> Exprs:
    return tuple(var(role, index, dtype) for index, dtype in enumerate(dtypes))


def _unify(operands: Sequence[ExprLike]) -> Exprs:
    (dtype,) = {x.dtype for x in operands if isinstance(x, Expr)}
    return tuple(x if isinstance(x, Expr) else const(x, dtype) for x in operands)


def apply(op: str, *operands: ExprLike) -> Expr:
    """Apply an operation to operands of one dtype, which plain numbers take on."""
    args = _unify(operands)
    return Expr(op, BOOL if op in _COMPARISONS else args[0].dtype, args)


def select(condition: Expr, chosen: ExprLike, otherwise: ExprLike, detail: Any = None) -> Expr:
    a, b = _unify((chosen, otherwise))
    return a if a is b else Expr("select", a.dtype, (condition, a, b), detail)


def select_all(condition: Expr, chosen: Exprs, otherwise: Exprs, detail: Any = None) -> Exprs:
    return tuple(select(condition, a, b, detail) for a, b in zip(chosen, otherwise, strict=True))


class _HasArgs(Protocol):
    @property
    def args(self) -> Sequence[Self]: ...


_Node = TypeVar("_Node", bound=_HasArgs)


def walk(roots: Iterable[_Node], leaves: Container[_Node] = ()) -> list[_Node]:
    """Every node under `roots`, once, operands first. It does not go beneath the `leaves`."""
    order: dict[_Node, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready or node in leaves:
            order[node] = None
        elif node not in order:
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(order)


def rewrite(roots: Exprs, rule: Callable[[Expr], Expr]) -> Exprs:
    """Pass every node, with its operands already rewritten, through `rule`."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots):
        new[node] = rule(Expr(node.op, node.dtype, tuple(new[a] for a in node.args), node.detail))
    return tuple(new[root] for root in roots)


def substitute(roots: Exprs, bindings: Mapping[Role, Exprs]) -> Exprs:
    """Replace the variables of the given roles, all at once."""

    def bind(node: Expr) -> Expr:
        if node.op == "var" and node.detail[0] in bindings:
            role, index, *_ = node.detail
            return filled(bindings[role][int(index)], node.shape)
        return node

    return rewrite(roots, bind)


def used(roots: Iterable[Expr], role: Role) -> list[int]:
    """The indices of the variables of one role that `roots` depend on."""
    return sorted(n.detail[1] for n in walk(roots) if n.op == "var" and n.detail[0] == role)
