"""Replacing the arrays among a call's arguments."""

from collections.abc import Callable
from typing import Any

from upsweep._api.tracing import Framework, Tracing

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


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
    return called_with(function, args, {**kwargs, "backend": tracing}, kind, tracing.stand_in)
