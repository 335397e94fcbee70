"""From a call's `op` to a definition, and the numbers that it takes."""

import functools
import math
import sys
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from upsweep._calls import dispatch, spans, steps
from upsweep._calls.call import Call, replaced
from upsweep._calls.index import Times
from upsweep._calls.steps import Signature
from upsweep._calls.windows import Covered
from upsweep._core import builtin, dtypes
from upsweep._core.counts import greatest
from upsweep._core.expr import F64, DType
from upsweep._core.forms import Form
from upsweep._core.operator import (
    Definition,
    Operator,
    Traits,
    define,
    name_of,
    sees_only_its_arguments,
    with_identity,
)
from upsweep._core.program import CACHE_SIZE
from upsweep._core.statistics import Statistic
from upsweep._core.symbols import as_float
from upsweep._run.host import HOST
from upsweep._run.keys import unchanging

_LONGEST = 2**63


@unchanging
@dataclass(frozen=True, eq=False)
class Bound:
    """An operator as traced for one form of item. Equal ones are one object, quick to look up."""

    name: str
    definition: Definition


interned = functools.lru_cache(CACHE_SIZE)(Bound)


def require_operator(op: Any) -> None:
    if not callable(op) and not isinstance(op, Operator):
        raise TypeError(f"op must be an Operator or a function of two states, not {op!r}")


@functools.lru_cache(CACHE_SIZE)
def _bind_unchanging(op: Operator | CodeType, item: Form) -> tuple[Bound, tuple[Any, ...]]:
    if isinstance(op, Operator):
        return interned(op.name, op._define(item)), ()
    captured: list[Any] = []
    return interned(op.co_name, define(FunctionType(op, {}), item, captured)), tuple(captured)


def _bind_step(call: Call, item: Form, signature: Signature) -> tuple[Bound, tuple[Any, ...]]:
    captured: list[Any] = []
    definition = steps.defined(call, item, signature, captured)
    return interned(name_of(call.op), definition), tuple(captured)


@functools.lru_cache(CACHE_SIZE)
def _bind_own_step(bare: Call, item: Form, signature: Signature) -> tuple[Bound, tuple[Any, ...]]:
    return _bind_step(bare, item, signature)


@functools.lru_cache(CACHE_SIZE)
def _bind_sum_of_arrays(item: Form) -> Bound:
    """`np.add` on items that are arrays. Floats accumulate wide; integers keep their dtype."""
    return interned("add", define(np.add, item, None, traits=Traits("biufcm", item, wide=True)))


def _bind_op(op: Any, item: Form) -> tuple[Bound, tuple[Any, ...]]:
    known: Operator | CodeType | None = op
    if type(op) is FunctionType:
        known = op.__code__ if sees_only_its_arguments(op) else None
    elif not isinstance(op, Operator):
        require_operator(op)
        known = builtin.matching(op)
        if any(item.shapes):
            if known is builtin.add and not item.is_tuple:
                return _bind_sum_of_arrays(item), ()
            known = None
    if known is not None:
        return _bind_unchanging(known, item)
    captured: list[Any] = []
    return interned(name_of(op), define(op, item, captured)), tuple(captured)


def bind(call: Call, item: Form, signature: Signature) -> tuple[Bound, tuple[Any, ...]]:
    """The call's operator with its identity, and its numbers."""
    if type(call.op) is Bound:
        return call.op, call.numbers
    if call.rules.own_step:
        return _bind_own_step(Call(call.rules, call.op, None, output=call.output), item, signature)
    is_step = call.rules.steps
    bound, captured = _bind_step(call, item, signature) if is_step else _bind_op(call.op, item)
    if call.identity is None:
        return bound, captured or call.numbers
    identity = replaced(call.identity, object, lambda x: dispatch.constant(x, "identity"))
    definition = with_identity(bound.definition, identity, numbers := list(captured))
    return interned(bound.name, definition), tuple(numbers)


def with_bound(call: Call, op: Bound, numbers: tuple[Any, ...]) -> Call:
    """The call with what `bind` gave, in the place of the options that went into it."""
    return call._replace(op=op, numbers=numbers, identity=None, output=None)


def traced(call: Call, item: Form) -> Call:
    """The call with its operator traced, so that nothing that it captured can change."""
    return with_bound(call, *bind(call, item, steps.signature_of(HOST, call)))


def of_statistic(call: Call, dtype: DType, covered: Covered, narrow: bool) -> Call:
    """The call of a named window, with the operator that suits it and that operator's numbers."""
    statistic: Statistic = call.op
    size, least = (capped(n) for n in (covered.size, covered.least))
    fewest = greatest(least, statistic.fewest) if statistic.fewest else least
    if statistic.exact and dtype.kind in "biu" and fewest <= covered.assured:
        return call._replace(op=statistic.exact, numbers=(fewest,))
    # The web's GPUs count positions only to 2**31, and blanks need them.
    if statistic.full and size is not None and least == size and not (call.has_resets or narrow):
        return call._replace(op=statistic.full, numbers=statistic.numbers(size, *call.numbers))
    counted = statistic.counted(dtypes.native(dtype) if dtype.kind in "mM" else F64)
    return call._replace(op=counted, numbers=(fewest, *call.numbers))


def capped(count: Any) -> Any:
    """The count of rows, or less, so that a float can hold it. No row is longer."""
    return min(count, _LONGEST) if type(count) is int else count


def of_smoothing(call: Call, given: Times | None) -> Call:
    """The call of an exponential mean or spread, with its operator for those times."""
    if given is None:
        if call.window is not None:
            raise spans.refuse_duration(call.window, "halflife")
        return call._replace(op=call.op.operator())
    halflife = spans.as_span(call.window, given.dtype, "halflife")
    rate = -math.log(2) / max(as_float(halflife), sys.float_info.min)
    return call._replace(
        op=call.op.operator(given.operand.source.dtype), numbers=(rate, *call.numbers[1:])
    )
