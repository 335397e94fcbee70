"""Finding all that a function could read, other than its arguments. It errs toward too much."""

import gc
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

# Their globals and classes hold nothing of a user's, and would lead to most of the heap.
_LIBRARIES = frozenset({"numpy", "torch", "upsweep", *sys.stdlib_module_names})
_MOST_OBJECTS = 100_000  # another library's classes may lead there too, which takes a minute


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):  # it may be given to `getattr`
            yield constant


def reachable(functions: Iterable[Any]) -> tuple[dict[int, Any], set[str]] | None:
    """The objects that the functions reach, by id, and the names in their code; None if too many.

    A module yields only what has those names.
    """
    found: dict[int, Any] = {}
    namespaces: dict[int, dict[str, Any]] = {}
    names, waiting = set[str](), list(functions)
    while waiting:
        while waiting:
            if id(x := waiting.pop()) in found:
                continue
            if len(found) == _MOST_OBJECTS:
                return None
            found[id(x)] = x
            if type(x) is FunctionType:
                if not _is_library(x.__globals__.get("__name__")):
                    names.update(_names_in(x.__code__))
                    namespaces[id(x.__globals__)] = x.__globals__
                waiting += x.__closure__, x.__defaults__, x.__kwdefaults__, x.__dict__
            elif issubclass(type(x), ModuleType):
                namespaces[id(vars(x))] = vars(x)
            elif not (issubclass(type(x), type) and _is_library(x.__module__)):
                waiting += gc.get_referents(x)
        named = (space[name] for space in namespaces.values() for name in space.keys() & names)
        waiting = [x for x in named if id(x) not in found]
    return found | namespaces, names
