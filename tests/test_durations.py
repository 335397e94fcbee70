"""`times` and their spans as users have them: any unit, zone, container and spelling."""

import datetime as dt
import random
import re
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from polars.testing import assert_frame_equal
from support import close, equal, same

import upsweep as us
from upsweep._calls import durations

# With a window of 90 minutes. Each row is a bit of its own.
X, MINUTES = 2 ** np.arange(6), np.array([0, 30, 89, 90, 120, 500])
SUMS = np.array([1, 3, 7, 14, 28, 32])
ELAPSED = MINUTES.astype("m8[m]")
TIMES = np.datetime64("2024-10-26T23:45", "us") + ELAPSED  # Berlin's clocks go back at 01:00 UTC
ZONED = pd.DatetimeIndex(TIMES, tz="UTC").tz_convert("Europe/Berlin")
GIVEN = {
    **{unit: TIMES.astype(f"M8[{unit}]") for unit in ("m", "s", "ms", "us", "ns", "10s")},
    "other byte order": TIMES.astype(TIMES.dtype.newbyteorder()),
    "before 1970": np.datetime64("1969-12-31T23:00") + ELAPSED,
    "timedeltas": ELAPSED - np.timedelta64(1, "h"),
    "Python datetimes": TIMES.tolist(),
    "Python timedeltas": ELAPSED.tolist(),
    "Python zoned": [
        x.replace(tzinfo=dt.UTC).astimezone(ZoneInfo("Europe/Berlin")) for x in TIMES.tolist()
    ],
    "Timestamps": list(ZONED),
    "masked": np.ma.array(TIMES),
    "pandas index": ZONED,
    "pandas zoned": pd.Series(ZONED),
    "pandas timedeltas": pd.Series(ELAPSED),
    "pandas Arrow": pd.Series(ZONED).astype("timestamp[ms, tz=Europe/Berlin][pyarrow]"),
    "Polars zoned": pl.Series(ZONED),
    "Polars durations": pl.Series(ELAPSED.astype("m8[ms]")),
    "Polars times of day": pl.Series([dt.time(*divmod(x, 60)) for x in MINUTES]),
    "Arrow zoned": pa.array(ZONED),
    "Arrow chunks": pa.chunked_array([TIMES[:2], TIMES[2:]]),
    "xarray": xr.DataArray(TIMES, dims="time"),
    "xarray zoned": xr.DataArray(ZONED, dims="time"),
}


@pytest.mark.parametrize("kind", GIVEN)
def test_times(kind):
    same(us.rolling_sum(X, "90min", times=GIVEN[kind]), SUMS)
    weights = np.tril(0.5 ** ((MINUTES[:, None] - MINUTES) / 60))
    close(us.ewma(X, halflife="1h", times=GIVEN[kind]), weights @ X / weights.sum(1))


@pytest.mark.parametrize(
    "window",
    [
        *("90min", "90m", "1h30m", "1.5h", "5400s", "1h 30min", "90 minutes", "5400000ms"),
        *("0.0625D", dt.timedelta(minutes=90), np.timedelta64(90, "m"), pd.Timedelta("90min")),
        np.timedelta64(5400 * 10**9, "ns"),
    ],
    ids=repr,
)
def test_durations(window):
    same(us.rolling_sum(X, window, times=TIMES), SUMS)
    equal(us.rolling_sum(X, window, times=TIMES, closed="both"), [1, 3, 7, 15, 30, 32])


NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "m": 60 * 10**9}
NANOSECONDS |= {"h": 3600 * 10**9, "hours": 3600 * 10**9, "D": 86400 * 10**9, "W": 604800 * 10**9}


def random_duration(rng):
    """A text, and its seconds."""
    text, total = "", 0
    for unit in rng.choices(list(NANOSECONDS), k=rng.randint(1, 3)):
        eighths, gap = rng.choice([8, 1]) * rng.randrange(999), rng.choice(["", " "])
        text += f"{eighths / 8:g}{gap}{unit}{gap}"
        total += Fraction(eighths * NANOSECONDS[unit], 8 * 10**9)
    return text, total


