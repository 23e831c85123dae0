"""Networks with one hidden layer of any transfer function."""

from typing import Any, Self

import numpy as np

from .._models.rbf.layer import LayerTrainer, Outcome
from .._models.rbf.network import Network
from .._models.rbf.training import BlendTrainer, can_blend
from .._runtime import checks
from .._runtime.checks import make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.threads import Workers, check_n_jobs
from .._runtime.typing import Array
from .._training.adam import AdamState
from .._training.objective import Data
from .._training.plan import SOLVERS
from ..transfer import Biradial, Transfer, get_transfer
from .batch import BatchEstimator, Classification, Regression

_PARAMETERS = """transfer : "auto", str, Transfer, or a tuple of them, default="auto"
        The hidden units' function; see :func:`sktransfer.transfer.available_transfers`.
        A tuple shares the units evenly among several. "auto" blends sparse biradial,
        oblique biradial and ridge units. It is plain "biradial" in a stream, with fewer
        than 96 units, a SciPy solver, a frozen geometry, or an `n_networks` that is no
        multiple of 3.
    n_units : int or "auto", default="auto"
        The hidden units in the fitted model. A network has no more than there are
        distinct rows.
    n_networks : int or "auto", default="auto"
        The units are shared among this many networks, which are trained apart and
        averaged. 1 turns averaging off. "auto" gives each about 128 units.
    solver : {"auto", "lbfgs", "least_squares", "adam"}, default="auto"
        SciPy's L-BFGS-B, SciPy's least squares (for the squared error), or mini-batch
        Adam. "auto" takes SciPy's for small networks on small tables.
    alpha : float or "auto", default="auto"
        The penalty on the readout's weights and on moving the units from their start,
        against the loss summed over the rows. "auto" chooses it on held-out rows.
    max_iter : int or "auto", default="auto"
        The solver's iterations (for Adam, passes) in the final training on all rows.
        "auto" chooses them on held-out rows.
    dropout : float in [0, 1) or "auto", default="auto"
        The share of units that Adam hides from each row.
    linear_term : bool, default=True
        Whether a linear function of the features is added to the units.
    warp_inputs : bool, default=True
        Whether long tails are squeezed. If not, columns are only standardised.
    train_geometry : bool, default=True
        If False the units stay at their k-means start, and only the readout learns.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        Names, positions or a mask of numeric columns that are categories. Text is
        categorical in any case, unless it spells numbers.
    warm_start : bool, default=False
        Whether `fit` goes on training the fitted network, with the same encoding.
    n_jobs : int or None, default=None
        Threads. None uses the cores that the process may use. It never changes the model.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Whether to print the loss after each step."""

_ATTRIBUTES = """n_units_, n_networks_ : int
    solver_ : str
    alpha_ : float
        In a blend, that of the kind with the most weight.
    n_iter_ : int
        The iterations in the final training, or the calls of `partial_fit` too.
    loss_curve_ : list of float
        The penalised loss after each of them, on a standardised target.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared change in the raw output when the column is
        shuffled among training rows. `partial_fit` measures it on its last batch.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)"""

# What a fitted network cannot change.
_STRUCTURE = ("transfer", "n_units", "n_networks", "linear_term", "warp_inputs")
# What measuring the importances may cost in `partial_fit`, in passes over the batch.
_STREAM_PROBE_PASSES = 0.25


