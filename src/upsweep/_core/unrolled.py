"""Small vectors and matrices inside an operator, unrolled into traced scalars as they are used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from upsweep._core.trace import Traceable, Tracer


def scalars_of(value: Any) -> np.ndarray:
    """`value` as an object array of traced scalars and numbers."""
    if isinstance(value, Unrolled):
        return value.scalars
    if isinstance(value, list):
        return np.stack([scalars_of(each) for each in value])
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value
    holder = np.empty((), object)
    holder[()] = value
    return holder


def _reduction(name: str) -> Callable[..., Any]:
    def method(
        self: Unrolled, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
    ) -> Any:
        return self.reduce(name, axis, keepdims)

    return method


class Unrolled(Traceable):
    """An item, or part of a state, that has axes."""

    __slots__ = ("scalars", "tracer")

    def __init__(self, tracer: Tracer, scalars: np.ndarray) -> None:
        self.tracer = tracer
        self.scalars = scalars

    def _wrap(self, result: Any) -> Any:
        if not isinstance(result, np.ndarray):
            return result
        return Unrolled(self.tracer, result) if result.ndim else result[()]

    def _unwrap(self, operand: Any) -> np.ndarray:
        if isinstance(operand, np.ndarray) and operand.dtype != object:
            self.tracer.number_of(operand)  # refuses a captured array
        return scalars_of(operand)

    def call(self, name: str, *operands: Any, detail: Any = None) -> Any:
        each = np.frompyfunc(partial(self.tracer.record, name, detail=detail), len(operands), 1)
        return self._wrap(each(*map(self._unwrap, operands)))

    def reduce(self, name: str, axis: Any = 0, keepdims: bool = False) -> Any:
        # `identity=None` declares it reorderable, which NumPy asks before it reduces several axes.
        pair = np.frompyfunc(partial(self.tracer.record, name), 2, 1, identity=None)
        return self._wrap(pair.reduce(self.scalars, axis=axis, keepdims=keepdims))

    sum, prod = _reduction("add"), _reduction("multiply")
    max, min = _reduction("maximum"), _reduction("minimum")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scalars.shape

    @property
    def ndim(self) -> int:
        return self.scalars.ndim

    @property
    def T(self) -> Any:
        return self._wrap(self.scalars.T)

    def reshape(self, *shape: Any) -> Any:
        return self._wrap(self.scalars.reshape(*shape))

    def __len__(self) -> int:
        return len(self.scalars)

    def __iter__(self) -> Iterator[Any]:
        return map(self._wrap, self.scalars)

    def __getitem__(self, index: Any) -> Any:
        return self._wrap(self.scalars[index])

    def __matmul__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.matmul, "__call__", self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.matmul, "__call__", other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.matmul and not options:
            return self._wrap(np.matmul(*map(self._unwrap, operands)))
        if method == "reduce":
            return self.reduce(ufunc.__name__, **options)
        return super().__array_ufunc__(ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.sum, np.prod, np.max, np.min):
            return getattr(args[0], function.__name__)(*args[1:], **options)
        if function is np.dot:
            return self._wrap(np.dot(*map(self._unwrap, args)))
        if function in (np.stack, np.concatenate):
            return self._wrap(function(list(map(self._unwrap, args[0])), *args[1:], **options))
        if function in (np.transpose, np.swapaxes, np.reshape, np.expand_dims, np.squeeze):
            return self._wrap(function(self.scalars, *args[1:], **options))
        return super().__array_function__(function, types, args, options)


def stack(tracer: Tracer, *args: Any, **options: Any) -> Any:
    return Unrolled(tracer, np.empty(0, object)).__array_function__(np.stack, (), args, options)
