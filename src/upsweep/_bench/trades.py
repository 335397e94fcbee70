"""Groups and time, end to end, on a table of interleaved trades.

upsweep and pandas are given pandas' columns. Polars has the same rows in a frame of its own.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import upsweep as us
from upsweep import _locks
from upsweep._bench.everyday import Errand

ROWS = 2**21
Method = Callable[["Trades"], Any]


class Trades:
    """Prices with `keys` symbols, at times that are a second apart on average."""

    def __init__(self, rows: int, keys: int = 1000) -> None:
        pd, rng = importlib.import_module("pandas"), np.random.default_rng(rows)
        key, names = rng.integers(0, keys, rows), np.array([f"SYM{i}" for i in range(keys)])
        time = np.datetime64("2024-01-01") + (rng.exponential(1e9, rows).cumsum()).astype("m8[ns]")
        self.x, self.y = 100 + rng.normal(size=(2, rows)).cumsum(0)  # they are correlated
        self._columns = {"price": self.x, "key": key, "symbol": names[key], "time": time}
        self.frame = frame = pd.DataFrame(self._columns)
        self.price, self.key, self.symbol, self.time = (frame[name] for name in self._columns)
        self.by_time = self.price.set_axis(self.time)

    @_locks.CachedProperty
    def _polars(self) -> Any:
        return importlib.import_module("polars").DataFrame(self._columns)

    def in_polars(self, query: Callable[[Any], Any]) -> Any:
        return self._polars.select(
            query(importlib.import_module("polars").col("price"))
        ).to_series()


@functools.lru_cache(1)
def _arguments(rows: int) -> tuple[Trades]:
    return (Trades(rows),)


def _errand(name: str, floor: float, ours: Method, query: Any = None, **peers: Method) -> Errand:
    peers |= {"Polars": lambda t: t.in_polars(query)} if query else {}
    contenders = {"upsweep": ours, **peers}
    return Errand(name, floor, lambda: contenders, _arguments, range(ROWS, ROWS + 1), (*peers,))


def _in_rows_order(grouped: Any) -> Any:
    """pandas gives the results of windows group by group."""
    return grouped.droplevel(0).sort_index()


def _numbagg() -> Any:
    return importlib.import_module("numbagg")


ERRANDS = (
    _errand(
        "cumsum by an integer key",
        5,
        lambda t: us.cumsum(t.price, by=t.key),
        lambda price: price.cum_sum().over("key"),
        pandas=lambda t: t.price.groupby(t.key, sort=False).cumsum(),
    ),
    _errand(
        "cumsum by a text key",
        1.3,
        lambda t: us.cumsum(t.price, by=t.symbol),
        lambda price: price.cum_sum().over("symbol"),
        pandas=lambda t: t.price.groupby(t.symbol, sort=False).cumsum(),
    ),
    _errand(
        "ewma by an integer key",
        4,
        lambda t: us.ewma(t.price, span=20, by=t.key),
        lambda price: price.ewm_mean(span=20).over("key"),
        pandas=lambda t: _in_rows_order(t.price.groupby(t.key).ewm(span=20).mean()),
    ),
    _errand(
        "rolling_mean of 20 rows by an integer key",
        2,
        lambda t: us.rolling_mean(t.price, 20, by=t.key),
        lambda price: price.rolling_mean(20).over("key"),
        pandas=lambda t: _in_rows_order(t.price.groupby(t.key).rolling(20).mean()),
    ),
    _errand(
        "rolling_mean over 100 s",
        2.5,
        lambda t: us.rolling_mean(t.price, "100s", times=t.time),
        lambda price: price.rolling_mean_by("time", "100s"),
        pandas=lambda t: t.by_time.rolling("100s").mean(),
    ),
    _errand(
        "rolling_max over 100 s",
        2.5,
        lambda t: us.rolling_max(t.price, "100s", times=t.time),
        lambda price: price.rolling_max_by("time", "100s"),
        pandas=lambda t: t.by_time.rolling("100s").max(),
    ),
    _errand(
        "rolling_mean over a day by an integer key",
        2,
        lambda t: us.rolling_mean(t.price, "1D", times=t.time, by=t.key),
        lambda price: price.rolling_mean_by("time", "24h").over("key"),
    ),
    _errand(
        "ewma with times, adjust=False",
        4,
        lambda t: us.ewma(t.price, halflife="100s", times=t.time, adjust=False),
        lambda price: price.ewm_mean_by("time", half_life="100s"),
        pandas=lambda t: t.price.ewm(halflife="100s", times=t.time, adjust=False).mean(),
    ),
    _errand(
        "ewmvar of an array",
        1,
        lambda t: us.ewmvar(t.x, alpha=0.1),
        lambda price: price.ewm_var(alpha=0.1, min_samples=2),
        numbagg=lambda t: _numbagg().move_exp_nanvar(t.x, alpha=0.1),
    ),
    _errand(
        "rolling_corr of arrays, window 100",
        1.5,
        lambda t: us.rolling_corr(t.x, t.y, 100),
        numbagg=lambda t: _numbagg().move_corr(t.x, t.y, window=100),
    ),
)
