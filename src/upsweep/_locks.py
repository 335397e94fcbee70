"""The library's locks. A forked child finds each one free, and nothing half done behind it."""

import contextlib
import importlib
import logging  # noqa: F401
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from upsweep import _system

T = TypeVar("T")

COMPILING = threading.RLock()  # held while anything is compiled, or imported at its first use
INTERNING = threading.RLock()  # held while a new expression is entered


def imported(name: str) -> ModuleType:
    """Every late import comes here. A child forked in the middle of one would wait for its end."""
    with COMPILING:
        return importlib.import_module(name)


class CachedProperty(Generic[T]):
    """`functools.cached_property` without the lock that it has before Python 3.12.

    All instances share that lock, and a child forked while it is held would wait for ever.
    """

    def __init__(self, find: Callable[[Any], T]) -> None:
        self._find = find

    def __get__(self, instance: Any, owner: type) -> T:
        found = vars(instance)[self._find.__name__] = self._find(instance)
        return found


class Turns:
    """A `lock` that a fork does not wait for. What it guards must change in one step."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _turns[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Turns, ()


_turns: WeakValueDictionary[int, Turns] = WeakValueDictionary()
_held: list[Any] = []


def _hold(lock: Any) -> None:
    lock.acquire()
    _held.append(lock)


def _before_fork() -> None:
    # An import statement, as of `upsweep.ops`, takes no lock of ours. This waits for one to end.
    for name in [name for name in sys.modules.copy() if name.startswith(f"{__package__}.")]:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    _hold(COMPILING)
    _hold(INTERNING)
    # Numba compiles under llvmlite's own lock, which has no public name.
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        _hold(library._lock._lock)


def _after_fork() -> None:
    held, _held[:] = _held[::-1], []
    for lock in held:
        lock.release()


def _in_child() -> None:
    _after_fork()
    for turns in list(_turns.values()):
        turns.lock = threading.RLock()


# Hooks run newest first. `logging` is imported above so that a fork takes its lock after these, as
# an import that the fork is waiting for may need it.
_system.at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
