"""Oracles and traps that the tests share."""

import os
import subprocess
import sys
import textwrap
from importlib import metadata

import numpy as np
import pytest
from packaging.version import Version

import upsweep as us
from upsweep._run import device, host, shortcuts

# Around a block, a vector of blocks, the switches between schedules, and one and two tiles.
LENGTHS = [
    *range(1, 42),
    *(edge + step for edge in (64, 128, 160, 400, 1024, 1056, 2080) for step in (-1, 0, 1, 2)),
]
POISON = -7
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs a fork, a signal or a limit of POSIX")
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or affinity")
INDUCTOR = pytest.param("inductor", marks=[pytest.mark.slow, pytest.mark.needs("g++", "Python.h")])
GPUS = ("cuda", "webgpu", "webgl")


def _join_intervals(p, q):
    adjacent = (p[1] == q[0]) & (p[0] != POISON)
    return np.where(adjacent, p[0], POISON), np.where(adjacent, q[1], POISON)


# CUB's test operator: a swapped, skipped, repeated or padded operand poisons the result.
INTERVALS = us.Operator(_join_intervals, (POISON, POISON))


def intervals(shape, axis, dtype=np.int32):
    """Consecutive unit intervals along `axis`, and different ones in every row."""
    moved = (*np.delete(shape, axis), shape[axis])
    starts = np.moveaxis(np.arange(np.prod(shape), dtype=dtype).reshape(moved), -1, axis).copy()
    return starts, starts + 1


def is_older(package, version):
    return Version(metadata.version(package)) < Version(version)


def forget_plans():
    """For a test that changes what a back end would plan."""
    for cached in (host.launches, device.launches):
        cached.cache_clear()
    shortcuts.clear()


def same(actual, expected):
    """Equal values, shape and dtype."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def equal(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_array_equal(actual, expected)


def close(actual, expected, rtol=1e-11, atol=0):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def tolerance(real, double, single):
    """For a back end that computes in float64, or for one that has only float32."""
    return double if real is np.float64 else single


def doubles(*values):
    """A case that needs float64 or complex128."""
    return pytest.param(*values, marks=pytest.mark.float64)


def total_dtype(dtype, real):
    """That of a sum. Where floats have 32 bits, integers widen no further."""
    widened = np.cumsum(np.zeros(1, dtype)).dtype
    return widened if real is np.float64 or widened == dtype else np.dtype(f"{widened.kind}4")


def loop(op, x, axis=0, *, identity=None, initial=None, exclusive=False, reverse=False, reset=None):
    """The plain loop, written from the manual and sharing nothing with the library."""
    reset = np.zeros(x.shape, bool) if reset is None else np.broadcast_to(reset, x.shape)
    order = slice(None, None, -1 if reverse else 1)
    items, resets = (np.moveaxis(a, axis, 0)[order] for a in (x, reset))
    outputs, state = np.empty_like(items), initial
    with np.errstate(all="ignore"):
        for i, (item, fresh) in enumerate(zip(items, resets, strict=True)):
            before = identity if state is None else np.where(fresh, identity or 0, state)
            state = item if state is None else np.where(fresh, item, op(state, item))
            outputs[i] = before if exclusive else state
    return np.moveaxis(outputs[order], 0, axis)


class Fenced:
    """An array at a chosen misalignment, between sentinels."""

    FILL, MARGIN = 0xA5, 256

    def __init__(self, values, shift=0):
        self._bytes = np.full(values.nbytes + 2 * self.MARGIN + 64, self.FILL, np.uint8)
        start = self.MARGIN + (shift - self._bytes.ctypes.data) % 64
        self._inside = slice(start, start + values.nbytes)
        self.array = self._bytes[self._inside].view(values.dtype).reshape(values.shape)
        self.array[...] = values

    def intact(self):
        outside = self._bytes[: self._inside.start], self._bytes[self._inside.stop :]
        return all((part == self.FILL).all() for part in outside)


def python(code, **environment):
    """Run `code` in a new interpreter, and return what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    done = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
