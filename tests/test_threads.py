"""Many threads, and forks among them. Each test is a new process that switches threads often.

This file needs no fixture, so that `make test-free-threaded` can run it alone.
"""

import importlib.util
import textwrap

import pytest
from support import POSIX, python

PRELUDE = """
import faulthandler, os, pickle, signal, sys, threading, time, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import upsweep as us

faulthandler.dump_traceback_later(150, exit=True)
sys.setswitchinterval(1e-5)
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)

def together(*jobs):
    start = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: (start.wait(), job())[1], jobs))

def forked(check):
    '''Start a child that exits with 0 if the check holds, and is killed if it hangs.'''
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return child

def statuses(children):
    return {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children}

def scans():
    return us.cummax(np.arange(5000))[-1] == 4999 and us.scan(np.gcd, [12, 18])[-1] == 6
"""


def run(code, **environment):
    return python(PRELUDE + textwrap.dedent(code), UPSWEEP_NUM_THREADS="3", **environment)


def test_threads_trace_the_same_new_operators():
    code = """
        def trace():
            for n in range(2, 150):
                op = us.Operator(lambda a, b: np.minimum(abs(a) + abs(b), n))
                assert us.scan(op, [1, 1, n], backend="reference").tolist() == [1, 2, n]
        together(*[trace] * 4)
    """
    run(code)


def test_equal_expressions_are_one_object_in_all_threads():
    code = """
        from upsweep._core.expr import F64, var
        def make():
            return [((var("item", n, F64) + n).op, var("item", n, F64) + n) for n in range(20_000)]
        first, *others = together(*[make] * 4)
        print(all(nodes == first for nodes in others))
    """
    assert run(code) == "True"


def test_pushes_take_turns():
    code = """
        stream = us.Stream(us.ops.add)
        def push(ones):
            return lambda: [int(stream.push(ones)[-1]) for _ in range(500)]
        ones = np.ones(5000)
        ends = together(push(ones), push(ones), push(ones), push(np.ma.array(ones)))
        print(int(stream.state), sorted(sum(ends, [])) == list(range(5000, 10**7 + 1, 5000)))
    """
    assert run(code) == "10000000 True"


@pytest.mark.parametrize("library", ["numpy", "pandas", "torch"])
@POSIX
@pytest.mark.slow
def test_a_fork_during_the_first_call(library):
    """Every import that the call makes is slowed, so that the forks land inside them."""
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"pip install {library}")
    code = f"""
        import {library} as library
        make = getattr(library, dict(numpy="array", pandas="Series", torch="tensor")["{library}"])
        x, done, children = make([1.0, 2.0]), threading.Event(), []
        parent, arrived = os.getpid(), threading.Semaphore(0)

        class Slow:
            def find_spec(self, name, path, target=None):
                if os.getpid() == parent:
                    arrived.release()
                    time.sleep(0.003)
        sys.meta_path.insert(0, Slow())

        def call():
            return us.cumsum(x)[1] == 3
        def first():
            try: return call()
            finally: done.set(), arrived.release()
        def fork():
            while arrived.acquire() and not done.is_set() and len(children) < 8:
                children.append(forked(call))
                while arrived.acquire(False) and not done.is_set(): pass
                if done.is_set(): break
        print(bool(together(first, fork)[0]), statuses(children))
    """
    assert run(code) == "True {0}"


@POSIX
def test_a_fork_during_an_import_statement():
    code = """
        parent, arrived = os.getpid(), threading.Event()
        class Slow:
            def find_spec(self, name, path, target=None):
                if name == "upsweep._core.builtin" and os.getpid() == parent:
                    arrived.set()
                    time.sleep(0.3)
        sys.meta_path.insert(0, Slow())
        def call():
            from upsweep.ops import add
            return us.scan(add, [1, 2])[1] == 3
        print(statuses(together(call, lambda: arrived.wait() and forked(call))[1:]))
    """
    assert run(code) == "{0}"


