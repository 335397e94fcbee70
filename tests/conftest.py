import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import upsweep as us

# A back end joins the conformance suite here. One that cannot start fails; it is not skipped.
BACKENDS = ["reference", "cpu"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=BACKENDS[1:])
def compiled(request):
    """For inputs too long for the reference."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(autouse=True)
def three_threads():
    """More than one, on any machine, and not a power of two."""
    us.set_num_threads(3)
