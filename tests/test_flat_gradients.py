"""A flat mean is exact by a choice in the kernel, which its derivatives must not see."""

import jax
import numpy as np
import pytest
import torch
from support import close

import upsweep as us

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

AGES = np.subtract.outer(np.arange(40), np.arange(40))
SEEN = AGES >= 0


def normalised(weights):
    return weights / weights.sum(1, keepdims=True)


MEANS = {
    "cummean": (us.cummean, normalised(SEEN)),
    "whole windows": (
        lambda x: us.rolling_mean(x, 7, valid=True),
        normalised(SEEN & (AGES < 7))[6:],
    ),
    "windows": (lambda x: us.rolling_mean(x, 7, min_periods=1), normalised(SEEN & (AGES < 7))),
    "ewma": (lambda x: us.ewma(x, alpha=0.25), normalised(SEEN * 0.75**AGES)),
    "recursive ewma": (
        lambda x: us.ewma(x, alpha=0.25, adjust=False),
        SEEN * 0.75**AGES * np.where(np.arange(40), 0.25, 1),
    ),
}


@pytest.mark.parametrize("name", MEANS)
@pytest.mark.parametrize("level", [101.37, 0, 1.6e308])
def test_the_jacobian_of_a_flat_mean_is_its_weights(name, level):
    mean, weights = MEANS[name]
    x = np.full(40, float(level))
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        close(jacobian(mean)(torch.tensor(x)), weights, 1e-12, 1e-15)


@pytest.mark.parametrize("name", MEANS)
def test_so_it_is_in_32_bits(name):
    mean, weights = MEANS[name]
    with jax.enable_x64(False):
        close(jax.jacrev(mean)(jax.numpy.full(40, 101.37)), weights, 1e-5, 1e-7)
