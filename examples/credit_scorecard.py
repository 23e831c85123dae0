"""
A reviewer's page for a credit model
====================================

From a raw table of generated loans to one page that shows a whole additive model, what it
loses by leaving interactions out, and the main reasons for each refusal.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sktransfer import BiradialRBFClassifier
from sktransfer.plot import plot_contributions, plot_effect, plot_pair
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
    + 2.5 * (X["purpose"] == "debts") * (X["card use"] - 0.4)
    + 0.7 * (X["customer since"] > "2022")
)
y = np.where(rng.random(n) < expit(log_odds), "unpaid", "repaid")
X["income"] = X["income"].mask(rng.random(n) < 0.08)
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

# %%
# Two models
# ----------
# A sign refers to the probability of the second class in sorted order, here "unpaid". The
# additive model is the one to sign off. The pairwise one shows what it leaves out.

signs = {"income": -1, "owns home": -1}
signs |= {"card use": 1, "late payments": 1, "customer since": 1}
model, pairwise = (
    BiradialRBFClassifier(
        monotonic_cst=signs, interaction_cst=kind, random_state=0
    ).fit(X, y)
    for kind in ("no_interactions", "pairwise")
)
risks = model.predict_proba(X_test)[:, 1]
auc, pairwise_auc = (
    roc_auc_score(y_test, one.decision_function(X_test)) for one in (model, pairwise)
)
for a, b, strength in pairwise.strongest_pairs(X, 3):
    print(f"{a} with {b}: {strength:.2f} in log odds")

# %%
# The main reasons for each refusal
# ---------------------------------
# They are the columns that raise the applicant's risk most, against the average applicant.

refused = X_test[risks > 0.5]
points = pd.DataFrame(
    model.predict_contributions(refused)[:, :-1], refused.index, X.columns
)
reasons = points.apply(lambda row: ", ".join(row[row > 0].nlargest(3).index), axis=1)
print(reasons.head())

# %%
# The page
# --------
# The six terms are the whole model: with the baseline they add up to the log odds.

figure = plt.figure(figsize=(14, 11), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=[2, 1.1])
figure.suptitle(
    f"Risk of an unpaid loan. Test AUC {auc:.3f}, and {pairwise_auc:.3f} with pairs. "
    f"{len(refused)} of {len(X_test):,} applicants are refused."
)
for ax, name in zip(top.subplots(2, 3).flat, X, strict=True):
    plot_effect(model, X, name, ax=ax)
left, middle, right = bottom.subplots(1, 3)
plot_pair(pairwise, X, ax=left).set_title("The strongest pair that is left out")
plot_contributions(model, refused, ax=middle)
middle.set_ylabel(f"applicant {refused.index[0]}")
lines = [f"{number:>5}  {names}" for number, names in reasons.head(14).items()]
right.set_title("Main reasons for refusals")
right.text(
    0, 0.97, "\n".join(lines), va="top", family="monospace", size=8, linespacing=1.7
)
right.set_axis_off()
plt.show()

# %%
# A scorecard
# -----------
# Each rule that holds adds its points. The rules keep the model's constraints.

card = extract_rules(model, X, y, max_conditions=10, form="sum")
print(card)
print(f"\nIts AUC: {roc_auc_score(y_test, card.predict_proba(X_test)[:, 1]):.3f}\n")
print(card.explain(refused.iloc[0]))
