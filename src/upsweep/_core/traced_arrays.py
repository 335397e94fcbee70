"""Arrays inside an operator. Each operation on one is a single step of the tape, whatever its size.

NumPy itself says where indexing, stacking and the like put each scalar: it is run on their numbers.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from upsweep._core import contractions, folds, shaped
from upsweep._core.dtypes import Array
from upsweep._core.expr import I32, Shape
from upsweep._core.shaped import Walk, Walks
from upsweep._core.trace import ShapesDisagree, Traceable, Traced, Tracer

MOST_ON_THE_WAY = 2**22  # scalars of an array, such as the terms of a product of two matrices

_REARRANGING = {
    *(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.reshape, np.ravel),
    *(np.expand_dims, np.squeeze, np.broadcast_to, np.flip, np.roll, np.tile, np.repeat),
    *(np.take, np.diag, np.diagonal, np.tril, np.triu),
}
_JOINING = {np.stack, np.concatenate, np.hstack, np.vstack}
_METHODS = (
    "sum",
    "prod",
    "max",
    "min",
    "any",
    "all",
    "mean",
    "var",
    "std",
    "argmax",
    "argmin",
    "copy",
)
_AS_METHODS = {getattr(np, name): name for name in _METHODS} | {np.amax: "max", np.amin: "min"}


@functools.lru_cache(256)
def _numbers(shape: Shape) -> Array:
    (numbers,) = shaped.numbered([shape])
    numbers.flags.writeable = False
    return numbers


def _index(number: int, shape: Shape) -> list[int]:
    return [(number - 1) // math.prod(shape[i + 1 :]) % size for i, size in enumerate(shape)]


def _walks(picked: Array, shape: Shape) -> Walks | None:
    """The walks of a NumPy view of an array's numbers, or None if an axis would need two."""
    first = picked.item(0)
    starts = _index(first, shape)
    walks = [Walk(start) for start in starts]
    for axis, (size, stride) in enumerate(zip(picked.shape, picked.strides, strict=True)):
        following = _index(first + stride // I32.itemsize, shape) if size > 1 else starts
        for own, (start, after) in enumerate(zip(starts, following, strict=True)):
            if step := after - start:
                if walks[own].step or not 0 <= start + step * (size - 1) < shape[own]:
                    return None
                walks[own] = Walk(start, step, axis)
    return tuple(walks)


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: TracedArray, axis: Any = None, *more: Any, **options: Any) -> Any:
        return self.reduce(name, axis, *more, **options)

    return method


def _rearrangement(name: str) -> Callable[..., Any]:
    def method(self: TracedArray, *args: Any, **options: Any) -> Any:
        return self._rearranged(operator.methodcaller(name, *args, **options))

    return method


