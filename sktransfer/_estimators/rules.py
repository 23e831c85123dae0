"""A classifier and a regressor that are exactly their printed rules."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import (
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._runtime.checks import check_choice, make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.typing import Array
from .._tables import targets
from .._training.losses import LOG_LINK_LOSSES
from ..rules._extract import Request, check_max_conditions, draw_rules
from ..rules._format import FORMS
from ..rules._teacher import Teacher, unwrap
from .base import TableEstimator, parameters
from .rbf import BiradialRBFClassifier, BiradialRBFRegressor
from .tasks import LOSS_PARAMETERS

# These are the rules' own. The other parameters are the network's too.
_NOT_HANDED_DOWN = {"estimator", "max_conditions", "form"}

_DOCSTRING = """{summary}

    Parameters
    ----------
    estimator : {kind}, optional
        The network to fit and extract from; by default a `BiradialRBF{task}`. Those of
        the parameters after `form` that are set here are set on it too. The rules keep
        its `monotonic_cst`.
    max_conditions : int or "auto", default="auto"
        The most conditions in the whole set, up to 200. "auto" keeps those, up to 20,
        that the observed targets bear out.
    form : {{"list", "sum"}}, default="{form}"
        In a list the first rule that holds decides. In a sum, or scorecard, each one that
        holds adds its points.
    {own}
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
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the conditions, weighted by their rules' support, and in a
        sum by their points.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    {rest}
    """


def _fit_arguments(estimator: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return the weights, groups and times that an estimator takes, under its names for them."""
    given = {name: value for name, value in given.items() if value is not None}
    is_search = hasattr(estimator, "cv") and hasattr(estimator, "refit")
    taken = {name for name in given if has_fit_parameter(estimator, name)}
    if is_search or isinstance(estimator, Pipeline):
        if get_config()["enable_metadata_routing"]:
            taken = get_routing_for_object(estimator).consumes("fit", given)
        elif is_search and hasattr(estimator, "estimator"):
            # A search gives `groups` to its splitter, and anything else to its estimator.
            own = {"groups": given["groups"]} if "groups" in given else {}
            return own | _fit_arguments(estimator.estimator, given)
        elif not is_search:
            step, final = estimator.steps[-1]
            return {f"{step}__{k}": v for k, v in _fit_arguments(final, given).items()}
    # Weights are never dropped in silence.
    taken.add("sample_weight")
    return {name: value for name, value in given.items() if name in taken}


@parameters
class _Rules(TableEstimator):
    estimator: Any = None
    _: KW_ONLY
    max_conditions: int | str = "auto"
    form: str = "list"
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    _default_network: ClassVar[type]

    def _make_network(self) -> Any:
        network = self._default_network() if self.estimator is None else self.estimator
        if is_classifier(self):
            if not (hasattr(network, "predict_proba") and is_classifier(network)):
                raise ValueError(
                    f"estimator must be a classifier with predict_proba; got {network!r}."
                )
        elif not (hasattr(network, "predict") and is_regressor(network)):
            raise ValueError(f"estimator must be a regressor; got {network!r}.")
        settings = self._settings()
        shared = settings.keys() & network.get_params().keys()
        return clone(network).set_params(**{name: settings[name] for name in shared})

    def _settings(self) -> dict[str, Any]:
        """Return the parameters that the user set, and that are the network's too."""
        defaults = type(self)().get_params()
        return {
            name: getattr(self, name)
            for name in defaults.keys() - _NOT_HANDED_DOWN
            if repr(getattr(self, name)) != repr(defaults[name])
        }

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
    ) -> Self:
        """Fit the network, and extract its rules.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k is k copies of the row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together, for the network and for the size.
            A Pipeline or a search gets them too, as it does `times`.
        times : array-like of shape (n_rows,), optional
            Numbers or dates. The latest rows are held out.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            check_max_conditions(self.max_conditions)
            check_choice("form", self.form, FORMS)
            network, rng = self._make_network(), make_rng(self.random_state)
            table = self._as_table(X, reset=True)
            if is_classifier(self):
                y = targets.read_labels(y, table.shape[0])
            given = {"sample_weight": sample_weight, "groups": groups, "times": times}
            passed = _fit_arguments(network, given)
            with Progress(self, X, y, sample_weight=sample_weight) as progress:
                with progress.handing_on(network):
                    self.estimator_ = network.fit(X, y, **passed)
                steps, final = unwrap(network)
                if is_classifier(self):
                    self.classes_ = final.classes_
                params = final.get_params(deep=False) | self._settings()
                request = Request(self.max_conditions, self.form, params, **given)
                teacher = Teacher(steps, final, table, self.categorical_features)
                self.rules_, self._schema = draw_rules(teacher, X, y, request, rng)
        return self

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the conditions, weighted by their rules' support."""
        check_is_fitted(self)
        shares = dict.fromkeys(self.rules_.feature_names, 0.0)
        for rule in self.rules_:
            size = np.abs(rule.value).sum() if self.rules_.form == "sum" else 1
            for condition in rule.conditions:
                shares[condition.feature] += size * rule.support
        return np.array(list(shares.values())) / (sum(shares.values()) or 1.0)

    def _checked(self, X: Any) -> Any:
        """Return a table whose columns, tested or not, are like training's."""
        check_is_fitted(self)
        table = self._as_table(X, reset=False)
        if not sparse.issparse(table):
            self._schema.read(table)
        return table


@parameters
class RuleClassifier(ClassifierMixin, _Rules):
    __doc__ = _DOCSTRING.format(
        summary="A few if-then rules, drawn from a network, which alone predict the class.",
        kind="classifier with predict_proba",
        task="Classifier",
        form="list",
        own='class_weight : dict, "balanced" or None, default=None',
        rest="""classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> X = [[age, ward] for age in range(20, 80, 2) for ward in "AB"]
    >>> y = ["high" if age > 50 and ward == "A" else "low" for age, ward in X]
    >>> print(RuleClassifier(max_conditions=2, random_state=0).fit(X, y).rules_[0])
    if x0 > 50 and x1 = 'A' then high  [14 rows, rate of high 100.0% (95% CI 78.5% ...""",
    )

    _: KW_ONLY
    class_weight: Any = None

    _default_network = BiradialRBFClassifier

    def predict(self, X: Any) -> Array:
        """Return the label that the rules give each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        table = self._checked(X)
        return self.rules_.predict(table).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities that the rules give each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        table = self._checked(X)
        return self.rules_.predict_proba(table)


@parameters
class RuleRegressor(MultiOutputMixin, RegressorMixin, _Rules):
    __doc__ = _DOCSTRING.format(
        summary="A few if-then rules, drawn from a network, which alone predict a number.",
        kind="regressor",
        task="Regressor",
        form="sum",
        own=LOSS_PARAMETERS,
        rest="""
    Examples
    --------
    >>> X = [[age, ward] for age in range(20, 80, 2) for ward in "AB"]
    >>> y = [100 + 40 * (age > 50) for age, ward in X]
    >>> model = RuleRegressor(max_conditions=1, random_state=0).fit(X, y)
    >>> model.predict([[30, "A"], [70, "B"]]).round().tolist()
    [100.0, 140.0]""",
    )

    _: KW_ONLY
    form: str = "sum"
    loss: str = "squared_error"
    quantile: float | None = None
    power: float = 1.5

    _default_network = BiradialRBFRegressor

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOG_LINK_LOSSES
        return tags

    def predict(self, X: Any) -> Array:
        """Return the number that the rules give each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        table = self._checked(X)
        return self.rules_.predict(table)
