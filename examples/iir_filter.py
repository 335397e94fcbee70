"""A two-pole resonator, `y[t] = x[t] + a1 * y[t - 1] + a2 * y[t - 2]`, in two ways."""

import numpy as np

import upsweep as us

pole = 0.99 * np.exp(2j * np.pi * 440 / 48_000)
a1, a2 = 2 * pole.real, -(abs(pole) ** 2)
noise = np.random.default_rng(0).normal(size=48_000)

# In order, as the equation reads.
in_order, _ = us.reductions(lambda y, x: (x + a1 * y[0] + a2 * y[1], y[0]), noise, initial=(0, 0))

# In parallel: the poles are conjugate, so one complex recurrence holds both.
in_parallel = (pole * us.linear_recurrence(pole, noise)).imag / pole.imag

np.testing.assert_allclose(in_parallel, in_order, atol=1e-9)
print(f"White noise in; the loudest frequency out is {abs(np.fft.rfft(in_parallel)).argmax()} Hz")
