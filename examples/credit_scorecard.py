"""
A credit model that can be signed off
=====================================

From a raw table of generated loans to a model whose risk never rises with income, the
reasons for one refusal, and a scorecard that fits on a page.
"""

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sktransfer import BiradialRBFClassifier
from sktransfer.plot import plot_contributions, plot_effect, plot_importances
from sktransfer.rules import extract_rules

rng, n = np.random.default_rng(0), 8000
X = pd.DataFrame(
    {
        "income": rng.lognormal(10.6, 0.5, n).round(-2),
        "card use": rng.beta(1.2, 2, n).round(2),
        "late payments": rng.poisson(0.5, n),
        "owns home": rng.random(n) < 0.4,
        "purpose": rng.choice(["car", "home", "debts", "business"], n),
        "customer since": pd.Timestamp("2024-01-01")
        - pd.to_timedelta(rng.integers(5000, size=n), "D"),
    }
)
log_odds = (
    -2.2
    - 1.3 * np.log(X["income"].clip(upper=70_000) / 40_000)
    + 4 * (X["card use"] - 0.4).clip(lower=0)
    + 1.1 * np.sqrt(X["late payments"])
    - 0.5 * X["owns home"]
    + 0.7 * (X["purpose"] == "business")
    + 0.7 * (X["customer since"] > "2022")
)
y = np.where(rng.random(n) < expit(log_odds), "unpaid", "repaid")
X["income"] = X["income"].mask(rng.random(n) < 0.08)
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

# %%
# Constraints
# -----------
# A sign refers to the probability of the second class in sorted order, here "unpaid".

signs = {
    "income": -1,
    "card use": 1,
    "late payments": 1,
    "owns home": -1,
    "customer since": 1,
}
model = BiradialRBFClassifier(monotonic_cst=signs, random_state=0).fit(X, y)
risks = model.predict_proba(X_test)[:, 1]
print(f"AUC on the test rows: {roc_auc_score(y_test, risks):.3f}")

_, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
plot_importances(model, ax=axes[0, 0])
for ax, name in zip(
    axes.flat[1:], ["income", "purpose", "customer since"], strict=True
):
    plot_effect(model, X, name, ax=ax)

# %%
# The reasons for one refusal
# ---------------------------

riskiest = risks.argmax()
plot_contributions(model, X_test, riskiest)
plt.show()

# %%
# A scorecard
# -----------
# Each rule that holds adds its points. The rules keep the model's constraints.

card = extract_rules(model, X, y, max_conditions=10, form="sum")
print(card)
print(f"\nIts AUC: {roc_auc_score(y_test, card.predict_proba(X_test)[:, 1]):.3f}\n")
print(card.explain(X_test.iloc[riskiest]))
