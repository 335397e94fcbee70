"""Columns with gaps, and keys and times in any container, against the same call on plain arrays."""

import numpy as np
import pandas as pd
import polars as pl

import upsweep as us
from fuzzing.named import Named
from fuzzing.operators import pick

_KINDS = ["cumulative", "filling", "rolling", "weighted"]
_TABLES = [
    pd.DataFrame,
    lambda x: pd.DataFrame(x).astype(f"Float{8 * x.itemsize}"),
    lambda x: pd.DataFrame(x).astype(f"float{8 * x.itemsize}[pyarrow]"),
    lambda x: pl.DataFrame(x, orient="row").fill_nan(None),
    lambda x: pl.concat(
        [pl.DataFrame(part, orient="row").fill_nan(None) for part in (x[:1], x[1:])], rechunk=False
    ),
]
_TEXTS = [
    list,
    lambda texts: np.array(texts, object),
    pd.Series,
    lambda texts: pd.Series(texts, dtype="category"),
    lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
    lambda texts: pl.Series(["sliced off", *texts])[1:],
    lambda texts: pl.Series(texts, dtype=pl.Categorical),
]
_NUMBERS = [np.asarray, pd.Series, pl.Series, lambda x: pd.Series(x, dtype="Int64").mask(x == 0)]
_DATETIMES = [
    pd.Series,
    pl.Series,
    lambda x: pd.DatetimeIndex(x, tz="UTC").tz_convert("Asia/Tokyo"),
]


def _key(codes, rng):
    """Other labels for the same groups. Texts may be empty, missing, or alike for many bytes."""
    if rng.random() < 0.3:
        return pick(rng, _NUMBERS)(codes)
    stem = pick(rng, ["", "é", "a long stem that every label has"])
    return pick(rng, _TEXTS)([["", None][n] if n < 2 else f"{stem}{n}" for n in codes.tolist()])


def _disguised(options, rng):
    options = dict(options)
    if "by" in options:
        codes = np.unique(options["by"], return_inverse=True)[1]
        by = (
            _key(codes, rng)
            if rng.random() < 0.7
            else (_key(codes % 4, rng), _key(codes // 4, rng))
        )
        options["by"] = us.groups(by) if rng.random() < 0.3 else by
    if "times" in options and options["times"].dtype.kind == "M":
        times = options["times"].astype(pick(rng, ["M8[ms]", "M8[us]", "M8[ns]"]))
        options["times"] = pick(rng, _DATETIMES)(times)
    return options


def check(seed, backend):
    rng = (drawing := Named(seed)).rng
    length = max(drawing.shape[drawing.axis], 2)
    columns = min(pick(rng, [1, 1, 2, 9, 70]), 1_200_000 // length)
    drawing.shape, drawing.axis, drawing.others = (length, columns), 0, [columns]
    call = drawing.call(_KINDS)
    x = call.arrays[0]
    x = x.astype("i1") if x.dtype.kind == "u" else x  # wrapped items would round as floats
    x = x.astype(pick(rng, ["f4", "f8"]))
    x[rng.random(x.shape) < pick(rng, [0, 0.01, 0.5])] = np.nan
    options = {name: value for name, value in call.options.items() if name != "valid"}
    if call.function in (us.cummax, us.cummin) and "exclusive" in options:
        options["skipna"] = True  # without which a first output is the identity, and not missing
    is_scan = call.function.__name__.startswith("cum")
    wanted = call.function(x, backend=backend, **options | ({"skipna": True} if is_scan else {}))
    if is_scan and not options.get("skipna"):
        wanted[np.isnan(x)] = np.nan
    table = pick(rng, _TABLES)(x)
    result = call.function(table, backend=backend, **_disguised(options, rng))
    what = f"seed {seed} on {backend}: {call} in {type(table)} of {set(table.dtypes)}"
    assert type(result) is type(table), what
    found = (result if type(result) is pl.DataFrame else result.astype(float)).to_numpy()
    call.require_alike(found.astype(wanted.dtype), wanted, what)