class TracedArray(Traceable):
    """An item, a state or a value on the way that has axes. `value` is its place on the tape."""

    __slots__ = ("shape", "value")

    def __init__(self, value: Traced, shape: Shape) -> None:
        if math.prod(shape) > MOST_ON_THE_WAY:
            raise ValueError(
                f"an array in an operator has at most {MOST_ON_THE_WAY} scalars, not shape {shape}"
            )
        self.value, self.shape = value, shape

    def like(self, other: Any) -> TracedArray:
        return as_array(self.value.tracer, other)

    def literal(self, number: Any) -> Traced:
        return self.value.tracer.literal(number)

    def step(self, name: str, detail: Any, shape: Shape, *operands: TracedArray) -> Any:
        """The result of one more step on the tape."""
        value = self.value.tracer.record(name, *(x.value for x in operands), detail=detail)
        return TracedArray(value, shape) if shape else value

    def call(self, name: str, *operands: Any, detail: Any = None) -> Any:
        arrays = list(map(self.like, operands))
        shapes = list(dict.fromkeys(x.shape for x in arrays if x.shape)) or [()]
        try:
            shape = shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            listed = " and ".join(map(str, shapes))
            raise ShapesDisagree(f"np.{name} cannot broadcast shapes {listed} together") from None
        return self.step(name, detail, shape, *arrays)

    def _taken(self, picked: Array, *operands: TracedArray) -> Any:
        if not picked.size:
            return np.empty(picked.shape, object)
        detail = picked.shape, picked.astype(I32).tobytes()
        return self.step("take", detail, picked.shape, *operands)

    def viewed(self, shape: Shape, walks: Walks) -> Any:
        return self.step("view", (shape, walks), shape, self)

    def _rearranged(self, change: Callable[[Array], Any]) -> Any:
        return self._picked(np.asarray(change(_numbers(self.shape))))

    def _picked(self, picked: Array) -> Any:
        numbers = _numbers(self.shape)
        is_view = np.may_share_memory(picked, numbers) or (picked.size == 1 and picked.item())
        walks = _walks(picked, self.shape) if is_view else None
        return self._taken(picked, self) if walks is None else self.viewed(picked.shape, walks)

    def joined(self, members: Sequence[Any], join: Callable[[list[Array]], Array]) -> Any:
        """The array that `join` makes of the members. An empty one has no place on the tape."""
        given = [x if type(x) is np.ndarray and not x.size else self.like(x) for x in members]
        picked = join(shaped.numbered(x.shape for x in given))
        return self._taken(picked, *(x for x in given if isinstance(x, TracedArray)))

    def reduce(
        self, name: str, axis: Any = 0, *more: Any, keepdims: bool = False, **others: Any
    ) -> Any:
        if more or others:
            given = next(iter(others), "another argument")
            raise TypeError(
                f"in an operator, a reduction takes only axis and keepdims=, not {given}"
            )
        every = range(self.ndim)
        axes = tuple(sorted(every if axis is None else normalize_axis_tuple(axis, self.ndim)))
        result = folds.reduced(self, name, axes)
        return np.expand_dims(result, axes) if keepdims else result

    sum, prod = _reduction("add"), _reduction("multiply")
    max, min = _reduction("maximum"), _reduction("minimum")
    any, all = _reduction("logical_or"), _reduction("logical_and")
    mean, argmax, argmin = _reduction("mean"), _reduction("argmax"), _reduction("argmin")

    var, std = _reduction("var"), _reduction("std")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self._rearranged(np.transpose)

    @property
    def mT(self) -> Any:
        return self._rearranged(np.matrix_transpose)

    transpose, swapaxes, squeeze = map(_rearrangement, ("transpose", "swapaxes", "squeeze"))
    reshape, ravel, flatten = map(_rearrangement, ("reshape", "ravel", "ravel"))
    repeat, diagonal = map(_rearrangement, ("repeat", "diagonal"))

    def copy(self) -> TracedArray:
        return self

    def clip(self, *bounds: Any, **named: Any) -> Any:
        return self.__array_function__(np.clip, (), (self, *bounds), named)

    def dot(self, other: Any) -> Any:
        return contractions.FUNCTIONS[np.dot](self, self.like(other))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return self._rearranged(lambda numbers: numbers[index])

    def __matmul__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.matmul, "__call__", self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.matmul, "__call__", other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.matmul and not options:
            return contractions.matmul(*map(self.like, operands))
        if method == "reduce":
            return self.reduce(ufunc.__name__, **options)
        return super().__array_ufunc__(ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if not args:
            raise TypeError(f"in an operator, np.{function.__name__} takes its array by position")
        first, *others = args
        if function in _AS_METHODS:
            return getattr(self.like(first), _AS_METHODS[function])(*others, **options)
        if function in (np.split, np.array_split):
            return list(map(self._picked, function(_numbers(self.shape), *others, **options)))
        if function is np.linalg.norm and not others and "ord" not in options:
            return np.sqrt(self.like(np.square(np.abs(first))).sum(**options))
        if function in _REARRANGING:
            return self.like(first)._rearranged(lambda x: function(x, *others, **options))
        if function in _JOINING:
            return self.joined(first, lambda numbers: function(numbers, *others, **options))
        if function in (np.zeros_like, np.ones_like) and not (others or options):
            zeros = self._taken(np.zeros(self.shape, I32), self)
            return zeros if function is np.zeros_like else zeros + self.literal(True)
        if function is np.einsum and set(options) <= {"optimize"}:
            return contractions.einsum(first, *map(self.like, others))
        if function in contractions.FUNCTIONS and not options:
            return contractions.FUNCTIONS[function](*map(self.like, args))
        return super().__array_function__(function, types, args, options)

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"


def as_array(tracer: Tracer, value: Any) -> TracedArray:
    """Any operand as an array, which may have no axes. A list's numbers stay weakly typed."""
    if isinstance(value, TracedArray):
        return value
    if type(value) is list:
        value = np.array([list(x) if isinstance(x, TracedArray) else x for x in value], object)
    if type(value) is not np.ndarray or not value.ndim:
        return TracedArray(Traced(tracer, tracer.number_of(value)), ())
    if not value.size:
        raise ValueError(f"an operator cannot compute with an empty array, of shape {value.shape}")
    if value.dtype != object:
        detail = value.dtype, value.shape, value.tobytes()
        return TracedArray(tracer.record("table", detail=detail), value.shape)
    first, *others = (as_array(tracer, x) for x in value.flat)
    stacked: TracedArray = first.joined([first, *others], lambda x: np.reshape(x, value.shape))
    return stacked
