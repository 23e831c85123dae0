"""
Quick start
===========

Fit the default network on a real table, compare it with two plain ones by grid search,
and read the winner as rules. The first run on a machine compiles the kernels.
"""

# sphinx_gallery_thumbnail_path = "images/rule_boxes.png"
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from sktransfer import BiradialRBFClassifier
from sktransfer.rules import extract_rules

data = load_breast_cancer(as_frame=True)
X, y = data.data, data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

pipeline = Pipeline(
    [("select", SelectKBest(k=20)), ("network", BiradialRBFClassifier(random_state=0))]
)
transfers = ["auto", "biradial", "logistic"]
search = GridSearchCV(pipeline, {"network__transfer": transfers}, cv=3)
search.fit(X_train, y_train)
for name, score in zip(transfers, search.cv_results_["mean_test_score"], strict=True):
    print(f"{name:10} {score:.1%} in cross-validation")
print(f"The best is right on {search.score(X_test, y_test):.1%} of the test rows.\n")

# %%
# The rules use the raw columns, although the network saw only a selection of them.

rules = extract_rules(search, X_train, y_train, max_conditions=4)
print(rules)
print(f"\nThe rules are right on {(rules.predict(X_test) == y_test).mean():.1%}.")
