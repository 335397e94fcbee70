"""A new function is added to one file of a copy of the package, and gains all the rest."""

import shutil
from pathlib import Path

import pytest
from support import python

import upsweep as us

ROLLING_RANGE = '''

__all__ += ["rolling_range"]
_ROLLING_RANGE = Rules("rolling_range", windowed=True)
_RANGE = Operator(
    lambda p, q: (np.minimum(p[0], q[0]), np.maximum(p[1], q[1])),
    lift=lambda x: (x, x),
    project=lambda extremes: extremes[1] - extremes[0],
)


@public.of_x
def rolling_range(
    x: ArrayLike,
    window: Length,
    axis: Axis = None,
    *,
    ahead: bool = False,
    times: Any = None,
    by: Any = None,
    backend: str | None = None,
) -> Call:
    """The greatest item of each window less the least.

    Args:
        ahead: An option that no other function has.
    """
    options = {"times": times, "by": by, "backend": backend, "reverse": ahead}
    return Call(_ROLLING_RANGE, _RANGE, x, axis, window=window, min_periods=1, **options)
'''
USES = """
    import os, pickle
    import dask.array as da, numpy as np, pandas as pd, polars as pl, torch, xarray as xr
    from numpy.testing import assert_array_equal as same
    from typer.testing import CliRunner
    import upsweep as us
    from upsweep._cli.main import app

    x, by, times = np.array([1.0, 4, 9, 7]), np.array([0, 1, 0, 0]), np.array([0, 1, 2, 20])
    assert "rolling_range" in us.__all__
    for make in np.array, np.ma.array, pd.Series, pl.Series, xr.DataArray, torch.tensor, da.array:
        found = us.rolling_range(make(x), 2)
        assert type(found) is type(make(x))
        same(np.asarray(found), [0, 3, 5, 2])
    same(pl.DataFrame({"x": x}).select(us.rolling_range(pl.col("x"), 2))["x"], [0, 3, 5, 2])
    same(us.rolling_range(x, 2, by=by), [0, 0, 8, 2])
    same(us.rolling_range(x, 10, by=by, times=times), [0, 0, 8, 0])

    stream = us.Stream(us.rolling_range, window=10)
    stream.push(x[:2], by=by[:2], times=times[:2])
    same(pickle.loads(pickle.dumps(stream)).push(x[2:], by=by[2:], times=times[2:]), [8, 0])

    def command(line):
        result = CliRunner().invoke(app, line.split(), env={"COLUMNS": "200"})
        assert result.exit_code == 0, result.output
        return result.stdout

    os.chdir(os.environ["PYTHONPATH"])
    np.save("x", x), np.save("by", by)
    command("run rolling_range x.npy -o y.npy --window 2 --by by.npy --ahead")
    same(np.load("y.npy"), [8, 0, 2, 0])
    assert "An option that no other function has." in command("run --help")
    assert "define" in command("show rolling_range")
"""


@pytest.mark.slow
def test_a_new_function_touches_one_file(tmp_path):
    package = shutil.copytree(Path(us.__file__).parent, tmp_path / "upsweep")
    with (package / "_functions" / "rolling.py").open("a") as family:
        family.write(ROLLING_RANGE)
    python(USES, PYTHONPATH=str(tmp_path))


def test_every_function_is_exported():
    from upsweep._cli.functions import ALL

    assert set(ALL) <= set(us.__all__)
