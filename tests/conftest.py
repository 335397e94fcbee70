import collections
import gc
import itertools
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import programs
import pytest
from hypothesis import HealthCheck, settings

import upsweep as us

# A back end joins the conformance suite here. `programs.py` deals with one that cannot start.
BACKENDS = ["reference", "cpu", "cuda", "webgpu", "webgl", "wasm"]
WITHOUT_FLOAT64 = ["webgpu", "webgl"]

collect_ignore = ["test_cuda.py", "test_nvrtc.py"] * (sys.platform == "darwin")  # it has no CUDA

# Mesa's software drivers spend longer optimising a test's shaders than running them.
os.environ.setdefault("GALLIVM_PERF", "nopt")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"  # for a mesh
# Idle threads that spin would take the cores from the other processes of the tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Most of JAX's time would go on LLVM's optimising of its own small loops.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    """The tests' processes share one cache of kernels, and leave the user's own alone."""
    if "UPSWEEP_TESTS_CACHE" not in os.environ:
        os.environ["UPSWEEP_TESTS_CACHE"] = folder = tempfile.mkdtemp(prefix="upsweep-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["UPSWEEP_CACHE_DIR"] = os.environ["UPSWEEP_TESTS_CACHE"]


def pytest_addoption(parser):
    parser.addoption("--backends", default=",".join(BACKENDS), help="for the conformance suite")
    parser.addoption("--seeds", default="0:8", help="the range of the fuzzer's")
    parser.addoption("--every-case", action="store_true", help="on WebGL too, which is slow")
    parser.addoption("--sample", type=int, default=1, help="run only one case in so many")
    parser.addoption("--gpu", action="store_true", help="on a GPU, not on its stand-ins")


def pytest_generate_tests(metafunc):
    """`compiled` is for inputs too long for the reference, and `fast` for the simulator too."""
    for fixture in {"backend", "compiled", "fast"} & set(metafunc.fixturenames):
        metafunc.parametrize(fixture, metafunc.config.getoption("--backends").split(","))
    if metafunc.definition.path.name == "test_fuzzing.py" and "seed" in metafunc.fixturenames:
        metafunc.parametrize(
            "seed", range(*map(int, metafunc.config.getoption("--seeds").split(":")))
        )


def _backend_of(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return given.get("backend") or given.get("compiled") or given.get("fast")


def _sampled(items):
    """WebGL's shaders are slow to compile, so it gets every fourth case of each test."""
    seen = collections.defaultdict(itertools.count)
    return [x for x in items if _backend_of(x) != "webgl" or next(seen[x.function]) % 4 == 0]


def pytest_collection_modifyitems(config, items):
    """A case is left out for a dtype or a promise that its back end lacks, or for its size."""
    has_gpu = config.getoption("--gpu")

    def applies(item):
        excluded = [name for mark in item.iter_markers("not_on") for name in mark.args]
        fixtures = getattr(item, "fixturenames", ())
        excluded += WITHOUT_FLOAT64 if item.get_closest_marker("float64") else []
        excluded += ["reference"] if "compiled" in fixtures or "fast" in fixtures else []
        excluded += ["cuda"] if "fast" in fixtures and not has_gpu else []
        other_machine = item.get_closest_marker("simulated" if has_gpu else "gpu")
        return _backend_of(item) not in excluded and not other_machine

    items[:] = filter(applies, items)
    if not config.getoption("--every-case"):
        items[:] = _sampled(items)
    items[:] = items[:: config.getoption("--sample")]
    # A long test that starts late would leave the other processes idle at the end.
    items.sort(key=lambda item: item.path.parent.name != "export")


def pytest_collection_finish():
    """The libraries and the tests stay to the end, so the collector need not go through them."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_terminal_summary(terminalreporter):
    programs.summarize(terminalreporter)


@pytest.fixture
def real(request):
    """The widest float of the test's back end."""
    return np.float32 if _backend_of(request.node) in WITHOUT_FLOAT64 else np.float64


@pytest.fixture(scope="session", autouse=True)
def simulator(request, tmp_path_factory):
    can_run = sys.platform == "linux" and not programs.remedy("g++") and find_spec("cuda")
    if request.config.getoption("--gpu") or not can_run:
        return None
    import cuda_simulator

    directory = tmp_path_factory.getbasetemp()
    is_worker = hasattr(request.config, "workerinput")
    return cuda_simulator.install(directory.parent if is_worker else directory)


@pytest.fixture(autouse=True)
def needs(request, simulator):
    """A test needs its own back end, and what its marks name."""
    names = [name for mark in request.node.iter_markers("needs") for name in mark.args]
    names += {_backend_of(request.node)} & set(programs.BACKENDS)
    if "cuda" in names and not request.config.getoption("--gpu"):
        programs.require("g++")  # for the simulator
    programs.require(*names)


@pytest.fixture
def backward_elsewhere(monkeypatch):
    """PyTorch's backward passes run on another thread, as those of CUDA tensors do."""
    from torch import autograd

    run = autograd._engine_run_backward

    def elsewhere(*args, **kwargs):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run, *args, **kwargs).result()

    monkeypatch.setattr(autograd, "_engine_run_backward", elsewhere)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(autouse=True)
def three_threads():
    """More than one, on any machine, and not a power of two."""
    us.set_num_threads(3)
