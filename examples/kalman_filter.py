"""A Kalman filter tracks 100 targets in the plane, from noisy positions."""

import numpy as np

import upsweep as us

MOTION = np.eye(4) + np.eye(4, k=2)  # a position and a velocity
SEEN = np.eye(2, 4)


def step(state, measured, noise):
    mean, covariance = MOTION @ state[0], MOTION @ state[1] @ MOTION.T + 1e-4 * np.eye(4)
    gain = np.linalg.solve(SEEN @ covariance @ SEEN.T + noise, SEEN @ covariance).T
    return mean + gain @ (measured - SEEN @ mean), covariance - gain @ SEEN @ covariance


rng = np.random.default_rng(0)
truth = us.cumsum(us.cumsum(rng.normal(0, 0.01, (100, 500, 2)), 1), 1)
measured = truth + rng.normal(size=truth.shape)
start, noise = (np.zeros(4), np.eye(4)), np.eye(2)

tracks = us.reductions(
    step,
    measured,
    1,
    initial=start,
    item_ndim=1,
    state_ndim=(1, 2),
    params=noise,
    output=lambda state, measured, noise: state[0][:2],
)

state = start
for each in measured[0]:
    state = step(state, each, noise)
np.testing.assert_allclose(tracks[0, -1], state[0][:2])
print(f"The error fell from {np.std(measured - truth):.2f} to {np.std(tracks - truth):.2f}")
