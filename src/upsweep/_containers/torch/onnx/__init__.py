"""Calls under `torch.onnx.export`, as standard nodes that need nothing of upsweep's."""

from collections.abc import Sequence
from typing import Any

import torch

from upsweep import _floors
from upsweep._calls import road
from upsweep._calls.call import Call, Outcome
from upsweep._containers.torch.onnx import loop, sums
from upsweep._containers.torch.tensors import Tensors
from upsweep._core import dtypes
from upsweep._core.axes import along
from upsweep._core.job import Job, Operands
from upsweep._run import segments


class _Exporter(Tensors):
    """Writes jobs into the model that is being exported."""

    def run(self, job: Job, operands: Operands) -> Sequence[torch.Tensor]:
        return loop.results(self, job, operands)

    def segment_starts(self, labels: Any, reverse: bool, rank: int, axis: int) -> Any:
        """Where segments start. The first label is compared with itself, as there may be none."""
        if not self.owns(labels):
            return super().segment_starts(labels, reverse, rank, axis)
        longer = torch.cat((labels, labels[-1:]) if reverse else (labels[:1], labels))
        changes = segments.label_changes(longer, dtypes.kind(self.dtype_of(labels)))
        return along(changes, rank, axis)


def _require_exportable(call: Call) -> None:
    if torch.jit.is_tracing():
        raise TypeError("scans need the default ONNX exporter; leave out dynamo=False")
    _floors.require("onnxscript")  # an older optimiser drops a small constant
    if call.rules.windowed:
        raise TypeError(f"ONNX export takes no windows, and so not {call.rules.name}")
    if call.carry is not None:
        raise TypeError("ONNX export does not take a Stream; pass the state as initial=")
    for option in ("by", "times", "out"):
        if getattr(call, option) is not None:
            raise TypeError(f"ONNX export does not take {option}=")


def exported(call: Call) -> Outcome:
    """The outcome of a call, as nodes of the model that is being exported."""
    _require_exportable(call)
    if (summed := sums.exported(call)) is not None:
        return Outcome(summed)
    devices = (x.device for x in call.data if isinstance(x, torch.Tensor) and not x.is_cpu)
    return road.run(_Exporter(next(devices, None)), call._replace(backend=None))
