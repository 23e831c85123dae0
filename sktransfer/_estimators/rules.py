"""A classifier that is exactly its printed rules."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from .._runtime.checks import make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.typing import Array
from .._tables import targets
from ..rules._extract import check_max_conditions, rules_in_space
from ..rules._spaces import Space
from .base import TableEstimator
from .rbf import BiradialRBFClassifier

# Rules gain nothing from a larger network.
_N_UNITS = 64
# What this estimator sets on the network, where the user has not.
_HANDED_DOWN = (
    "class_weight",
    "categorical_features",
    "n_jobs",
    "random_state",
    "verbose",
)


class RuleClassifier(ClassifierMixin, TableEstimator):
    """A network, steepened into a few if-then rules, which alone make the predictions.

    Parameters
    ----------
    estimator : classifier with predict_proba, optional
        The network to fit and extract from; by default a `BiradialRBFClassifier` of 64
        units. Those of the parameters below that are set here are set on it too.
    max_conditions : int or "auto", default="auto"
        The most conditions in the whole set, up to 200. "auto" takes the smallest set,
        up to 20, that validates about as well as the best.
    class_weight : dict, "balanced" or None, default=None
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        Names, positions or a mask of numeric columns that are categories.
    n_jobs : int or None, default=None
        Threads for the network. It never changes the rules.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0

    Attributes
    ----------
    rules_ : sktransfer.rules.RuleSet
    estimator_ : the fitted network
    classes_ : ndarray of shape (n_classes,)
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the conditions, weighted by their rules' support.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> X = [[age, ward] for age in range(20, 80, 2) for ward in "AB"]
    >>> y = ["high" if age > 50 and ward == "A" else "low" for age, ward in X]
    >>> print(RuleClassifier(max_conditions=2, random_state=0).fit(X, y).rules_[0])
    if x0 > 50 and x1 = 'A' then high  [support 14, precision 100.0%]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_conditions: int | str = "auto",
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_conditions = max_conditions
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_network(self) -> Any:
        if self.estimator is None:
            network = BiradialRBFClassifier(n_units=_N_UNITS)
        elif hasattr(self.estimator, "predict_proba") and is_classifier(self.estimator):
            network = clone(self.estimator)
        else:
            raise ValueError(
                f"estimator must be a classifier with predict_proba; got {self.estimator!r}."
            )
        defaults = RuleClassifier().get_params()
        for name in network.get_params().keys() & set(_HANDED_DOWN):
            if repr(getattr(self, name)) != repr(defaults[name]):
                network.set_params(**{name: getattr(self, name)})
        return network

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the network, and extract its rules.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            check_max_conditions(self.max_conditions)
            network, rng = self._make_network(), make_rng(self.random_state)
            labels = targets.read_labels(y, len(self._read(X, reset=True)))
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            with Progress(self, X, y) as progress:
                with progress.handing_on(network):
                    self.estimator_ = network.fit(X, labels, **weights)
                self.classes_ = network.classes_
                self.rules_ = rules_in_space(
                    self.classes_,
                    Space.whole(X, [], network),
                    labels,
                    sample_weight=sample_weight,
                    class_weight=getattr(network, "class_weight", self.class_weight),
                    max_conditions=self.max_conditions,
                    rng=rng,
                )
        return self

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the conditions, weighted by their rules' support."""
        check_is_fitted(self)
        shares = dict.fromkeys(self.rules_.feature_names, 0.0)
        for rule in self.rules_:
            for condition in rule.conditions:
                shares[condition.feature] += rule.support
        return np.array(list(shares.values())) / (sum(shares.values()) or 1.0)

    def _check(self, X: Any) -> Any:
        check_is_fitted(self)
        self._read(X)
        return X

    def predict(self, X: Any) -> Array:
        """Return the label of each row's deciding rule.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        X = self._check(X)
        return self.rules_.predict(X).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Array:
        """Return the smoothed class shares among the deciding rule's training rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        X = self._check(X)
        return self.rules_.predict_proba(X)
