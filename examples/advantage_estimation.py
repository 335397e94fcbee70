"""Generalised advantage estimation over many environments, with episodes ending at done flags."""

import numpy as np

import upsweep as us

steps, environments, gamma, smoothing = 2048, 16, 0.99, 0.95
rng = np.random.default_rng(0)
rewards = rng.normal(size=(steps, environments))
values = rng.normal(size=(steps + 1, environments))
done = rng.random((steps, environments)) < 0.01

errors = rewards + gamma * np.where(done, 0, values[1:]) - values[:-1]
advantages = us.linear_recurrence(gamma * smoothing, errors, 0, reverse=True, reset=done)

later = np.zeros(environments)
for t in reversed(range(steps)):
    later = errors[t] + gamma * smoothing * ~done[t] * later
    np.testing.assert_allclose(advantages[t], later, atol=1e-12)
print(f"Advantages for {done.sum()} finished episodes; deviation {advantages.std():.2f}")
