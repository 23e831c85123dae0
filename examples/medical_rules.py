"""
From a medical table to SQL
===========================

The Wisconsin diagnostic data describe the cell nuclei in 569 breast biopsies. A network
learns them, and a few rules drawn from it do nearly as well.
"""

# sphinx_gallery_thumbnail_number = 2
import sqlite3

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from sktransfer import BiradialRBFClassifier
from sktransfer.plot import plot_rule_boxes, plot_rule_sizes, plot_rules
from sktransfer.rules import extract_rules, trace_windows

data = load_breast_cancer(as_frame=True)
X, y = data.data.filter(like="worst"), data.target_names[data.target]
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = BiradialRBFClassifier(random_state=0).fit(X, y)
rules = extract_rules(model, X, y, max_conditions=5)
print(rules)
print(f"\nOn the test rows the network has {model.score(X_test, y_test):.1%} right,")
print(f"and the rules {(rules.predict(X_test) == y_test).mean():.1%}.")

# %%
# How the rules come about
# ------------------------
# Biradial units are trained to follow the network, under a rising penalty on shallow
# slopes. Here are the windows of the three units that lean most on one column.
# Where they turn vertical, a unit has become a condition.

feature = "worst concave points"
values, windows = trace_windows(model, X, feature)
_, axes = plt.subplots(
    1, len(windows), figsize=(14, 3), sharey=True, layout="constrained"
)
for number, (ax, units) in enumerate(zip(axes, windows, strict=True)):
    ax.plot(values, units[:3].T)
    ax.set(title=f"round {number}")
axes[0].figure.supxlabel(feature)
axes[0].set_ylabel("window")

# %%
# The rules
# ---------

plot_rule_boxes(rules, X, y, features=["worst concave points", "worst area"])

# %%
# A bar is the share of a rule's rows that are malignant.

plot_rules(rules)
print(rules.explain(X_test.iloc[0]))

# %%
# A scorecard
# -----------
# In a sum each rule that holds adds its points, which ranks the risk more finely. The
# curve shows what further conditions gain.

scorecard = extract_rules(model, X, y, max_conditions=10, form="sum")
plot_rules(scorecard)
plot_rule_sizes(scorecard)
plt.show()
print(scorecard.explain(X_test.iloc[0]))

# %%
# In a database
# -------------

database = sqlite3.connect(":memory:")
X_test.to_sql("biopsies", database)
query = f"SELECT {rules.to_sql('sqlite')} FROM biopsies"
labels = [label for (label,) in database.execute(query)]
database.close()
print(query)
print("\nSQLite agrees with predict:", labels == rules.predict(X_test).tolist())
