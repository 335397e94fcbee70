"""Features of interleaved trades, for each symbol: in pandas, in a lazy Polars query, and live."""

import numpy as np
import pandas as pd
import polars as pl

import upsweep as us

rng, count = np.random.default_rng(0), 5000
market = rng.normal(0, 1e-3, count)
trades = pd.DataFrame(
    {
        "time": pd.Timestamp("2024-03-08 14:30", tz="UTC")
        + pd.to_timedelta(rng.exponential(1000, count).cumsum().round(), "ms"),
        "symbol": rng.choice(["ACME", "BOLT", "CORK"], count),
        "size": rng.integers(1, 500, count) * 1.0,
        "market": market,
        "change": 1.5 * market + rng.normal(0, 1e-3, count),
    }
)
trades["price"] = 100 * us.cumprod(1 + trades["change"], by=trades["symbol"])


def features(column, by, times):
    """The same lines serve Series and expressions."""
    price, size, change, market = map(column, ("price", "size", "change", "market"))
    recent = {"window": "5min", "times": times, "by": by}
    return {
        "vwap": us.cumsum(price * size, by=by) / us.cumsum(size, by=by),
        "volatility": us.rolling_std(change, **recent),
        "beta": us.rolling_cov(change, market, **recent) / us.rolling_var(market, **recent),
        "drawdown": price / us.cummax(price, by=by) - 1,
    }


in_pandas = pd.DataFrame(features(trades.get, us.groups(trades["symbol"]), trades["time"]))
in_polars = pl.from_pandas(trades).lazy().select(**features(pl.col, "symbol", "time")).collect()

# A stream takes one array. The covariance of two is a quarter of var(x + y) - var(x - y).
totals, peaks = us.Stream(us.cumsum, 0), us.Stream(us.cummax)
variances = us.Stream(us.rolling_var, 0, window="5min")


def on_arrival(batch):
    price, size, x, y = (batch[name].to_numpy() for name in ("price", "size", "change", "market"))
    by, times = us.groups(batch["symbol"]), batch["time"]
    paid, traded = totals.push(np.c_[price * size, size], by=by).T
    own, overall, plus, minus = variances.push(np.c_[x, y, x + y, x - y], by=by, times=times).T
    drawdown = price / peaks.push(price, by=by) - 1
    return np.c_[paid / traded, np.sqrt(own), (plus - minus) / 4 / overall, drawdown]


live = np.concatenate([on_arrival(trades[i : i + 37]) for i in range(0, count, 37)])

np.testing.assert_array_equal(in_polars.to_numpy(), in_pandas)
np.testing.assert_allclose(live, in_pandas, rtol=1e-9)
acme = trades[trades["symbol"] == "ACME"]
expected = acme.rolling("5min", on="time")["change"].std()
np.testing.assert_allclose(in_pandas["volatility"][acme.index], expected, rtol=1e-7)
print(in_pandas.groupby(trades["symbol"]).last())
