"""Networks with one hidden layer of any transfer function."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from .._models.rbf.families import COUNTED_KINDS, KINDS, MONOTONE_KINDS, Blend, Resumed
from .._models.rbf.monotone import read_constraints
from .._models.rbf.plain import Plain
from .._models.rbf.steps import CompiledRun
from .._runtime import checks
from .._runtime.checks import is_auto
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.columns import Columns
from .._tables.schema import Schema
from .._training.adam import AdamState, stream_pass
from .._training.driver import Family, Result
from .._training.objective import Data, Trainee
from .._training.plan import (
    DEFAULT_ALPHA,
    EFFORTS,
    MANY_OUTPUTS,
    SOLVERS,
    choose_dropout,
)
from ..transfer import Biradial, Transfer, get_transfer
from .base import parameters
from .batch import SHARED_PARAMETERS
from .contributions import ExplainedEstimator
from .intervals import IntervalRegression
from .tasks import LOSS_PARAMETERS, Classification

_PARAMETERS = f"""transfer : "auto", str, Transfer, or a tuple of them, default="auto"
        The hidden units' function; see :func:`sktransfer.transfer.available_transfers`.
        A tuple shares the units evenly among several. "auto" blends sparse and oblique
        biradial units and ridges, with and without inner layers. It is plain "biradial"
        in a stream, with fewer than 96 units, one network, a SciPy solver or a frozen
        geometry; see `transfer_`.
    effort : {{"quick", "normal", "thorough"}}, default="normal"
        Trades time for accuracy, through the size and the length that "auto" chooses.
    n_units : int or "auto", default="auto"
        The hidden units that feed the output. A network has no more than there are
        distinct rows.
    n_networks : int or "auto", default="auto"
        The units are shared among this many networks, which are trained apart and
        averaged. 1 turns averaging off. "auto" goes by `effort` and the rows.
    solver : {{"auto", "lbfgs", "least_squares", "adam"}}, default="auto"
        SciPy's L-BFGS-B, SciPy's least squares (for the squared error), or mini-batch
        Adam. "auto" takes SciPy's for small networks on small tables.
    alpha : float or "auto", default="auto"
        The penalty on the readout's weights and on moving the units from their start,
        against the loss summed over the rows. "auto" chooses it on held-out rows.
    max_iter : int or "auto", default="auto"
        The solver's iterations (for Adam, passes) in the final training on all rows.
        "auto" chooses them on held-out rows.
    dropout : float in [0, 1) or "auto", default="auto"
        The share of units that Adam hides from each row. Above 0, "auto" takes Adam.
    linear_term : bool, default=True
        Whether a linear function of the features is added to the units.
    warp_inputs : bool, default=True
        Whether long tails are squeezed. If not, columns are only standardised.
    train_geometry : bool, default=True
        If False the units stay at their k-means start, and only the readout learns.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        For each column, or for columns by name: 1 if the prediction (for two classes, the
        second's probability) may only rise with it, -1 if it may only fall, and 0 if it is
        free. It takes "auto", or a sigmoid such as "logistic", as the transfer.
    warm_start : bool, default=False
        Whether `fit` goes on training the fitted network, with the same encoding.
    {SHARED_PARAMETERS}"""

_ATTRIBUTES = """transfer_ : dict
        The name of each kind of unit in the model, with its weight.
    monotonic_cst_ : ndarray of shape (n_features,)
    n_units_, n_networks_ : int
    solver_ : str
    alpha_ : float
        In a blend, that of the kind with the most weight.
    n_iter_ : int
        The iterations in the final training, or the calls of `partial_fit` too.
    loss_curve_ : list of float
        The penalised loss after each of them, on a standardised target.
    search_curve_ : dict of list
        "alpha", "training_loss" and "validation_loss" after each stage of the search.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared change in the raw output when the column is
        shuffled among training rows. `partial_fit` measures it on its last batch.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)"""

# What a fitted network cannot change.
_STRUCTURE = (
    "transfer",
    "n_units",
    "n_networks",
    "linear_term",
    "warp_inputs",
)
# Fewer units than this stay plain biradial ones, which SciPy's solvers can fit.
_LEAST_BLENDED = 96
# What measuring the importances may cost in `partial_fit`, in passes over the batch.
_STREAM_PROBE_PASSES = 0.25


@parameters
class _BiradialRBF(ExplainedEstimator):
    transfer: Any = "auto"
    _: KW_ONLY
    effort: str = "normal"
    n_units: int | str = "auto"
    n_networks: int | str = "auto"
    solver: str = "auto"
    alpha: float | str = "auto"
    max_iter: int | str = "auto"
    dropout: float | str = "auto"
    linear_term: bool = True
    warp_inputs: bool = True
    train_geometry: bool = True
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return True

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def _transfers(self) -> list[Transfer]:
        if is_auto(self.transfer):
            return [Biradial()]
        mixed = isinstance(self.transfer, tuple | list) and len(self.transfer) > 0
        return [
            get_transfer(one) for one in (self.transfer if mixed else [self.transfer])
        ]

    def _check_params(self, *, resuming: bool) -> None:
        for name in ("n_units", "n_networks", "max_iter"):
            checks.check_count(name, getattr(self, name), auto=True)
        for name in ("linear_term", "warp_inputs", "train_geometry", "warm_start"):
            checks.check_flag(name, getattr(self, name))
        checks.check_choice("effort", self.effort, EFFORTS)
        checks.check_choice("solver", self.solver, SOLVERS)
        checks.check_auto_or_below("alpha", self.alpha)
        checks.check_auto_or_below("dropout", self.dropout, 1)
        if resuming:
            self._refuse_changes()
            if not np.array_equal(self._constraints(), self.monotonic_cst_):
                raise ValueError("monotonic_cst cannot change without a new fit.")
        else:
            self._fix(_STRUCTURE)

    def _constraints(self) -> Array:
        names = getattr(self, "feature_names_in_", None)
        constraints = read_constraints(self.monotonic_cst, self.n_features_in_, names)
        if constraints.any() and len(getattr(self, "classes_", ())) > 2:
            raise ValueError("monotonic_cst needs a regressor, or two classes.")
        return constraints

    def _infer_schema(self, table: Columns, y: Array, weights: Array) -> Schema:
        self.monotonic_cst_: Array = self._constraints()
        return super()._infer_schema(table, y, weights)

    def _rising_columns(self) -> Array:
        return np.flatnonzero(self.monotonic_cst_)

    def _options(self) -> dict[str, Any]:
        """Return the fields that every family of one layer has."""
        names = ("n_units", "n_networks", "solver", "alpha", "max_iter", "dropout")
        options = {name: getattr(self, name) for name in names} | {
            "stand_ins": self._encoder.stand_ins,
            "effort": EFFORTS[self.effort],
            "linear": bool(self.linear_term),
            "frozen": not self.train_geometry,
        }
        if self.monotonic_cst_.any():
            by_feature = self.monotonic_cst_[self._encoder.columns]
            options["directions"] = by_feature * self._encoder.rising
        return options

    def _kept_alpha(self) -> float:
        """Return the `alpha_` of a model that goes on learning."""
        return self.alpha_ if is_auto(self.alpha) else float(self.alpha)

    def _new_family(
        self, data: Data, rng: np.random.Generator, workers: Workers, **changes: Any
    ) -> Family:
        """Return the family of a fresh model, with `changes` to the user's parameters."""
        options = self._options() | changes
        takes_adam = options["solver"] in ("auto", "adam")
        if is_auto(self.transfer) and np.any(options.get("directions", 0)):
            if not takes_adam:
                raise ValueError(
                    f'With monotonic_cst, transfer="auto" needs Adam; got solver={self.solver!r}. '
                    'SciPy\'s solvers can train a sigmoid such as transfer="logistic".'
                )
            return Blend(data, rng, workers, **options, kinds=MONOTONE_KINDS)
        if (
            is_auto(self.transfer)
            and (is_auto(self.n_units) or int(self.n_units) >= _LEAST_BLENDED)
            and options["n_networks"] != 1
            and takes_adam
            and self.train_geometry
        ):
            is_free = is_auto(self.n_units) and len(data.baseline) <= MANY_OUTPUTS
            kinds = KINDS if is_free else COUNTED_KINDS
            return Blend(data, rng, workers, **options, kinds=kinds)
        return Plain(data, rng, workers, **options, transfers=self._transfers())

    def _family(
        self, data: Data, rng: np.random.Generator, workers: Workers, *, resuming: bool
    ) -> Family:
        if not resuming:
            return self._new_family(data, rng, workers)
        # The joined network holds the weights of several.
        options = self._options()
        options["alpha"] = self._kept_alpha() / self.n_networks_
        return Resumed(data, rng, workers, **options, network=self._network)

    def _keep(self, result: Result, data: Data, *, resuming: bool) -> None:
        super()._keep(result, data, resuming=resuming)
        self.solver_, self._adam = result.solver, AdamState().having_seen(data)
        self.alpha_: float = self._kept_alpha() if resuming else result.alpha
        if not resuming:
            self.transfer_ = result.shares
            self.n_networks_: int = result.n_networks

    def _begin_stream(self, data: Data, workers: Workers) -> None:
        if self.n_networks not in ("auto", 1):
            checks.warn_unused("n_networks", "fit, as partial_fit starts one network")
        rng = self._rng()
        family = self._new_family(data, rng, workers, n_networks=1, solver="adam")
        (candidate,) = family.candidates()
        self._network = untrained = candidate.start(0, np.arange(len(data)), rng)
        if isinstance(family, Plain):  # A stream has no time for smooth surrogates.
            self._network = replace(untrained, transfers=family.layers()[-1])
        self.transfer_, self.alpha_ = {candidate.name: 1.0}, DEFAULT_ALPHA
        self.n_networks_, self.n_units_ = 1, untrained.n_units
        self._adam = AdamState()

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        first = not self.__sklearn_is_fitted__()
        self._check_params(resuming=not first)
        if self.solver not in ("auto", "adam"):
            checks.warn_unused("solver", "fit, as partial_fit always takes Adam")
        data, cells = self._prepare(X, y, sample_weight, reset=first)
        if not data.mean_weight:  # Its classes have no weight.
            return
        self._note_ranges(cells, data, reset=first)
        self.search_curve_ = getattr(self, "search_curve_", {})
        with Workers(self.n_jobs) as workers:
            if first:
                self.loss_curve_ = []
                self._begin_stream(data, workers)
            network = replace(self._network, frozen=not self.train_geometry)
            self.alpha_ = self._kept_alpha()
            alpha = self.alpha_ / self.n_networks_
            trainee = Trainee.start(network, data, self._rng(), alpha)
            dropout = choose_dropout(self.dropout, network.n_units, data)
            self._adam, loss = stream_pass(
                trainee, self._adam, dropout, workers, CompiledRun
            )
            self._network, self.solver_ = trainee.trained(), "adam"
            self.loss_curve_ = [*self.loss_curve_, loss]
            self.n_iter_ = len(self.loss_curve_)
            self._measure_importances(data, trainee.rng, workers, _STREAM_PROBE_PASSES)

    def _unit_effects(self, cells: Array) -> Array:
        """Return each unit's output times the size of its weights, for plots."""
        network = self._network
        weights = network.split(network.params)[1][: network.n_units]
        outputs = network.unit_outputs(self._features(cells))
        return outputs * network.gains * np.linalg.norm(weights, axis=1)

    def unit_activations(self, X: Any) -> Array:
        """Return each hidden unit's output.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_units)
        """
        return self._map_rows(
            X, lambda cells: self._network.unit_outputs(self._features(cells))
        )


