"""pandas, Polars and xarray, each against its own library's result."""

import functools
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
import xarray as xr
from support import equal, same

import upsweep as us
from upsweep._calls import dispatch
from upsweep._containers import frames, gapped
from upsweep._containers import polars as polars_adapter

VALUES, INDEX = [None, 3, None, 1, 4, 2], pd.Index(list("uvwxyz"), name="letter")
FAMILIES = ["float32", "Int64", "UInt8", "Float64", "int64[pyarrow]", "double[pyarrow]"]
MIXED = pd.DataFrame(
    {
        "big": 2**60 + np.arange(6),
        "small": pd.array(VALUES, "Int64"),
        "real": np.array(VALUES, "f4"),
        "flag": [True, False] * 3,
    },
    INDEX,
).rename_axis(columns="kind")
UNIFORM = pd.DataFrame(np.array([VALUES, VALUES[::-1], range(6)], float).T, INDEX, list("aab"))
POLAR = pl.DataFrame({name: MIXED[name].tolist() for name in ("big", "flag")} | {"small": VALUES})


def matches(actual, expected):
    assert type(actual) is type(expected)
    module = pd.testing if isinstance(expected, pd.Series | pd.DataFrame) else polars.testing
    (module.assert_series_equal if len(expected.shape) == 1 else module.assert_frame_equal)(
        actual, expected
    )


@pytest.mark.parametrize("dtype", FAMILIES)
def test_pandas_series(dtype):
    x = pd.Series(VALUES, INDEX, dtype, "x")
    before = x.copy()
    matches(us.cumsum(x), x.cumsum())
    matches(us.cummax(x), x.cummax())
    matches(us.ffill(x), x.ffill())
    matches(us.cumsum(x, reverse=True, skipna=False), x[::-1].cumsum(skipna=False)[::-1])
    matches(us.cumsum(x, skipna=True), x.fillna(0).cumsum())
    matches(x, before)


@pytest.mark.parametrize(
    "frame", [MIXED, UNIFORM, MIXED[:0], MIXED[[]]], ids=lambda x: str(x.shape)
)
def test_pandas_frames(frame):
    matches(us.cumsum(frame), frame.cumsum())
    matches(us.cummax(frame, "index"), frame.cummax())


def test_pandas_across_columns_and_windows():
    matches(us.cumsum(UNIFORM, "columns"), UNIFORM.cumsum(axis=1))
    matches(us.cumsum(MIXED[["real", "big"]], 1), MIXED[["real", "big"]].cumsum(axis=1))
    matches(us.rolling_mean(UNIFORM, 3, min_periods=2), UNIFORM.rolling(3, min_periods=2).mean())
    matches(us.ewma(UNIFORM, span=3), UNIFORM.ewm(span=3).mean())
    whole = UNIFORM.rolling(4, center=True, min_periods=1).max()[2:-1]
    matches(us.rolling_max(UNIFORM, 4, center=True, min_periods=1, valid=True), whole)
    matches(us.rolling_sum(UNIFORM, 2, 1, valid=True), UNIFORM.T.rolling(2).sum().T.iloc[:, 1:])


def test_positions_stay_missing():
    expected = pd.Series([None, 1, None, 1, 4, 4], INDEX, "Int64", "real")
    matches(us.cumargmax(MIXED["real"]), expected)
    matches(us.cumargmax(MIXED[["real"]]), MIXED[["real"]].assign(real=expected))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times(zone):
    times = pd.Series(pd.to_datetime(["2020-05-01", None, "2019-01-01", "2021-01-01"]))
    times = times.dt.tz_localize(zone)
    matches(us.cummax(times), times.cummax())
    matches(us.cumsum(times - times[0]), (times - times[0]).cumsum())
    arrow = times.convert_dtypes(dtype_backend="pyarrow")
    matches(us.cummax(arrow), arrow.cummax())
    for polar in (pl.from_pandas(times), pl.from_pandas(times).dt.date()):
        matches(us.cummax(polar), polar.cum_max())