@POSIX
def test_a_fork_while_the_standard_library_calls_back():
    """It may hold a lock of its own meanwhile, as `functools.cached_property` does."""
    code = """
        def call():
            total = us.scan(lambda a, b: a + b, [1, 2], by=[0, 0], backend="reference")
            return total[1] == 3 and us.rolling_max([1.0, 2.0], 2, backend="reference")[1] == 2
        us.cumsum([1, 2], by=[0, 0])
        library, seen, children = os.path.dirname(os.__file__), set(), []
        def fork_inside(frame, event, _):
            if event != "call" or (code := frame.f_code) in seen: return
            caller = frame.f_back.f_code
            is_callback = os.path.dirname(caller.co_filename) == library
            if (is_callback or caller.co_name == "__get__") and "upsweep" in code.co_filename:
                seen.add(code)
                threads.append(threading.Thread(target=lambda: children.append(forked(call))))
                threads[-1].start()
                threads[-1].join(0.2)  # the fork may be waiting for this thread
        threads = []
        sys.setprofile(fork_inside)
        call()
        sys.setprofile(None)
        for thread in threads: thread.join()
        print(statuses(children))
    """
    assert run(code) == "{0}"


def test_nothing_is_imported_without_holding_off_forks():
    code = """
        from upsweep._locks import COMPILING
        masked, unguarded = np.ma.array([1.0, 2.0], mask=[1, 0]), []
        class Spy:
            def find_spec(self, name, path, target=None):
                if not COMPILING._is_owned(): unguarded.append(name)
        sys.meta_path.insert(0, Spy())
        scans(), us.cumsum(masked), us.rolling_std(np.ones(999), 9), us.ewma([1], span=2)
        us.Stream(np.add).push([1]), us.scan(lambda a, b: a + b, [1.0, 2, 3], backend="reference")
        print(unguarded)
    """
    assert run(code, UPSWEEP_CACHE_DIR="") == "[]"


@pytest.mark.parametrize("before", ["", "scans()"])
@pytest.mark.slow
@POSIX
def test_a_fork_while_numba_compiles(before):
    if importlib.util.find_spec("numba") is None:
        pytest.skip("pip install numba")
    code = f"""
        import numba
        {before}
        numba.njit(lambda: 0)()
        done = threading.Event()
        def compile():
            while not done.is_set():
                numba.njit(lambda x: np.sort(x).sum())(np.ones(3, np.int16))
        def fork():
            try: return [(time.sleep(0.07), forked(scans))[1] for _ in range(8)]
            finally: done.set()
        print(statuses(together(compile, fork)[1]))
    """
    assert run(code, UPSWEEP_CACHE_DIR="") == "{0}"


@POSIX
def test_tracing_compiling_pushing_and_forking_at_once():
    code = """
        stream, ones, done = us.Stream(us.ops.add), np.ones(2**18), threading.Event()

        def trace():
            for n in range(3, 60):
                op = us.Operator(lambda a, b: (a + b) % n)
                assert us.scan(op, [1, 1, n], backend="reference").tolist() == [1, 2, 2]
        def compile():
            for n in range(2, 10):
                x = np.arange(40_000 * n)
                assert (us.scan(us.Operator(lambda a, b: (a + b) % n), x) == x.cumsum() % n).all()
        def new_shapes():
            for n in range(30, 30_000, 97):
                assert (us.rolling_mean(np.full(n, 101.37), n % 23 + 1)[23:] == 101.37).all()
                assert us.cumsum(np.ones((3, n)), 1)[2, -1] == n
        def push():
            count = 0
            while not done.is_set():
                assert stream.push(ones)[-1] % len(ones) == 0
                assert pickle.loads(pickle.dumps(stream)).state % len(ones) == 0
                count += 1
            return count
        def child():
            before = stream.state or 0
            return stream.push(ones)[-1] == before + len(ones) and scans()
        def fork():
            return [statuses([forked(child)]) for _ in range(8)]
        def work():
            try: return together(trace, trace, compile, compile, new_shapes, new_shapes, fork)[-1]
            finally: done.set()

        children, *counts = together(work, push, push)
        print(set.union(*children), stream.state == sum(counts) * len(ones))
    """
    assert run(code, UPSWEEP_CACHE_DIR="") == "{0} True"
