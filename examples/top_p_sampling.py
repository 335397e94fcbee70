"""Top-p sampling of a batch of tokens. It relies on a running sum that never decreases."""

import numpy as np

import upsweep as us

rng = np.random.default_rng(0)
weights = np.exp(3 * rng.standard_normal((8, 50257), np.float32))
probabilities = weights / weights.sum(1, keepdims=True)

order = np.argsort(-probabilities, axis=1)
ranked = np.take_along_axis(probabilities, order, 1)
in_nucleus = us.cumsum(ranked, 1, exclusive=True) < 0.9
mass = us.cumsum(ranked * in_nucleus, 1)
ranks = np.array([np.searchsorted(row, rng.random() * row[-1]) for row in mass])

rows = np.arange(len(ranks))
assert in_nucleus[rows, ranks].all()
assert (mass[:, -1] >= 0.9).all()
print("Sampled tokens:", order[rows, ranks], "from nuclei of", in_nucleus.sum(1))
