"""Running sums, rolling windows and recurrences, compiled for CPUs, GPUs and the web.

The public interface is the names in `__all__`, and the modules `upsweep.jax`, `upsweep.onnx`,
`upsweep.torch` and `upsweep.tvm`.
"""

from typing import TYPE_CHECKING, Any

from upsweep import _locks
from upsweep._version import __version__ as __version__

if TYPE_CHECKING:
    from upsweep import ops as ops
    from upsweep._functions.names import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The library loads when it is first used, so that importing it costs next to nothing."""
        if name in ("jax", "onnx", "torch", "tvm"):
            return _locks.imported(f"upsweep.{name}")
        if name == "__all__" or not name.startswith("_"):
            _locks.imported("upsweep._floors").require("numpy")
            names = _locks.imported("upsweep._functions.names")
            public = {key: value for key, value in vars(names).items() if not key.startswith("_")}
            globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module 'upsweep' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
