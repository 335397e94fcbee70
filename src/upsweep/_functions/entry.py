"""Where the road starts. A public function's body only makes a `Call`; this runs it."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, NoneType
from typing import Any, SupportsIndex

import numpy as np

from upsweep._calls import dispatch, road
from upsweep._calls.call import Call
from upsweep._containers import adapters
from upsweep._core.keywords import naming_keywords
from upsweep._run import shortcuts
from upsweep._run.runner import Runner

Axis = SupportsIndex | str | None  # a text names one of xarray's dimensions

dispatch.ADAPTERS.update(adapters.ADAPTERS)
# A tensor is told by this, as PyTorch would compile again whenever `sys.modules` had changed.
_TENSOR_MARK = adapters.ADAPTERS["torch"].mark or ""
_PLAIN = frozenset(
    {np.ndarray, int, bool, NoneType, float, str, list, FunctionType, np.ufunc, type}
)


def _is_traced() -> bool:
    """Whether PyTorch's compiler is reading the call. It can follow no shortcut and no cache."""
    return False


_is_traced._torchdynamo_inline = lambda: True  # type: ignore[attr-defined]  # what it reads instead


def _load_adapter_of_tensors() -> None:
    """An import statement alone would not hold off a fork."""
    dispatch.adapter("torch")


# This is `torch.compiler.assume_constant_result`, so that the compiler calls it and reads no lock.
_load_adapter_of_tensors._dynamo_marked_constant = True  # type: ignore[attr-defined]


@functools.lru_cache(256)  # Polars' classes take 5 µs to say that they lack an attribute
def _entrance(kind: type) -> Any:
    """The adapter's `enter` if the class is a tensor's, or else None."""
    return dispatch.adapter("torch").enter if hasattr(kind, _TENSOR_MARK) else None


def _holds_tensors(values: Any) -> bool:
    for value in values:
        kind: type = type(value)
        # PyTorch 2.9's compiler cannot look for an attribute in the class of a constant.
        if kind in _PLAIN:
            continue
        if hasattr(kind, _TENSOR_MARK) if _is_traced() else _entrance(kind):
            return True
        if isinstance(value, tuple) and _holds_tensors(value):
            return True
    return False


class Entry:
    """The ways to run what `make_call` makes. PyTorch's compiler must be able to read them."""

    def __init__(self, make_call: Callable[..., Call]) -> None:
        name = make_call.__name__

        def on_runner(runner: Runner, /, *args: Any, **kwargs: Any) -> Any:
            return road.run(runner, make_call(*args, **kwargs)).returned

        def with_containers(args: Any, kwargs: Any, is_tried: bool = False) -> Any:
            """With `is_tried`, no shortcut takes these arguments as they are."""
            first: type = type(args[0] if args else None)
            if _holds_tensors((*args, *kwargs.values())):
                _load_adapter_of_tensors()
                import upsweep._containers.torch as tensors

                return tensors.enter(make_call, on_runner, args, kwargs)
            if first not in _PLAIN and (quickly := dispatch.quickly_for(first)):
                result = quickly(name, args, kwargs)
            else:
                result = None if is_tried else shortcuts.recall(on_runner, args, kwargs)
            return dispatch.run(make_call(*args, **kwargs)).returned if result is None else result

        self.on_runner, self.with_containers = on_runner, with_containers


def _without_annotations(function: Callable[..., Any]) -> inspect.Signature:
    """The signature that `help` shows, where NumPy's aliases would spread over many lines."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def public_function(make_call: Callable[..., Call]) -> Any:
    """The public function that runs `make_call`'s call. Its result has its input's container."""
    make_call = naming_keywords(make_call)
    dispatch.FUNCTIONS[make_call.__name__] = make_call
    entry = Entry(make_call)
    on_runner, with_containers = entry.on_runner, entry.with_containers

    @functools.wraps(make_call)
    def function(*args: Any, **kwargs: Any) -> Any:
        if _is_traced():
            return with_containers(args, kwargs)
        result = shortcuts.recall(on_runner, args, kwargs)
        if result is not None:
            return result
        # This is only a quicker way to where `with_containers` would send a tensor.
        first: type = type(args[0] if args else None)
        if enter := _entrance(first):
            return enter(make_call, on_runner, args, kwargs)
        return with_containers(args, kwargs, is_tried=True)

    function.__signature__ = _without_annotations(make_call)  # type: ignore[attr-defined]
    function.__module__ = "upsweep"  # a pickle names it, and private modules may move
    return function
