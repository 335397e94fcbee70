"""Elementary functions and half floats in plain arithmetic, which stays in vectors on any target.

A target may round a `muladd` once or twice, so every function here is accurate either way.
"""

import functools
from collections.abc import Callable

from upsweep._codegen.elementary import exponentials, halves, logarithms, powers, sines
from upsweep._core.expr import F64, ROUGH, Expr, Exprs, apply, rewrite, select


def _is_multiple(position: Expr, size: Expr) -> Expr:
    """Whether `size` divides `position`, found in floats, as vectors cannot divide integers."""
    x, n = position.cast(F64), size.cast(F64)
    return (apply("rint", x / n) * n).eq(x)


_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "scale": lambda a, b: select(a.eq(0) | b.eq(0), 0, a * b),
    "is_multiple": _is_multiple,
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "tanh": exponentials.tanh,
    "log": logarithms.log,
    "log1p": logarithms.log1p,
    "power": powers.power,
    "sin": sines.sin,
    "cos": sines.cos,
    "from_float16": halves.from_float16,
    "to_float16": halves.to_float16,
    "from_bfloat16": halves.from_bfloat16,
    "to_bfloat16": halves.to_bfloat16,
}
_ROUGH_EXPANSIONS = {"exp": exponentials.rough_exp, "log1p": logarithms.rough_log1p}


def expanded(node: Expr) -> Expr:
    if node.detail == ROUGH:
        return _ROUGH_EXPANSIONS[node.op](*node.args)
    return _EXPANSIONS[node.op](*node.args) if node.op in _EXPANSIONS else node


@functools.lru_cache(64)
def expand(roots: Exprs) -> Exprs:
    return rewrite(roots, expanded)
