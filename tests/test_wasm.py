"""What is particular to the wasm back end. The conformance suite has the rest."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import POSIX, same
from typer.testing import CliRunner

import upsweep as us
from upsweep._cli.main import app


def test_the_kernels_use_simd():
    result = CliRunner().invoke(app, ["show", "cumsum", "--backend", "wasm", "--assembly"])
    assert "f64x2.add" in result.stdout


def test_more_than_its_memory_is_refused_before_anything_is_written():
    out = np.zeros(2**29 + 1)
    with pytest.raises(ValueError, match="ends at 4 GiB"):
        us.cumsum(np.broadcast_to(1.0, out.shape), out=out, backend="wasm")
    assert not out[0]


def test_threads_scan_at_once():
    def scan(seed):
        x = np.full(50_000 + seed, seed)
        same(us.cumsum(x, backend="wasm"), np.cumsum(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(scan, range(40)))


@POSIX
def test_a_forked_child_scans_and_both_end_quietly():
    code = """if True:
        import os, upsweep as us
        us.cumsum([1, 2], backend="wasm")
        if os.fork(): os.wait()
        else: print(us.cumprod([2, 3], backend="wasm"))
    """
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[2 6]\n", "")
