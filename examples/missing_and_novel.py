"""
Missing values and novelty
==========================

FSM is a density. So it can leave a missing cell out exactly, and it can tell that a row
is unlike any that it was trained on.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from sktransfer import FSMClassifier

X, y = load_wine(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)

# %%
# Cells go missing only after training.

shares = np.linspace(0, 0.8, 9)
rows, labels = np.tile(X_test, (20, 1)), np.tile(y_test, 20)
chances = np.random.default_rng(0).random(rows.shape)
ax = plt.subplots(layout="constrained")[1]
for model in (FSMClassifier(random_state=0), HistGradientBoostingClassifier()):
    model.fit(X, y)
    scores = [model.score(np.where(chances < s, np.nan, rows), labels) for s in shares]
    ax.plot(shares, scores, marker="o", label=type(model).__name__)
ax.set(xlabel="share of the cells that are missing", ylabel="accuracy")
ax.legend()

# %%
# Trained on two of the three cultivars, FSM gives the third a lower density.

densities = FSMClassifier(random_state=0).fit(X[y < 2], y[y < 2]).score_samples(X_test)
ax = plt.subplots(layout="constrained")[1]
bins = np.histogram_bin_edges(densities, 25)
ax.hist(densities[y_test < 2], bins, alpha=0.7, label="known cultivars")
ax.hist(densities[y_test == 2], bins, alpha=0.7, label="a new cultivar")
ax.set(xlabel="log density, from score_samples", ylabel="test rows")
ax.legend()
plt.show()
