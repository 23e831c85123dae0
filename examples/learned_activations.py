"""
Learned activation functions
============================

A TA-MLP's unit starts as a tanh, and learns its own shape. On the left one unit has become
the wave that it was asked to fit. On the right two units fit a wave plus a valley, and each
has one shape where it is relevant and another where it is not.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktransfer import TAMLPRegressor
from sktransfer.plot import plot_activations

X = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
wave = np.sin(1.5 * (X[:, 0] + X[:, 1]))
targets = {1: wave, 2: wave + 0.5 * abs(X[:, 0] - X[:, 1])}

_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for ax, (n_units, y) in zip(axes, targets.items(), strict=True):
    plain, adaptive = (
        TAMLPRegressor(n_units=n_units, n_inner_units=inner, random_state=0).fit(
            X[:1000], y[:1000]
        )
        for inner in (0, 6)
    )
    before, after = (model.score(X[1000:], y[1000:]) for model in (plain, adaptive))
    plot_activations(adaptive, X, ax=ax)
    ax.set_title(f"test $R^2$ = {after:.3f}; with plain tanh units {before:.3f}")
plt.show()
