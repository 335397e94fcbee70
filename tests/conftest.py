import collections
import itertools
import os
import shutil
import tempfile

import cuda_simulator
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import upsweep as us

# A back end joins the conformance suite here. One that cannot start fails; it is not skipped.
BACKENDS = ["reference", "cpu", "cuda", "webgpu", "webgl", "wasm"]
WITHOUT_FLOAT64 = ["webgpu", "webgl"]

# Mesa's software drivers spend longer optimising a test's shaders than running them.
os.environ.setdefault("GALLIVM_PERF", "nopt")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"  # for a mesh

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
    parser.addoption("--gpu", action="store_true", help="run CUDA on a GPU, not on the simulator")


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


@pytest.fixture
def real(request):
    """The widest float of the test's back end."""
    return np.float32 if _backend_of(request.node) in WITHOUT_FLOAT64 else np.float64


@pytest.fixture(scope="session", autouse=True)
def simulator(request, tmp_path_factory):
    if request.config.getoption("--gpu"):
        return None
    directory = tmp_path_factory.getbasetemp()
    is_worker = hasattr(request.config, "workerinput")
    return cuda_simulator.install(directory.parent if is_worker else directory)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(autouse=True)
def three_threads():
    """More than one, on any machine, and not a power of two."""
    us.set_num_threads(3)
