"""Multilayer perceptrons that learn their own activation functions."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._models.tamlp.training import Adaptive
from .._runtime import checks
from .._runtime.checks import is_auto
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._training.driver import Family, Result
from .._training.objective import Data
from ..transfer import Transfer
from ..transfer._composed import Activated
from .base import parameters
from .batch import SHARED_PARAMETERS
from .contributions import ExplainedEstimator
from .encoded import Table
from .intervals import IntervalRegression
from .tasks import LOSS_PARAMETERS, SHARED_ATTRIBUTES, NetworkClassification

_CLASSIFIER_UNITS, _REGRESSOR_UNITS = 64, 24
_AUTO_NETWORKS = 3

_DESCRIPTION = f"""A multilayer perceptron whose units learn their activation functions.

    A unit's output is sigma(a) + k(a) + P(h|x) g(a), where k and g are small networks
    of its pre-activation a, and P(h|x) is its relevance to the row.

    Parameters
    ----------
    transfer : str or Transfer, default="tanh"
        The outer MLP's units: a fan-in function with a gradient, "circular" or "conic".
    n_units : int, tuple of int or "auto", default="auto"
        The units in each hidden layer. "auto" is one layer of 64 for a classifier,
        and of 24 for a regressor.
    n_networks : int or "auto", default="auto"
        This many networks, each of `n_units`, are trained apart and averaged. "auto" is
        three, or one if you set `n_units`.
    n_inner_units : int, default=4
        The hidden units of each inner network. 0 leaves the plain outer MLP.
    training : {{"joint", "staged"}}, default="joint"
        Whether the inner networks, the outer weights and the relevance learn together,
        or the inner networks alone and each by itself, as in the paper.
    relevance : {{"unsupervised", "supervised", None}}, default="unsupervised"
        Whether the mixture behind P(h|x) is fitted to the inputs, to the inputs and the
        target, or left out.
    hidden_targets : {{"pseudo_inverse", "backpropagation"}}, default="pseudo_inverse"
        How staged training finds each unit's target.
    alpha : float or "auto", default="auto"
        The penalty on moving the parameters. "auto" chooses it on held-out rows.
    max_iter : int or "auto", default="auto"
        The passes, or staged rounds, in the final training on all rows.
    {SHARED_PARAMETERS}"""

_ATTRIBUTES = f"""n_units_ : int
        The units in all hidden layers together.
    layer_sizes_ : tuple of int
        The networks' units stand side by side here, and in the methods below.
    n_networks_ : int
    n_params_ : int
    alpha_ : float
    n_iter_ : int
    loss_curve_ : list of float
        The loss after each iteration of the final training.
    outer_validation_loss_, validation_loss_ : float
        The held-out loss of the outer MLP, and of the model that was kept. They are
        infinite if there were too few rows to hold any out.
    fell_back_ : bool
        Whether the learned activations were no better, so that the outer MLP was kept.
    {SHARED_ATTRIBUTES}"""


@parameters
class _TAMLP(ExplainedEstimator):
    transfer: Any = "tanh"
    _: KW_ONLY
    n_units: Any = "auto"
    n_networks: int | str = "auto"
    n_inner_units: int = 4
    training: str = "joint"
    relevance: str | None = "unsupervised"
    hidden_targets: str = "pseudo_inverse"
    alpha: float | str = "auto"
    max_iter: int | str = "auto"
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return isinstance(transfer, Activated) and not transfer.surrogates()

    def _check_params(self, *, resuming: bool) -> None:
        self._get_transfer()
        checks.check_count("n_inner_units", self.n_inner_units, least=0)
        checks.check_count("n_networks", self.n_networks, auto=True)
        checks.check_count("max_iter", self.max_iter, auto=True)
        checks.check_auto_or_below("alpha", self.alpha)
        checks.check_choice("training", self.training, ("joint", "staged"))
        methods = ("pseudo_inverse", "backpropagation")
        checks.check_choice("hidden_targets", self.hidden_targets, methods)
        if (relevance := self.relevance) is not None:
            checks.check_choice("relevance", relevance, ("unsupervised", "supervised"))
        if self.training == "joint" and self.hidden_targets != methods[0]:
            checks.warn_unused("hidden_targets", 'training="staged"')
        self._sizes()

    def _sizes(self) -> list[int]:
        """Return the units in each layer of one network."""
        usual = _CLASSIFIER_UNITS if is_classifier(self) else _REGRESSOR_UNITS
        sizes = usual if is_auto(self.n_units) else self.n_units
        sizes = sizes if isinstance(sizes, tuple | list) and sizes else [sizes]
        for size in sizes:
            checks.check_count("n_units", size)
        return list(map(int, sizes))

    def _family(self, data: Data, rng: np.random.Generator, workers: Workers) -> Family:
        count = _AUTO_NETWORKS if is_auto(self.n_units) else 1
        names = ("training", "relevance", "hidden_targets", "alpha", "max_iter")
        options: dict[str, Any] = {name: getattr(self, name) for name in names} | {
            "transfer": self._get_transfer(),
            "sizes": self._sizes(),
            "n_networks": count if is_auto(self.n_networks) else self.n_networks,
            "n_inner": int(self.n_inner_units),
        }
        return Adaptive(data, rng, workers, self._encoder.stand_ins, **options)

    def _finish(
        self, table: Table, family: Family, result: Result, fitted: Array
    ) -> None:
        super()._finish(table, family, result, fitted)
        layers, count = result.network.layers, len(result.network.sizes)
        self.layer_sizes_ = tuple(count * size for size in layers.sizes)
        self.n_networks_, self.n_units_ = count, sum(self.layer_sizes_)
        self.n_params_ = count * len(result.main.best[0].params)
        self.alpha_ = result.main.best[0].alpha
        self.validation_loss_ = result.validation.loss(result.raw)
        self.outer_validation_loss_ = result.first_loss
        self.fell_back_ = layers.n_inner < self.n_inner_units

    def _depth(self, layer: int) -> int:
        check_is_fitted(self)
        count = len(self.layer_sizes_)
        if not isinstance(layer, Integral) or not -count <= layer < count:
            raise ValueError(
                f"layer must be an index among {count} layer(s); got {layer!r}."
            )
        return layer

    def _layer_values(self, X: Any, layer: int, name: str) -> Array:
        depth, values = self._depth(layer), self._network.layer_values
        return self._map_rows(X, lambda rows: values(self._features(rows), depth, name))

    def _unit_effects(self, cells: Array) -> Array:
        """Return each unit's output times the size of its weights, for plots."""
        return self._network.unit_effects(self._features(cells))

    def activation_functions(
        self, grid: Any, layer: int = 0, relevance: float | None = None
    ) -> Array:
        """Return each unit's learned activation function at some points.

        Parameters
        ----------
        grid : array-like of shape (n_points,)
            Values of the pre-activation; see `pre_activations` for their range.
        layer : int, default=0
        relevance : float, optional
            The P(h|x) at which to show them; by default its mean over the units.

        Returns
        -------
        ndarray of shape (n_points, n_units in the layer)
        """
        depth = self._depth(layer)
        points = check_array(grid, ensure_2d=False, dtype=float, input_name="grid")
        share = 1 / self.layer_sizes_[depth] if relevance is None else relevance
        return self._network.activation_functions(points.ravel(), depth, share)

    def pre_activations(self, X: Any, layer: int = 0) -> Array:
        """Return what goes into each unit's activation function.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        layer : int, default=0

        Returns
        -------
        ndarray of shape (n_rows, n_units in the layer)
        """
        return self._layer_values(X, layer, "activations")

    def unit_relevance(self, X: Any, layer: int = 0) -> Array:
        """Return P(h|x). A row sums to 1, or is all 1 if the model has no relevance.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        layer : int, default=0

        Returns
        -------
        ndarray of shape (n_rows, n_units in the layer)
        """
        return self._layer_values(X, layer, "relevance")


@parameters
class TAMLPClassifier(NetworkClassification, _TAMLP):
    __doc__ = f"""{_DESCRIPTION}
    class_weight : dict, "balanced" or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> TAMLPClassifier(random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    _: KW_ONLY
    class_weight: Any = None


@parameters
class TAMLPRegressor(IntervalRegression, _TAMLP):
    __doc__ = f"""{_DESCRIPTION}
    {LOSS_PARAMETERS}

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(-2, 2, 300)[:, None]
    >>> model = TAMLPRegressor(n_units=1, random_state=0).fit(X, np.sin(3 * X[:, 0]))
    >>> model.score(X + 0.005, np.sin(3 * (X[:, 0] + 0.005))) > 0.98
    True
    """

    _: KW_ONLY
    loss: str = "squared_error"
    quantile: float | None = None
    power: float = 1.5
