"""The forward pass of a hidden Markov model with 64 states, in log space."""

import numpy as np

import upsweep as us

rng = np.random.default_rng(0)
start = np.log(rng.dirichlet(np.ones(64)))
transition = np.log(rng.dirichlet(np.ones(64), 64))
emission = np.log(rng.dirichlet(np.ones(6), 64))  # each state is a loaded die
rolls = rng.integers(0, 6, 1000)


def step(forward, seen, transition):
    return np.logaddexp.reduce(forward[:, None] + transition, axis=0) + seen


seen = emission.T[rolls]
forward = us.reductions(
    step, seen[1:], initial=start + seen[0], item_ndim=1, state_ndim=1, params=transition
)

expected = start + seen[0]
for each in seen[1:]:
    expected = step(expected, each, transition)
np.testing.assert_allclose(forward[-1], expected)
print(f"Log-likelihood of {len(rolls)} rolls: {np.logaddexp.reduce(forward[-1]):.1f}")
