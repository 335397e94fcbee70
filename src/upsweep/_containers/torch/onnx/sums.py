"""A plain `cumsum` as `CumSum`, which a runtime runs faster than a `Scan`."""

from typing import Any

import numpy as np
import torch

from upsweep._calls.call import Call
from upsweep._calls.checks import as_axis
from upsweep._calls.lower import lower
from upsweep._containers.torch import memory
from upsweep._containers.torch.operation import RUNNER
from upsweep._core import builtin
from upsweep._run.host import HOST


def _sums(x: torch.Tensor, axis: int, reverse: bool, exclusive: bool = False) -> torch.Tensor:
    inputs, flags = (x, torch.tensor(axis)), {"exclusive": int(exclusive), "reverse": int(reverse)}
    return torch.onnx.ops.symbolic("CumSum", inputs, flags, dtype=x.dtype, shape=x.shape)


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
    if dtype in (torch.float64, torch.int32):
        return dtype
    return torch.float32 if dtype.is_floating_point else torch.int64


def _tensor(value: Any) -> torch.Tensor:
    return value.detach() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))


def exported(call: Call) -> torch.Tensor | None:
    """The call's result, or None if `CumSum` cannot give it."""
    if call.op is not builtin.add or not call.rules.flattens or call.has_resets:
        return None
    if isinstance(call.x, torch.Tensor) and call.x.is_complex():
        return None
    x, axis, initial = _tensor(call.x), call.axis, call.initial
    dtype, exclusive, reverse = _checked_dtype(call, x), bool(call.exclusive), bool(call.reverse)
    if dtype.is_complex or dtype == torch.bool:
        return None
    x = x.reshape(-1) if axis is None or not x.ndim else x
    if call.skipna and x.is_floating_point():
        x = torch.where(x.isnan(), 0, x)
    x, axis = x.to(dtype).to(_computed_as(dtype)), as_axis(axis, x.ndim)
    if initial is None and not call.include_initial:
        return _sums(x, axis, reverse, exclusive).to(dtype)
    first = _tensor(0 if initial is None else initial).to(x.dtype)
    first = first.expand(x.shape[:axis] + x.shape[axis + 1 :]).unsqueeze(axis)
    longer = _sums(torch.cat((x, first) if reverse else (first, x), axis), axis, reverse)
    if not call.include_initial:
        longer = longer.narrow(axis, int(exclusive == reverse), x.shape[axis])
    return longer.to(dtype)
