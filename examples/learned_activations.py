"""
Learned activation functions
============================

The target is a wave along one direction plus a valley along another. Two tanh units
cannot fit that, unless each learns its own activation function.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktransfer import TAMLPRegressor
from sktransfer.plot import plot_activations

X = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
y = np.sin(1.5 * (X[:, 0] + X[:, 1])) + 0.5 * abs(X[:, 0] - X[:, 1])

_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plain = TAMLPRegressor(n_units=2, n_inner_units=0, random_state=0).fit(
    X[:1000], y[:1000]
)
print(f"R^2 with tanh: {plain.score(X[1000:], y[1000:]):.3f}")
for ax, relevance in zip(axes, [None, "unsupervised"], strict=True):
    model = TAMLPRegressor(n_units=2, relevance=relevance, random_state=0)
    score = model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    plot_activations(model, X, ax=ax)
    ax.set_title(f"relevance={relevance!r}: $R^2$ = {score:.3f}")
plt.show()
