"""A stream matches its chunks' columns, labels and dimensions by name."""

import copy
import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from support import equal

import upsweep as us

FRAMES = [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns, dtype="Int64")]
ROW = {"A": [1], "B": [10], "C": [100]}


def of(names):
    return {name: ROW[name] for name in names}


@pytest.mark.parametrize("frame", FRAMES)
def test_columns_in_another_order(frame):
    stream = us.Stream(us.ops.add)
    for count, names in enumerate(["ABC", "BCA", "CBA", "ABC"], 1):
        totals = stream.push(frame(of(names)))
        assert list(totals.columns) == list(names)
        assert [totals[name][0] for name in "ABC"] == [count, 10 * count, 100 * count]
        equal(stream.state, [count, 10 * count, 100 * count])
        stream = pickle.loads(pickle.dumps(stream))


@pytest.mark.parametrize("frame", FRAMES)
def test_other_names_go_by_position_and_then_are_the_names(frame):
    stream = us.Stream(us.ops.add)
    stream.push(frame({"A": [1], "B": [100]}))
    equal(stream.push(frame({"B": [1], "Z": [100]})).to_numpy(), [[2, 200]])
    equal(stream.push(frame({"Z": [0], "B": [0]})).to_numpy(), [[200, 2]])


def test_an_array_or_an_empty_chunk_between_keeps_the_names():
    stream = us.Stream(us.ops.mean, 0)
    stream.push(pd.DataFrame({"B": [], "A": []}))
    stream.push(pd.DataFrame({"A": [1.0], "B": [100.0]}))
    stream.push(np.array([[1.0, 100.0]]))
    stream.push(pd.DataFrame({"B": [], "A": []}))
    equal(stream.push(pd.DataFrame({"B": [100.0], "A": [np.nan]})), [[100, np.nan]])
    equal(stream.state, [[2, 3], [2, 300]])


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [(["A", "A"], ["A", "A"], [2, 200]), ([np.nan, 0.5], [0.5, np.nan], [101, 101])],
)
def test_repeated_and_missing_names(earlier, later, expected):
    stream = us.Stream(us.ops.add)
    stream.push(pd.DataFrame([[1, 100]], columns=earlier))
    equal(stream.push(pd.DataFrame([[1, 100]], columns=later)), [expected])


def test_rows_across_the_columns_and_a_labelled_initial():
    stream = us.Stream(us.ops.add, "columns", initial=pd.Series({"B": 1000, "A": 0}))
    equal(stream.push(pd.DataFrame({0: {"A": 1, "B": 100}})), [[1], [1100]])
    equal(stream.push(pd.DataFrame({1: {"B": 100, "A": 1}})), [[1200], [2]])


@pytest.mark.parametrize("shape", [(2, 3, 3, 3), (2, 2, 3, 4)])
@pytest.mark.parametrize("chunked", [False, True])
def test_dimensions_and_coordinates_in_another_order(shape, chunked, rng):
    dims = ("time", "x", "y", "z")
    coords = {"x": list("abc")[: shape[1]], "z": np.arange(shape[3]).astype("M8[D]")}
    x = xr.DataArray(rng.integers(0, 99, shape), coords, dims)
    shuffled = x.transpose("y", "z", "time", "x").roll(x=1, z=1, roll_coords=True)
    stream = us.Stream(us.ops.add, "time")
    stream.push(x.chunk() if chunked else x)
    equal(stream.push(shuffled), shuffled.cumsum("time") + shuffled.sum("time"))
    equal(stream.state, 2 * x.sum("time"))


@pytest.mark.parametrize("table", [pa.table, pa.record_batch])
def test_arrows_tables(table):
    stream = us.Stream(us.ops.add, 0)
    stream.push(table(of("ABC")))
    equal(stream.push(table(of("CAB"))), [[200, 2, 20]])


@pytest.mark.parametrize(
    "columns",
    [
        pd.Index(list(enum.Enum("Local", "A B"))),
        pd.Index([[1], [2]], object, tupleize_cols=False),
        pd.MultiIndex.from_tuples([(1, np.nan), (1, 2.0)]),
        pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
        pd.CategoricalIndex(["a", "b"]),
        pd.Index([1, None], "Int64"),
        pd.Index(["a", None], "str"),
        pd.period_range("2020", periods=2, freq="M"),
        pd.interval_range(0, 2),
        pd.to_datetime(["2020", None]),
        pd.Index([True, False]),
    ],
)
def test_names_of_any_kind_match_and_pickle(columns):
    stream = us.Stream(us.ops.add)
    stream.push(pd.DataFrame([[1, 100]], columns=columns))
    stream = pickle.loads(pickle.dumps(stream))
    equal(stream.push(pd.DataFrame([[100, 1]], columns=columns[::-1])), [[200, 2]])


def test_times_match_in_any_unit_and_are_kept_dense():
    days, stream = pd.date_range("2020", periods=10_000), us.Stream(us.ops.add)
    stream.push(pd.DataFrame([np.arange(10_000)], columns=days.as_unit("s")))
    later = pd.DataFrame([np.arange(10_000)], columns=days.as_unit("ns")).iloc[:, ::-1]
    equal(stream.push(later), 2 * later)
    assert len(pickle.dumps(stream)) < 17 * 10_000


class Labelled(us.Stream):
    def __getstate__(self):
        return vars(self)

    def __setstate__(self, saved):
        vars(self).update(saved)


def test_a_subclass_that_saves_its_own_attributes():
    (stream := Labelled(us.ops.add)).push([1])
    for twin in (copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))):
        equal(twin.push([2]), [3])
