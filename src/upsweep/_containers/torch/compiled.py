"""Calls under `torch.compile`. Each enters the graph whole, with its function as a name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from upsweep._calls import dispatch
from upsweep._calls.call import Call, replaced
from upsweep._calls.groups import Groups
from upsweep._core.operator import BY_KEY, Operator

_PUBLIC = tuple(dispatch.FUNCTIONS)


def _concrete(value: Any) -> Any:
    return replaced(replaced(value, torch.SymInt, int), torch.SymFloat, float)


def _run(make_call: Callable[..., Call], args: Any, kwargs: Any) -> Any:
    return dispatch.run(make_call(*args, **kwargs)).returned


@contextmanager
def _at_dual_level(level: int) -> Iterator[None]:
    """A graph enters `dual_level` only in C++, and the adapter reads the level from Python."""
    before = forward_ad._current_level
    if level <= before:
        yield
        return
    forward_ad._current_level = level
    try:
        yield
    finally:
        forward_ad._current_level = before


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(name: str, key: str | None, dual_level: int, args: Any, kwargs: Any) -> Any:
    args = _concrete(args) if key is None else (BY_KEY[key], *_concrete(args))
    keywords = {keyword: _concrete(value) for keyword, value in kwargs.items()}
    with _at_dual_level(dual_level):
        return _run(dispatch.FUNCTIONS[name], args, keywords)


_outside_graph = torch.compiler.disable(_run)


def _can_be_in_a_graph(value: Any) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return bool(value.ndim)  # a NumPy number would become a tensor
    if isinstance(value, (Groups, timedelta)):
        return False
    # A plain function's captured numbers may change at any call, which a graph would not see.
    return not isinstance(value, Operator) and (isinstance(value, type) or not callable(value))


def enter(make_call: Callable[..., Call], args: Any, kwargs: Any) -> Any:
    name, key, rest = make_call.__name__, None, args
    if args and isinstance(args[0], Operator):
        key, rest = args[0]._key, args[1:]
    if name in _PUBLIC and all(_can_be_in_a_graph(x) for x in (*rest, *kwargs.values())):
        return _in_graph(name, key, forward_ad._current_level, rest, kwargs)
    return _outside_graph(make_call, args, kwargs)
