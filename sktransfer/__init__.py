"""scikit-learn estimators for networks whose transfer function is chosen or learned."""

from ._rbf import BiradialRBFClassifier, BiradialRBFRegressor
from ._storage import publish

__all__ = ["BiradialRBFClassifier", "BiradialRBFRegressor"]
__version__ = "0.1.0"

publish(__name__)
