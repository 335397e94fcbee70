"""Bad labels, times and durations get an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import upsweep as us

nan = np.nan
X, BY, TIMES = np.ones(4), [0, 1, 0, 1], np.arange(4).astype("M8[s]")
IN_TIME = {
    "window": lambda x, span, **k: us.rolling_sum(x, span, **k),
    "halflife": lambda x, span, **k: us.ewma(x, halflife=span, **k),
}


@pytest.fixture(params=IN_TIME)
def in_time(request):
    return IN_TIME[request.param]


@pytest.mark.parametrize(
    ("times", "span"),
    [
        ([0, 1, nan, nan], 2),
        ([0, 1, None, None], 2),
        (np.array([0, 1, "NaT", "NaT"], "M8[s]"), "2s"),
        (np.ma.masked_greater(np.arange(4), 1), 2),
        (pd.Series([0, 1, None, None], dtype="Int64"), 2),
        (pd.to_datetime([0, 1, None, None], utc=True), "2s"),
        (pl.Series([0, 1, None, None]), 2),
        (pa.array([0, 1, None, None], pa.timestamp("s")), "2s"),
    ],
)
def test_missing_times(in_time, times, span):
    with pytest.raises(ValueError, match="times is missing at position 2"):
        in_time(X, span, times=times)


@pytest.mark.parametrize("position", [0, 3])
def test_a_missing_time_at_either_end(in_time, position):
    times = TIMES.copy()
    times[position] = "NaT"
    with pytest.raises(ValueError, match=f"missing at position {position}"):
        in_time(X, "2s", times=times, by=range(4))


def test_times_that_decrease(in_time, backend):
    x = np.ones(6, "f4")
    with pytest.raises(ValueError, match="times decreases at position 2"):
        in_time(x, 2, times=np.uint8([0, 5, 4, 3, 9, 0]), backend=backend)
    with pytest.raises(ValueError, match=r"decreases at position 3.*position 1.*group"):
        in_time(x, 2, times=[9, 5, 9, 4, 0, 0], by=[0, 1] * 3, backend=backend)


def test_the_first_of_two_faults_is_named(in_time):
    with pytest.raises(ValueError, match="decreases at position 1"):
        in_time(X, 2, times=[1, 0, 2, nan])
    with pytest.raises(ValueError, match="missing at position 1"):
        in_time(X, 2, times=[1, nan, 2, 0])


def test_nothing_is_written_before_an_error():
    out = np.zeros(4)
    with pytest.raises(ValueError, match="decreases at position 3"):
        us.rolling_sum(X, 2, times=[0, 1, 2, 1], out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("span", "times", "error", "words"),
    [
        *((text, TIMES, ValueError, "months and years") for text in ("1 month", "1mo", "1M", "2Y")),
        (np.timedelta64(1, "M"), TIMES, ValueError, "months and years"),
        *((text, TIMES, ValueError, "not a duration") for text in ("5", "", "5 parsecs", "1h30")),
        (np.timedelta64("NaT"), TIMES, ValueError, "no length"),
        (np.timedelta64(5), TIMES, ValueError, "give it a unit"),
        ("0s", TIMES, ValueError, "more than 0"),
        (-1, range(4), ValueError, "more than 0"),
        (nan, range(4), ValueError, "nan"),
        (5, TIMES, TypeError, "pass a duration"),
        ("5s", range(4), TypeError, "times holds int64"),
        ("5s", None, TypeError, "no times"),
        (np.timedelta64(5, "ns"), None, TypeError, "no times"),
        ("5s", TIMES[:3], ValueError, r"times has shape \(3,\).*\(4,\)"),
        ("5s", TIMES[None], ValueError, r"times has shape \(1, 4\)"),
        ("5s", list("abcd"), TypeError, "times has dtype"),
        ("5s", "time", ValueError, "no columns"),
    ],
)
def test_spans_and_times_that_do_not_go_together(in_time, span, times, error, words):
    with pytest.raises(error, match=words):
        in_time(X, span, times=times)


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series])
def test_a_duration_is_never_read_as_a_count(in_time, wrap):
    with pytest.raises(TypeError, match="no times"):
        in_time(wrap(X), pd.Timedelta(2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: us.cumsum(X, by=BY[:3]), r"by has shape \(3,\).*\(4,\)"),
        (lambda: us.cumsum(X, by=[0]), r"by has shape \(1,\)"),
        (lambda: us.cumsum(X, by=us.groups(BY * 2)), r"by has shape \(8,\)"),
        (lambda: us.cumsum(X, by=np.zeros((4, 2))), r"by has shape \(4, 2\)"),
        (lambda: us.cumsum(X, by=(BY, BY[:3])), r"one length, not \[4, 3\]"),
        (lambda: us.cumsum(X, by="key"), "no columns"),
        (lambda: us.cumsum(X, by=BY, segments=BY), "by.*segments"),
        (
            lambda: us.cumsum(X, by=BY, include_initial=True),
            "by.*include_initial|include_initial.*by",
        ),
        (lambda: us.rolling_sum(X, 2, by=BY, valid=True), "by.*valid|valid.*by"),
        (lambda: us.rolling_sum(X, 2, times=range(4), valid=True), "valid.*times"),
        (lambda: us.rolling_sum(X, 2, closed="open"), "closed must be one of"),
        (lambda: us.rolling(np.add, X, 2, min_periods=3), "min_periods is 3"),
        (lambda: us.rolling_cov(X, X[:3], 2), "broadcast"),
        (lambda: us.ewma(X, span=3, times=range(4)), "only with halflife"),
        (lambda: us.ewmvar(X, span=3, com=1), "exactly one of"),
        (lambda: us.ewmstd(X, com=-1), "com must be at least 0"),
        (lambda: us.ffill(X, limit=-1), "limit"),
        (lambda: us.cumsum(pd.Series(X), by=pd.Series(BY)[::-1]), "by has another index"),
    ],
)
def test_options(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "names", [{"by": "kye"}, {"by": ["key", "kye"]}, {"times": "kye"}], ids=str
)
def test_a_column_that_is_not_there(library, names):
    with pytest.raises(ValueError, match=f"{next(iter(names))} names 'kye', which is not a column"):
        us.rolling_sum(library.DataFrame({"key": BY, "x": X}), 2, **names)


def test_a_mistyped_name_in_a_list():
    with pytest.raises(ValueError, match="'symbl', which is not a column"):
        us.cumsum(pd.DataFrame({"symbol": list("aba"), "x": 1}), by=["symbl"])


def test_a_list_of_keys_is_no_error():
    frame = pd.DataFrame({"k": list("abaa"), "x": 1})
    assert us.cumsum(frame, by=["k", pd.Series([0, 0, 0, 1])])["x"].tolist() == [1, 1, 2, 1]


@pytest.mark.parametrize("position", [2, 2**15 - 1, 2**15, 2**15 + 1, 39_999, 40_001, 2**17 - 1])
def test_one_bad_time_among_many_that_are_in_order_only_by_group(position):
    by = np.arange(2**17) // 40_000 * 3
    x, times = np.ones(2**17), np.arange(2**17) % 40_000.0
    assert us.rolling_sum(x, 2, by=by, times=times).sum() == 2 * 2**17 - 4
    for bad, what in ((-1, "decreases"), (nan, "is missing"), (np.inf, "is infinite")):
        times[position] = bad
        with pytest.raises(ValueError, match=f"times {what} at position {position}[,;]"):
            us.rolling_sum(x, 2, by=by, times=times)
