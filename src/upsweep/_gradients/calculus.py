"""Forward and reverse derivatives of expressions.

Every derivative is a float64. That of an array may be a scalar, which stands for each of its own.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from upsweep._core import shaped
from upsweep._core.evaluate import ARRAY_OPS
from upsweep._core.expr import F64, Expr, Exprs, apply, const, filled, select, walk
from upsweep._gradients import arrays

Linear = Callable[[Expr], Expr]

ZERO, ONE = const(0, F64), const(1, F64)


def scale(a: Expr, b: Expr) -> Expr:
    """A product in which zero times anything is zero, so that no NaN leaks along a dead path."""
    for factor, other in ((a, b), (b, a)):
        if factor is ZERO or other is ONE:
            return factor
    ordinary = any(x.op == "const" and 0 < abs(x.value) < math.inf for x in (a, b))
    return apply("mul" if ordinary else "scale", a, b)


def total(terms: Iterable[Expr]) -> Expr:
    result = ZERO
    for term in terms:
        result = term if result is ZERO else result if term is ZERO else result + term
    return result


def _sign(x: Expr) -> Expr:
    return select(x > 0, ONE, select(x < 0, -1, ZERO))


def _root(x: Expr) -> Expr:
    return apply("sqrt", x)


# The slope of each operation in each operand, from its result and its operands.
_SLOPES: dict[str, Callable[..., Exprs]] = {
    "mul": lambda y, a, b: (b, a),
    "scale": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "abs": lambda y, x: (_sign(x),),
    "copysign": lambda y, a, b: (_sign(a) * _sign(y), ZERO),
    "fmod": lambda y, a, b: (ONE, -apply("trunc", a / b)),
    "power": lambda y, a, b: (scale(b, apply("power", a, b - 1)), scale(y, apply("log", a))),
    "hypot": lambda y, a, b: (scale(a, 1 / y), scale(b, 1 / y)),
    "arctan2": lambda y, a, b: (scale(b, 1 / (a * a + b * b)), scale(-a, 1 / (a * a + b * b))),
    "sqrt": lambda y, x: (0.5 / y,),
    "cbrt": lambda y, x: (1 / (y * y * 3),),
    "exp": lambda y, x: (y,),
    "exp2": lambda y, x: (y * math.log(2),),
    "expm1": lambda y, x: (apply("exp", x),),
    "log": lambda y, x: (1 / x,),
    "log2": lambda y, x: (1 / (x * math.log(2)),),
    "log10": lambda y, x: (1 / (x * math.log(10)),),
    "log1p": lambda y, x: (1 / (x + 1),),
    "sin": lambda y, x: (apply("cos", x),),
    "cos": lambda y, x: (-apply("sin", x),),
    "tan": lambda y, x: (y * y + 1,),
    "arcsin": lambda y, x: (1 / _root(1 - x * x),),
    "arccos": lambda y, x: (-1 / _root(1 - x * x),),
    "arctan": lambda y, x: (1 / (x * x + 1),),
    "sinh": lambda y, x: (apply("cosh", x),),
    "cosh": lambda y, x: (apply("sinh", x),),
    "tanh": lambda y, x: (1 - y * y,),
    "arcsinh": lambda y, x: (1 / _root(x * x + 1),),
    "arccosh": lambda y, x: (1 / _root(x * x - 1),),
    "arctanh": lambda y, x: (1 / (1 - x * x),),
}
_CONVERSIONS = ("from_float16", "to_float16", "from_bfloat16", "to_bfloat16")


def _same(t: Expr) -> Expr:
    return t


def _choice(node: Expr) -> Expr:
    """A selection's condition. Two NaNs tie in a maximum or a minimum, so the later one counts."""
    condition, a, otherwise = node.args
    if condition is a.ne(a) and otherwise.op == "select" and otherwise.args[1] is a:
        comparison, _, b = otherwise.args
        if comparison is (a > b) or comparison is (a < b):
            return condition & b.eq(b)
    return condition


def _partials(node: Expr) -> Sequence[tuple[Expr, Linear]]:
    """Each operand that the node varies with, and how. A scalar map is its own transpose."""
    op, args = node.op, node.args
    if op in _CONVERSIONS or (op == "cast" and node.dtype.kind == args[0].dtype.kind == "f"):
        return [(args[0], _same)]
    if op == "select":
        condition, (_, a, b) = _choice(node), args
        return [(a, lambda t: select(condition, t, 0)), (b, lambda t: select(condition, 0, t))]
    if node.dtype.kind != "f":
        return []
    if op == "add":
        return [(arg, _same) for arg in args]
    if op == "sub" and args[0] is not args[1]:
        return [(args[0], _same), (args[1], operator.neg)]
    if op == "neg":
        return [(args[0], operator.neg)]
    slopes = _SLOPES[op](*(x.cast(F64) for x in (node, *args))) if op in _SLOPES else ()
    return [
        (arg, functools.partial(scale, slope)) for arg, slope in zip(args, slopes, strict=False)
    ]


def _shapes(node: Expr) -> list[tuple[int, ...]]:
    return [arg.shape for arg in node.args]


def _cotangents(node: Expr, cotangent: Expr) -> Iterable[tuple[Expr, Expr]]:
    if node.op in ARRAY_OPS:
        whole = filled(cotangent, node.shape)
        found = arrays.cotangents(node, whole, scale) if arrays.varies(node) else ()
        yield from zip(node.args, found, strict=False)
        return
    for arg, partial in _partials(node):
        if (own := partial(cotangent)) is not ZERO:
            is_shared = node.shape and not arg.shape
            yield arg, shaped.reduce("add", filled(own, node.shape)) if is_shared else own


def forward(roots: Exprs, tangents: Mapping[Expr, Expr]) -> Exprs:
    """The tangents of `roots`, given those of some variables."""
    known = dict(tangents)
    for node in walk(roots):
        if node.op == "select":
            known[node] = select(_choice(node), *(known.get(arg, ZERO) for arg in node.args[1:]))
        elif node.op in ARRAY_OPS:
            given = [known.get(arg, ZERO) for arg in node.args]
            if arrays.varies(node) and any(t is not ZERO for t in given):
                known[node] = arrays.tangent(node, [*map(filled, given, _shapes(node))], scale)
        elif node.args:
            varying = ((known.get(arg, ZERO), partial) for arg, partial in _partials(node))
            known[node] = total(partial(t) for t, partial in varying if t is not ZERO)
    return tuple(known.get(root, ZERO) for root in roots)


def backward(seeds: Iterable[tuple[Expr, Expr]], wanted: Iterable[Expr]) -> Exprs:
    """The cotangents of the `wanted` variables, given (expression, its cotangent) pairs."""
    terms: dict[Expr, list[Expr]] = {}
    for root, cotangent in seeds:
        own = cotangent if root.shape else shaped.reduce("add", cotangent)
        terms.setdefault(root, []).append(own)
    for node in reversed(walk(list(terms))):
        if node.args and (cotangent := total(terms.get(node, ()))) is not ZERO:
            for arg, own in _cotangents(node, cotangent):
                terms.setdefault(arg, []).append(own)
    return tuple(total(terms.get(variable, ())) for variable in wanted)
