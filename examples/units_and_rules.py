"""
From units to rules
===================

A biradial unit is a soft box. Three of them are fitted to the petals of the iris data, and
then retrained under a penalty on shallow slopes until they are crisp. The rules that are
drawn from that network are those boxes.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from sktransfer import BiradialRBFClassifier
from sktransfer.plot import plot_rule_boxes, plot_units
from sktransfer.rules import extract_rules, steepen

iris = load_iris(as_frame=True)
X = iris.data[["petal length (cm)", "petal width (cm)"]]
y = iris.target_names[iris.target]
soft = BiradialRBFClassifier("biradial", n_units=3, linear_term=False, random_state=0)
crisp = steepen(soft.fit(X, y), X, y)
rules = extract_rules(crisp, X, y)

_, axes = plt.subplots(1, 3, figsize=(15, 4.2), layout="constrained")
plot_units(soft, X, y, ax=axes[0])
plot_units(crisp, X, y, ax=axes[1])
plot_rule_boxes(rules, X, y, ax=axes[2])
plt.show()

# %%
# An edge beyond all the rows makes no condition.

units = crisp.unit_parameters()
for centers, half_widths in zip(units["centers"], units["half_widths"], strict=True):
    edges = zip(centers - half_widths, X, centers + half_widths, strict=True)
    print(" and ".join(f"{low:.2f} < {name} < {high:.2f}" for low, name, high in edges))
print(f"The boxes get {crisp.score(X, y):.0%} of the rows right.\n")
print(rules)
print(
    f"They agree with the boxes on {(rules.predict(X) == crisp.predict(X)).mean():.0%}."
)
