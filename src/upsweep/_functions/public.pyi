"""What type checkers see of the public functions: the container that goes in comes out.

No other library is imported, so each container is told by a method. That method returns the plain
class with no dtype, as upsweep does: `Parameter` gives `Tensor`, and `Series[int]` gives `Series`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import TypeVar

from upsweep._calls.call import Call
from upsweep._core.operator import Function, Operator

T = TypeVar("T", default=NDArray[Any])  # a list or a NumPy array leaves it at the default
_T_co = TypeVar("_T_co", covariant=True)
P = ParamSpec("P")  # a function's parameters after its arrays

class _Table(Protocol[_T_co]):  # of pandas, Polars or xarray
    def shift(self) -> _T_co: ...

class _Tensor(Protocol[_T_co]):
    def detach(self) -> _T_co: ...

class _JaxArray(Protocol[_T_co]):
    def block_until_ready(self) -> _T_co: ...

class _DaskArray(Protocol[_T_co]):
    def __dask_graph__(self) -> Any: ...
    def __neg__(self) -> _T_co: ...

_Container: TypeAlias = _Table[T] | _Tensor[T] | _JaxArray[T] | _DaskArray[T]
_Masked: TypeAlias = np.ma.MaskedArray[Any, np.dtype[Any]]
_NumPy: TypeAlias = ArrayLike | Sequence[Any]
Data: TypeAlias = _Container[T] | NDArray[Any] | list[Any] | range
_Factor: TypeAlias = Data[T] | np.generic | complex
_Tuple: TypeAlias = tuple[_Factor[T], ...]

# mypy gives `Any` where an input with `Any` in its type, such as `NDArray[Any]`, fits overloads
# with different results. So the last of `_OfX` leaves out NumPy's arrays, which are not hashable.
Other: TypeAlias = Hashable | ArrayLike

class _Named:
    __name__: str

# Each class below is the public functions whose first parameters have certain names, which a
# `ParamSpec` cannot carry. Its last overload claims nothing.

class _OfX(_Named, Generic[P]):
    @overload
    def __call__(self, x: _Container[T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, x: _Masked, *args: P.args, **kwargs: P.kwargs) -> _Masked: ...
    @overload
    def __call__(self, x: _NumPy, *args: P.args, **kwargs: P.kwargs) -> NDArray[Any]: ...
    @overload
    def __call__(self, x: Hashable, *args: P.args, **kwargs: P.kwargs) -> Any: ...

class _OfXY(_Named, Generic[P]):
    @overload
    def __call__(self, x: _Factor[T], y: _Factor[T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, x: Other, y: Other, *args: P.args, **kwargs: P.kwargs) -> Any: ...

class _OfAB(_Named, Generic[P]):
    @overload
    def __call__(self, a: _Factor[T], b: _Factor[T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, a: Other, b: Other, *args: P.args, **kwargs: P.kwargs) -> Any: ...

# Where a result is `T | Any`, an operator's state or an option may make it a tuple.

class _OfOpXs(_Named, Generic[P]):
    @overload
    def __call__(self, op: Function, xs: Data[T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(
        self, op: Function, xs: _Tuple[T], *args: P.args, **kwargs: P.kwargs
    ) -> tuple[T, ...]: ...
    @overload
    def __call__(
        self, op: Function, xs: ArrayLike, *args: P.args, **kwargs: P.kwargs
    ) -> NDArray[Any]: ...
    @overload
    def __call__(self, op: Operator, xs: Data[T], *args: P.args, **kwargs: P.kwargs) -> T | Any: ...
    @overload
    def __call__(self, op: Operator, xs: Other, *args: P.args, **kwargs: P.kwargs) -> Any: ...

class _OfStepXs(_Named, Generic[P]):
    @overload
    def __call__(
        self, step: Function, xs: Data[T] | _Tuple[T], *args: P.args, **kwargs: P.kwargs
    ) -> T | Any: ...
    @overload
    def __call__(self, step: Function, xs: Other, *args: P.args, **kwargs: P.kwargs) -> Any: ...

class _OfXDelta(_Named, Generic[P]):
    @overload
    def __call__(self, x: Data[T], delta: Any, *args: P.args, **kwargs: P.kwargs) -> T | Any: ...
    @overload
    def __call__(self, x: Other, delta: Any, *args: P.args, **kwargs: P.kwargs) -> Any: ...

_AfterTwo: TypeAlias = Callable[Concatenate[Any, Any, P], Call]

def of_x(make_call: Callable[Concatenate[Any, P], Call]) -> _OfX[P]: ...
def of_x_y(make_call: _AfterTwo[P]) -> _OfXY[P]: ...
def of_x_delta(make_call: _AfterTwo[P]) -> _OfXDelta[P]: ...
def of_a_b(make_call: _AfterTwo[P]) -> _OfAB[P]: ...
def of_op_xs(make_call: _AfterTwo[P]) -> _OfOpXs[P]: ...
def of_step_xs(make_call: _AfterTwo[P]) -> _OfStepXs[P]: ...
