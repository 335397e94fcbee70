"""All that a saved job may hold. Whatever the IR gains is refused until it is entered here."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, get_args

import numpy as np

from upsweep._core.evaluate import LIBRARY_BINARY, LIBRARY_UNARY, ROUNDINGS
from upsweep._core.expr import (
    AMENDED,
    BOOL,
    BY_COUNT,
    F32,
    I32,
    OF_MEAN,
    ROUGH,
    U8,
    U16,
    DType,
    Exprs,
    Shape,
)
from upsweep._core.job import Job, Number, Position, Slot
from upsweep._core.program import Guard, Program
from upsweep._core.shaped import How
from upsweep._core.traced_arrays import MOST_ON_THE_WAY
from upsweep._core.window import Extent, Window, Windows


class UnsoundError(Exception):
    """A saved job is damaged. The message says how."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise UnsoundError(fault)


class Saved(NamedTuple):
    """All that a text holds: a job, and those of its operands that are not arrays."""

    job: Job
    window: Windows | None = None
    start: int = 0
    numbers: tuple[bytes, ...] = ()  # none, if the graph passes them as it does the arrays


# Their fields are read by their annotations. A field that is renamed, or whose default changes,
# changes the meaning of what was saved before.
RECORDS = (Saved, Job, Program, Guard, Slot, Number, Position, Window, Extent)

# A derivative's arrays may be a few times as large as those that a function is allowed.
MOST_IN_AN_ARRAY, _MOST_AXES = 16 * MOST_ON_THE_WAY, 32
DTYPE = re.compile(r"[<>|](b1|[iu][1248]|f[248]|c8|c16|bfloat16|[mM]8(\[[0-9]*[A-Za-z]+\])?)")
SCALARS = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))  # noqa: SIM905

# The variables that each function of a program may read. A `lookup` is an address, so is not here.
ROLES = {
    "lift": ("item", "earlier"),
    "step": ("item", "left", "earlier"),
    "combine": ("item", "left", "right"),
    "project": ("item", "left", "earlier"),
    "opening": ("item",),
    "closing": ("left",),
    "guard": ("left", "right", "extreme"),
    "blank": (),
}

# Whether a node of this dtype may have these operands and this detail.
Rule: TypeAlias = Callable[[DType, Exprs, Any], bool]


def _alike(count: int, kinds: str, *details: str, result: DType | None = None) -> Rule:
    """Returns the rule for so many operands of one dtype, which is by default the result's too."""
    return lambda dtype, args, detail: (
        len(args) == count
        and all(x.dtype == args[0].dtype and x.dtype.kind in kinds for x in args)
        and dtype == (args[0].dtype if result is None else result)
        and detail in (None, *details)
    )


def _converts(fits: Callable[[DType, DType], bool]) -> Rule:
    return lambda dtype, args, detail: (
        len(args) == 1 and fits(args[0].dtype, dtype) and detail is None
    )


def _const(dtype: DType, args: Exprs, detail: Any) -> bool:
    is_value = type(detail) is bytes and len(detail) == dtype.itemsize
    return not args and is_value and (dtype != BOOL or detail[0] <= 1)


def _var(dtype: DType, args: Exprs, detail: Any) -> bool:
    """Its role, its index and its dtype are checked against each function that reads it."""
    match detail:
        case (str(), int(), *shape):
            return not args and _is_shape(tuple(shape))
    return False


def _are_integers(values: Any) -> bool:
    return type(values) is tuple and all(type(x) is int for x in values)


def _is_shape(shape: Any) -> bool:
    fits = _are_integers(shape) and len(shape) <= _MOST_AXES and all(n > 0 for n in shape)
    return fits and math.prod(shape) <= MOST_IN_AN_ARRAY


