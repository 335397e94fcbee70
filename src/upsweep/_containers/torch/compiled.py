"""Calls under `torch.compile`. Each enters the graph whole, with its operator as a name."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from upsweep._api import public
from upsweep._containers.arguments import Arguments, Keywords, replaced
from upsweep._containers.torch import uncompiled
from upsweep._core.operator import BY_KEY, Operator

_TAKE_FUNCTIONS = ("scan", "rolling", "reductions")
_PUBLIC = tuple(public.__all__)


def _concrete(value: Any) -> Any:
    return replaced(replaced(value, torch.SymInt, int), torch.SymFloat, float)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(name: str, key: str | None, args: Arguments, kwargs: Keywords) -> Any:
    args = _concrete(args) if key is None else (BY_KEY[key], *_concrete(args))
    keywords = {keyword: _concrete(value) for keyword, value in kwargs.items()}
    return uncompiled(cast(Any, getattr(public, name)).__wrapped__, args, keywords)


_outside_graph = torch.compiler.disable(uncompiled)


def call(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
    name = function.__name__
    for value in (*args, *kwargs.values()):
        if isinstance(value, (np.ndarray, np.generic)) and value.ndim == 0:
            return _outside_graph(function, args, kwargs)  # in the graph it would be a tensor
    if name in _PUBLIC and name not in _TAKE_FUNCTIONS:
        return _in_graph(name, None, args, kwargs)
    if name in _PUBLIC and args and isinstance(args[0], Operator):
        return _in_graph(name, args[0]._key, args[1:], kwargs)
    # A plain function's captured numbers may change at any call, which a graph would not see.
    return _outside_graph(function, args, kwargs)
