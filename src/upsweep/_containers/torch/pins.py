"""A call's plain functions, traced for a graph that is used only while they trace the same."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from upsweep._calls import arrays, operators, steps
from upsweep._calls.call import Call, replaced
from upsweep._containers.torch import captures
from upsweep._containers.torch.operation import RUNNER
from upsweep._containers.torch.private import Frame, Reader, Scope, Unpinnable

# A graph holds only plain values, so it names a pin by a key. No graph says when it ends.
PINS: dict[str, "Pin"] = {}
_keys = itertools.count()
_CHANGED = (
    "the compiled function has changed an object that it may capture. Make that change after the "
    "call, or give the step its values in params"
)


class _WithoutTensors(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, *ignored: Any, **also_ignored: Any) -> Any:
        raise Unpinnable("it reads a tensor, which belongs in xs or in params")


class Pin:
    """The operator and the numbers that a call's `op` and `output` gave when it was compiled."""

    def __init__(self, call: Call) -> None:
        signature = steps.signature_of(RUNNER, call)
        shapes = tuple(x._replace(value=None) for x in signature.params)
        self._forms = arrays.items_of(RUNNER, call).form, signature._replace(params=shapes)
        # A pin keeps no tensor, and tracing needs only the places of those among the parameters.
        params = replaced(call.params, torch.Tensor, lambda _: ...)
        self._call = Call(call.rules, None, None, identity=call.identity, params=params)
        self._call = self._call._replace(include_initial=call.include_initial)
        with _WithoutTensors():
            self._bound, self._numbers = self._traced(call.op, call.output)
        if not self.matches(call.op, call.output):
            raise Unpinnable("it does something else each time that it is called")

    def _traced(self, op: Any, output: Any) -> tuple[operators.Bound, tuple[Any, ...]]:
        return operators.bind(self._call._replace(op=op, output=output), *self._forms)

    def matches(self, op: Any, output: Any) -> bool:
        bound, numbers = self._traced(op, output)
        is_same = bound is self._bound or bound.definition == self._bound.definition
        # `repr` tells types and zeros apart.
        return is_same and repr(numbers) == repr(self._numbers)

    def applied(self, call: Call) -> Call:
        return operators.with_bound(call, self._bound, self._numbers)


def require_settled(frame: Frame, functions: Sequence[Any]) -> None:
    """Raise if the compiled function has already changed what the functions capture.

    A guard sees those objects only as they were when the call began.
    """
    (changed, names), overwritten = frame.pending_changes(), frame.overwritten()
    if not (changed or names or overwritten):
        return
    if (reached := captures.reachable(functions)) is None:
        raise Unpinnable(_CHANGED)
    found, used = reached
    changed += [vars(x) for x in changed if hasattr(x, "__dict__")]
    captured = [x for x in found.values() if issubclass(type(x), np.ndarray)]
    storages = [x.untyped_storage() for x in overwritten]
    is_overwritten = any(
        low < storage.data_ptr() + storage.nbytes() and storage.data_ptr() < high
        for low, high in map(np.lib.array_utils.byte_bounds, captured)
        for storage in storages
    )
    if is_overwritten or names & used or any(id(x) in found for x in changed):
        raise Unpinnable(_CHANGED)


def guarded(frame: Frame, pin: Pin, readers: Sequence[Reader]) -> str:
    """The pin's key, for a graph that is compiled again once the functions no longer match."""

    def holds(scope: Scope) -> bool:
        try:
            return pin.matches(*(read(scope) for read in readers))
        except Exception:  # the next compilation meets the same error, and reports it
            return False

    frame.require(holds, "a function given to upsweep, and what it captures, are as they were")
    PINS[key := f"pin {next(_keys)}"] = pin
    return key
