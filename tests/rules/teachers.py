"""A teacher that needs no training, for tests of what comes after the network."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Oracle(ClassifierMixin, BaseEstimator):
    """Knows the label of each distinct value of a table's one column."""

    def __init__(self, X, y):
        self.X, self.y, self.classes_ = X, y, np.unique(y)

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        labels = dict(zip(map(repr, self.X.iloc[:, 0]), self.y, strict=True))
        found = np.array([labels[repr(cell)] for cell in X.iloc[:, 0]])
        return 1.0 * (found[:, None] == self.classes_)
