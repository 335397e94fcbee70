"""ONNX's nodes as plain data, and those that only move or convert scalars.

A value's first axes are the job's rows, and the others are its expression's. It is broadcast along
any axis of size 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from upsweep._core.dtypes import Array
from upsweep._core.expr import I64, DType, Shape

# In a shape, an axis that has all the rows, however many a run brings. `Reshape` reads it so too.
ROWS = 0


@dataclass(frozen=True, eq=False)
class Node:
    """A node with one output. An `Input` has no operands, and a `Constant` has a `value`."""

    op: str
    dtype: DType
    shape: Shape
    args: tuple["Node", ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)


def constant(values: Array) -> Node:
    return Node("Constant", values.dtype, values.shape, (), {"value": values})


def integers(values: Any) -> Node:
    return constant(np.array(values, I64))


def elementwise(op: str, dtype: DType, *args: Node, **attributes: Any) -> Node:
    axes = zip(*(x.shape for x in args), strict=True)
    shape = tuple(ROWS if ROWS in sizes else max(sizes) for sizes in axes)
    return Node(op, dtype, shape, args, attributes)


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype == dtype:
        return x
    return elementwise("Cast", dtype, x, to=int(np_dtype_to_tensor_dtype(dtype)))


def reshaped(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    if x.op == "Constant":
        return constant(x.attributes["value"].reshape(shape))
    return Node("Reshape", x.dtype, shape, (x, integers(shape)))


def expanded(x: Node, shape: Shape, rows: Node) -> Node:
    """`x` broadcast to `shape`.

    `rows` has the sizes of the rows' axes. `shape` has the rows of `x`, or else all.
    """
    if x.shape == shape:
        return x
    if x.shape.count(ROWS) == shape.count(ROWS):
        sizes = integers([size or 1 for size in shape])
    elif own := shape[rows.shape[0] :]:
        sizes = Node("Concat", I64, (len(shape),), (rows, integers(own)), {"axis": 0})
    else:
        sizes = rows
    return Node("Expand", x.dtype, shape, (x, sizes))


def gathered(x: Node, axis: int, indices: Array) -> Node:
    shape = *x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]
    return Node("Gather", x.dtype, shape, (x, integers(indices)), {"axis": axis})


def transposed(x: Node, order: Sequence[int]) -> Node:
    if list(order) == sorted(order):
        return x
    return Node("Transpose", x.dtype, tuple(x.shape[i] for i in order), (x,), {"perm": list(order)})


def joined(pieces: Sequence[Node]) -> Node:
    """The pieces concatenated along their last axis."""
    first, length = pieces[0], sum(x.shape[-1] for x in pieces)
    if len(pieces) == 1:
        return first
    return Node("Concat", first.dtype, (*first.shape[:-1], length), tuple(pieces), {"axis": -1})
