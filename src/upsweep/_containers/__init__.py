"""Other libraries' arrays, in and out. Each adapter loads when its first array is seen."""

import functools
from collections.abc import Callable
from types import FunctionType, NoneType
from typing import Any, ParamSpec

import numpy as np

P = ParamSpec("P")

_PLAIN = frozenset({np.ndarray, int, bool, NoneType, float, str, list, FunctionType})


def _library_of(value: Any) -> str | None:
    if isinstance(value, tuple):
        return _library_among(value)
    # By their marks: PyTorch would compile again whenever `sys.modules` had changed.
    if hasattr(type(value), "__torch_dispatch__"):
        return "torch"
    return "jax" if hasattr(value, "aval") else None


def _library_among(values: tuple[Any, ...]) -> str | None:
    found = None
    for value in values:
        if type(value) not in _PLAIN and (name := _library_of(value)):
            if found and found != name:
                raise TypeError(
                    "one call cannot mix PyTorch tensors and JAX arrays; convert one kind"
                )
            found = name
    return found


def accepts_containers(function: Callable[P, Any]) -> Callable[P, Any]:
    """What goes in comes out. This is kept simple enough for PyTorch's compiler to read."""

    @functools.wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> Any:
        values = (*args, *kwargs.values())
        for value in values:
            if type(value) not in _PLAIN:
                break
        else:
            return function(*args, **kwargs)
        library = _library_among(values)
        if library == "torch":
            import upsweep._containers.torch as tensors

            return tensors.call(function, args, kwargs)
        if library == "jax":
            import upsweep._containers.jax as arrays

            return arrays.call(function, args, kwargs)
        return function(*args, **kwargs)

    return public
