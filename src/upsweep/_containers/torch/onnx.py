"""Calls under `torch.onnx.export`, as standard nodes that need nothing of upsweep's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._higher_order_ops.scan import scan

from upsweep._calls.call import Call
from upsweep._calls.checks import as_axis
from upsweep._calls.lower import lower
from upsweep._containers.torch import memory
from upsweep._containers.torch.operation import RUNNER
from upsweep._run.host import HOST


def _sums(x: torch.Tensor, axis: int, reverse: bool, exclusive: bool = False) -> torch.Tensor:
    inputs, flags = (x, torch.tensor(axis)), {"exclusive": int(exclusive), "reverse": int(reverse)}
    return torch.onnx.ops.symbolic("CumSum", inputs, flags, dtype=x.dtype, shape=x.shape)


def _products(x: torch.Tensor, axis: int, reverse: bool) -> torch.Tensor:
    """A `Scan`, which needs an item. `CumProd` needs opset 26, and the exporter hides its opset."""

    def step(product: torch.Tensor, item: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return product * item, product * item

    items = (x.flip(axis) if reverse else x).movedim(axis, 0)
    products = scan(step, items.new_ones(items.shape[1:]), items)[1].movedim(0, axis)
    return products.flip(axis) if reverse else products


_SCANS: dict[str | None, tuple[Callable[..., torch.Tensor], int]] = {
    "sum": (_sums, 0),
    "product": (_products, 1),
}


def _require_exportable(call: Call) -> None:
    if torch.jit.is_tracing():
        raise TypeError("scans need the default ONNX exporter; leave out dynamo=False")
    if not (call.rules.widens and call.rules.flattens):
        raise TypeError(f"ONNX export takes only cumsum and cumprod, not {call.rules.name}")
    for option in ("reset", "segments", "by", "out"):
        if getattr(call, option) is not None:
            raise TypeError(f"ONNX export does not take {option}=")


def _checked_dtype(call: Call, x: torch.Tensor) -> torch.dtype:
    """The result's dtype. A call on one item checks the options, and fixes none of the sizes."""
    stored = memory.numpy_dtype(x.dtype)
    initial = call.initial
    if isinstance(initial, torch.Tensor):
        if initial.is_floating_point() and not x.is_floating_point() and call.dtype is None:
            raise TypeError(f"initial is {initial.dtype}, but x is {x.dtype}; pass a float dtype")
        initial = None
    initial = None if np.ndim(initial) else initial
    trial = call._replace(x=np.zeros((1,) * x.ndim, stored), initial=initial, backend=None)
    dtype = lower(HOST, trial).job.results[0].dtype
    widened_from = stored if call.dtype is None else None
    return memory.torch_dtype(RUNNER.result_dtype(dtype, widened_from))


def _computed_as(dtype: torch.dtype) -> torch.dtype:
    """A dtype that ONNX Runtime scans. Integers wrap alike when they are cut back."""
    if dtype.is_complex or dtype == torch.bool:
        raise TypeError(f"ONNX has no scans of {dtype}")
    if dtype in (torch.float64, torch.int32):
        return dtype
    return torch.float32 if dtype.is_floating_point else torch.int64


def _tensor(value: Any) -> torch.Tensor:
    return value.detach() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))


def exported(call: Call) -> torch.Tensor:
    _require_exportable(call)
    x, axis, initial = _tensor(call.x), call.axis, call.initial
    (scanned, identity), dtype = _SCANS[call.rules.widens], _checked_dtype(call, x)
    exclusive, reverse = bool(call.exclusive), bool(call.reverse)
    x = x.reshape(-1) if axis is None or not x.ndim else x
    if call.skipna and x.is_floating_point():
        x = torch.where(x.isnan(), identity, x)
    x, axis = x.to(dtype).to(_computed_as(dtype)), as_axis(axis, x.ndim)
    if scanned is _sums and initial is None and not call.include_initial:
        return _sums(x, axis, reverse, exclusive).to(dtype)
    first = _tensor(identity if initial is None else initial).to(x.dtype)
    first = first.expand(x.shape[:axis] + x.shape[axis + 1 :]).unsqueeze(axis)
    longer = scanned(torch.cat((x, first) if reverse else (first, x), axis), axis, reverse)
    if not call.include_initial:
        longer = longer.narrow(axis, int(exclusive == reverse), x.shape[axis])
    return longer.to(dtype)
