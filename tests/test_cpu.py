"""The CPU back end inside a process: threads, forks, instruction sets and memory."""

import functools
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import LINUX, POSIX, close, python, same

import upsweep as us
from upsweep._backends.cpu import jit, pages


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in jit.instruction_sets() if name != "native"])
def test_each_instruction_set_that_this_machine_has(name, monkeypatch):
    monkeypatch.setenv("UPSWEEP_CPU", name)
    assert jit.instruction_sets()[name].cpu in python("import upsweep._cli.info as i; i.info()")
    topics = "shapes dtypes exp_and_log regrouping recurrence every_schedule sum_divided"
    topics += " mean_does_not_overflow elementary step_of_arrays"
    chosen = f"cpu and ({' or '.join(topics.split())})"
    division = f"{__file__}::{test_a_full_windows_mean_is_its_sum_divided.__name__}"
    options = ["-q", "-x", "-p", "no:cacheprovider", "-k", chosen, "--backends", "cpu"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        *options,
        Path(__file__).parent / "conformance",
        division,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("triple", "cpu", "register"),
    [("x86_64-linux-gnu", "x86-64-v4", "%zmm"), ("arm64-apple-darwin", "apple-m1", ".2d")],
)
def test_kernels_compile_to_the_vectors_of_other_machines(triple, cpu, register):
    code = f"""
        import llvmlite.binding as llvm
        from upsweep._backends.cpu import jit, launcher
        from upsweep._cli.show import show
        llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
        jit.target = lambda: jit.Target({triple!r}, {cpu!r})
        jit.assembly(str(launcher._module()))
        for name in ("cumprod", "logcumsumexp", "rolling_std"):
            show(name, assembly=True)
    """
    assert python(code).count(register) > 100


def test_an_unknown_instruction_set_is_refused():
    code = """
        import upsweep as us
        try: us.cumsum([1])
        except ValueError as error: print(error)
    """
    assert "UPSWEEP_CPU is 'mmx'" in python(code, UPSWEEP_CPU="mmx")


