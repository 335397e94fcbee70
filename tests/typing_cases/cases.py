"""What a type checker must see. This is checked and never run. An unused `ignore` is an error."""

from collections.abc import Callable
from typing import Any, assert_type

import numpy as np
from jax._src.basearray import Array as JaxArray
from numpy.typing import ArrayLike, NDArray
from pandas.core.frame import DataFrame
from pandas.core.series import Series
from polars.dataframe.frame import DataFrame as PolarsFrame
from polars.expr.expr import Expr
from polars.series.series import Series as PolarsSeries
from torch._tensor import Tensor

import upsweep as us

Array = NDArray[Any]
Masked = np.ma.MaskedArray[Any, np.dtype[Any]]


class Parameter(Tensor): ...


def containers(
    tensor: Parameter,
    jax: JaxArray,
    series: Series,
    frame: DataFrame,
    polars: tuple[Expr, PolarsSeries, PolarsFrame],
) -> None:
    assert_type(us.cumsum(tensor), Tensor)
    assert_type(us.cumargmax(x=jax, axis=0), JaxArray)
    # Without pandas' stubs, its `__getattr__` adds the `Any`.
    assert_type(us.ewma(series, span=9), Series | Any)
    assert_type(us.rolling_mean(frame, "5min", by="symbol"), DataFrame | Any)
    assert_type(us.cummax(polars[0], reset=polars[0]), Expr)
    assert_type(us.ffill(polars[1]), PolarsSeries)
    assert_type(us.cumvar(polars[2]), PolarsFrame)


def numpy(small: NDArray[np.int8], loose: NDArray[Any], masked: Masked) -> None:
    assert_type(us.cumsum([1, 2]), Array)
    assert_type(us.cumsum((1, 2)), Array)
    assert_type(us.cummean(small, np.int64(0)), Array)
    assert_type(us.cummean(masked), Masked)
    assert_type(us.cummean(loose), Array)


def anything(x: ArrayLike) -> None:
    assert_type(us.cumsum(x), Array)
    us.rolling_cov(x, x, 3)
    us.linear_recurrence(x, x)
    us.scan(np.add, x)
    us.reductions(np.add, x)
    us.Stream(us.cumsum).push(x)


def families(x: Tensor, series: Series, f: Callable[[Any, Any], Any]) -> None:
    assert_type(us.linear_recurrence(0.9, x), Tensor)
    assert_type(us.linear_recurrence(a=x, b=x), Tensor)
    assert_type(us.linear_recurrence(0.9, [1, 2]), Array)
    assert_type(us.rolling_corr(series, series, 20), Series | Any)
    assert_type(us.scan(np.maximum, x), Tensor)
    assert_type(us.scan(f, (x, x)), tuple[Tensor, ...])
    assert_type(us.rolling(f, ([1], [2]), 3), tuple[Array, ...])
    assert_type(us.scan(us.ops.mean, x), Tensor | Any)
    assert_type(us.scan(us.ops.affine, (x, x)), Any)
    assert_type(us.reductions(f, (x, x), return_state=True), Tensor | Any)
    assert_type(us.selective_scan(x, x, x, x, x), Tensor | Any)
    assert_type(us.Stream(us.ewma, span=9).push(series), Series | Any)
    assert_type(us.Stream(us.cumsum).push(1.5), Any)


def mistakes(x: Tensor) -> None:
    us.cumsum(x, dim=0)  # type: ignore[call-overload]
    us.cumsum(x, reverse="yes")  # type: ignore[call-overload]
    us.rolling_mean(x)  # type: ignore[call-overload]
    us.rolling_cov(x, x, 2, closed="open")  # type: ignore[call-overload]
    us.scan(np.add, x, window=2)  # type: ignore[call-overload]
    us.Stream(us.cumsum).push(x, segments=x)  # type: ignore[call-overload]
    us.cumsun(x)  # type: ignore[attr-defined]
