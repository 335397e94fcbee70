"""The registry of adapters, which sends a call to that of its outermost container."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from upsweep._calls.call import Call, Outcome


class Adapter(NamedTuple):
    """Where a library's adapter is, and how to tell its arrays.

    The adapter is a module with `run`, from a `Call` to an `Outcome`.

    It may have a `RUNNER`, and `quickly`. That takes a public function's name and arguments, the
    first being the library's, and gives the result if a shortcut can, or else None.

    It may have `groups` and `times`, which read any of the library's vectors as `Groups`, and as
    something that NumPy takes for times.
    """

    load: Callable[[], Any]
    classes: tuple[str, ...] = ()  # each as package.name
    mark: str | None = None  # an attribute that only its arrays' classes have
    arrays: str | None = None  # what they are called, if they wrap no others and mix with none


ADAPTERS: dict[str, Adapter] = {}  # outermost first; the last is for NumPy
FUNCTIONS: dict[str, Callable[..., Call]] = {}  # what makes each public function's call
_MOST_KEYS = 16  # that are looked for in a list


def takes_one_array(name: str) -> bool:
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    return "x" in parameters and "y" not in parameters and "axis" in parameters


@functools.lru_cache(256)
def _library_of(kind: type) -> str | None:
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    for name, each in ADAPTERS.items():
        if bases.intersection(each.classes) or (each.mark and hasattr(kind, each.mark)):
            return name
    return None


def library_among(values: Iterable[Any]) -> str | None:
    """The outermost library of any of the values, or None if all are NumPy's or Python's."""
    return _outermost(*map(type, values))


@functools.lru_cache(256)
def _outermost(*kinds: type) -> str | None:
    found = set(map(_library_of, kinds)) - {None}
    if len(found) < 2:
        return found.pop() if found else None
    first, second, *_ = (name for name in ADAPTERS if name in found)
    if kind := ADAPTERS[first].arrays:
        raise TypeError(
            f"one call cannot mix {kind} and {ADAPTERS[second].arrays}; convert one kind"
        )
    return first


@functools.cache
def adapter(library: str | None) -> Any:
    return ADAPTERS[library or "numpy"].load()


@functools.lru_cache(256)
def quickly_for(kind: type) -> Callable[..., Any] | None:
    library = _library_of(kind)
    return getattr(adapter(library), "quickly", None) if library else None


def reader(value: Any, name: str) -> Callable[[Any], Any] | None:
    """The `groups` or the `times` of the library whose value this is, if it has them."""
    kind: type = type(value)
    library = _library_of(kind) or kind.__module__.partition(".")[0]
    return getattr(adapter(library), name, None) if library in ADAPTERS else None


def _is_key(value: Any) -> bool:
    """Whether it is labels, or an expression for some, and not itself one."""
    is_vector = type(value) is list or bool(getattr(value, "shape", ()))
    return is_vector or library_among([value]) == "expressions"


def lists_keys(by: Any) -> bool:
    """Whether it is a list of several keys, as pandas takes them, and not of labels."""
    return type(by) is list and any(map(_is_key, by[:_MOST_KEYS]))


def run(call: Call) -> Outcome:
    """The outcome of a call, from the adapter of its outermost container.

    An adapter that has unwrapped its own containers calls this again, for any within them.
    """
    if lists_keys(call.by):
        call = call._replace(by=tuple(call.by))
    outcome: Outcome = adapter(library_among(call.data)).run(call)
    return outcome


def has_values(value: Any) -> bool:
    """Whether it is on the host now, and neither lazy nor traced."""
    runner = getattr(adapter(library_among([value])), "RUNNER", None)
    return runner is None or runner.values_of(value) is not None


def constant(value: Any, argument: str) -> Any:
    """An option that may be a framework's array, as a NumPy array."""
    library = library_among([value])
    if library is None or (runner := getattr(adapter(library), "RUNNER", None)) is None:
        return value
    values = runner.values_of(value)
    if values is None or runner.needs_gradient(value):
        raise TypeError(
            f"{argument} cannot be traced or have a gradient; pass a Python or NumPy value"
        )
    return np.asarray(values)
