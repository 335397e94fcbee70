"""Long rows of integers, and rows of flags. CPUs and WebAssembly have their own code for each."""

import numpy as np
import pytest
from support import GPUS, LENGTHS, Fenced, loop, same

import upsweep as us

THREADED, STREAMED = [(200_003,), (3, 70_001)], [(2_200_003,)]

pytestmark = pytest.mark.not_on(*GPUS)


def items(rng, ufunc, shape, dtype):
    """Random bits, but sparse ones where the running result would soon stop changing."""
    x = rng.integers(0, 2**64, shape, np.uint64)
    if ufunc in (np.bitwise_or, np.bitwise_and):
        x = (np.uint64(1) << x % 64) * (rng.random(shape) < 8 / shape[-1])
    return (~x if ufunc is np.bitwise_and else x).astype(dtype)


@pytest.mark.parametrize(
    ("ufunc", "dtype", "reverse", "exclusive"),
    [
        (np.add, "i8", False, False),
        (np.add, "u8", True, True),
        (np.bitwise_xor, "i4", False, True),
        (np.bitwise_or, "u2", True, False),
        (np.bitwise_and, "i1", False, False),
    ],
)
def test_integer_rows_at_every_edge(compiled, rng, ufunc, dtype, reverse, exclusive):
    shapes = [(n,) for n in LENGTHS if n >= 127] + THREADED + STREAMED * (compiled == "cpu")
    flip = (-1,) * reverse
    for shift, shape in enumerate(shapes):
        x, initial = items(rng, ufunc, shape, dtype), np.full((*shape[:-1], 1), 77, dtype)
        states = ufunc.accumulate(np.concatenate([initial, np.flip(x, flip)], -1), -1, dtype)
        expected = np.flip(states[..., :-1] if exclusive else states[..., 1:], flip)
        options = {"reverse": reverse, "exclusive": exclusive, "initial": 77, "backend": compiled}
        given, out = Fenced(x, shift), Fenced(np.zeros_like(x), 3 * shift)
        for target in (out, given):
            same(us.scan(ufunc, given.array, -1, out=target.array, **options), expected)
            assert target.intact()


def test_a_stream_of_integers_goes_on_from_a_shared_row(compiled, rng):
    x = rng.integers(-(2**31), 2**31, (2, 150_000), "i4")
    stream = us.Stream(np.add, backend=compiled)
    same(np.concatenate([stream.push(chunk[::-1]) for chunk in x]), x[:, ::-1].cumsum(dtype=int))


@pytest.mark.parametrize("reverse", [False, True])
def test_any_byte_but_zero_is_a_reset(compiled, rng, reverse):
    x = rng.integers(0, 99, 3001).astype("f4")
    flags = rng.integers(1, 256, x.size, "u1") * (rng.random(x.size) < 0.05)
    expected = loop(np.add, x, reverse=reverse, reset=flags != 0)
    same(us.cumsum(x, reverse=reverse, reset=flags.view(bool), backend=compiled), expected)
