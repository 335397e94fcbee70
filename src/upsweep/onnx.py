"""Upsweep's kernels in ONNX's reference evaluator."""

from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from upsweep import _floors
from upsweep._backends import registry
from upsweep._core.dtypes import Array
from upsweep._functions.cumulative import cumprod, cumsum, logcumsumexp

__all__ = ["reference_ops"]

_floors.require("onnx")


def _axis(x: Array, given: Any) -> int:
    if not x.ndim:
        raise ValueError("the input of an ONNX scan needs an axis; reshape a scalar to one item")
    if np.size(given) != 1:
        raise ValueError(f"axis must hold one integer, but has shape {np.shape(given)}")
    axis: int = np.asarray(given).item()
    return axis


def reference_ops(backend: str | None = None) -> list[type]:
    """`CumSum`, `CumProd` and `LogCumSumExp`, for `ReferenceEvaluator(model, new_ops=...)`."""
    registry.load(backend)

    def cumulative(function: Any) -> Any:
        def run(self: Any, x: Array, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
            flags = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
            return (function(x, _axis(x, axis), **flags, dtype=x.dtype, backend=backend),)

        return run

    def log_cumulative(self: Any, x: Array, axis: int = 0) -> Any:
        return (logcumsumexp(x, _axis(x, axis), backend=backend),)

    runs = {
        "CumSum": cumulative(cumsum),
        "CumProd": cumulative(cumprod),
        "LogCumSumExp": log_cumulative,
    }
    return [type(name, (OpRun,), {"op_domain": "", "_run": run}) for name, run in runs.items()]