def test_each_member_keeps_its_own_name_and_zone():
    def both(p, q):
        return p[0] + q[0], np.maximum(p[1], q[1])

    counts = pd.Series([1, 2], name="count")
    times = pd.Series(pd.to_datetime(["2020-01-02", "2020-01-01"]), name="time")
    times = times.dt.tz_localize("Asia/Tokyo")
    for wrap in (pd.Series, lambda x: x.to_frame("a"), pl.from_pandas):
        for scan in (lambda xs: us.scan(both, xs), us.Stream(both).push):
            total, latest = scan((wrap(counts), wrap(times)))
            matches(total, wrap(counts.cumsum()))
            matches(latest, wrap(times.cummax()))
    assert [y.name for y in us.scan(both, (CUBE, CUBE.rename("snow")), 1)] == ["rain", "snow"]


@pytest.mark.parametrize("wrap", [pd.Series, pl.from_pandas])
def test_initial_may_be_the_librarys_own_time(wrap):
    times = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"]).tz_localize("Asia/Tokyo"))
    x = wrap(times)
    assert us.cummax(x, initial=x[1]).to_list() == [x[1], x[1]]


def test_a_pandas_dtype_and_attrs_are_kept():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    frame.attrs["units"] = "mm"
    matches(us.cumsum(frame, dtype="Int32"), frame.cumsum().astype("Int32"))
    matches(us.cumsum(frame, 1, dtype="Int32"), frame.cumsum(axis=1).astype("Int32"))
    for x in (frame, frame["a"], frame.assign(c=0.5)):
        assert us.cumsum(x).attrs == {"units": "mm"}


def test_the_result_has_axes_of_its_own():
    frame = pd.DataFrame({"a": [1, 2]})
    for axis in (*us.cumsum(frame).axes, us.cumsum(x := frame["a"]).index):
        axis.name = "changed"
    assert [frame.index.name, frame.columns.name, x.index.name] == [None] * 3


def test_initial_is_typed_for_each_column():
    frame, start = pd.DataFrame({"a": [1], "b": [1.0]}), [2**60 + 1, 0.5]
    for initial in (start, pd.Series(start, frame.columns, object)):
        matches(us.cumsum(frame, initial=initial), pd.DataFrame({"a": [2**60 + 2], "b": [1.5]}))


def test_without_skipping_nan_spreads_as_any_missing_item():
    x = pd.Series([1, np.nan, 3])
    matches(us.cumargmax(x, skipna=False), pd.Series([0, None, None], dtype="Int64"))
    matches(us.cumsum(x, skipna=False, dtype=int), pd.Series([1, None, None], dtype="Int64"))


def test_options_for_each_column():
    frame, key = MIXED[["big", "small"]], pd.Series(list("aabbbc"), INDEX)
    matches(us.cumsum(frame, segments=key), frame.groupby(key).cumsum())
    matches(us.cumsum(frame, initial=[1, 2]), frame.cumsum() + np.array([1, 2]))
    matches(us.cumsum(frame, reset=frame.notna()), frame)
    matches(us.cumsum(frame, dtype="Float64")["small"], frame["small"].cumsum() * 1.0)
    matches(us.linear_recurrence(pd.Series(1, INDEX), frame), frame.cumsum())
    matches(us.scan(us.ops.affine, (1, frame))[1], frame.cumsum())


