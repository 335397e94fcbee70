"""A call on a container, beside the method that its container already has for the same job."""

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np

import upsweep as us
from upsweep._bench.frameworks import in_pytorch
from upsweep._bench.timing import Contender, Contenders
from upsweep._core.dtypes import Array

Pair = tuple[Contender, Contender]  # upsweep's call, and the container's own

WINDOW = 20


class Case(NamedTuple):
    """A function on a container, with data of some kind."""

    function: str
    container: str  # its first word is its library's name
    dtype: str = "float64"
    gaps: float = 0  # the share of items that are missing
    columns: int = 0  # none for a Series or a vector
    groups: int = 0
    key: str = "integer"
    span: str = ""  # of a window in time, or a half-life. Rows are a second apart on average.

    @property
    def library(self) -> str:
        return self.container.split()[0]

    def values(self, rows: int) -> tuple[Array, Array]:
        """The items, near 1 so that products stay in range, and where they are missing."""
        rng, shape = np.random.default_rng(0), (rows, self.columns) if self.columns else (rows,)
        is_float = self.dtype.startswith("float")
        x = np.exp(1e-3 * rng.normal(size=shape)) if is_float else rng.integers(0, 9, shape)
        return x.astype(self.dtype), rng.random(shape) < self.gaps

    def keys(self, rows: int) -> Array:
        codes = np.random.default_rng(1).integers(0, self.groups, rows)
        if self.key in ("text", "category"):
            return np.array([f"SYM{code}" for code in range(self.groups)])[codes]
        return {"integer": codes, "sorted": np.sort(codes), "sparse": codes * 1_000_003}[self.key]

    def ours(self, x: Any, *axis: Any, **index: Any) -> Contender:
        function = getattr(us, self.function)
        if self.function.startswith("rolling"):
            return functools.partial(function, x, self.span or WINDOW, *axis, **index)
        if self.function.startswith("ewm"):
            index |= {"halflife": self.span, "adjust": False} if self.span else {"span": WINDOW}
        return functools.partial(function, x, *axis, **index)


def _times(rows: int) -> Array:
    steps = np.random.default_rng(2).exponential(1e9, rows)
    times: Array = np.datetime64("2024-01-01") + steps.cumsum().astype("m8[ns]")
    return times


def _pandas_method(case: Case, x: Any) -> Any:
    family, _, statistic = case.function.partition("_")
    if family == "rolling":
        return getattr(x.rolling(case.span or WINDOW), statistic)()
    if family.startswith("ewm"):
        return getattr(x.ewm(span=WINDOW), "mean" if family == "ewma" else "std")()
    return getattr(x, family)()


def _pandas(case: Case, rows: int) -> Pair:
    pd, (values, missing) = importlib.import_module("pandas"), case.values(rows)
    dtypes = {"pandas nullable": case.dtype.title(), "pandas Arrow": f"{case.dtype}[pyarrow]"}
    table = pd.DataFrame if case.columns else pd.Series
    times = pd.DatetimeIndex(_times(rows)) if case.span else None
    x = table(values, times).astype(dtypes.get(case.container, case.dtype)).mask(missing)
    if not case.groups:
        return case.ours(x), lambda: _pandas_method(case, x)
    key = pd.Series(case.keys(rows), x.index, "category" if case.key == "category" else None)

    def theirs() -> Any:
        return _pandas_method(case, x.groupby(key, sort=False, observed=True))

    return case.ours(x, by=key), theirs


def _polars_method(case: Case, x: Any) -> Any:
    """`x` is a Series or an expression."""
    name = case.function
    if name.startswith("cum"):
        return getattr(x, f"cum_{name[3:]}")()
    if name == "ffill":
        return x.forward_fill()
    if name == "ewma" and case.span:
        return x.ewm_mean_by("time", half_life=case.span)
    if name.startswith("ewm"):
        return x.ewm_mean(span=WINDOW) if name == "ewma" else x.ewm_std(span=WINDOW, min_samples=2)
    return getattr(x, f"{name}_by")("time", case.span) if case.span else getattr(x, name)(WINDOW)


def _polars(case: Case, rows: int) -> Pair:
    pl, (values, missing) = importlib.import_module("polars"), case.values(rows)
    columns = {
        f"x{i}": pl.Series(np.ascontiguousarray(x)).scatter(np.flatnonzero(gaps), None)
        for i, (x, gaps) in enumerate(zip(*np.atleast_2d(values.T, missing.T), strict=True))
    }
    index = {"time": pl.Series(_times(rows))} if case.span else {}
    if case.groups:
        index["key"] = pl.Series(case.keys(rows), dtype={"category": pl.Categorical}.get(case.key))
    frame, chosen = pl.DataFrame(columns | index), pl.col(*columns)
    x = frame.select(chosen) if case.columns else frame["x0"]

    def query(expression: Any) -> Any:
        return frame.select(expression.over("key") if case.groups else expression)

    def theirs() -> Any:
        is_query = case.container != "Polars" or case.columns or index
        return query(_polars_method(case, chosen)) if is_query else _polars_method(case, x)

    options = {{"time": "times", "key": "by"}[name]: name for name in index}
    if case.container == "Polars":
        return case.ours(x, **{option: frame[name] for option, name in options.items()}), theirs
    if case.container == "Polars over":
        del options["by"]
    ours = case.ours(chosen, **options)
    return lambda: (query if case.container == "Polars over" else frame.select)(ours()), theirs


def _masked(case: Case, rows: int) -> Pair:
    x = np.ma.MaskedArray(*case.values(rows))
    return case.ours(x, 0), functools.partial(getattr(x, case.function), 0)


def _xarray(case: Case, rows: int) -> Pair:
    values, missing = case.values(rows)
    x = importlib.import_module("xarray").DataArray(
        np.where(missing, np.nan, values), {"time": _times(rows)}, ("time", "place")[: values.ndim]
    )
    if case.container == "xarray Dataset":
        x = x.assign_coords(place=list(map(str, range(case.columns)))).to_dataset("place")
    family, _, statistic = case.function.partition("_")
    if family == "rolling":
        return case.ours(x, "time"), lambda: getattr(x.rolling(time=WINDOW), statistic)()
    skipna = {} if family == "ffill" else {"skipna": True}  # as xarray's methods do
    return case.ours(x, "time", **skipna), functools.partial(getattr(x, family), "time")


def _tensors(case: Case, rows: int) -> Contenders:
    def theirs(x: Any) -> Any:
        found = getattr(x, case.function)(0)
        return found.values if case.function == "cummax" else found

    ours, backward = getattr(us, case.function), case.container == "PyTorch backward"
    return in_pytorch(
        {"upsweep": lambda x: ours(x, 0), "PyTorch": theirs}, case.values(rows)[:1], backward
    )


def contenders(case: Case, rows: int) -> Contenders:
    if case.library == "PyTorch":
        return _tensors(case, rows)
    pair = {"pandas": _pandas, "Polars": _polars, "NumPy": _masked, "xarray": _xarray}[case.library]
    return dict(zip(("upsweep", case.library), pair(case, rows), strict=True))
