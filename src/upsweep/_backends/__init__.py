"""The back ends, by name. Each is a module with the functions of `Backend`."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import NamedTuple, Protocol

from upsweep._core.problem import Problem

Launch = Callable[..., None]  # takes the problem's operands, in order

DEFAULT = "cpu"
_PACKAGES = {"cpu": ("llvmlite",), "reference": ()}
_NOT_WRITTEN = ("cuda", "webgpu", "webgl", "wasm")


class BackendUnavailable(RuntimeError):
    """The back end that was asked for cannot run here. No other is used in its place."""


class Status(NamedTuple):
    """Whether a back end can run, and if not, what to do about it."""

    available: bool
    reason: str = ""


class Backend(Protocol):
    def prepare(self, problem: Problem, threads: int) -> Launch: ...

    def source(self, problem: Problem, assembly: bool) -> str: ...

    def describe(self) -> str: ...

    def __hash__(self) -> int: ...


class Printer:
    """Given as `backend`, it collects the source of a call's kernels, and runs nothing."""

    def __init__(self, backend: Backend, assembly: bool) -> None:
        self.source, self.describe, self._assembly = backend.source, backend.describe, assembly
        self.sources: list[str] = []

    def prepare(self, problem: Problem, threads: int) -> Launch:
        self.sources.append(self.source(problem, self._assembly))
        return lambda *operands: None


def _status(name: str) -> Status:
    if name in _NOT_WRITTEN:
        return Status(False, "not part of this version of upsweep; use backend='cpu'")
    missing = [package for package in _PACKAGES[name] if not importlib.util.find_spec(package)]
    return Status(False, f"pip install {' '.join(missing)}") if missing else Status(True)


def backends() -> dict[str, Status]:
    """Every back end's `Status`: `.available`, and if it is not, `.reason`.

    >>> us.backends()["cpu"].available
    True
    """
    return {name: _status(name) for name in (*_PACKAGES, *_NOT_WRITTEN)}


_loaded: dict[str, Backend] = {}


def load(name: str | Printer | None) -> Backend:
    if isinstance(name, Printer):
        return name
    name = DEFAULT if name is None else name
    if not isinstance(name, str) or name not in (*_PACKAGES, *_NOT_WRITTEN):
        raise ValueError(f"backend must be one of {', '.join(backends())}, not {name!r}")
    if name not in _loaded:
        status = _status(name)
        if not status.available:
            raise BackendUnavailable(f"the {name} back end is unavailable: {status.reason}")
        _loaded[name] = importlib.import_module(f"{__name__}.{name}")
    return _loaded[name]
