"""Nodes written into the graph that PyTorch is exporting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from upsweep._containers.torch import memory
from upsweep._containers.torch.onnx.nodes import ROWS, Node
from upsweep._containers.torch.private import scan_op
from upsweep._core.expr import walk
from upsweep._run.runner import Runner

Values = dict[Node, Tensor]


def _unshared(x: Tensor) -> Tensor:
    """A copy of the tensor, as PyTorch's scan takes and gives none that share memory."""
    return torch.onnx.ops.symbolic("Identity", (x,), dtype=x.dtype, shape=x.shape)


def _written(node: Node, values: Values, rows: Sequence[Any]) -> Tensor:
    shape = [rows[axis] if size == ROWS else size for axis, size in enumerate(node.shape)]
    inputs, dtype = [values[x] for x in node.args], memory.torch_dtype(node.dtype)
    return torch.onnx.ops.symbolic(node.op, inputs, node.attributes, dtype=dtype, shape=shape)


class Writer:
    """Writes each node once. `values` has those that are written, and at first the inputs."""

    def __init__(self, runner: Runner, rows: Sequence[Any], values: Values) -> None:
        self._runner, self._rows, self.values = runner, rows, values
        self._constants: dict[Any, Tensor] = {}

    def __call__(self, roots: Sequence[Node]) -> list[Tensor]:
        for node in walk(roots):
            if node.op == "Constant":
                self.values[node] = self._constant(node.attributes["value"])
            elif node not in self.values:
                self.values[node] = _written(node, self.values, self._rows)
        return [self.values[root] for root in roots]

    def _constant(self, value: Any) -> Tensor:
        key = value.dtype, value.shape, value.tobytes()
        if key not in self._constants:
            self._constants[key] = self._runner.constant(np.array(value))
        return self._constants[key]

    def scan(self, state: Values, items: Values, roots: Sequence[Node]) -> list[Tensor]:
        """The last state and the stacked outputs, given the next state and the outputs as `roots`.

        Whatever is the same at every item is computed before the loop.
        """
        varying, body = {*state, *items}, []
        for node in walk(roots):
            if not varying.isdisjoint(node.args):
                varying.add(node)
                body.append(node)
        read = dict.fromkeys([*(x for node in body for x in node.args), *roots])
        steady = [x for x in read if x not in varying]
        written = self(steady)
        distinct = {id(x): x for x in written}

        def step(*tensors: Tensor) -> list[Tensor]:
            values = dict(zip((*state, *items), tensors, strict=False))
            inner = dict(zip(distinct, tensors[len(values) :], strict=True))
            values |= {node: inner[id(x)] for node, x in zip(steady, written, strict=True)}
            for node in body:
                values[node] = _written(node, values, tensors[0].shape)
            return [_unshared(values[root]) for root in roots]

        given = {id(x) for node, x in zip(steady, written, strict=True) if node.op == "Input"}
        beside = tuple(_unshared(x) if key in given else x for key, x in distinct.items())
        first, along = (list(map(_unshared, group.values())) for group in (state, items))
        return list(scan_op(step, first, along, beside))
