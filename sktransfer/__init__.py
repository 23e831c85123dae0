"""scikit-learn estimators for networks whose transfer function is chosen or learned."""

from ._fsm import FSMClassifier
from ._incnet import IncNetClassifier, IncNetRegressor
from ._rbf import BiradialRBFClassifier, BiradialRBFRegressor
from ._rule_classifier import RuleClassifier
from ._storage import publish
from ._tamlp import TAMLPClassifier, TAMLPRegressor

__all__ = [
    "BiradialRBFClassifier",
    "BiradialRBFRegressor",
    "FSMClassifier",
    "IncNetClassifier",
    "IncNetRegressor",
    "RuleClassifier",
    "TAMLPClassifier",
    "TAMLPRegressor",
]
__version__ = "0.1.0"

publish(__name__)
