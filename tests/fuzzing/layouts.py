"""Random calls with random layouts, on each back end against the reference."""

import copy

import numpy as np
from support import GPUS

from fuzzing.calls import random_call
from fuzzing.memory import guarded, scattered


def _results(call, backend, rng):
    """With the arrays laid out at random, and nothing readable on either side of them."""
    arrays = [scattered(x, rng) for x in call.arrays]
    options = {"backend": backend, **call.options}
    for name in ("reset", "by", "times"):
        if name in options:
            options[name] = scattered(options[name], rng)
    result = call.function(*arrays, **options)
    if call.takes_out and not isinstance(result, tuple):
        fits = (arrays[-1].shape, arrays[-1].dtype) == (result.shape, result.dtype)
        out = guarded(arrays[-1], rng) if fits else scattered(np.zeros_like(result), rng)
        arrays[-1] = out if fits and rng.random() < 0.5 else arrays[-1]
        return result, call.function(*arrays, out=out, **options)
    return result if isinstance(result, tuple) else (result,)


def check(seed, backend):
    narrow = backend in ("webgpu", "webgl")
    rng = np.random.default_rng(seed)
    call = random_call(rng, narrow, long=backend != "cuda")
    expected = call.function(*call.arrays, backend="reference", **call.options)
    if backend == "cpu" and seed % 2:  # the same layouts again, which take the short way
        _results(call.with_other_values(), backend, copy.deepcopy(rng))
    results = _results(call, backend, rng)
    expected = expected if isinstance(expected, tuple) else (expected,) * len(results)
    for result, wanted in zip(results, expected, strict=True):
        what = f"seed {seed} on {backend}: {call}"
        assert result.shape == wanted.shape, what
        assert result.dtype == wanted.dtype or (narrow and wanted.dtype.itemsize == 8), what
        with np.errstate(all="ignore"):
            wanted = wanted.astype(result.dtype)
        if call.rounds and result.dtype.kind in "fc":
            error = np.finfo(result.dtype).eps * (50 if backend in GPUS else 2) + 1e-12
            np.testing.assert_allclose(result, wanted, error, error, err_msg=what)
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=what)
