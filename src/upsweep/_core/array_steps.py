"""The steps of a tape that work on whole arrays, as expressions. Operands have one dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np

from upsweep._core import dtypes, shaped, values
from upsweep._core.expr import BOOL, I32, I64, Expr, Shape, select
from upsweep._core.shaped import How, Walk
from upsweep._core.values import Value

_HOWS: dict[str, How] = {"maximum": "max", "minimum": "min", "peak": "peak"}


def _view(detail: Any, x: Value) -> Value:
    return x.arranged(lambda part: shaped.view(part, *detail))


def _take(detail: Any, *operands: Value) -> Value:
    picked = np.frombuffer(detail[1], I32).reshape(detail[0])
    parts = zip(*(x.spread(x.shape).parts for x in operands), strict=True)
    return Value(operands[0].dtype, tuple(shaped.take(each, picked) for each in parts))


def _reduce(detail: tuple[str, Shape], x: Value) -> Value:
    name, axes = detail
    how, kind = _HOWS.get(name, "add"), x.dtype.kind
    if kind == ("M" if how == "add" else "c"):
        raise TypeError(
            f"an operator cannot use np.{'logaddexp' if name == 'peak' else name} on {x.dtype}"
        )
    if x.dtype == BOOL and how == "add":  # a sum counts, but a product of matrices only finds
        x, how = (x, "max") if name == "matmul" else (values.convert(x, I64), how)

    def reduced(part: Expr) -> Expr:
        result = shaped.reduce(how, part, axes)
        if kind not in "mM":
            return result
        return select(shaped.reduce("min", part, axes).eq(dtypes.NAT), dtypes.NAT, result)

    return x.arranged(reduced)


def _solve(_: None, matrix: Value, right: Value) -> Value:
    dtype = dtypes.float_dtype(matrix.dtype)
    if dtypes.kind(dtype) not in "fc":
        raise TypeError(f"an operator cannot use np.linalg on {dtype}")
    a, b = (values.convert(x, dtype).spread(x.shape).parts for x in (matrix, right))
    if dtype.kind != "c":
        return Value(dtype, (shaped.solve(a[0], b[0]),))
    # A complex system is a real one of twice the size.
    real, imaginary, negated = shaped.numbered([matrix.shape] * 3)
    doubled = shaped.take((*a, -a[1]), np.block([[real, negated], [imaginary, real]]))
    both = shaped.solve(doubled, shaped.take(b, np.vstack(shaped.numbered([right.shape] * 2))))
    halves = ((Walk(start, 1, 0), Walk(0, 1, 1)) for start in (0, right.shape[0]))
    return Value(dtype, tuple(shaped.view(both, right.shape, walks) for walks in halves))


STEPS: dict[str, Callable[..., Value]] = {
    "view": _view,
    "take": _take,
    "reduce": _reduce,
    "solve": _solve,
}