def test_random_texts_are_read_exactly():
    for text, seconds in map(random_duration, [random.Random(0)] * 1000):
        assert durations.in_seconds(text, "window") == seconds, text


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_a_changed_text_is_refused_or_else_read_as_pandas_reads_it():
    rng, compared = random.Random(1), 0
    for _ in range(5000):
        text = random_duration(rng)[0]
        at, other = rng.randrange(len(text)), rng.choice("0.,-+e/_: \n\0MYmsdwµ²٣\ud800")
        text = text[:at] + rng.choice(["", other]) + text[at + rng.choice([0, 1, 99]) :]
        try:
            seconds = durations.in_seconds(text, "window")
        except ValueError as error:
            seconds = str(error)
        if isinstance(seconds, str):
            assert seconds.startswith(f"window is {text!r}")
        elif re.match("[0-9]", text) and text.isascii() and seconds < 2**33:
            expected = pd.Timedelta(text.strip()).as_unit("ns").value
            assert abs(seconds * 10**9 - expected) < 3 + expected / 1e12, text  # pandas rounds
            compared += 1
    assert compared > 1000


@pytest.mark.parametrize("wrap", [list, np.uint16, np.float32, pd.Series, pl.Series, pa.array])
def test_numbers(wrap):
    same(us.rolling_sum(X, 90, times=wrap(MINUTES)), SUMS)


def test_single_nanoseconds_count():
    times = np.datetime64("2024-01-01", "ns") + MINUTES
    for window in ("90ns", pd.Timedelta(90), np.timedelta64(89_001, "ps")):
        same(us.rolling_sum(X, window, times=times), SUMS)
    same(us.rolling_sum(X, "1000W", times=times), X.cumsum())
    same(us.rolling_sum(X, dt.timedelta.max, times=times), X.cumsum())


def test_a_duration_that_is_no_whole_number_of_units():
    times = TIMES.astype("M8[m]")
    for closed in ("right", "both"):
        same(us.rolling_sum(X, "89min30s", times=times, closed=closed), SUMS)
        same(us.rolling_sum(X, "1ns", times=times, closed=closed), X)


def test_dates():
    days = np.datetime64("2024-01-01") + MINUTES
    for times in (days, days.tolist(), pl.Series(days), pa.array(days), pd.Series(days.tolist())):
        same(us.rolling_sum(X, "90D", times=times), SUMS)
    months = np.array(["2023-01", "2023-02", "2023-03"], "M8[M]")
    equal(us.rolling_sum([1, 2, 4], "30D", times=months), [1, 2, 6])


def test_a_day_is_24_hours_when_the_clocks_change():
    noons = pd.date_range("2024-03-29 12:00", periods=4, freq="D", tz="Europe/Berlin")
    for times in (noons, pl.Series(noons), noons.to_pydatetime()):
        equal(us.rolling_sum([1, 2, 4, 8], "1D", times=times), [1, 2, 6, 8])


@pytest.mark.parametrize("index", [ZONED, pd.TimedeltaIndex(ELAPSED)], ids=type)
def test_an_index_of_times_serves(index):
    series = pd.Series(X, index, name="size")
    expected = pd.Series(SUMS, index, name="size")
    pd.testing.assert_series_equal(us.rolling_sum(series, "90min"), expected)
    pd.testing.assert_frame_equal(us.rolling_sum(series.to_frame(), "90min"), expected.to_frame())
    equal(us.rolling_sum(series, 2, min_periods=1), [1, 3, 6, 12, 24, 48])


def test_a_repeated_call_sees_new_times():
    times = TIMES.copy()
    for _ in range(2):
        same(us.rolling_sum(X, "90min", times=times), SUMS)
    same(us.rolling_sum(X, "90min", times=times.view("M8[ns]")), X.cumsum())
    times[:] = times[0]
    same(us.rolling_sum(X, "90min", times=times), X.cumsum())


def test_a_named_column_of_times_is_left_out():
    columns = {"time": ZONED, "size": X, "price": np.float32(X), "key": [0] * 6}
    expected, options = {"size": SUMS, "price": np.float32(SUMS)}, {"times": "time", "by": "key"}
    found = us.rolling_sum(pd.DataFrame(columns), "90min", **options)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected))
    found = us.rolling_sum(pl.from_pandas(pd.DataFrame(columns)), "90min", **options)
    assert_frame_equal(found, pl.DataFrame(expected))


@pytest.mark.parametrize("library", [pd, pl])
def test_each_column_against_one_series(library, rng):
    frame = pd.DataFrame(rng.normal(size=(6, 2)), TIMES, ["a", "b"])
    expected = frame.rolling("90min").cov(frame["b"])
    table = library.DataFrame({"time": TIMES, "a": frame["a"].values, "b": frame["b"].values})
    found = us.rolling_cov(table, table["b"], "90min", times="time")
    assert list(found.columns) == ["a", "b"]
    close(found.to_numpy(), expected)
