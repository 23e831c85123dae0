"""
A forecast with dates and bands
===============================

Three years of a shop's generated daily sales have a trend, a season and busy weekends.
The date goes in as it is, and the same fit gives a band around the next months.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sktransfer import BiradialRBFRegressor
from sktransfer.plot import (
    plot_effect,
    plot_interval_calibration,
    plot_validation_curve,
)

rng, days = np.random.default_rng(0), pd.date_range("2021-01-01", "2024-04-30")
X = pd.DataFrame({"date": days, "promotion": rng.random(len(days)) < 0.15})
mean = (
    200 + 0.04 * np.arange(len(days)) - 35 * np.cos(2 * np.pi * days.day_of_year / 365)
)
mean += 70 * (days.day_of_week >= 5) + 60 * X["promotion"].to_numpy()
# A promotion is also harder to foresee.
sales = np.asarray(mean) + np.where(X["promotion"], 20, 7) * (
    rng.gamma(4, size=len(X)) - 4
)
past = days < "2024"

# %%
# With `times` the latest rows are held out, so the band is calibrated on forecasts.

model = BiradialRBFRegressor(random_state=0)
model.fit(X[past], sales[past], times=days[past])
low, high = model.predict_interval(X[~past], coverage=0.9).T
inside = (low <= sales[~past]) & (sales[~past] <= high)
print(f"The 90% band holds {inside.mean():.0%} of the next {len(inside)} days.")

_, ax = plt.subplots(figsize=(11, 4), layout="constrained")
ax.plot(days[-180:], sales[-180:], ".", color="0.2", label="sales")
ax.plot(days[~past], model.predict(X[~past]), linewidth=1, label="forecast")
ax.fill_between(days[~past], low, high, alpha=0.25, label="90% band")
ax.set_ylabel("sales")
ax.legend(ncols=3)

# %%
# What it learned, and how far to trust it
# ----------------------------------------

_, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
plot_effect(model, X[past], "date", ax=axes[0, 0])
plot_effect(model, X[past], "date", part="weekday", ax=axes[0, 1])
plot_validation_curve(model, ax=axes[1, 0])
plot_interval_calibration(model, X[~past], sales[~past], ax=axes[1, 1])
plt.show()
