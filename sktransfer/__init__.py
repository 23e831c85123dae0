"""scikit-learn estimators for networks whose transfer function is chosen or learned."""

from ._estimators.fsm import FSMClassifier
from ._estimators.incnet import IncNetClassifier, IncNetRegressor
from ._estimators.rbf import BiradialRBFClassifier, BiradialRBFRegressor
from ._estimators.rules import RuleClassifier, RuleRegressor
from ._estimators.tamlp import TAMLPClassifier, TAMLPRegressor
from ._precompile import precompile as precompile
from ._runtime.storage import publish

# The estimators. Programs loop over this list, so it leaves `precompile` out.
__all__ = [
    "BiradialRBFClassifier",
    "BiradialRBFRegressor",
    "FSMClassifier",
    "IncNetClassifier",
    "IncNetRegressor",
    "RuleClassifier",
    "RuleRegressor",
    "TAMLPClassifier",
    "TAMLPRegressor",
]
__version__ = "0.3.0.dev0"

publish(__name__)
