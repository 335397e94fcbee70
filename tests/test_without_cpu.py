"""An adapter starts no runtime, and a call on a GPU needs no CPU back end."""

import os
import sys

import numpy as np
import pytest
from support import python, same

import upsweep as us
from upsweep._run import workspace

WITH_THE_TESTS = {"PYTHONPATH": os.pathsep.join(sys.path)}


@pytest.mark.slow
def test_importing_an_adapter_loads_no_compiler():
    code = """
        import sys, upsweep as us, upsweep.torch
        from upsweep._containers.adapters import ADAPTERS
        for name in ADAPTERS.keys() - {"cupy"}: ADAPTERS[name].load()
        us.Stream(us.ops.add)
        print([name for name in sys.modules if name.endswith(("llvm.compiler", "_backends.cpu"))])
        import upsweep.jax
        from upsweep._backends.cpu import launcher
        print(launcher.runtime.cache_info().currsize)
    """
    assert python(code).splitlines() == ["[]", "0"]


CALLS = """
x, by, times = make([1.0, 2, 4, 8]), [7, 3, 7, 3], [0, 1, 2, 9]
stream = us.Stream(us.rolling_sum, window=2, min_periods=1, **options)
print(us.cumsum(x, **options).tolist(), us.cumsum(x, by=by, **options).tolist())
print(us.rolling_sum(x, 3, by=by, times=times, **options).tolist(), stream.push(x).tolist())
print(us.backends()["cpu"].available)
"""
ON_THE_SIMULATOR = """
import pathlib, cuda_simulator
cuda_simulator.install(pathlib.Path({folder!r}))
"""
ON_A_GPU = {
    "webgpu": "make, options = np.float32, {'backend': 'webgpu'}",
    "webgl": "make, options = np.float32, {'backend': 'webgl'}",
    "cuda": "make, options = np.float32, {'backend': 'cuda'}",
    "cuda tensors": """
import torch
from upsweep._containers.torch import memory, tensors
memory.is_on_gpu, tensors.Gpu.queue = lambda x: True, lambda self: (0, 0)
memory.PLAIN_DTYPES = ()
make, options = lambda x: torch.nn.Parameter(torch.tensor(x)), {}
us.cumprod(make([1.0, 2])).sum().backward()
""",
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=pytest.mark.needs(kind.split()[0])) for kind in ON_A_GPU]
)
@pytest.mark.simulated
@pytest.mark.slow
def test_a_gpu_needs_no_llvm(kind, tmp_path):
    code = "import sys; sys.modules['llvmlite'] = None\nimport numpy as np, upsweep as us\n"
    code += ON_THE_SIMULATOR.format(folder=str(tmp_path)) * kind.startswith("cuda")
    assert python(code + ON_A_GPU[kind] + CALLS, **WITH_THE_TESTS).splitlines() == [
        "[1.0, 3.0, 7.0, 15.0] [1.0, 2.0, 5.0, 10.0]",
        "[1.0, 2.0, 5.0, 8.0] [1.0, 3.0, 6.0, 12.0]",
        "False",
    ]


@pytest.fixture
def both_ways(monkeypatch):
    """Checks a call with its index made by the CPU's kernels, and then by NumPy."""

    def check(call):
        expected = call()
        with monkeypatch.context() as patch:
            patch.setattr(workspace, "_kernels", lambda: None)
            same(call(), expected)

    return check


@pytest.mark.parametrize("length", [1, 300, 2**17 + 77])
@pytest.mark.parametrize("spread", [1, -(10**15)])
def test_numpy_makes_the_same_index(both_ways, rng, length, spread):
    x, by = rng.integers(-99, 99, length), spread * rng.choice([3, 4, 9, 50, 51], length)
    times, on = np.cumsum(rng.integers(0, 3, length)), {"backend": "wasm", "by": by}
    both_ways(lambda: us.cumsum(x, reverse=True, **on))
    both_ways(lambda: us.rolling_sum(x, 4, center=True, min_periods=1, **on))
    for closed in ("left", "right", "both", "neither"):
        for moments, span in ((times, 9), (times / 4, 2.25)):
            for way in ({}, {"center": True}, {"reverse": True}):
                options = {"times": moments, "closed": closed, **way, **on}
                both_ways(lambda: us.rolling_sum(x, span, **options))  # noqa: B023
        if length > 300:
            break


@pytest.mark.parametrize("times", [[0, 2, 1, 1], [0, 1, np.nan, 3], [0, 1, 2, np.inf]])
def test_numpy_refuses_the_same_times(times, monkeypatch):
    monkeypatch.setattr(workspace, "_kernels", lambda: None)
    with pytest.raises(ValueError, match=r"position [23]"):
        us.rolling_sum(np.ones(4), 2, times=times, by=[0, 1, 1, 0], backend="reference")