@parameters
class BiradialRBFClassifier(Classification, _BiradialRBF):
    __doc__ = f"""A classifier with one hidden layer of biradial, or any other, units.

    It takes a raw table, and chooses its own size, penalty and length of training.

    Parameters
    ----------
    {_PARAMETERS}
    class_weight : dict, "balanced" or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> BiradialRBFClassifier(random_state=0).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    _: KW_ONLY
    class_weight: Any = None

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass of Adam over a batch.

        The first call fixes the encoding, the size and the penalty, so give it a batch
        that is typical and has hundreds of rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        classes : array-like, optional
            All the labels. The first call needs them.
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self._take_classes(classes)
            self._partial_fit(X, y, sample_weight)
        return self


@parameters
class BiradialRBFRegressor(IntervalRegression, _BiradialRBF):
    __doc__ = f"""A regressor with one hidden layer of biradial, or any other, units.

    It takes a raw table, and chooses its own size, penalty and length of training.

    Parameters
    ----------
    {_PARAMETERS}
    {LOSS_PARAMETERS}

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sktransfer.datasets import make_hermite
    >>> X, y = make_hermite(random_state=0)
    >>> BiradialRBFRegressor(random_state=0).fit(X, y).predict([[0.0]]).round(1)
    array([1.1])
    """

    _: KW_ONLY
    loss: str = "squared_error"
    quantile: float | None = None
    power: float = 1.5

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass of Adam over a batch.

        The first call fixes the encoding, the size and the penalty, so give it a batch
        that is typical and has hundreds of rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self._partial_fit(X, y, sample_weight)
        return self
