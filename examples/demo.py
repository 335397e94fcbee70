"""Scans of real data, each checked against NumPy: a photograph and a stock's prices."""

import numpy as np
from matplotlib import cbook, image

import upsweep as us

with cbook.get_sample_data("grace_hopper.jpg") as file:
    photo = image.imread(file, format="jpg")
integral = us.cumsum(us.cumsum(photo, 0, include_initial=True), 1, include_initial=True)
np.testing.assert_array_equal(integral[1:, 1:], photo.cumsum(0).cumsum(1))
top, bottom, left, right = 100, 300, 180, 350
box = integral[bottom, right] + integral[top, left] - integral[top, right] - integral[bottom, left]
colour = box / ((bottom - top) * (right - left))
np.testing.assert_allclose(colour, photo[top:bottom, left:right].mean((0, 1)))
print(f"Integral image of a {photo.shape} photograph: a box's mean colour is {colour.round()}")

stock = cbook.get_sample_data("goog.npz")["price_data"]
prices, dates = stock["adj_close"], stock["date"]
growth = us.cumprod(prices[1:] / prices[:-1], include_initial=True)
np.testing.assert_allclose(growth, prices / prices[0])
print(f"Cumulative return from {dates[0]} to {dates[-1]}: {growth[-1] - 1:+.0%}")

drawdown = prices / us.cummax(prices) - 1
np.testing.assert_array_equal(drawdown, prices / np.maximum.accumulate(prices) - 1)
trough = drawdown.argmin()
peak = us.cumargmax(prices)[trough]
print(f"Deepest drawdown: {drawdown[trough]:.0%}, from {dates[peak]} to {dates[trough]}")
print("All agree with NumPy.")
