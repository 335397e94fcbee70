"""`by` as users have it: labels of any type in any container, several keys, and names."""

import datetime as dt
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from polars.testing import assert_frame_equal, assert_series_equal
from support import equal, same

import upsweep as us

nan = np.nan
# Each row is a bit of its own, so a sum tells which rows are in a group.
X, CODES, SUMS = 2 ** np.arange(7), [0, 1, 2, 0, 2, 1, 0], np.array([1, 2, 4, 9, 20, 34, 73])
DAY = dt.date(2024, 3, 31)


def spread(*three):
    return [three[code] for code in CODES]


TEXT, HOLED, FAR = spread("b", "", "β"), spread("b", "", None), spread(2**62, 2**62 + 1, None)
LABELS = {
    "dtypes": spread(*map(np.dtype, "ifb")),
    "Polars objects": pl.Series(spread(object(), object(), None), dtype=pl.Object),
    "pandas, Arrow's dictionaries": pd.arrays.ArrowExtensionArray(
        pa.chunked_array([pa.array(x).dictionary_encode("encode") for x in (HOLED[:3], HOLED[3:])])
    ),
    "list of texts": TEXT,
    "tuple of numbers": tuple(CODES),
    "mixed list": spread(1, "1", None),
    "list of pairs": spread((1, "a"), (1, "b"), (2, "a")),
    "huge Python integers": spread(2**70, 2**70 + 1, -1),
    "every kind of missing": ["a", "b", None, "a", nan, "b", "a"],
    "pandas' kinds of missing": ["a", "b", pd.NA, "a", pd.NaT, "b", "a"],
    "text": np.array(TEXT),
    "long text": np.array(spread(*("x" * 40 + end for end in ("", "a", "b")))),
    "bytes": np.array(spread(b"abc", b"ab", b"")),
    "StringDType": np.array(HOLED, np.dtypes.StringDType(na_object=None)),
    "far apart": np.array(spread(-(2**63), 2**63 - 1, 0)),
    "near, and far from zero": np.array(CODES) - 2**62,
    "uint64": np.uint64(spread(2**64 - 1, 2**64 - 2, 2**63)),
    "int8": np.int8(spread(-128, 127, 0)),
    "uint8": np.uint8(spread(128, 255, 0)),
    "other byte order": np.array(CODES, np.dtype("i4").newbyteorder()),
    "strided": np.repeat(CODES[::-1], 2)[::-2],
    "floats": np.array([0.0, 1e-320, nan, -0.0, -nan, 1e-320, 0.0]),
    "float16": np.float16(spread(0.5, np.inf, nan)),
    "complex": np.array(spread(1, 1j, 1 + 1j)),
    "dates": np.array(spread("2024-01-01", "1970-01-01", "NaT"), "M8[D]"),
    "records": np.array(spread((1, "a"), (1, "b"), (2, "a")), "i4,U1"),
    "masked": np.ma.array([0, 1, 0, 0, 1, 1, 0], mask=spread(0, 0, 1)),
    "two keys": (np.array(spread(5, 5, 6)), spread("a", "b", "a")),
    "two keys, far apart": (np.array(spread(0, 0, 2**62)), np.array(spread(-(2**62), 0, 0))),
    "pandas text": pd.Series(HOLED),
    "pandas objects": pd.Series(HOLED, dtype=object),
    "pandas categories": pd.Series(pd.Categorical(HOLED, ["unused", "b", ""])),
    "pandas Categorical": pd.Categorical(HOLED),
    "pandas nullable": pd.Series(FAR, dtype="Int64"),
    "pandas booleans": pd.Series(spread(True, False, None), dtype="boolean"),
    "pandas Arrow": pd.Series(FAR, dtype="int64[pyarrow]"),
    "pandas zoned": pd.Series(pd.to_datetime(spread(0, 1, None), utc=True)),
    "pandas periods": pd.PeriodIndex(spread("2024-01", "2024-02", None), freq="M"),
    "pandas MultiIndex": pd.MultiIndex.from_tuples(spread((1, "a"), (1, None), (2, None))),
    "pandas frame": pd.DataFrame({"a": spread(1, 1, nan), "b": spread("a", None, None)}),
    "Polars text": pl.Series(HOLED),
    "Polars categories": pl.Series(HOLED, dtype=pl.Categorical),
    "Polars Enum": pl.Series(HOLED, dtype=pl.Enum(["unused", "b", ""])),
    "Polars integers": pl.Series(FAR),
    "Polars zero and null": pl.Series(spread(0, 1, None)),
    "Polars booleans": pl.Series(spread(True, False, None)),
    "Polars dates": pl.Series(spread(DAY, dt.date(1970, 1, 1), None)),
    "Polars decimals": pl.Series(spread(decimal.Decimal("1.5"), decimal.Decimal(0), None)),
    "Polars structs": pl.Series(
        spread({"a": 1, "b": "x"}, {"a": 1, "b": None}, {"a": 2, "b": "x"})
    ),
    "Polars lists": pl.Series(spread([1], [1, 2], None)),
    "Polars frame": pl.DataFrame({"a": spread(1, 1, None), "b": spread("a", None, None)}),
    "Arrow text": pa.array(HOLED),
    "Arrow chunks": pa.chunked_array([HOLED[:2], HOLED[2:]]),
    "Arrow dictionary": pa.array(HOLED).dictionary_encode(),
    "Arrow integers": pa.array(FAR),
    "Arrow structs": pa.array(spread({"a": 1, "b": "x"}, {"a": 1, "b": None}, {"a": 2, "b": "x"})),
    "Arrow table": pa.table({"a": spread(1, 1, None), "b": spread("a", None, None)}),
    "xarray": xr.DataArray(TEXT, dims="row"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels(kind):
    for by in (LABELS[kind], us.groups(LABELS[kind])):
        same(us.cumsum(X, by=by), SUMS)
        equal(us.rolling_sum(X, 2, min_periods=1, by=by), [1, 2, 4, 9, 20, 34, 72])


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, xr.DataArray, np.ma.array])
@pytest.mark.parametrize(
    "kind", ["list of texts", "masked", "two keys", "Polars text", "Arrow text"]
)
def test_labels_beside_another_container(wrap, kind):
    for by in (LABELS[kind], us.groups(LABELS[kind])):
        found = us.cumsum(wrap(X), by=by)
        assert type(found) is type(wrap(X))
        same(np.asarray(found), SUMS)


