"""Interrupts, exits, exhaustion, and processes that live long."""

import multiprocessing

import numpy as np
import pytest
from support import LINUX, equal, python

import upsweep as us


def test_a_spawned_process_scans():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        equal(pool.apply(us.cumsum, (np.ones(300_000),)), np.arange(1, 300_001))


def test_after_ctrl_c_the_workers_go_on():
    code = """
        import signal, threading, numpy as np, upsweep as us
        x = np.ones(2**22)
        us.cumsum(x)
        for _ in range(5):
            try:
                threading.Timer(0.02, signal.raise_signal, (signal.SIGINT,)).start()
                while True:
                    us.cumsum(x)
            except KeyboardInterrupt:
                print(np.array_equal(us.cumsum(x), np.cumsum(x)))
    """
    assert python(code, UPSWEEP_NUM_THREADS="3").split() == ["True"] * 5


def test_the_interpreter_exits_while_a_daemon_thread_scans():
    code = """
        import threading, numpy as np, upsweep as us
        x, started = np.ones(2**22), threading.Event()
        def scan():
            while True:
                us.cumsum(x)
                started.set()
        threading.Thread(target=scan, daemon=True).start()
        started.wait()
        print("done")
    """
    assert python(code, UPSWEEP_NUM_THREADS="3") == "done"


@LINUX
def test_a_failed_allocation_is_an_error_and_the_next_call_works():
    with pytest.raises(MemoryError):
        us.cumsum(np.broadcast_to(1.0, 2**50))
    code = """
        import resource, numpy as np, psutil, upsweep as us
        x, out = np.ones((2**20, 8)), np.zeros((2**20, 8))
        us.rolling_var(x[:1000], 500, 0, out=out[:1000])
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**25, hard))
        out[:] = 0
        try: us.rolling_var(x, 2**19, 0, out=out)
        except MemoryError: print(out.any())
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
        print(us.rolling_var(x, 2**19, 0, out=out)[-1, -1])
    """
    assert python(code, UPSWEEP_NUM_THREADS="1").split() == ["False", "0.0"]


def test_an_operator_too_large_to_compile_is_refused_while_it_is_traced():
    def endless(a, b):
        while True:
            a = a + b

    with pytest.raises(ValueError, match="at most 20000 operations"):
        us.scan(endless, [1, 2])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_by_group_whose_outputs_bypass_the_cache(rng, reverse):
    x, by = rng.integers(-99, 99, 2**21 + 261), rng.integers(50, size=2**21 + 261)
    sums = us.cumsum(x, by=by, reverse=reverse)
    pairs = us.scan(lambda p, q: (p[0] + q[0], p[1] ^ q[1]), (x, x.astype("i1")), by=by)
    means, way = us.ewma(x, span=9, by=by), slice(None, None, -1 if reverse else 1)
    for group in (by[0], by[-1], 7):
        own = x[rows := by == group]
        assert np.array_equal(sums[rows], own[way].cumsum()[way])
        assert np.array_equal(pairs[0][rows], own.cumsum())
        assert np.array_equal(pairs[1][rows], np.bitwise_xor.accumulate(own))
        np.testing.assert_allclose(means[rows], us.ewma(own, span=9), atol=1e-11)