@pytest.mark.parametrize(
    "labels",
    [
        ["a", pd.NA, pd.NA, "a"],
        np.array([1, pd.NA, np.nan, 1], object),
        pd.array([1, None, None, 1]),
        pd.Index(["a", None, None, "a"], "string"),
        pd.Series(["a", None, None, "a"], dtype="category"),
        pd.Series([2**60, 2**60 + 1, 2**60 + 1, None], dtype="Int64"),
        pl.Series(["a", None, None, "a"]),
        xr.DataArray(list("abba")),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_missing_labels_equal_each_other(labels):
    same(us.cumsum(np.ones(4), segments=labels), np.array([1.0, 1, 2, 1]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("rows", [2, 3])
def test_a_vector_of_resets_goes_down_the_rows_of_groups(frame, rows):
    ones, reset = frame({"a": [1.0] * rows, "b": [1] * rows}), np.arange(rows) == 1
    equal(us.cumsum(ones, reset=reset, by=[0] * rows).to_numpy().T, [[1, 1, 2][:rows]] * 2)


def test_a_stream_of_frames():
    totals = us.Stream(us.ops.add)
    matches(pd.concat(map(totals.push, [UNIFORM[:1], UNIFORM[1:3], UNIFORM[3:]])), UNIFORM.cumsum())
    totals, x = us.Stream(us.ops.add), POLAR["small"]
    matches(pl.concat([totals.push(x[:3]), totals.push(x[3:])]), x.cum_sum())


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int32, pl.UInt8, pl.Float32, pl.Boolean], ids=str)
def test_polars_series(dtype):
    for x in (pl.Series("x", VALUES).cast(dtype), pl.Series("x", [1, 0, 1]).cast(dtype)):
        matches(us.cumsum(x), x.cum_sum())
        matches(us.cummin(x, reverse=True), x.cum_min(reverse=True))
    matches(us.cumprod(x), x.cum_prod())


def test_polars_frames():
    matches(us.cumsum(POLAR), POLAR.select(pl.all().cum_sum()))
    matches(us.cumsum(POLAR, dtype=pl.Float64), POLAR.cast(pl.Float64).select(pl.all().cum_sum()))
    matches(us.ffill(POLAR), POLAR.fill_null(strategy="forward"))
    matches(us.rolling_mean(POLAR["small"], 2), POLAR["small"].rolling_mean(2))
    exact = POLAR.drop("flag")
    matches(
        us.rolling_sum(exact, 2, min_periods=1),
        exact.select(pl.all().rolling_sum(2, min_samples=1)),
    )
    matches(us.cumsum(exact, 1), exact.with_columns(small=exact["big"] + exact["small"]))
    gaps = pl.Series([1, None, np.nan, 2], strict=False)
    matches(us.cumsum(gaps), gaps.cum_sum())


@pytest.mark.parametrize(
    "wrap",
    [
        pd.Series,
        lambda x: pd.DataFrame(x.reshape(-1, 4)),
        pl.Series,
        xr.DataArray,
        lambda x: pd.Series(np.where(np.arange(x.size) % 9, 1, np.nan)),
    ],
)
def test_only_the_result_is_allocated(wrap):
    x = wrap(np.ones(2**20, int))
    us.cumsum(x)
    tracemalloc.start()
    us.cumsum(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.125 * 8 * 2**20  # not even a byte for each item


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("rows", [40, frames.LONG])
def test_short_columns_of_one_dtype_are_one_call(library, rows, rng, monkeypatch):
    kinds = ["Float64", "Int32", "float32"] * 4
    holed = np.where(rng.random((12, rows)) < 0.1, np.nan, rng.integers(0, 9, (12, rows)))
    frame = pd.DataFrame({f"c{i}": pd.array(holed[i], kind) for i, kind in enumerate(kinds)})
    expected = frame.cummax()
    if library == "polars":
        frame, expected = pl.from_pandas(frame), pl.from_pandas(expected)
    shapes, scanned = [], gapped.scanned
    monkeypatch.setattr(dispatch, "quickly_for", lambda kind: None)
    monkeypatch.setattr(
        gapped, "scanned", lambda *a, **k: shapes.append(a[1][0][0].shape) or scanned(*a, **k)
    )
    matches(us.cummax(frame), expected)
    assert shapes == ([(rows, 4)] * 3 if rows == 40 else [(rows, 1)] * 12)


@pytest.mark.parametrize("skipna", [None, False, True])
@pytest.mark.parametrize("dtype", ["Int64", "Float64", "int64[pyarrow]"])
def test_a_column_does_not_depend_on_the_gaps_of_others(dtype, skipna):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [1, None, 3], "c": [None, 1, 0]}, dtype=dtype)
    calls = [functools.partial(f, exclusive=True) for f in (us.cummax, us.cumsum, us.cumprod)]
    for table in (frame, pl.from_pandas(frame)):
        for call in (*calls, us.cummin, us.cumargmax, us.cumvar):
            together = call(table, skipna=skipna)
            for name in "abc":
                matches(together[name], call(table[name], skipna=skipna))


def test_the_extra_output_of_an_empty_frame_reads_no_item():
    empty = pl.DataFrame({"a": VALUES, "b": VALUES}).head(0)
    assert us.cumsum(empty, include_initial=True, backend="reference").rows() == [(0, 0)]


def test_only_the_columns_with_gaps_become_nullable():
    frame = pd.DataFrame({"a": [1.0, 2], "b": [np.nan, 2], "c": [1, 2]})
    assert us.cumargmax(frame).dtypes.astype(str).tolist() == ["int64", "Int64", "int64"]


def test_columns_that_were_scanned_together_change_apart():
    result = us.cumsum(pd.DataFrame({"a": [1, None], "b": [2, 3]}, dtype="Int64"))
    result.iloc[1, 0], result.iloc[0, 1] = 7, None
    matches(result, pd.DataFrame({"a": [1, 7], "b": [None, 5]}, dtype="Int64"))


def test_nulls_are_found_in_any_slice_and_across_chunks(rng):
    whole = pl.Series([None if x < 30 else x for x in rng.integers(0, 99, 200, np.int16)])
    for start in range(20):
        for x in (whole[start:-start], pl.concat([whole[start:50], whole], rechunk=False)):
            matches(us.cummax(x), x.cum_max())


SHORT_WAYS = {
    "initial": lambda x: us.cumsum(x, reverse=True, initial=2),
    "spreading": lambda x: us.cummax(x, exclusive=True, skipna=False),
    "positions": lambda x: us.cumargmax(x),
    "windows": lambda x: us.rolling_sum(x, 3, 0, min_periods=1),
    "smoothing": lambda x: us.ewma(x, span=3),
    "filling": lambda x: us.ffill(x),
    "filling nearby": lambda x: us.ffill(x, limit=1, reverse=True),
}


def tables_of_each_family(rng):
    holed = np.where(rng.random(30) < 0.4, np.nan, rng.integers(0, 9, 30))
    holed[[0, -1]] = np.nan
    kinds = "float64", "Float64", "Int16", "double[pyarrow]", "int16[pyarrow]"
    gapped = pd.DataFrame({kind: pd.Series(holed).astype(kind) for kind in kinds})[3:]
    full = gapped.fillna(1).astype({"float64": "int16"})
    for frame in (gapped, full, gapped[["float64"] * 2]):
        yield from (frame, *(frame.iloc[:, i] for i in range(frame.shape[1])))
    for frame in map(pl.from_pandas, (gapped, full)):
        yield from (frame, *frame)
    yield pl.Series([np.nan, None, 1, np.nan, None, 2])


@pytest.mark.parametrize("name", SHORT_WAYS)
def test_a_shortcut_from_a_table_gives_what_the_road_does(name, rng, monkeypatch):
    call, tables = SHORT_WAYS[name], list(tables_of_each_family(rng))
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "quickly_for", lambda kind: None)
        expected = list(map(call, tables))
    monkeypatch.delattr(gapped, "scanned")
    for table, wanted in zip(tables, expected, strict=True):
        if name != "positions" or np.ndim(table) == 1 or len(set(table.dtypes)) > 1:
            matches(call(table), wanted)


