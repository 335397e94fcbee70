"""Random chunks, in a stream that is pickled between them or in Dask, against one call."""

import copy
import functools
import itertools
import pickle

import dask.array as da
import numpy as np
import pytest

import upsweep as us
from fuzzing.memory import scattered
from fuzzing.named import Named
from fuzzing.operators import pick

_KINDS = ["cumulative", "running", "filling", "users", "capturing", *["rolling", "weighted"] * 2]
_OF_CHUNKS = "reset", "by", "times"


def _call(drawing):
    """One that does not look ahead."""
    while True:
        call = drawing.call(_KINDS)
        if getattr(call.function, "func", None) is not us.rolling:
            break
    for name in ("center", "reverse", "segments"):
        call.options.pop(name, None)
    if drawing.chance():
        mask = drawing.rng.random(drawing.shape) < pick(drawing.rng, [0.02, 0.6])
        # A stream keeps the identity for a row with no value, and a drawn operator's is not one.
        if any(isinstance(op, us.Operator) for op in getattr(call.function, "args", ())):
            mask &= ~_starts(call)
        call.arrays[0] = np.ma.array(call.arrays[0], mask=mask)
    return call


def _starts(call):
    """Where a row starts, or starts afresh."""
    axis, starts = call.options["axis"], np.zeros(call.arrays[0].shape, bool)
    reset = call.options.get("reset", False)
    along = np.moveaxis(starts, axis, -1)
    along[..., :1] = True
    (starts if np.ndim(reset) > 1 else along)[...] |= reset
    return starts


def _stream(call, backend):
    options = {name: x for name, x in call.options.items() if name not in _OF_CHUNKS}
    is_users = isinstance(call.function, functools.partial)
    return us.Stream(
        call.function.args[0] if is_users else call.function, backend=backend, **options
    )


def _part(call, start, stop, rng):
    """A chunk, and what is pushed with it."""

    def cut(x):
        index = (slice(None),) * call.options["axis"] * (x.ndim > 1)
        part = x[(*index, slice(start, stop))]
        return part.copy() if np.ma.isMA(part) else scattered(part, rng)

    given = {name: cut(call.options[name]) for name in _OF_CHUNKS if name in call.options}
    if "times" in given and given["times"].dtype.kind == "M":
        given["times"] = given["times"].astype(pick(rng, ["M8[s]", "M8[ms]", "M8[ns]"]))
    return cut(call.arrays[0]), given


def _bounds(rng, length):
    """Those of chunks, some of which have one item or none."""
    cuts = rng.integers(length + 1, size=pick(rng, [0, 1, 2, 6]))
    near = np.minimum(cuts + rng.integers(3, size=len(cuts)), length)
    return itertools.pairwise([0, *np.sort([*cuts, *near[::2]]).tolist(), length])


def check(seed, backend):
    drawing = Named(seed)
    call, rng = _call(drawing), drawing.rng
    what, axis = f"seed {seed} on {backend}: {call}", call.options["axis"]
    stream, parts = _stream(call, backend), []
    for start, stop in _bounds(rng, call.arrays[0].shape[axis]):
        chunk, given = _part(call, start, stop, rng)
        if rng.random() < 0.2:
            with pytest.raises(ValueError, match="reset"):
                stream.push(chunk, **given | {"reset": np.ones(stop - start + 2, bool)})
        parts.append(stream.push(chunk, **given))
        for x in (chunk, *given.values()):  # the caller may use its buffers again
            x[...] = np.zeros((), x.dtype)
        if isinstance(call.function, functools.partial):
            stream = copy.deepcopy(stream)
        elif rng.random() < 0.4:
            stream = pickle.loads(pickle.dumps(stream))
    expected = call.function(*call.arrays, backend=backend, **call.options)
    if not isinstance(expected, tuple):
        expected, parts = (expected,), [(part,) for part in parts]
    for wanted, pieces in zip(expected, zip(*parts, strict=True), strict=True):
        result = np.ma.concatenate(pieces, axis)
        assert result.dtype == wanted.dtype, what
        np.testing.assert_array_equal(*map(np.ma.getmaskarray, (result, wanted)), err_msg=what)
        call.require_alike(result.filled(0), np.ma.filled(wanted, 0), what)


def check_dask(seed, backend):
    drawing = Named(seed)
    call, rng = drawing.call(), drawing.rng

    def lazy(x, axis):
        along = tuple(stop - start for start, stop in _bounds(rng, x.shape[axis]))
        return da.from_array(x, [along if i == axis else -(-n // 2) for i, n in enumerate(x.shape)])

    arrays, options = [lazy(x, drawing.axis) for x in call.arrays], dict(call.options)
    for name in ("by", "times"):
        if name in options and drawing.chance():
            options[name] = lazy(options[name], 0)
    result = call.function(*arrays, backend=backend, **options).compute(scheduler="synchronous")
    wanted = call.function(*call.arrays, backend=backend, **call.options)
    what = f"seed {seed} on {backend}: {call} in chunks {arrays[0].chunks}"
    assert result.dtype == wanted.dtype, what
    call.require_alike(result, wanted, what)
