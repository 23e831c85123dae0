"""
From units to rules
===================

A biradial unit is a soft box. On the left are four of them, fitted to two columns of the
iris data, and on the right the rules that are drawn from that network.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from sktransfer import BiradialRBFClassifier
from sktransfer.plot import plot_rule_boxes, plot_units
from sktransfer.rules import extract_rules

iris = load_iris(as_frame=True)
X = iris.data[["petal length (cm)", "petal width (cm)"]]
y = iris.target_names[iris.target]
model = BiradialRBFClassifier("biradial", n_units=4, linear_term=False, random_state=0)
rules = extract_rules(model.fit(X, y), X, y, max_conditions=4)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plot_units(model, X, y, ax=left)
plot_rule_boxes(rules, X, y, ax=right)
plt.show()
print(rules)