def test_a_shortcut_fills_text_and_times_as_the_road_does(monkeypatch):
    text, times = [None, "a", None, "b", None], pd.to_datetime([None, 5, None, 3, None], unit="D")
    columns = {"text": text, "kind": pd.Categorical(text), "time": times, "span": times - times[1]}
    frame = pd.DataFrame(columns | {"zoned": times.tz_localize("Asia/Tokyo"), "count": range(5)})
    polar = pl.from_pandas(frame).with_columns(day=pl.col("time").dt.date())
    for _ in range(2):
        matches(us.ffill(frame), frame.ffill())
        matches(us.ffill(polar), polar.select(pl.all().forward_fill()))
        monkeypatch.setattr(dispatch, "quickly_for", lambda kind: None)


def test_a_shortcut_leaves_to_the_road_what_changes_labels_or_dtypes():
    x = pd.Series([1.0, 2, 4], list("abc"))
    matches(us.cumsum(x), x.cumsum())
    matches(us.cumsum(x, dtype="Float32"), x.cumsum().astype("Float32"))
    matches(us.rolling_sum(x, 2, valid=True), x.rolling(2).sum()[1:])
    with pytest.raises(ValueError, match="no place in the index"):
        us.cumsum(x, include_initial=True)
    with pytest.raises(np.exceptions.AxisError):
        us.cumsum(x, 1)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "Float64"])