def test_many_python_threads_compile_and_scan_at_once():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, upsweep as us

        def work(seed):
            x = np.random.default_rng(seed).integers(0, 9, 300_000 + seed, f"i{2 ** (seed % 4)}")
            return all((us.cumsum(x) == np.cumsum(x)).all() for _ in range(10))

        print(all(ThreadPoolExecutor(8).map(work, range(32))))
    """
    assert python(code, UPSWEEP_NUM_THREADS="4") == "True"


def test_the_gil_is_released():
    x, progress, done = np.ones(2**22), [0], threading.Event()
    us.logcumsumexp(x, out=x.copy())

    def count():
        while not done.wait(1e-4):
            progress[0] += 1

    def progress_during_a_scan(out):
        before = progress[0]
        us.logcumsumexp(x, out=out)
        return progress[0] - before

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release lets the other thread run
    with ThreadPoolExecutor(1) as pool:
        pool.submit(count)
        try:
            assert any(progress_during_a_scan(x.copy()) for _ in range(100))
        finally:
            done.set()
            sys.setswitchinterval(interval)


@LINUX
def test_a_fork_during_scans_gives_a_child_with_workers_of_its_own():
    code = """
        import os, threading, numpy as np, upsweep as us
        x, stop = np.ones(2**20), False
        us.cumsum(x)

        def busy():
            for power in range(2, 10**6):
                us.scan(us.Operator(lambda a, b: (a + b) % power), np.arange(2**19))
                if stop: return

        us.scan(lambda a, b: a + b, x)
        threading.Thread(target=busy).start()
        codes = []
        for _ in range(10):
            if (child := os.fork()) == 0:
                right = us.cumsum(x)[-1] == 2**20 and us.cummin(x)[-1] == 1
                os._exit(len(os.listdir("/proc/self/task")) if right else 0)
            codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        stop = True
        print(set(codes))
    """
    assert python(code, UPSWEEP_NUM_THREADS="3") == "{3}"


@pytest.mark.needs("torch")
def test_threads_follow_and_keep_the_callers_floating_point_flags():
    import torch

    x = np.full(2**21, 1e-315)
    assert us.cumsum(x)[0] > 0
    torch.set_flush_denormal(True)
    try:
        flushed = [us.cumsum(x)[1:] for _ in range(3)]
        still_flushing = x[0] * 2 == 0
    finally:
        torch.set_flush_denormal(False)
    assert still_flushing
    assert not np.any(flushed)
    assert (np.diff(us.cumsum(x)) > 0).all()


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"UPSWEEP_NUM_THREADS": "5", "OMP_NUM_THREADS": "2"}, "5"),
        ({"OMP_NUM_THREADS": "4,2"}, "4"),
        ({}, "1"),
    ],
)
@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no affinity")
def test_the_default_number_of_threads(environment, expected):
    code = """
        import psutil, upsweep as us
        (process := psutil.Process()).cpu_affinity(process.cpu_affinity()[:1])
        print(us.get_num_threads())
    """
    assert python(code, **environment) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: us.cumsum(x[::-1].T, 1, reverse=True, out=out),
        lambda x, out: us.cumsum(x.T, out=out.reshape(-1)),
        lambda x, out: us.cumsum(x, 0, dtype="f4", exclusive=True, out=x),
        lambda x, out: us.rolling_mean(x, 50, 0, out=x),
        lambda x, out: us.rolling_max(
            x, 9, 1, center=True, segments=np.arange(4096) // 99, out=out
        ),
    ],
)
def test_no_copy_is_made(call):
    x, out = np.ones((2, 4096, 4096))
    call(x, out)
    tracemalloc.start()
    call(x, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.05 * out.nbytes


def test_kernels_do_not_depend_on_size_or_on_the_function_object(monkeypatch):
    def run(length, modulus):
        x = np.arange(length)
        same(us.scan(lambda a, b: (a + b) % modulus, x), np.cumsum(x) % modulus)

    run(1000, 5)
    monkeypatch.delattr(jit, "Code")
    run(1001, 7)
    run(300_000, 11)


def test_the_code_of_a_kernel_that_is_no_longer_kept_is_freed():
    code = """
        import gc, weakref
        from upsweep._backends.cpu import jit
        for _ in range(20):
            code = jit.Code("nothing", lambda: "define void @f() { ret void }")
            code.cycle, engine = code, weakref.ref(code._engine)
            del code
            gc.collect(), gc.collect()
            assert engine() is None
        print("done")
    """
    assert python(code) == "done"


@pytest.mark.parametrize("extra", [0, 1, 2**17 + 5])
def test_mapping_a_large_new_output_leaves_its_values_right(extra):
    x = np.ones(pages.FRESH_FROM // 8 + extra, int)
    same(us.cumsum(x), np.arange(1, x.size + 1))


def test_a_full_windows_mean_is_its_sum_divided(rng):
    x = rng.normal(size=20_000) * 10.0 ** rng.integers(-200, 200, 20_000)
    x[[5000, 9000]], x[12_000:13_000], x[15_000:16_000] = (np.inf, np.nan), -0.0, 1
    for window in (*range(1, 130), 999):
        found, expected = us.rolling_mean(x, window), us.rolling_sum(x, window) / window
        same(found, expected)
        same(*(np.signbit(y[~np.isnan(y)]) for y in (found, expected)))


@pytest.mark.parametrize("theirs", [1, 2, 5])
@pytest.mark.slow
@pytest.mark.needs("torch")
def test_scans_are_the_same_on_pytorchs_threads(theirs):
    code = f"""
        import numpy as np, torch, upsweep as us
        from concurrent.futures import ThreadPoolExecutor
        torch.set_num_threads({theirs})
        x = np.random.default_rng(0).random(2**20)
        expected = us.cumsum(x)
        same = lambda _: np.array_equal(us.cumsum(torch.from_numpy(x)), expected)
        print(same(0) and all(ThreadPoolExecutor(3).map(same, range(30))))
    """
    assert python(code, UPSWEEP_NUM_THREADS="3") == "True"


@POSIX
@pytest.mark.parametrize("before", ["pass", "us.cumsum(x)"])
@pytest.mark.slow
@pytest.mark.needs("torch")
def test_a_forked_child_stays_off_pytorchs_threads(before):
    code = f"""
        import os, signal, torch, upsweep as us
        torch.set_num_threads(2)
        x = torch.ones(2**20).exp().log()
        {before}
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(us.cumsum(x)[-1] < 2**19))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(code, UPSWEEP_NUM_THREADS="2") == "0"


def test_groups_whose_rows_lie_together_are_scanned_as_any_others(rng):
    keys = np.repeat(rng.integers(0, 4, 60), rng.integers(1, 30, 60))
    x = rng.normal(size=keys.size)
    for scan in (us.cumsum, functools.partial(us.ewma, span=5)):
        found = scan(x, by=keys)
        for key in range(4):
            close(found[keys == key], scan(x[keys == key], backend="reference"), atol=1e-13)
