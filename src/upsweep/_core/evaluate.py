"""The meaning of the IR, as an interpreter over NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from upsweep._core import shaped
from upsweep._core.elimination import elimination
from upsweep._core.expr import F32, I32, U16, U32, DType, Expr, Exprs, Role, walk

Bindings = Mapping[Role, Sequence[Any] | Mapping[int, Any]]

# Operations of the C maths library, which the IR calls by their NumPy names.
LIBRARY_UNARY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
LIBRARY_BINARY = ("power", "arctan2", "hypot", "fmod")
ROUNDINGS = ("floor", "ceil", "trunc", "rint")


def _to_bfloat16(x: Any) -> Any:
    bits = x.view(U32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(x != x, 0x7FC0, rounded).astype(U16)


_MEANINGS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "muladd": lambda a, b, c: a * b + c,  # a target may round once
    "scale": lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "neg": np.negative,
    "abs": np.absolute,
    # The divisor is never 0 or -1, and a shift is by less than the width.
    "quot": lambda a, b: (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "is_multiple": lambda a, b: a % b == 0,  # of positions, where b is positive
    "select": np.where,
    "byteswap": lambda x: x.byteswap(),
    "from_float16": lambda x: x.view(np.float16).astype(F32),
    "to_float16": lambda x: x.astype(np.float16).view(U16),
    "from_bfloat16": lambda x: (x.astype(U32) << 16).view(F32),
    "to_bfloat16": _to_bfloat16,
    **{
        name: getattr(np, name)
        for name in (*LIBRARY_UNARY, *LIBRARY_BINARY, *ROUNDINGS, "sqrt", "copysign", "gcd")
    },
}


def _cast(x: Any, dtype: DType) -> Any:
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.astype(dtype)
    low, high = dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    inside = np.where(x != x, 0, x).astype(dtype)
    return np.where(x >= float(high), high, np.where(x <= float(low), low, inside))


def _taken(node: Expr, args: Sequence[Any]) -> Any:
    pairs = zip(args, node.args, strict=True)
    flat = [x.reshape(*x.shape[: x.ndim - len(arg.shape)], arg.size) for x, arg in pairs]
    rows = np.broadcast_shapes(*(x.shape[:-1] for x in flat))
    pieces = (np.broadcast_to(x, rows + x.shape[-1:]) for x in (np.zeros(1, node.dtype), *flat))
    return np.concatenate(list(pieces), -1)[..., shaped.picks(node)]


def _reduced(node: Expr, x: Any) -> Any:
    how, axes = node.detail
    ufunc = {"add": np.add, "min": np.minimum}.get(how, np.maximum)
    return ufunc.reduce(x, tuple(axis - len(node.args[0].shape) for axis in axes), node.dtype)


def _solved(node: Expr, matrix: Any) -> Any:
    eliminate, count = Evaluator((elimination(node.args[0].type),)), node.shape[0]
    for column in np.arange(count, dtype=I32):
        (matrix,) = eliminate({"left": [matrix], "item": [column]})
    return matrix[..., count:]


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "table": shaped.entries,
    "view": lambda node, x: shaped.viewed(np.asarray(x), *node.detail),
    "take": lambda node, *args: _taken(node, list(map(np.asarray, args))),
    "reduce": _reduced,
    "solve": _solved,
}
ARRAY_OPS = frozenset(_ON_ARRAYS)


class Evaluator:
    """Computes expressions from arrays bound to their variables, whose own axes are the last."""

    def __init__(self, roots: Exprs) -> None:
        self._roots = roots
        self._nodes = walk(roots)

    def __call__(self, bindings: Bindings) -> tuple[Any, ...]:
        values = self.every_node(bindings)
        return tuple(values[root] for root in self._roots)

    def every_node(self, bindings: Bindings) -> dict[Expr, Any]:
        values: dict[Expr, Any] = {}
        with np.errstate(all="ignore"):
            for node in self._nodes:
                args = [values[arg] for arg in node.args]
                if node.shape and node.op not in _ON_ARRAYS:
                    axes, pairs = (
                        (..., *[None] * len(node.shape)),
                        zip(args, node.args, strict=True),
                    )
                    args = [x if arg.shape else np.asarray(x)[axes] for x, arg in pairs]
                if node.op in _ON_ARRAYS:
                    values[node] = _ON_ARRAYS[node.op](node, *args)
                elif node.op == "var":
                    values[node] = bindings[node.detail[0]][node.detail[1]]
                elif node.op == "const":
                    values[node] = node.value
                elif node.op == "cast":
                    values[node] = _cast(args[0], node.dtype)
                elif node.op == "bitcast":
                    values[node] = args[0].view(node.dtype)
                else:
                    values[node] = _MEANINGS[node.op](*args)
        return values