def test_a_column_with_nothing_to_fill_is_checked_and_copied(dtype):
    x = pd.Series([1, 2], dtype=dtype)
    for _ in range(2):
        filled = us.ffill(x)
        filled.iloc[0] = 9
    assert x.tolist() == [1, 2]
    with pytest.raises(ValueError, match="limit"):
        us.ffill(x, limit=-1)


@pytest.mark.parametrize("dtypes", [("int64", "int64"), ("Int64", "Float64"), ("Int64", "float64")])
def test_a_frame_with_nothing_to_fill_is_not_changed_through_its_result(dtypes):
    given = pd.DataFrame({name: pd.array([1, 2], x) for name, x in zip("ab", dtypes, strict=True)})
    given.attrs, expected = {"units": ["m"]}, given.copy()
    for _ in range(3):
        matches(filled := us.ffill(given), expected)
        filled.iloc[0], filled.index.name, filled.columns.name = 9, "rows", "columns"
        filled.attrs["units"].clear()
    matches(given, expected)
    assert given.attrs == {"units": ["m"]}


@pytest.mark.parametrize("dtype", ["int64", "Int64", "Float64"])
def test_a_series_with_nothing_to_fill_shares_no_memory_that_can_be_written(dtype):
    x = pd.Series([1, 2], dtype=dtype)
    for _ in range(3):
        us.ffill(x).array[0] = 7
    assert x.tolist() == [1, 2]


def test_polars_text_with_nothing_to_fill_is_not_changed_through_its_result():
    text = pl.Series(["a", "b"])
    for _ in range(3):
        us.ffill(text)[0] = "z"
    assert text.to_list() == ["a", "b"]


@pytest.mark.parametrize("count", [2, frames.FEW + 1])
def test_the_columns_of_a_polars_frame_keep_any_names(count):
    names = ["", "^a$", *map(str, range(count - 2))]
    given = pl.DataFrame({name: [1, None, 2] for name in names})
    for _ in range(3):
        assert us.cumsum(given).to_dict(as_series=False) == {x: [1, None, 3] for x in names}
    assert given.columns == names


def test_a_polars_column_outlives_its_series():
    values, missing = polars_adapter.Polars(None).read(pl.Series([1.5, None] * 50_000)[9:] + 1)
    pl.Series([7.0] * 100_000)  # which would take its memory
    same(values[~missing], np.full(49_995, 2.5))


def test_texts_with_equal_hashes_are_still_told_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda labels: pl.Series([5] * len(labels)))
    found = us.cumsum(pl.Series([1, 2, 4, 8]), by=pl.Series(["a", None, "a", "b"]))
    assert found.to_list() == [1, 2, 5, 8]


