"""The options of steps with arrays: their errors, their containers, and what is compiled."""

import dask.array as da
import models_table as models
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import xarray as xr
from saved_jobs import lowered
from support import close, same

import upsweep as us
from upsweep._codegen import llvm
from upsweep._codegen.llvm import plans
from upsweep._codegen.llvm.machine import Machine
from upsweep._run import problems
from upsweep._run.host import HOST

X, START, MATRIX = np.ones((2, 6, 3)), np.zeros(3), np.eye(3)
VECTORS = {"axis": 1, "item_ndim": 1, "state_ndim": 1, "initial": START}
MAMBA = {"x": X, "delta": X, "A": np.ones((3, 4)), "B": np.ones((2, 6, 4)), "C": np.ones((2, 6, 4))}


def add(state, x, *_):
    return state + x


def stepping(step=add, xs=X, **options):
    return lambda: us.reductions(step, xs, **VECTORS | options)


def selecting(**changed):
    return lambda: us.selective_scan(**MAMBA | changed)


REFUSED = [
    (
        ValueError,
        r"in step \(add\), np.add cannot.*initial is.*\(4,\), xs",
        stepping(initial=np.ones(4)),
    ),
    (
        ValueError,
        r"np.matmul cannot.*params has.*\(2, 2\)",
        stepping(lambda s, x, m: m @ s, params=np.eye(2)),
    ),
    (ValueError, "in output.*np.matmul", stepping(output=lambda s, x: s[1:] @ x)),
    (ValueError, "linalg.solve cannot", stepping(lambda s, x: np.linalg.solve(s, x))),
    (
        TypeError,
        r"step.*must return a state.*\(6,\).*state_ndim",
        stepping(lambda s, x: np.hstack([s, x])),
    ),
    (
        TypeError,
        "step.*must return a state, a scalar.*state_ndim",
        stepping(state_ndim=0, initial=0),
    ),
    (ValueError, "16384 scalars, but initial", stepping(state_ndim=2, initial=np.ones((129, 128)))),
    (ValueError, "16384 scalars, but params", stepping(params=np.ones(2**14 + 1))),
    (ValueError, "from 1 to 16384 scalars, but xs", stepping(xs=X[..., :0])),
    (
        ValueError,
        "an array in an operator has at most",
        stepping(lambda s, x, p: np.outer(p, p), params=np.ones(4096)),
    ),
    (ValueError, r"initial has shape \(3,\), but state_ndim=2", stepping(state_ndim=2)),
    (ValueError, r"initial has shape \(5, 3\)", stepping(initial=np.ones((5, 3)))),
    (ValueError, "state_ndim has 2 numbers, but initial has 1", stepping(state_ndim=(1, 1))),
    (ValueError, "state_ndim needs an initial", stepping(state_ndim=2, initial=None)),
    (ValueError, "state_ndim must be at least 0", stepping(state_ndim=-1)),
    (ValueError, "item_ndim has 1 numbers, but xs has 2", stepping(xs=(X, X), item_ndim=(1,))),
    (ValueError, "xs must broadcast together apart", stepping(xs=(X, X[:, 1:]))),
    (
        ValueError,
        "axis -1 is a different one",
        stepping(lambda s, x: x[1], (X[..., 0], X), item_ndim=(0, 1), axis=-1),
    ),
    (TypeError, "params holds a dict.*flat tuple", stepping(params={"a": 1})),
    (TypeError, "params holds a list", stepping(params=[MATRIX, START])),
    (TypeError, "only axis and keepdims=, not dim", stepping(output=lambda s, x: s.sum(dim=0))),
    (TypeError, "only axis and keepdims=", stepping(output=lambda s, x: np.sum(s, 0, float))),
    (TypeError, r"returned \(\)", stepping(output=lambda s, x: ())),
    (
        ValueError,
        "np.matmul.*state_ndim",
        stepping(lambda s, x: MATRIX @ s, state_ndim=0, initial=0),
    ),
    (TypeError, "output must be a function", stepping(output=3)),
    (
        ValueError,
        "output does not go with include_initial",
        stepping(output=add, include_initial=True),
    ),
    (ValueError, "return_state does not go with by", stepping(return_state=True, by=[0] * 6)),
    (TypeError, "return_state must be True or False", stepping(return_state="yes")),
    (
        ValueError,
        "return_state needs an initial",
        stepping(xs=X[:, :0], initial=None, return_state=True),
    ),
    (TypeError, "belongs in xs, or in params", stepping(lambda s, x: s + torch.ones(3))),
    (TypeError, "np.linalg.det", stepping(lambda s, x: s * np.linalg.det(np.outer(s, x)))),
    (
        ValueError,
        "not associative",
        lambda: us.scan(np.subtract, np.arange(900.0).reshape(9, 100), item_ndim=1),
    ),
    (
        ValueError,
        "a Series or a frame holds scalars",
        stepping(xs=pd.Series([1.0]), item_ndim=0, axis=0),
    ),
    (
        ValueError,
        "a Series or a frame holds scalars",
        stepping(xs=pl.DataFrame({"a": [1.0]}), item_ndim=0, axis=0),
    ),
    (
        ValueError,
        "return_state does not go with a frame",
        lambda: us.reductions(add, pl.col("a"), return_state=True),
    ),
    (ValueError, r"delta has shape \(2, 5, 3\).*x has length=6", selecting(delta=X[:, 1:])),
    (ValueError, r"A has shape \(4,\), but must be \(channels, states\)", selecting(A=np.ones(4))),
    (ValueError, "C has shape.*A has states=4", selecting(C=X)),
    (ValueError, "initial has shape", selecting(initial=np.ones((2, 3, 5)))),
    (TypeError, "reset must hold booleans", selecting(reset=np.ones((2, 6)))),
    (TypeError, "B is None", selecting(B=None)),
    (TypeError, "x is a DataArray", selecting(x=xr.DataArray(X))),
]


