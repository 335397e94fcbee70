"""The forward pass of a hidden Markov model: a chain of small matrices, in log space."""

import numpy as np

import upsweep as us

start = np.log([0.5, 0.5])
transition = np.log([[0.95, 0.05], [0.10, 0.90]])  # a fair die and a loaded one
emission = np.log([[1 / 6] * 6, [0.1] * 5 + [0.5]])
rolls = np.random.default_rng(0).integers(0, 6, 5000)


def log_matmul(a, b):
    return np.logaddexp.reduce(a[:, :, None] + b[None, :, :], axis=1)


steps = transition + emission.T[rolls, None, :]
steps[0] = start + emission[:, rolls[0]]  # equal rows, so every product's rows are equal too
forward = us.scan(log_matmul, steps, 0, item_ndim=2)[:, 0]

expected = steps[0]
for step in steps[1:]:
    expected = log_matmul(expected, step)
np.testing.assert_allclose(forward[-1], expected[0])
print(f"Log-likelihood of {len(rolls)} rolls: {np.logaddexp.reduce(forward[-1]):.1f}")