def test_nan_is_masked_in_an_out_that_can_say_so():
    out = np.ma.zeros(3)
    assert us.cumsum(pd.Series([1, np.nan, 2]), out=out).tolist() == [1, None, 3]


CUBE = xr.DataArray(
    np.arange(12.0).reshape(3, 4),
    {"place": list("abc"), "time": [10, 20, 30, 40], "phase": ("time", [0, 0, 1, 1]), "run": 7},
    ("place", "time"),
    "rain",
    {"units": "mm"},
)


def test_a_data_array_has_a_shortcut(monkeypatch):
    us.cumsum(CUBE.values)
    monkeypatch.delattr(dispatch, "run")
    for dim in CUBE.dims:
        xr.testing.assert_identical(us.cumsum(CUBE, dim), CUBE.cumsum(dim, keep_attrs=True))


def test_xarray():
    identical, time = xr.testing.assert_identical, CUBE["time"]
    identical(us.cumsum(CUBE, "time"), CUBE.cumsum("time", keep_attrs=True))
    identical(us.cumprod(CUBE, 0), CUBE.cumprod("place", keep_attrs=True))
    identical(us.rolling_sum(CUBE, 2, "time", valid=True), CUBE.rolling(time=2).sum()[:, 1:])
    identical(us.linear_recurrence(xr.ones_like(CUBE.T), CUBE, "time"), us.cumsum(CUBE, "time").T)
    equal(us.linear_recurrence(CUBE[:, 0].drop_vars(["time", "phase"]), time, "time")[1, 1], 60)
    equal(us.cumsum(CUBE, "time", segments=CUBE["phase"])[0], [0, 1, 2, 5])
    equal(us.cumsum(CUBE, "time", reset=time == 30, initial=CUBE.max("time"))[0], [3, 4, 2, 5])
    equal(us.cumsum(CUBE)["time"], np.tile(time, 3))
    equal(us.cumsum(CUBE), np.cumsum(CUBE.values))
    equal(us.cumsum(xr.DataArray([1, np.nan, 1]), include_initial=True), [0, 1, np.nan, np.nan])
    identical(us.Stream(us.ops.add, "time").push(CUBE), us.cumsum(CUBE, 1))
    out = CUBE.copy()
    assert us.cumsum(out, "time", out=out) is out
    identical(out, us.cumsum(CUBE, "time"))
    assert us.cumsum(CUBE.values, 1, out=out) is out


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            TypeError,
            "column 'note' has dtype (str|object)",
            lambda: us.cumsum(MIXED.assign(note="a")),
        ),
        (TypeError, "'note' has dtype String", lambda: us.cumsum(pl.DataFrame({"note": ["a"]}))),
        (TypeError, "has dtype category", lambda: us.cumsum(pd.Series([1], dtype="category"))),
        (TypeError, "has dtype Decimal", lambda: us.cumsum(pl.Series([1], dtype=pl.Decimal))),
        (TypeError, "column 'real': .*only", lambda: us.scan(np.bitwise_or, MIXED)),
        (TypeError, "is a LazyFrame", lambda: us.cumsum(POLAR.lazy())),
        (ValueError, "name one of the Dataset", lambda: us.cumsum(CUBE.to_dataset())),
        (TypeError, "out cannot be", lambda: us.cumsum(UNIFORM, out=UNIFORM)),
        (TypeError, "one by one", lambda: us.Stream(us.ops.add).push(MIXED)),
        (TypeError, "own library", lambda: us.linear_recurrence(MIXED["big"], POLAR["big"])),
        (TypeError, "own library", lambda: us.cumsum(MIXED, reset=da.ones(6, dtype=bool))),
        (ValueError, "align them", lambda: us.linear_recurrence(UNIFORM, UNIFORM[::-1])),
        (ValueError, "another index", lambda: us.cumsum(MIXED, reset=MIXED["flag"][::-1])),
        (
            ValueError,
            "other columns",
            lambda: us.cumsum(POLAR, reset=POLAR[:, ::-1].select(pl.all().is_null())),
        ),
        (ValueError, "reset has missing", lambda: us.cumsum(POLAR, reset=POLAR["small"] > 1)),
        (ValueError, "no place in the index", lambda: us.cumsum(MIXED, include_initial=True)),
        (ValueError, "no place in the coord", lambda: us.cumsum(CUBE, 1, include_initial=True)),
        (ValueError, "dimensions are", lambda: us.cumsum(CUBE, "depth")),
        (ValueError, "cannot align", lambda: us.linear_recurrence(CUBE, CUBE[::-1], "time")),
    ],
)
def test_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("shape", [(0,), (4,), (2, 1, 1)])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    "table",
    [
        pd.Series([0.5]),
        pd.Series([0.5], dtype="Float64"),
        pd.DataFrame({"a": [0.5]}),
        pd.DataFrame({"a": [0.5]}, dtype="Float64"),
        pl.DataFrame({"a": [0.5]}),
    ],
)
def test_an_array_does_not_stretch_a_table_past_its_labels(table, axis, shape):
    for _ in range(2):
        with pytest.raises(ValueError, match="an array beside"):
            us.linear_recurrence(table, np.ones(shape), axis)