@pytest.mark.parametrize("labels", [[None] * 3, np.full(3, nan), pl.Series([None] * 3)], ids=type)
def test_labels_that_are_all_missing(labels):
    equal(us.cumsum([1, 2, 4], by=labels), [1, 3, 7])


def test_many_labels_far_apart(rng):
    by = rng.integers(-(2**63), 2**63, 60_000)[rng.integers(60_000, size=150_000)]
    expected = pd.Series(by).groupby(by).cumcount() + 1
    for keys in (by, by.astype(str), (by >> 32, by & 2**32 - 1, by % 7)):
        equal(us.cumsum(np.ones(len(by), int), by=keys), expected)


def test_a_repeated_call_sees_new_labels_and_groups_keep_the_old():
    by = np.array(CODES)
    found = us.groups(by)
    for _ in range(2):
        same(us.cumsum(X, by=by), SUMS)
    by[:] = 10**6
    same(us.cumsum(X, by=by), X.cumsum())
    same(us.cumsum(X, by=found), SUMS)
    same(us.cumsum(X, by=pickle.loads(pickle.dumps(found))), SUMS)
    same(us.cumsum(X, by=(found, by)), SUMS)


COLUMNS = {"venue": spread(5, 5, 6), "size": X, "symbol": spread("a", None, "a"), "price": X / 2}


