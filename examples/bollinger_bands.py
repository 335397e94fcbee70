"""A rolling average of a stock's price with Bollinger bands, drawn to bollinger_bands.png."""

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure

import upsweep as us

stock = cbook.get_sample_data("goog.npz")["price_data"]
dates, prices = stock["date"], stock["adj_close"]

middle = us.rolling_mean(prices, 20)
width = 2 * us.rolling_std(prices, 20, ddof=0)
np.testing.assert_allclose([middle[-1], width[-1]], [prices[-20:].mean(), 2 * prices[-20:].std()])

figure = Figure(figsize=(10, 4), layout="constrained")
axes = figure.subplots()
axes.plot(dates, prices, linewidth=0.7, label="price")
axes.plot(dates, middle, label="20-day mean")
axes.fill_between(dates, middle - width, middle + width, alpha=0.2, label="two deviations")
axes.legend()
figure.savefig("bollinger_bands.png")
print(f"Outside the bands on {np.mean(abs(prices - middle)[19:] > width[19:]):.0%} of days")