def test_an_array_does_not_stretch_a_frame_past_its_index():
    with pytest.raises(ValueError, match="4 items where it has labels for 1"):
        us.linear_recurrence(pd.DataFrame({"a": [0.5]}, dtype="Float64"), np.ones((4, 1)), 1)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_polars_column_keeps_an_empty_name(axis):
    assert us.cumsum(pl.DataFrame({"": [1, 2], "x": [3, 4]}), axis).columns == ["", "x"]


LARGE = [2**60, 2**60 + 1, None, None]


@pytest.mark.parametrize(
    "labels",
    [
        pa.array(LARGE),
        pa.chunked_array([LARGE[:1], LARGE[1:]]),
        pa.array(LARGE).dictionary_encode(),
        pa.array(["a", "b", None, None]),
        pa.table({"k": pd.Categorical(["a", "b", None, None])})["k"],
        pa.array([{"a": label} for label in LARGE]),
        pa.array([0.5, 1.5, np.nan, None]),
        pd.array(LARGE),
        pd.Index(LARGE, "Int64"),
        pd.Categorical.from_codes([0, 1, -1, -1], LARGE[:2]),
    ],
)
def test_labels_beside_a_null_keep_their_digits(labels):
    assert us.cumsum([1, 1, 1, 1], segments=labels).tolist() == [1, 1, 1, 2]


def test_an_arrow_array_without_nulls_is_a_numpy_array():
    assert us.cumsum(pa.array([2**60 + 1, 3])).tolist() == [2**60 + 1, 2**60 + 4]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(("name", "row", "value"), [("cumsum", 0, 11), ("ffill", 1, 2)])
def test_the_last_axis_of_a_frame_is_across_its_columns_on_every_call(library, name, row, value):
    frame = library.DataFrame({"a": [1, 2], "b": [10.0, np.nan]})
    expected = getattr(us, name)(frame, 1)
    for _ in range(3):
        equal(getattr(us, name)(frame, -1).to_numpy(), expected.to_numpy())
    assert expected["b"][row] == value


def test_nan_in_an_arrow_column_is_a_value():
    column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1.0, None, np.nan, 4])))
    for _ in range(3):
        assert us.cumsum(column).array.__arrow_array__().is_null().to_pylist() == [0, 1, 0, 0]


def test_a_back_end_is_checked_where_there_is_nothing_to_fill():
    us.cumsum(np.ones(3)), us.cumsum(np.ones(3))
    with pytest.raises(ValueError, match="backend"):
        us.ffill(pd.Series([1, 2]), backend="x")
