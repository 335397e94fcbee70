"""xarray: coordinates as labels and times, and Datasets."""

import numpy as np
import pytest
import xarray as xr

import upsweep as us

TIMES = np.datetime64("2024-01-31", "ns") + np.array([0, 1, 2, 9], "m8[D]")


def dataset(rain, key=True):
    variables = {
        "rain": ("time", rain, {"units": "mm"}),
        "heat": (("place", "time"), np.outer([1.0, 2.0], rain)),
        "height": ("place", [5, 6]),
    }
    coords = {"time": TIMES, "place": ["x", "y"]} | ({"key": ("time", list("abab"))} if key else {})
    return xr.Dataset(variables, coords, {"source": "a gauge"})


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: us.cumsum(x, "time"), [1, 3, 7, 15]),
        (lambda x: us.cumsum(x, "time", by="key"), [1, 2, 5, 10]),
        (lambda x: us.cumsum(x, "time", by=x["key"]), [1, 2, 5, 10]),
        (lambda x: us.cumsum(x, "time", by=list("abab")), [1, 2, 5, 10]),
        (lambda x: us.cumsum(x, "time", by="time.month"), [1, 2, 6, 14]),
        (lambda x: us.cumsum(x, "time", by=["key", "time.month"]), [1, 2, 4, 10]),
        (lambda x: us.rolling_sum(x, "2D", "time"), [1, 3, 6, 8]),
        (lambda x: us.rolling_sum(x, "3D", "time", times="time", by="key"), [1, 2, 5, 8]),
    ],
)
def test_names_and_coordinates(call, expected):
    given, expected = dataset([1, 2, 4, 8]), dataset(expected)
    xr.testing.assert_identical(call(given), expected)
    xr.testing.assert_identical(call(given["heat"].T), expected["heat"].T)
    lazy = call(given.chunk(time=3))
    assert lazy["rain"].chunks == ((3, 1),)
    xr.testing.assert_identical(lazy.compute(scheduler="synchronous"), expected)


def test_a_named_variable_is_left_out():
    found = us.cumsum(dataset([1, 2, 4, 8]).reset_coords("key"), "time", by="key")
    xr.testing.assert_identical(found, dataset([1, 2, 5, 10], key=False))


def test_whole_windows_keep_their_coordinates():
    given = dataset([1, 2, 4, 8])
    found = us.rolling_sum(given, 2, "time", valid=True)
    xr.testing.assert_identical(found, dataset([0, 3, 6, 12]).isel(time=slice(1, None)))
    found = us.rolling_sum(given, 2, "time", valid=True, reverse=True)
    xr.testing.assert_identical(found, dataset([3, 6, 12, 0]).isel(time=slice(3)))


def test_each_variable_against_one():
    given = dataset([1.0, 2, 4, 8])
    found = us.rolling_cov(given, given["rain"], 2, "time")
    xr.testing.assert_equal(found, dataset([np.nan, 0.5, 2, 8]))


def test_errors():
    given = dataset([1, 2, 4, 8])
    for axis in (None, "depth"):
        with pytest.raises(ValueError, match="one of the Dataset's dimensions"):
            us.cumsum(given, axis)
    with pytest.raises(ValueError, match="by names 'colour'"):
        us.cumsum(given, "time", by="colour")
    with pytest.raises(ValueError, match=r"by has dimensions \('place',\)"):
        us.cumsum(given["heat"], "time", by="place")
    with pytest.raises(TypeError, match="variable 'key'"):
        us.cumsum(given.reset_coords("key"), "time")


def test_a_result_has_none_of_the_inputs_packing():
    given = dataset([1.0, 2, 4, 8])
    given["rain"].encoding = given["height"].encoding = packing = {"dtype": "i1"}
    found = us.cumsum(given, "time")
    assert found["rain"].encoding == us.cumsum(given["rain"]).encoding == {}
    assert found["height"].encoding == given["rain"].encoding == packing