@pytest.mark.parametrize("by", [["venue", "symbol"], ("symbol", "venue")], ids=type)
def test_named_columns_are_left_out(by):
    expected, index = {"size": SUMS, "price": SUMS / 2}, list("gfedcba")
    found = us.cumsum(pd.DataFrame(COLUMNS, index), by=by)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, index))
    assert_frame_equal(us.cumsum(pl.DataFrame(COLUMNS), by=by), pl.DataFrame(expected))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_list_is_names_only_if_all_name_columns(library):
    frame = library.DataFrame({"a": [1, 1], "b": [2, 2], "c": [3, 4]})
    equal(us.cumsum(frame, by=["a", "b"]).to_numpy(), [[3], [7]])
    equal(us.cumsum(frame, by=["a", "z"]).to_numpy(), frame.to_numpy())
    equal(us.cumsum(frame, by="a").to_numpy(), [[2, 3], [4, 7]])


def test_a_level_of_the_index_is_a_name():
    series = pd.Series(X, pd.MultiIndex.from_arrays([TEXT, range(7)], names=["key", "row"]))
    pd.testing.assert_series_equal(us.cumsum(series, by="key"), pd.Series(SUMS, series.index))


def test_missing_items_are_skipped_and_stay_missing():
    items, by, expected = [1, 2, None, 8, 16], [0, 1, 0, 1, 0], [1, 2, None, 10, 17]
    assert us.cumsum(pl.Series(items), by=by).to_list() == expected
    found = us.cumsum(pd.Series(items, dtype="Int64"), by=by)
    pd.testing.assert_series_equal(found, pd.Series(expected, dtype="Int64"))
    masked = np.ma.masked_equal([1, 2, 4, 8, 16], 4)
    assert us.cumsum(masked, by=by).tolist() == expected
    for x in (masked, pl.Series(items), pd.Series(items, dtype="Int64")):
        equal(np.asarray(us.rolling_sum(x, 3, times=range(5), by=by)), [1, 2, 1, 10, 16])
        equal(np.asarray(us.rolling_argmax(x, 2, min_periods=1, by=by)), [0, 1, 0, 3, 4])


@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize("reverse", [False, True])
def test_text_and_categories_are_filled(limit, reverse):
    text, key = [None, "a", "b", None, None, None, None, "c", None], [0, 0, 1, 0, 1, 0, 1, 1, 0]
    numbers = [word and float(ord(word)) for word in text]
    frame = pd.DataFrame({"key": key, "text": text, "kind": pd.Categorical(text), "x": numbers})
    expected = getattr(frame.groupby("key"), "bfill" if reverse else "ffill")(limit=limit)
    options = {"limit": limit, "reverse": reverse}
    expected["text"] = expected["text"].mask(expected["text"].isna(), frame["text"])  # None stays
    pd.testing.assert_frame_equal(us.ffill(frame, by="key", **options), expected)
    pd.testing.assert_series_equal(us.ffill(frame["kind"], by=key, **options), expected["kind"])

    frame = pl.DataFrame({"key": key, "text": text, "x": numbers})
    frame = frame.with_columns(kind=pl.col("text").cast(pl.Categorical))
    filled = pl.exclude("key").fill_null(strategy="backward" if reverse else "forward", limit=limit)
    expected = frame.select(filled.over("key"))
    assert_frame_equal(us.ffill(frame, by="key", **options), expected)
    assert_series_equal(us.ffill(frame["text"], by=key, **options), expected["text"])


def test_labels_that_python_does_not_take_for_equal():
    import torch

    numbers = list(torch.tensor(spread(1, 2, nan)))
    for by in (numbers, list(zip(numbers, "a" * 7, strict=True)), [(float(x),) for x in numbers]):
        equal(us.cumsum(X, by=by), SUMS)
        stream = us.Stream(us.cumsum)
        equal(np.r_[stream.push(X[:3], by=by[:3]), stream.push(X[3:], by=by[3:])], SUMS)


