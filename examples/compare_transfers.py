"""
A grid search over transfer functions
=====================================

Friedman's function depends on five of these ten columns. A radial unit, such as a
Gaussian, cannot learn to ignore the other five, so those come last.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV

from sktransfer import BiradialRBFRegressor

X, y = make_friedman1(600, noise=1, random_state=0)
names = ["auto", "biradial", "ellipsoidal_gaussian", "gaussian", "multiquadric", "tanh"]
search = GridSearchCV(
    BiradialRBFRegressor(n_units=128, random_state=0),
    {"transfer": names},
    scoring="neg_root_mean_squared_error",
    cv=3,
).fit(X, y)

results = pd.DataFrame(search.cv_results_).sort_values("mean_test_score")
ax = plt.subplots(figsize=(7, 3.5), layout="constrained")[1]
ax.barh(results.param_transfer, -results.mean_test_score, xerr=results.std_test_score)
ax.axvline(1, color="black", linestyle="--", label="the noise")
ax.set(xlabel="RMSE in cross-validation, with its spread over the folds")
ax.legend()
plt.show()
