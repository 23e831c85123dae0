"""
Sugeno's function with IncNet
=============================

Figure 7 of Duch and Jankowski. IncNet starts with no unit, soon has the 11 that it may
have, and from then on replaces any that stop mattering. At equal size, biradial units reach
a tenth of the Gaussians' error.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktransfer import IncNetRegressor
from sktransfer.datasets import make_sugeno
from sktransfer.plot import plot_history

X, y = make_sugeno(random_state=0)
X_test, y_test = make_sugeno(125, low=1.5, high=5.5, random_state=1)

_, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
for ax, transfer in zip(axes, ["gaussian", "biradial"], strict=True):
    # 19 passes over the 216 rows are about the paper's 4,000 updates.
    model = IncNetRegressor(transfer, max_units=11, max_iter=19, random_state=0)
    error = np.mean(abs(model.fit(X, y).predict(X_test) / y_test - 1))
    plot_history(model, ax=ax).set_title(f"{transfer}: test error {error:.2%}")
plt.show()
