"""The oldest version of each library that upsweep works with, as in `pyproject.toml`.

An installer enforces those only for the extras that were asked for, so each is checked again when
it is first used.
"""

import importlib
import re

# By the module that is imported: the package that has it, and the version.
FLOORS = {
    "numpy": ("numpy", "2.1"),
    "llvmlite": ("llvmlite", "0.45"),
    "cuda.bindings": ("cuda-bindings", "12.8"),
    "wgpu": ("wgpu", "0.27"),
    "moderngl": ("moderngl", "5.12"),
    "wasmtime": ("wasmtime", "30"),
    "torch": ("torch", "2.9"),
    "jax": ("jax", "0.8.2"),
    "dask": ("dask", "2025.3"),
    "pandas": ("pandas", "2.2"),
    "polars": ("polars", "1.35"),
    "xarray": ("xarray", "2025.1.2"),
    "onnx": ("onnx", "1.19"),
    "onnxscript": ("onnxscript", "0.5.7"),
    "tvm": ("apache-tvm", "0.26"),
}


class TooOld(ImportError):
    """A library is older than its floor."""


def _release(version: str) -> tuple[int, ...]:
    """Its leading numbers, so that a nightly or a vendor's build counts as its release."""
    return tuple(map(int, re.findall(r"\d+", re.split(r"[^\d.]", version)[0])))


def version_of(module: str) -> str:
    # The package's metadata is slow to read, and need not be that of the module which is loaded.
    version = getattr(importlib.import_module(module), "__version__", None)
    return str(version or importlib.import_module("importlib.metadata").version(FLOORS[module][0]))


def require(module: str) -> None:
    """Raise `TooOld` if it is. A library with no floor passes, as does a build with no version."""
    if module not in FLOORS:
        return
    (package, floor), found = FLOORS[module], version_of(module)
    if any(release := _release(found)) and release < _release(floor):
        raise TooOld(
            f"upsweep needs {package} {floor} or later, but this is {found}; "
            f"pip install '{package}>={floor}'"
        )