def _entries(detail: Any, dtype: DType) -> Any:
    """The values that a table or a `take` holds, or None if they do not fill its shape."""
    match detail:
        case (shape, bytes(data)) if _is_shape(shape):
            if len(data) == math.prod(shape) * dtype.itemsize:
                return np.frombuffer(data, U8 if dtype == BOOL else dtype)
    return None


def _table(dtype: DType, args: Exprs, detail: Any) -> bool:
    values = _entries(detail, dtype)
    is_array = not args and values is not None and bool(detail[0])
    return is_array and (dtype != BOOL or values.max() <= 1)


def _take(dtype: DType, args: Exprs, detail: Any) -> bool:
    picks, count = _entries(detail, I32), sum(x.size for x in args)
    is_alike = {x.dtype for x in args} == {dtype}
    return is_alike and picks is not None and 0 <= picks.min() <= picks.max() <= count


def _stays_within(walk: Any, size: int, shape: Shape) -> bool:
    if not _are_integers(walk) or len(walk) != 3:
        return False
    start, step, axis = walk
    if step and not (0 <= axis < len(shape) and shape[axis] > 1):
        return False
    return bool(0 <= start < size and 0 <= (start + step * (shape[axis] - 1) if step else 0) < size)


def _view(dtype: DType, args: Exprs, detail: Any) -> bool:
    match args, detail:
        case (x,), (shape, (*walks,)) if _is_shape(shape) and len(walks) == len(x.shape):
            pairs = zip(walks, x.shape, strict=True)
            return x.dtype == dtype and all(_stays_within(*pair, shape) for pair in pairs)
    return False


def _reduce(dtype: DType, args: Exprs, detail: Any) -> bool:
    match args, detail:
        case (x,), (how, axes) if how in get_args(How) and _are_integers(axes):
            known = tuple(axis for axis in range(len(x.shape)) if axis in axes)
            return x.dtype == dtype and axes == known != () and (how, dtype) != ("add", BOOL)
    return False


def _solve(dtype: DType, args: Exprs, detail: Any) -> bool:
    is_one = _alike(1, "f")(dtype, args, detail)
    return is_one and len(args[0].shape) == 2 and args[0].shape[0] < args[0].shape[1]


def _select(dtype: DType, args: Exprs, detail: Any) -> bool:
    return [x.dtype for x in args] == [BOOL, dtype, dtype] and detail in (None, AMENDED)


def _each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


OPERATIONS: dict[str, Rule] = {
    "const": _const,
    "var": _var,
    "table": _table,
    "view": _view,
    "take": _take,
    "reduce": _reduce,
    "solve": _solve,
    "select": _select,
    "cast": _converts(lambda a, b: b not in (a, BOOL)),
    "bitcast": _converts(lambda a, b: a.itemsize == b.itemsize and BOOL not in (a, b)),
    "byteswap": _converts(lambda a, b: a == b and a.kind in "iu" and a.itemsize > 1),
    **_each("from_float16 from_bfloat16", _converts(lambda a, b: (a, b) == (U16, F32))),
    **_each("to_float16 to_bfloat16", _converts(lambda a, b: (a, b) == (F32, U16))),
    **_each("add sub mul", _alike(2, "iuf")),
    "neg": _alike(1, "iuf"),
    **_each("lt le eq ne", _alike(2, "biuf", result=BOOL)),
    **_each("and or xor", _alike(2, "biu")),
    "not": _alike(1, "biu"),
    **_each("quot rem shl shr gcd", _alike(2, "iu")),
    "is_multiple": _alike(2, "i", result=BOOL),
    **dict.fromkeys((*LIBRARY_UNARY, *ROUNDINGS, "sqrt", "abs"), _alike(1, "f")),
    **dict.fromkeys((*LIBRARY_BINARY, "copysign", "scale"), _alike(2, "f")),
    **_each("exp log1p", _alike(1, "f", ROUGH)),
    "div": _alike(2, "f", BY_COUNT, OF_MEAN),
    "muladd": _alike(3, "f"),
}
