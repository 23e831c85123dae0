"""
A drifting stream, with error bands
===================================

IncNet learns row by row. Halfway through this stream the function changes, and its noise
triples. The band is the prediction plus or minus two standard deviations.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktransfer import IncNetRegressor
from sktransfer.plot import plot_history

rng = np.random.default_rng(0)
x = rng.uniform(-3, 3, 4000)
before = np.sin(2 * x) + rng.normal(0, 0.1, len(x))
after = abs(x) - 1 + rng.normal(0, 0.3, len(x))
y = np.where(np.arange(len(x)) < 2000, before, after)

model, grid, seen = IncNetRegressor(random_state=0), np.linspace(-3, 3, 200), 0
_, axes = plt.subplots(1, 4, figsize=(11, 3), sharey=True, layout="constrained")
for ax, end in zip(axes, [40, 2000, 2060, 4000], strict=True):
    model.partial_fit(x[seen:end, None], y[seen:end])
    mean, std = model.predict(grid[:, None], return_std=True)
    ax.fill_between(
        grid, mean - 2 * std, mean + 2 * std, alpha=0.25, label="2 deviations"
    )
    ax.plot(grid, mean, label="prediction")
    ax.scatter(x[:end][-60:], y[:end][-60:], s=8, color="black", label="latest rows")
    ax.set(title=f"after {end:,} rows", xlabel="x")
    seen = end
axes[0].set_ylabel("y")
axes[1].legend(fontsize="small")

# %%
# The error jumps at the change, and settles at the new noise.

plot_history(model)
plt.show()
