"""
Pricing with exposure
=====================

Most policies claim nothing, a few claim a lot, and some ran for only part of a year. The
Tweedie loss learns the cost per year of cover from such generated policies.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import d2_tweedie_score

from sktransfer import BiradialRBFRegressor
from sktransfer.plot import plot_effect

rng, n = np.random.default_rng(0), 50_000
X = pd.DataFrame(
    {
        "age": rng.triangular(18, 40, 90, n).round(),
        "power (kW)": rng.lognormal(4.4, 0.35, n).round(),
        "area": rng.choice(["city", "town", "country"], n, p=[0.3, 0.45, 0.25]),
    }
)
years = np.minimum(rng.uniform(0.1, 2, n), 1)
frequency = 0.1 * (1 + 3 * np.exp((18 - X["age"]) / 7) + (X["age"] / 85) ** 8)
frequency *= X["area"].map({"city": 1.5, "town": 1, "country": 0.7})
severity = 20 * X["power (kW)"]
amounts = rng.gamma(2 * rng.poisson(frequency * years), severity / 2)
print(f"{np.mean(amounts == 0):.0%} of the policies claimed nothing.")

# %%
# The target is the amount per year, and the weight is the years. The price may only rise
# with the engine's power.

rates, train, test = amounts / years, slice(40_000), slice(40_000, None)
model = BiradialRBFRegressor(
    loss="tweedie", monotonic_cst={"power (kW)": 1}, random_state=0
)
model.fit(X[train], rates[train], sample_weight=years[train])

prices = model.predict(X)
for name, rows in {"training": train, "test": test}.items():
    charged, claimed = prices[rows] @ years[rows], amounts[rows].sum()
    print(f"{name} policies: {charged:,.0f} predicted, {claimed:,.0f} claimed")
for name, means in {"model": prices, "true means": frequency * severity}.items():
    score = d2_tweedie_score(
        rates[test], means[test], sample_weight=years[test], power=1.5
    )
    print(f"Test deviance explained by the {name}: {score:.1%}")

_, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for ax, name in zip(axes, X, strict=True):
    plot_effect(model, X, name, ax=ax)

# %%
# A price as a product of factors
# -------------------------------
# Under this loss the contributions add up to the logarithm of the price.

policy = pd.DataFrame({"age": [21], "power (kW)": [120], "area": ["city"]})
*factors, base = np.exp(model.predict_contributions(policy)[0])
terms = [f"{factor:.2f} for {name}" for factor, name in zip(factors, X, strict=True)]
print(f"{model.predict(policy)[0]:.0f} = {base:.0f}", *terms, sep=" x ")
plt.show()
