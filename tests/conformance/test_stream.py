import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import GPUS, close, equal, same, tolerance

import upsweep as us

CUTS = st.lists(st.integers(0, 400), max_size=5).map(sorted)


@pytest.mark.parametrize("name", ["add", "mul", "max", "logaddexp", "mean", "var"])
@given(CUTS)
def test_chunks_give_what_one_scan_does(backend, real, name, cuts):
    op, x = getattr(us.ops, name), real(np.random.default_rng(1).normal(1, 0.1, (400, 3)))
    x[[0, 200], 1] = np.nan
    stream, results = us.Stream(op, 0, skipna=True, backend=backend), []
    for chunk in np.split(x, cuts):
        results.append(stream.push(chunk))
        stream = pickle.loads(pickle.dumps(stream))
    close(
        np.concatenate(results),
        us.scan(op, x, 0, skipna=True, backend=backend),
        tolerance(real, 1e-11, 3e-6),
    )


@given(CUTS)
def test_options_carry_over(backend, cuts):
    rng = np.random.default_rng(2)
    x, reset = rng.integers(0, 9, (2, 400)), rng.random((2, 400)) < 0.01
    options = {"exclusive": True, "initial": [10, 20], "dtype": "i2", "backend": backend}
    stream = us.Stream(np.add, -1, **options)
    chunks = zip(np.split(x, cuts, 1), np.split(reset, cuts, 1), strict=True)
    results = [stream.push(chunk, reset=mask) for chunk, mask in chunks]
    same(np.concatenate(results, 1), us.cumsum(x, 1, reset=reset, **options))


def test_the_carry_is_wide(backend):
    stream = us.Stream(us.ops.add, backend=backend)
    assert stream.state is None
    results = [stream.push(np.float32([value]))[0] for value in (2**24, 1, 1, 1)]
    same(np.array(results) - 2**24, np.float32([0, 0, 2, 4]))
    same(stream.state, np.float64(2**24 + 3))


def test_monotone_across_chunks(compiled, real, rng):
    stream, x = (
        us.Stream(us.ops.add, backend=compiled),
        real(10.0 ** rng.uniform(-18, 2, (300, 333))),
    )
    assert (np.diff(np.concatenate([stream.push(chunk) for chunk in x])) >= 0).all()


@pytest.mark.not_on(*GPUS)
def test_safely_regrouped_across_chunks(compiled):
    stream = us.Stream(us.ops.affine, initial=(1, 1), backend=compiled)
    assert all((stream.push((2.0, np.full(700, -1.0)))[1] == 1).all() for _ in range(3))


def test_dtypes_are_promoted_between_chunks(backend, real):
    stream = us.Stream(lambda a, b: a + b, backend=backend)
    same(stream.push([1, 2]), np.array([1, 3]))
    same(stream.push(real([0.5])), real([3.5]))
    same(stream.push([1]), real([4.5]))


def test_the_state_is_shared_with_nobody(backend, real):
    initial, chunk = np.zeros(2), np.ones((3, 2), real)
    stream = us.Stream(np.add, 0, initial=initial, backend=backend)
    initial[:] = 9
    assert stream.push(chunk, out=chunk) is chunk
    chunk[:] = stream.state[:] = 9
    equal(stream.state, [3, 3])


@pytest.mark.parametrize(
    ("chunk", "options", "message"),
    [
        (np.ones((2, 3), "f4"), {}, "earlier chunks had shape"),
        (np.ones(2, "f4"), {}, "earlier chunks had shape"),
        ((np.ones((2, 2), "f4"),) * 2, {}, "2 arrays"),
        (np.full((2, 2), "a"), {}, "chunk has dtype"),
        (np.ones((2, 2), "f4"), {"reset": [True]}, "reset has shape"),
        (np.ones((2, 2), "f4"), {"out": np.ones(3, "f4")}, "out has shape"),
    ],
)
def test_a_refused_chunk_changes_nothing(backend, chunk, options, message):
    stream = us.Stream(np.add, 0, backend=backend)
    stream.push(np.ones((2, 2), "f4"))
    before = pickle.dumps(stream)
    with pytest.raises((TypeError, ValueError), match=message):
        stream.push(chunk, **options)
    assert pickle.dumps(stream) == before


def test_streams_saved_in_format_1_go_on():
    """Each was given [1, 2, 3] before it was saved. The file is never to be regenerated."""
    streams = pickle.loads((Path(__file__).parent / "streams-format-1.pickle").read_bytes())
    assert len(streams) == 14  # the built-in operators of that time, and gcd
    for name, stream in streams.items():
        op = np.gcd if name == "gcd" else getattr(us.ops, name)
        whole = np.array([1, 2, 3, 6, 4])
        if name == "affine":
            equal(stream.push((whole[3:], whole[3:]))[1], us.scan(op, (whole, whole))[1][3:])
        else:
            close(stream.push(whole[3:]) * 1.0, us.scan(op, whole)[3:] * 1.0)


def test_streams_saved_in_format_2_go_on():
    """They were given {"A": [1], "B": [100]}, and [1, 2]. The file is never to be regenerated."""
    streams = pickle.loads((Path(__file__).parent / "streams-format-2.pickle").read_bytes())
    equal(streams["named"].push(pd.DataFrame({"B": [100], "A": [1]})), [[200, 2]])
    same(streams["half floats"].state, np.hypot(np.float32(1), np.float32(2)))


def test_format_1_matches_columns_by_position():
    saved = us.Stream(np.add)
    saved.push(pd.DataFrame({"A": [1], "B": [100]}))
    state = saved.__getstate__() | {"format": 1}
    del state["names"]
    (stream := us.Stream.__new__(us.Stream)).__setstate__(state)
    equal(stream.push(pd.DataFrame({"B": [100], "A": [1]})), [[101, 101]])


def test_a_newer_format_is_refused():
    saved = us.Stream(np.add).__getstate__() | {"format": 3}
    with pytest.raises(ValueError, match="format 3"):
        us.Stream.__new__(us.Stream).__setstate__(saved)


def test_a_captured_identity_stands_for_a_row_that_had_only_gaps(backend):
    stream = us.Stream(lambda a, b: a + b - 7, 1, identity=7, backend=backend)
    stream.push(np.ma.array(np.int32([[8, 9], [1, 1]]), mask=[[0, 0], [1, 1]]))
    equal(stream.state, [10, 7])
    equal(stream.push(np.int32([[8], [8]])), [[11], [8]])
