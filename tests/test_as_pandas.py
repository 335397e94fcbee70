"""Random tables against pandas, which decides on equal times and empty windows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, is_older, same
from windows_oracle import CLOSED, ticks

import upsweep as us

quick = settings(max_examples=25)


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    length, count, gaps = (
        draw(st.sampled_from(choices)) for choices in ((60, 9, 1), (1, 3, 8), (0, 0.1, 0.6))
    )
    x, y = np.where(rng.random((2, length)) < gaps, np.nan, rng.integers(-99, 99, (2, length)) / 4)
    index = pd.to_datetime(1_700_000_000 + ticks(rng, length), unit="s")
    return pd.DataFrame({"x": x, "y": y, "key": rng.integers(count, size=length)}, index)


@st.composite
def windows(draw):
    size = draw(st.sampled_from([4, 1, 2, 7, 50]))
    return {
        "window": f"{size}s" if draw(st.booleans()) else size,
        "min_periods": draw(st.none() | st.integers(0, min(size, 3))),
        "center": draw(st.booleans()),
        "closed": draw(st.sampled_from(CLOSED)),
    }


def by_key(table, function):
    expected = np.empty(len(table))
    for rows in table.groupby("key").indices.values():
        expected[rows] = function(table.iloc[rows])
    return expected


def keys(table):
    return {"by": table["key"]} if table["key"].nunique() > 1 else {}


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
@quick
@given(tables())
def test_running(name, table):
    expected = getattr(table.groupby("key")["x"], f"cum{name}")()
    found = getattr(us, f"cum{name}")(table["x"], by=table["key"])
    pd.testing.assert_series_equal(found, expected, rtol=1e-13, atol=0)


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "var", "std"])
@quick
@given(tables(), windows())
def test_windows(name, table, options):
    found = getattr(us, f"rolling_{name}")(table["x"], **options, **keys(table))
    if name == "std":  # a root would magnify what pandas leaves behind in a flat window
        found, name = found**2, "var"
    close(found, by_key(table, lambda t: getattr(t["x"].rolling(**options), name)()), atol=1e-9)


@quick
@given(tables(), windows())
def test_covariances_and_correlations(table, options):
    def theirs(name, a, b):
        both = table.assign(x=table["x"] + 0 * table["y"], y=table["y"] + 0 * table["x"])
        with np.errstate(all="ignore"):
            return by_key(both, lambda t: getattr(t[a].rolling(**options), name)(t[b]))

    given = table["x"], table["y"]
    close(us.rolling_cov(*given, **options, **keys(table)), theirs("cov", "x", "y"), atol=1e-9)
    varies = (theirs("cov", "x", "x") > 1e-6) & (theirs("cov", "y", "y") > 1e-6)
    expected = np.where(varies, theirs("corr", "x", "y"), np.nan)
    close(us.rolling_corr(*given, **options, **keys(table)), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["mean", "var", "std"])
@pytest.mark.parametrize("adjust", [True, False])
@quick
@given(
    tables(),
    st.sampled_from([{"com": 2.5}, {"span": 9}, {"halflife": 2}, {"alpha": 0.3}, {"com": 0}]),
    st.sampled_from([0, 3]),
    st.booleans(),
    st.booleans(),
)
def test_weighted(name, adjust, table, rate, min_periods, ignore_na, bias):
    options = {"adjust": adjust, "min_periods": min_periods, "ignore_na": ignore_na, **rate}
    more = {"bias": bias} if name == "var" else {}
    function = {"mean": us.ewma, "var": us.ewmvar, "std": us.ewmstd}[name]
    expected = by_key(table, lambda t: getattr(t["x"].ewm(**options), name)(**more))
    close(function(table["x"], by=table["key"], **options, **more), expected, 1e-9, 1e-12)


@given(tables(), st.booleans(), st.booleans(), st.sampled_from([0, 3]))
def test_weighted_in_time(table, adjust, ignore_na, min_periods):
    adjust |= is_older("pandas", "3")  # which had no other
    options = {"adjust": adjust, "ignore_na": ignore_na, "min_periods": min_periods}
    expected = by_key(table, lambda t: t["x"].ewm(halflife="5s", times=t.index, **options).mean())
    close(us.ewma(table["x"], halflife="5s", **options, **keys(table)), expected, 1e-9, 1e-12)


@quick
@given(tables(), st.sampled_from([None, 1, 2]), st.booleans())
def test_filling(table, limit, reverse):
    grouped = table.groupby("key")["x"]
    expected = (grouped.bfill if reverse else grouped.ffill)(limit=limit)
    found = us.ffill(table["x"], limit=limit, reverse=reverse, by=table["key"])
    same(found.to_numpy(), expected.to_numpy())