@pytest.mark.parametrize(("error", "message", "call"), REFUSED, ids=[x[1] for x in REFUSED])
def test_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("make", [models.crf, lambda n: models.kalman(n, n)], ids=["crf", "kalman"])
def test_a_kernel_does_not_grow_with_its_arrays(rng, make):
    def instructions(size):
        model = make(size)
        x, *state = (arrays := model.arrays(rng, (1, 3), "f4"))[: 1 + len(model.state)]
        given = {"initial": tuple(state), "params": tuple(arrays[len(state) + 1 :])}
        ranks = {"item_ndim": 1, "state_ndim": tuple(map(len, model.state))}
        job, operands = lowered(us.reductions, model.step, (x,), 1, **given, **ranks)
        placement = problems.placement_of(job, tuple(map(HOST.layout, operands.arrays)), None)
        work = plans.arrange(*problems.problems_of(placement), 1, Machine("x86_64"))
        return llvm.render(work.spec).count("\n")

    assert instructions(128) < 1.05 * instructions(32)


@pytest.mark.parametrize("reverse", [False, True])
def test_dask(rng, reverse):
    model = models.crf(9)
    x, start, transitions = model.arrays(rng, (3, 20), "f8")
    lazy = da.from_array(x, (2, 7, 4)), start, da.from_array(transitions, 4)
    found = da.compute(*model.scanned(*lazy, reverse=reverse))
    for actual, expected in zip(
        found, model.scanned(x, start, transitions, reverse=reverse), strict=True
    ):
        close(actual, expected)
    same(model.scanned(lazy[0][:, :0], start, transitions, reverse=reverse)[1].compute(), start)
    chain, options = rng.integers(-2, 3, (20, 9, 9)), {"item_ndim": 2, "reverse": reverse}
    for by in (None, np.arange(20) % 3):
        found = us.scan(np.matmul, da.from_array(chain, 6), by=by, **options)
        same(found.compute(), us.scan(np.matmul, chain, by=by, **options))


def test_a_series_with_gaps_and_an_array_for_a_state():
    def step(state, x, weights):
        return weights * state + x

    options = {"initial": np.zeros(2), "state_ndim": 1, "params": np.array([0, 1.0])}
    series = pd.Series([1, None, 2], index=list("abc"))
    found, last = us.reductions(
        step, series, output=lambda s, *_: s.sum(), return_state=True, **options
    )
    pd.testing.assert_series_equal(found, pd.Series([2, None, 5], index=list("abc")))
    same(last, np.array([2.0, 3]))


def test_xarray_keeps_the_names_that_still_fit():
    x = xr.DataArray(X, {"row": [7, 8], "time": range(6), "k": list("abc")})
    start, weights = xr.zeros_like(x.isel(time=0, drop=True)), xr.DataArray(MATRIX)
    options = VECTORS | {"axis": "time", "initial": start, "params": weights, "return_state": True}
    sums, last = us.reductions(lambda s, x, m: m @ s + x, x, **options)
    xr.testing.assert_identical(sums, x.cumsum("time").assign_coords(x.coords))
    xr.testing.assert_identical(last, x.sum("time"))
    squares, _ = us.reductions(add, x, output=lambda s, *_: np.outer(s[1:], s), **options)
    assert squares.sizes == {"row": 2, "time": 6, "dim_2": 2, "dim_3": 3}
    assert set(squares.coords) == {"row", "time"}


def test_tensors_of_every_kind():
    given = {name: torch.tensor(x, dtype=torch.bfloat16) for name, x in MAMBA.items()}
    for device in ("cpu", "meta"):
        y, last = us.selective_scan(
            **{k: x.to(device) for k, x in given.items()}, return_state=True
        )
        assert (y.dtype, y.shape, y.device.type) == (torch.bfloat16, X.shape, device)
        assert (last.dtype, last.shape) == (torch.float32, (2, 3, 4))
