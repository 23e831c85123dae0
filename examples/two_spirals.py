"""
The two spirals
===============

Figures 5 and 6 of Duch and Jankowski: plain networks of 100 units, trained by L-BFGS on
the squared error from the same centres.
"""

import matplotlib.pyplot as plt
from sklearn.inspection import DecisionBoundaryDisplay

from sktransfer import BiradialRBFRegressor
from sktransfer.datasets import make_two_spirals
from sktransfer.plot import plot_loss_curve

X, y = make_two_spirals()
X_between, y_between = make_two_spirals(between=True)
plain = {"n_networks": 1, "linear_term": False, "warp_inputs": False, "alpha": 0}
models = {
    name: BiradialRBFRegressor(
        name, n_units=100, solver="lbfgs", max_iter=1500, random_state=0, **plain
    ).fit(X, y)
    for name in ("gaussian", "logistic", "biradial")
}

# %%
# Biradial units learn fastest, as in the paper.

ax = plt.subplots(layout="constrained")[1]
for name, model in models.items():
    plot_loss_curve(model, label=name, ax=ax)

# %%
# Each panel gives the share of the points between the training points that are right.

figure, axes = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    DecisionBoundaryDisplay.from_estimator(
        model,
        X,
        ax=ax,
        levels=[-1e9, 0.5, 1e9],
        colors=["C0", "C1"],
        alpha=0.3,
        grid_resolution=250,
    )
    ax.scatter(*X.T, c=[f"C{label}" for label in y], s=10)
    right = ((model.predict(X_between) > 0.5) == y_between).mean()
    ax.set(title=f"{name}: {right:.0%}", xlabel="$x_1$", ylabel="$x_2$", aspect=1)
plt.show()