class _BiradialRBF(BatchEstimator):
    _network: Network

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return True

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def _transfers(self) -> list[Transfer]:
        if checks.is_auto(self.transfer):
            return [Biradial()]
        mixed = isinstance(self.transfer, tuple | list) and len(self.transfer) > 0
        return [
            get_transfer(one) for one in (self.transfer if mixed else [self.transfer])
        ]

    def _check_params(self, *, continuing: bool) -> None:
        for name in ("n_units", "n_networks", "max_iter"):
            checks.check_count(name, getattr(self, name), auto=True)
        for name in ("linear_term", "warp_inputs", "train_geometry", "warm_start"):
            checks.check_flag(name, getattr(self, name))
        checks.check_choice("solver", self.solver, SOLVERS)
        checks.check_auto_or_below("alpha", self.alpha)
        checks.check_auto_or_below("dropout", self.dropout, 1)
        check_n_jobs(self.n_jobs)
        if continuing:
            self._refuse_changes()
        else:
            self._fix(_STRUCTURE)

    def _trainer(self, data: Data, workers: Workers) -> LayerTrainer:
        # A network that goes on training must not meet the same shuffles again.
        seed = [int(make_rng(self.random_state).integers(2**31)), len(self.loss_curve_)]
        blends = checks.is_auto(self.transfer) and can_blend(
            self.n_units, self.n_networks, self.solver, frozen=not self.train_geometry
        )
        return (BlendTrainer if blends else LayerTrainer)(
            self._transfers(),
            self.n_units,
            self.n_networks,
            self.solver,
            self.alpha,
            self.max_iter,
            self.dropout,
            bool(self.linear_term),
            not self.train_geometry,
            data,
            self._encoder.stand_ins,
            np.random.default_rng(seed),
            workers,
        )

    def _outcome(self) -> Outcome:
        return Outcome(
            self._network, self.n_networks_, self.solver_, self.alpha_, self.loss_curve_
        )

    def _keep(
        self, outcome: Outcome, trainer: LayerTrainer, n_passes: float = 4
    ) -> None:
        self._network, self.n_units_ = outcome.network, outcome.network.n_units
        self.n_networks_: int = outcome.n_networks
        self.solver_: str = outcome.solver
        self.alpha_: float = outcome.alpha
        self.loss_curve_: list[float] = outcome.loss_curve
        self.n_iter_ = len(outcome.loss_curve)
        self._measure_importances(trainer.data, trainer.rng, trainer.workers, n_passes)

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Place the units by k-means, then train them and the readout.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Numbers, booleans, text and categories, with missing cells.
        y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
        sample_weight : array-like of shape (n_rows,), optional
        X_val, y_val, sample_weight_val : optional
            Rows on which to choose `alpha` and `max_iter`, in place of random rows of
            `X`. Pass them if the rows are ordered or grouped. They are not trained on.

        Returns
        -------
        self
        """
        with self._all_or_nothing(), Workers(self.n_jobs) as workers:
            warm = bool(self.warm_start) and self.__sklearn_is_fitted__()
            self._check_params(continuing=warm)
            if warm:
                data = self._prepare(X, y, sample_weight, reset=False)
            else:
                data, self.loss_curve_ = self._prepare_afresh(X, y, sample_weight), []
            validation = self._prepare_validation(X_val, y_val, sample_weight_val)
            trainer = self._trainer(data, workers)
            with Progress(self, X, y) as progress:
                if warm:
                    self._keep(trainer.resume(self._outcome(), progress), trainer)
                else:
                    self._keep(trainer.train(validation, progress), trainer)
                self._adam = AdamState(np.empty(0), 0, float(len(data)))
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        first = not self.__sklearn_is_fitted__()
        self._check_params(continuing=not first)
        if first:
            self.loss_curve_, self._adam = [], AdamState(np.empty(0), 0, 0.0)
        data = self._prepare(X, y, sample_weight, reset=first)
        with Workers(self.n_jobs) as workers:
            trainer = self._trainer(data, workers)
            last = trainer.begin_stream() if first else self._outcome()
            outcome, self._adam = trainer.stream(last, self._adam)
            self._keep(outcome, trainer, _STREAM_PROBE_PASSES)

    def _unit_effects(self, cells: Array) -> Array:
        """Return each unit's output times the size of its weights, for plots."""
        network = self._network
        weights = network.split(network.params)[1][: network.n_units]
        outputs = network.unit_outputs(self._encoder.transform(cells))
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
            X, lambda cells: self._network.unit_outputs(self._encoder.transform(cells))
        )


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

    def __init__(
        self,
        transfer: Any = "auto",
        *,
        n_units: int | str = "auto",
        n_networks: int | str = "auto",
        solver: str = "auto",
        alpha: float | str = "auto",
        max_iter: int | str = "auto",
        dropout: float | str = "auto",
        linear_term: bool = True,
        warp_inputs: bool = True,
        train_geometry: bool = True,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.transfer = transfer
        self.n_units = n_units
        self.n_networks = n_networks
        self.solver = solver
        self.alpha = alpha
        self.max_iter = max_iter
        self.dropout = dropout
        self.linear_term = linear_term
        self.warp_inputs = warp_inputs
        self.train_geometry = train_geometry
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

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


class BiradialRBFRegressor(Regression, _BiradialRBF):
    __doc__ = f"""A regressor with one hidden layer of biradial, or any other, units.

    It takes a raw table, and chooses its own size, penalty and length of training.

    Parameters
    ----------
    {_PARAMETERS}
    loss : {{"squared_error", "absolute_error", "quantile", "poisson"}}, \
default="squared_error"
    quantile : float in (0, 1), optional
        The quantile that ``loss="quantile"`` predicts.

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

    def __init__(
        self,
        transfer: Any = "auto",
        *,
        n_units: int | str = "auto",
        n_networks: int | str = "auto",
        solver: str = "auto",
        alpha: float | str = "auto",
        max_iter: int | str = "auto",
        dropout: float | str = "auto",
        linear_term: bool = True,
        warp_inputs: bool = True,
        train_geometry: bool = True,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        loss: str = "squared_error",
        quantile: float | None = None,
    ) -> None:
        self.transfer = transfer
        self.n_units = n_units
        self.n_networks = n_networks
        self.solver = solver
        self.alpha = alpha
        self.max_iter = max_iter
        self.dropout = dropout
        self.linear_term = linear_term
        self.warp_inputs = warp_inputs
        self.train_geometry = train_geometry
        self.categorical_features = categorical_features
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.loss = loss
        self.quantile = quantile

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
