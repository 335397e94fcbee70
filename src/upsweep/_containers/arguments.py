"""Replacing the arrays among a call's arguments."""

import itertools
from collections.abc import Callable
from typing import Any

from upsweep._api.arguments import Array
from upsweep._api.tracing import Framework, Tracing

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

_DATA = frozenset({"x", "xs", "a", "b", "chunk", "state", "initial", "reset", "segments", "out"})


def replaced(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Change `value` if it is of that kind, and likewise the members of a tuple."""
    if isinstance(value, tuple):
        return tuple([replaced(member, kind, change) for member in value])
    return change(value) if isinstance(value, kind) else value


def called_with(
    function: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    kind: type,
    change: Callable[[Any], Any],
) -> Any:
    keywords = kwargs and {key: replaced(value, kind, change) for key, value in kwargs.items()}
    return function(*[replaced(value, kind, change) for value in args], **keywords)


def traced(
    framework: Framework,
    function: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    kind: type,
) -> Any:
    tracing = Tracing(framework, kwargs.get("backend"))

    def converted(name: str, value: Any) -> Any:
        if name in _DATA:
            return replaced(value, kind, tracing.stand_in)
        return replaced(value, kind, lambda x: _constant(framework, name, x))

    keywords = {name: converted(name, value) for name, value in kwargs.items()}
    names = itertools.chain(function.__code__.co_varnames, itertools.repeat(""))
    return function(*map(converted, names, args), **{**keywords, "backend": tracing})


def _constant(framework: Framework, name: str, x: Any) -> Array:
    values = framework.values_of(x)
    if values is None or getattr(x, "requires_grad", False):
        raise TypeError(f"{name} cannot be traced or have a gradient; pass a Python or NumPy value")
    return values
