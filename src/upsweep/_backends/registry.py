"""The back ends, by name. Each is imported when it is first asked for."""

import importlib.util
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from upsweep import _floors, _locks
from upsweep._backends.protocol import Backend, BackendUnavailable
from upsweep._core.job import Job

DEFAULT = "cpu"
# For each, the modules that it imports and what to install for them.
_NEEDS = {
    "cpu": {"llvmlite": "llvmlite"},
    "reference": {},
    "cuda": {"cuda.bindings": "'upsweep[cuda]'"},
    "webgpu": {"wgpu": "'upsweep[webgpu]'"},
    "webgl": {"moderngl": "'upsweep[webgl]'"},
    "wasm": {"wasmtime": "'upsweep[wasm]'", "llvmlite": "llvmlite"},
}
ON_GPUS = ("cuda", "webgpu", "webgl")
WITHOUT_FLOAT64 = ("webgpu", "webgl")
WITH_FLOAT64 = tuple(name for name in _NEEDS if name not in WITHOUT_FLOAT64)


class Status(NamedTuple):
    """Whether a back end can run, and if not, what to do about it."""

    available: bool
    reason: str = ""


_available: set[str] = set()
_loaded: dict[str, Backend] = {}
_awaiting_cpu: list[Callable[[Any], None]] = []


def imported(name: str) -> Backend:
    """A back end's module. It may have no device, and can still show its kernels."""
    if not isinstance(name, str) or name not in _NEEDS:
        raise ValueError(f"backend must be one of {', '.join(_NEEDS)}, not {name!r}")
    return _locks.imported(f"{__package__}.{name}")


def _require_installed(module: str, requirement: str) -> None:
    parents = itertools.accumulate(module.split("."), "{}.{}".format)
    if not all(map(importlib.util.find_spec, parents)):
        raise BackendUnavailable(f"pip install {requirement}")
    _floors.require(module)


def status(name: str) -> Status:
    try:
        with _locks.COMPILING:  # each of these steps may import
            for needed in _NEEDS.get(name, {}).items() if isinstance(name, str) else ():
                _require_installed(*needed)
            imported(name).describe()
    except (BackendUnavailable, _floors.TooOld) as error:
        return Status(False, str(error))
    except (ImportError, OSError) as error:
        return Status(False, f"a library that it needs does not load ({error}); install it again")
    return Status(True)


def require(name: str | None) -> None:
    """Raise if a named back end cannot run. With no name, the data may yet be on a GPU."""
    if name is None or (isinstance(name, str) and name in _available):
        return
    if not (found := status(name)).available:
        raise BackendUnavailable(f"the {name} back end is unavailable: {found.reason}")
    _available.add(name)


def backends() -> dict[str, Status]:
    """Every back end's `Status`: `.available`, and if it is not, `.reason`.

    >>> us.backends()["cpu"].available
    True
    """
    return {name: status(name) for name in _NEEDS}


def is_cpu(name: str | None) -> bool:
    return name in (None, "cpu")


def looks_up(job: Job) -> bool:
    """Whether the job's back end has kernels for it with a `lookup`."""
    return is_cpu(job.backend) and not job.program.is_looped


def when_cpu_is_loaded(action: Callable[[Any], None]) -> None:
    """Call `action` with the CPU back end now, or else when that is loaded, if it ever is."""
    with _locks.COMPILING:
        if "cpu" in _loaded:
            action(_loaded["cpu"])
        else:
            _awaiting_cpu.append(action)


def load(name: str | None) -> Backend:
    """A back end that is ready to run. Raises `BackendUnavailable` if it cannot."""
    name = DEFAULT if name is None else name
    if not isinstance(name, str) or name not in _loaded:
        with _locks.COMPILING:
            require(name)
            while name == "cpu" and _awaiting_cpu:
                _awaiting_cpu[-1](imported(name))  # one that raises stays, and so raises each time
                _awaiting_cpu.pop()
            _loaded[name] = imported(name)
    return _loaded[name]