def test_a_list_of_lists_is_several_keys():
    keys = [spread(1, 1, 2), spread("a", "b", "a")]
    for by in (keys, us.groups(keys), us.groups(list(map(np.array, keys)))):
        equal(us.cumsum(X, by=by), SUMS)


def test_keys_must_have_one_index():
    keys = pd.Series(CODES), pd.Series(TEXT)[::-1]
    for call in (
        us.groups,
        lambda by: us.cumsum(X, by=by),
        lambda by: us.ffill(pl.col("x"), by=by),
    ):
        with pytest.raises(ValueError, match="keys in by have different indexes"):
            call(keys)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (pd.Series(CODES).groupby(CODES), "by is a SeriesGroupBy; pass the labels"),
        (pd.arrays.ArrowExtensionArray(pa.array([[1]] * 7)), "labels that cannot be compared"),
    ],
)
def test_what_holds_no_labels(by, message):
    with pytest.raises(TypeError, match=message):
        us.cumsum(X, by=by)


NAMED_KEYS = {
    "pandas": pd.DataFrame,
    "pandas, Arrow's struct": lambda keys: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.table(keys).to_struct_array())
    ),
    "Polars": pl.DataFrame,
    "Polars' struct": lambda keys: pl.DataFrame(keys).to_struct(),
    "PyArrow": pa.table,
    "PyArrow's struct": lambda keys: pa.table(keys).to_struct_array(),
    "records": lambda keys: pd.DataFrame(keys).to_records(index=False).view(np.ndarray),
    "found groups": lambda keys: us.groups(pd.DataFrame(keys)),
}


@pytest.mark.parametrize("kind", NAMED_KEYS)
def test_a_stream_matches_its_keys_by_name(kind):
    stream, make = us.Stream(us.cumsum), NAMED_KEYS[kind]
    ordered, swapped = {"from": ["a"], "to": ["b"]}, {"to": ["b"], "from": ["a"]}
    for by in (make(ordered), make(swapped), (["a"], ["b"]), pl.DataFrame(swapped)):
        stream.push([1], by=by)
        stream = pickle.loads(pickle.dumps(stream))
    assert stream.state == {("a", "b"): 4}


@pytest.mark.parametrize(
    ("chunk", "names"),
    [
        (pd.DataFrame({10: ["a"], 3: ["b"], 7: [1]}), (10, 3)),
        (xr.DataArray([1], {"p": ("row", ["a"]), "q": ("row", ["b"])}, "row"), ("p", "q")),
    ],
)
def test_a_stream_matches_the_names_in_by(chunk, names):
    stream = us.Stream(us.cumsum)
    for step in (1, -1):
        items = chunk[[7]] if isinstance(chunk, pd.DataFrame) else chunk
        found = stream.push(items, by=tuple(chunk[name] for name in names[::step]))
    assert found.to_numpy().item() == 2


def test_a_stream_takes_tuples_for_several_keys():
    stream, key = us.Stream(us.cumsum), pd.Series(["a"], name="k")
    stream.push([1, 1], by=[None, ("a", "ab")])
    for by in ((key, key + "b"), pd.Series([("a", "ab")], name="k")):
        stream.push([1], by=by)
    assert stream.state == {None: 1, ("a", "ab"): 3}


def test_a_stream_keeps_its_number_of_keys():
    one, two = ["a"], (["a"], [1])
    for first, then, message in ((one, two, "is 2, not 1"), (two, one, "is 1, not 2")):
        (stream := us.Stream(us.cumsum)).push([1], by=first)
        with pytest.raises(ValueError, match=f"number of keys in by {message}"):
            stream.push([1], by=then)
        assert stream.push([1], by=first) == 2
    assert stream.push([1], by=[("a", 1)]) == 3
