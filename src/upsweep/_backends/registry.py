"""The back ends, by name. Each is imported when it is first asked for."""

import importlib.util
import itertools
from typing import NamedTuple

from upsweep import _locks
from upsweep._backends.protocol import Backend, BackendUnavailable
from upsweep._core.job import Job

DEFAULT = "cpu"
# For each, the module that it imports and what to install for that.
_NEEDS = {
    "cpu": ("llvmlite", "llvmlite"),
    "reference": ("numpy", "numpy"),
    "cuda": ("cuda.bindings", "'upsweep[cuda]'"),
    "webgpu": ("wgpu", "'upsweep[webgpu]'"),
    "webgl": ("moderngl", "'upsweep[webgl]'"),
    "wasm": ("wasmtime", "'upsweep[wasm]'"),
}
ON_GPUS = ("cuda", "webgpu", "webgl")
WITHOUT_FLOAT64 = ("webgpu", "webgl")
WITH_FLOAT64 = tuple(name for name in _NEEDS if name not in WITHOUT_FLOAT64)


class Status(NamedTuple):
    """Whether a back end can run, and if not, what to do about it."""

    available: bool
    reason: str = ""


_loaded: dict[str, Backend] = {}


def imported(name: str) -> Backend:
    """A back end that may have no device: it can still show its kernels."""
    if not isinstance(name, str) or name not in _NEEDS:
        raise ValueError(f"backend must be one of {', '.join(_NEEDS)}, not {name!r}")
    return _locks.imported(f"{__package__}.{name}")


def _started(name: str) -> Backend:
    with _locks.COMPILING:  # each of these steps may import
        if isinstance(name, str) and name in _NEEDS:
            module, requirement = _NEEDS[name]
            parents = itertools.accumulate(module.split("."), "{}.{}".format)
            if not all(map(importlib.util.find_spec, parents)):
                raise BackendUnavailable(f"pip install {requirement}")
        backend = imported(name)
        backend.describe()
    return backend


def _status(name: str) -> Status:
    try:
        _started(name)
    except BackendUnavailable as error:
        return Status(False, str(error))
    return Status(True)


def backends() -> dict[str, Status]:
    """Every back end's `Status`: `.available`, and if it is not, `.reason`.

    >>> us.backends()["cpu"].available
    True
    """
    return {name: _status(name) for name in _NEEDS}


def is_cpu(name: str | None) -> bool:
    return name in (None, "cpu")


def looks_up(job: Job) -> bool:
    """Whether the job's back end has kernels for it with a `lookup`."""
    return is_cpu(job.backend) and not job.program.is_looped


def load(name: str | None) -> Backend:
    name = DEFAULT if name is None else name
    if not isinstance(name, str) or name not in _loaded:
        try:
            _loaded[name] = _started(name)
        except BackendUnavailable as error:
            raise BackendUnavailable(f"the {name} back end is unavailable: {error}") from None
    return _loaded[name]
