"""
Writing your own transfer function
==================================

A transfer is three methods in NumPy. This one is a ripple under a Gaussian envelope,
a Gabor function, which suits a signal that comes in bursts.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktransfer import BiradialRBFRegressor
from sktransfer.plot import plot_transfer
from sktransfer.transfer import Transfer, check_transfer


class Gabor(Transfer):
    """exp(-|x - t|^2 / b^2) cos(w.(x - t) + p). The parameters are [t, w, log b, p]."""

    def __init__(self, frequency=8.0):
        self.frequency = frequency

    def n_params(self, n_features):
        return 2 * n_features + 2

    def initialize(self, centers, X, coverage, rng):
        waves = np.full(centers.shape, self.frequency / np.sqrt(X.shape[1]))
        return np.column_stack([centers, waves, np.full((len(centers), 2), [-0.7, 0])])

    def forward(self, params, X):
        centers, waves = np.hsplit(params[:, :-2], 2)
        precisions = np.exp(-2 * params[:, -2])
        offsets = X[:, None] - centers
        distances = (offsets**2).sum(axis=2) * precisions
        angles = (offsets * waves).sum(axis=2) + params[:, -1]
        outputs = np.exp(-distances) * np.cos(angles)

        def vjp(weights):  # The gradient of (weights * outputs).sum().
            by_distance = -weights * outputs
            by_angle = -weights * np.exp(-distances) * np.sin(angles)
            by_center = -2 * np.einsum("ru,ruf->uf", by_distance * precisions, offsets)
            return np.column_stack(
                [
                    by_center - by_angle.sum(axis=0)[:, None] * waves,
                    np.einsum("ru,ruf->uf", by_angle, offsets),
                    -2 * (by_distance * distances).sum(axis=0),
                    by_angle.sum(axis=0),
                ]
            )

        return outputs, vjp


# %%
# ``check_transfer`` tests the shapes, and the gradient against finite differences.

check_transfer(Gabor())

rng = np.random.default_rng(0)
X = np.sort(rng.uniform(-5, 5, (300, 1)), axis=0)
x = X[:, 0]
y = np.exp(-((x + 2.5) ** 2) / 2) * np.sin(3 * x) + np.exp(-((x - 2.5) ** 2)) * np.cos(
    4 * x
)
y += rng.normal(0, 0.05, len(y))

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot_transfer(Gabor(), params=[0, 0, 4, 2, 0.5, 0], ax=left)
right.scatter(x, y, s=6, color="0.6")
for name, transfer in {"Gabor": Gabor(), "Gaussian": "gaussian"}.items():
    model = BiradialRBFRegressor(transfer, n_units=2, random_state=0).fit(X, y)
    right.plot(x, model.predict(X), label=f"two {name} units")
right.set(xlabel="x", ylabel="y", ylim=(-1.15, 1.15))
right.legend(loc="upper center", ncols=2)
plt.show()
