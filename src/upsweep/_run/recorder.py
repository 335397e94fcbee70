"""The runner that runs nothing. It takes stand-ins down the road, and notes their launches."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from upsweep._core.expr import DType, Shape
from upsweep._core.problem import Layout
from upsweep._core.symbols import Unrecordable
from upsweep._run.direct import Direct
from upsweep._run.problems import Placement

_MOST_GATHERED = 2**16  # items; more take the road, which gathers them in the output's own memory


class NeedsValues(Unrecordable):
    """Raised for a call that must see its values, though a later one like it may not have to."""


def refuse(*ignored: Any, **also: Any) -> NoReturn:
    """Give up the recording, so that such calls take the road."""
    raise Unrecordable


class Later(NamedTuple):
    """A part of a result that its script makes, by a call. A symbol is passed as its 64 bits."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class StandIn:
    """An array with no values. It starts where the recorder's array number `source` does."""

    def __init__(self, source: int, layout: Layout) -> None:
        self.source, (self.dtype, self.shape, self.strides) = source, layout
        self.ndim = len(self.shape)

    __array__ = __bool__ = __iter__ = refuse

    def view(self, dtype: DType) -> "StandIn":
        if dtype.itemsize != self.dtype.itemsize:
            refuse()
        return StandIn(self.source, Layout(dtype, self.shape, self.strides))

    def astype(self, dtype: DType, copy: bool = True) -> "StandIn":
        return refuse() if copy or dtype != self.dtype else self

    def __getitem__(self, subscript: tuple[Any, ...]) -> "StandIn":
        """A view, which may only add axes and drop those of size 1."""
        remaining, axes = zip(self.shape, self.strides, strict=True), []
        for index in subscript:
            if index is None:
                axes.append((1, 0))
            elif index == slice(None):
                axes.append(next(remaining))
            elif index is not ... and (index != 0 or next(remaining)[0] != 1):
                refuse()
        axes += remaining
        shape, strides = (tuple(axis[i] for axis in axes) for i in range(2))
        return StandIn(self.source, Layout(self.dtype, shape, strides))


class Recorder(Direct):
    """A runner that notes launches. It has `model`'s dtypes, and prepares them as that does."""

    def __init__(self, model: Direct) -> None:
        self._model = model
        self.arrays: list[StandIn] = []  # those that were given, and then the new ones
        self.launches: list[tuple[Any, Sequence[Any]]] = []
        self.gathered: dict[int, int] = {}  # the new arrays that are flat copies, and of which
        self.described: dict[int, Any] = {}  # the arguments that are `Described`, and no arrays
        self._addresses: dict[int, Any] = {}
        self._writeable: set[int] = set()

    def given(self, layout: Layout, address: Any = None, writeable: bool = False) -> StandIn:
        """A stand-in for an argument. One that is `writeable` needs every argument's address."""
        x = self.empty(layout)
        self._addresses[x.source] = address
        self._writeable |= {x.source} if writeable else set()
        return x

    def empty(self, layout: Layout) -> StandIn:
        self.arrays.append(StandIn(len(self.arrays), layout))
        return self.arrays[-1]

    def owns(self, x: Any) -> bool:
        return type(x) is StandIn

    def address(self, x: StandIn) -> Any:
        return self._addresses[x.source]

    def require_output(self, out: Any) -> None:
        if not self.owns(out) or out.source not in self._writeable:
            refuse()

    def values_of(self, x: Any) -> None:
        if self._model.has_values:
            raise NeedsValues

    def result_dtype(self, dtype: DType, widened_from: DType | None = None) -> DType:
        return self._model.result_dtype(dtype, widened_from)

    def broadcast(self, x: StandIn, shape: Shape) -> StandIn:
        return x if x.shape == shape else refuse()

    def flattened(self, x: StandIn) -> StandIn:
        axes = [axis for axis in zip(x.shape, x.strides, strict=True) if axis[0] != 1]
        size, stride = math.prod(x.shape), x.dtype.itemsize
        if all(outer[1] == math.prod(inner) for outer, inner in itertools.pairwise(axes)):
            return StandIn(x.source, Layout(x.dtype, (size,), (axes[-1][1] if axes else stride,)))
        if not self._model.has_values or size > _MOST_GATHERED:
            refuse()
        self.gathered[len(self.arrays)] = x.source
        return self.empty(Layout(x.dtype, (size,), (stride,)))

    constant = copy = pad = segment_starts = fetched = take = concatenated = refuse
    backward_in_chunks = refuse

    def prepare(self, placement: Placement) -> Any:
        return self._model.prepare(placement)

    def launch(self, prepared: Any, operands: Sequence[Any]) -> None:
        self.launches.append((prepared, operands))

    def fresh(self, result: Any) -> list[Layout]:
        """The layouts of the new arrays. One that `result` views is made in that view's shape."""
        shown = {x.source: x for x in leaves(result) if self.owns(x)}
        if any(shown.get(i, self.arrays[i]) is not self.arrays[i] for i in self._addresses):
            refuse()  # a view of an argument
        return [self.layout(shown.get(x.source, x)) for x in self.arrays[len(self._addresses) :]]


def leaves(value: Any) -> list[Any]:
    return [x for member in value for x in leaves(member)] if isinstance(value, tuple) else [value]


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with each of its leaves changed, in order, however its tuples nest."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [mapped(member, change) for member in value])
    return change(value)
