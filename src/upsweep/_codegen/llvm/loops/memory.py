"""Where a looped kernel keeps its arrays: in C order, with last axes that fill whole vectors."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from upsweep._codegen.llvm.builder import Val
from upsweep._core import shaped
from upsweep._core.counts import round_up
from upsweep._core.expr import DType, Expr, Shape

MOST_LANES = 16
SLACK = 128  # bytes after any region, as a slice's last vector reads past its array
_ALIGNMENT = 64

Bases: TypeAlias = Mapping[str, Val]  # where each region starts


class Place(NamedTuple):
    region: str
    offset: int

    def address(self, bases: Bases) -> Val:
        return bases[self.region] + self.offset


def padded_length(length: int) -> int:
    return round_up(length, min(1 << (length - 1).bit_length(), MOST_LANES))


def _padded_shape(shape: Shape) -> Shape:
    return (*shape[:-1], padded_length(shape[-1])) if shape else ()


def strides_of(type: DType) -> Shape:
    shape = _padded_shape(type.shape)
    return tuple(type.base.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def bytes_of(type: DType) -> int:
    return type.base.itemsize * math.prod(_padded_shape(type.shape))


def offsets_of(type: DType) -> np.ndarray:
    """Those of an array's scalars, in C order."""
    places = np.arange(0, bytes_of(type), type.base.itemsize).reshape(_padded_shape(type.shape))
    return places[tuple(map(slice, type.shape))].ravel()


def walk_strides(view: Expr, shape: Shape) -> tuple[int, list[int]]:
    """Where a view starts in its operand, and its stride along each axis."""
    start, strides = 0, [0] * len(shape)
    for (first, step, axis), stride in zip(
        view.detail[1], strides_of(view.args[0].type), strict=True
    ):
        start += first * stride
        if step:
            strides[axis] += step * stride
    return start, strides


class Region:
    """Memory in which arrays are given places, one after another."""

    def __init__(self, name: str) -> None:
        self.name, self._used, self._alignment = name, 0, 1

    def place(self, type: DType) -> Place:
        size = bytes_of(type)
        alignment = min(size & -size, _ALIGNMENT)
        offset = round_up(self._used, alignment)
        self._used, self._alignment = offset + size, max(self._alignment, alignment)
        return Place(self.name, offset)

    @property
    def size(self) -> int:
        return round_up(self._used, self._alignment)


class Memory:
    """What all of a kernel's routines share: the frame, which is scratch memory, and constants."""

    def __init__(self) -> None:
        self.frame, self.constants = Region("frame"), bytearray()
        self._places: dict[Expr, Place] = {}

    def constant(self, content: bytes) -> Place:
        place = Place("constants", len(self.constants))
        self.constants += content.ljust(round_up(len(content), _ALIGNMENT), b"\0")
        return place

    def place_of(self, node: Expr) -> Place:
        if node not in self._places:
            if node.op == "table":
                spare = padded_length(node.shape[-1]) - node.shape[-1]
                widths = [(0, 0)] * (len(node.shape) - 1) + [(0, spare)]
                self._places[node] = self.constant(np.pad(shaped.entries(node), widths).tobytes())
            else:
                self._places[node] = self.frame.place(node.type)
        return self._places[node]
