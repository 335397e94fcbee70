"""What differs between systems. These run on each, Windows too."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import close, python

import upsweep as us
from upsweep import _system
from upsweep._core.evaluate import LIBRARY_BINARY, LIBRARY_UNARY


def test_no_other_module_asks_which_this_is():
    asks = re.compile(r"sys\.platform|os\.name|hasattr\(os,|platform\.system")
    sources = Path(us.__file__).parent.rglob("*.py")
    assert [x.name for x in sources if asks.search(x.read_text("utf-8"))] == ["_system.py"]


def test_workers_start_share_the_work_and_then_sleep():
    code = """
        import time, numpy as np, psutil, upsweep as us
        process, x = psutil.Process(), np.ones(2**22)
        us.cumsum(x[:9])
        before = {thread.id for thread in process.threads()}
        def spent():
            return [t.user_time for t in process.threads() if t.id not in before]
        while not any(spent()): us.logcumsumexp(x, out=x)
        while (earlier := spent(), time.sleep(0.1))[0] != spent(): pass
        print(len(earlier))
    """
    assert python(code, UPSWEEP_NUM_THREADS="3") == "2"


def test_a_frame_of_many_pages_on_a_new_threads_stack():
    """Windows maps a stack a page at a time, so such a frame must touch each in turn."""
    code = """
        import ctypes, threading
        from upsweep._backends.cpu import jit
        code = jit.Code("frame", lambda: '''define i8 @deep() nounwind {
            %frame = alloca [200000 x i8]
            store volatile i8 7, ptr %frame
            %lowest = load volatile i8, ptr %frame
            ret i8 %lowest
        }''')
        deep = ctypes.CFUNCTYPE(ctypes.c_int8)(code.address("deep"))
        threading.Thread(target=lambda: print(deep())).start()
    """
    assert python(code) == "7"


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("where", ["cpu", "wasm"])
def test_every_function_of_the_c_library_is_found(where, dtype):
    unary = [getattr(np, name) for name in (*LIBRARY_UNARY, "floor", "ceil", "trunc", "rint")]
    binary = [getattr(np, name) for name in LIBRARY_BINARY]

    def output(state, x):
        return *(f(x) for f in unary), *(f(x, x / 3) for f in binary)

    x = np.array([0.25, 0.875, 1.5, 1e30], dtype)
    found = us.reductions(lambda s, x: s, x, initial=0, output=output, backend=where)
    with np.errstate(all="ignore"):
        close(found, output(None, x), 1e-6 if dtype == "f4" else 1e-14)


def test_the_peak_of_memory_is_in_bytes():
    assert 2**24 < _system.peak_memory() < 2**36
