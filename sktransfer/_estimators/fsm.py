"""Feature Space Mapping: a classifier that is a density."""

from typing import Any, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from .._models.fsm.columns import DensityColumns
from .._models.fsm.mixture import Mixture
from .._models.fsm.training import train
from .._runtime import checks
from .._runtime.checks import is_auto, make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.threads import Workers, check_n_jobs
from .._runtime.typing import Array
from .._tables.columns import with_cells_filled
from .._tables.encoder import encode_rows
from .._tables.sample import Sample
from .._tables.schema import MAX_LEVELS
from .._training.plan import check_size
from ..transfer import Transfer
from ..transfer._base import Normalizable
from .batch import Classification

# "auto" allows this many units in all, or per class if that is more, within the rows.
_AUTO_UNITS, _PER_CLASS, _ROWS_PER_UNIT = 128, 12, 4


class FSMClassifier(Classification):
    """Class densities made of separable units, which know what they have not seen.

    Each unit has a class and a mass, and is a proper density. A missing cell's factor
    is left out, which marginalises it exactly, and an unseen level has a small mass.

    Parameters
    ----------
    transfer : {"biradial", "ellipsoidal_gaussian", "quadratic_product"} or Transfer, \
default="biradial"
    max_units : int or "auto", default="auto"
        The most units, and at least the number of classes. Units are added where classes
        are confused, for as long as held-out rows gain.
    max_iter : int or "auto", default="auto"
        The passes in the final training on all rows.
    class_weight : dict, "balanced" or None, default=None
        It changes the classes' masses, and so the density too.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        Names, positions or a mask of numeric columns that are categories.
    n_jobs : int or None, default=None
        Threads. None uses the cores that the process may use. It never changes the model.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Whether to print the loss after each step.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_units_, n_iter_ : int
    loss_curve_ : list of float
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared change in the probabilities when it is shuffled.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = FSMClassifier(random_state=0).fit(X, y)
    >>> model.predict([[float("nan"), float("nan"), 1.4, 0.2]])
    array([0])
    >>> typical, strange = model.score_samples([[5, 3.4, 1.4, 0.2], [5, 3.4, 6.5, 0.2]])
    >>> bool(strange < typical - 5)
    True
    """

    _network: Mixture
    _encoder: DensityColumns  # type: ignore[assignment]
    _keeps_unseen = True
    _max_levels = MAX_LEVELS

    def __init__(
        self,
        transfer: Any = "biradial",
        *,
        max_units: int | str = "auto",
        max_iter: int | str = "auto",
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.transfer = transfer
        self.max_units = max_units
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return isinstance(transfer, Normalizable)

    def _fit_encoder(self, cells: Array, y: Array, sample: Sample) -> tuple[Any, Array]:
        # Undoing the warp would carry a heavy tail's mass beyond the largest float.
        warp = not self._get_transfer().heavy_tailed
        columns = DensityColumns.fit(self._schema, cells, sample, warp)
        return columns, encode_rows(columns, cells, sample.rows)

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
        """Start from clusters, then adapt, add and remove units.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
        X_val, y_val, sample_weight_val : optional
            Rows on which to stop growing, in place of random rows of `X`.

        Returns
        -------
        self
        """
        with self._all_or_nothing(), Workers(self.n_jobs) as workers:
            transfer, rng = self._get_transfer(), make_rng(self.random_state)
            assert isinstance(transfer, Normalizable)
            checks.check_count("max_iter", self.max_iter, auto=True)
            check_n_jobs(self.n_jobs)
            data = self._prepare_afresh(X, y, sample_weight)
            n_classes, columns = len(self.classes_), self._encoder
            checks.check_count("max_units", self.max_units, least=n_classes, auto=True)
            most = min(
                max(_AUTO_UNITS, _PER_CLASS * n_classes), len(data) // _ROWS_PER_UNIT
            )
            most = (
                max(most, 2 * n_classes)
                if is_auto(self.max_units)
                else int(self.max_units)
            )
            check_size(
                min(most, len(data)) * transfer.n_params(len(columns.columns)),
                "max_units",
            )
            none = np.empty(0, int)
            with Progress(self, X, y) as progress:
                self._network, self.loss_curve_ = train(
                    Mixture(
                        transfer, none, n_classes, columns.floors, columns.bounds, none
                    ),
                    data,
                    len(np.unique(columns.columns)),
                    max_units=most,
                    max_iter=self.max_iter,
                    validation=self._prepare_validation(
                        X_val, y_val, sample_weight_val
                    ),
                    rng=rng,
                    workers=workers,
                    progress=progress,
                )
                self.n_units_, self.n_iter_ = (
                    self._network.n_units,
                    len(self.loss_curve_),
                )
                self._measure_importances(data, rng, workers)
        return self

    def _joint_logs(self, cells: Array) -> Array:
        return self._network.forward(
            self._network.params, self._encoder.transform(cells)
        )[0]

    def _raw_block(self, cells: Array) -> Array:
        logs = self._joint_logs(cells)
        return np.diff(logs) if len(self.classes_) == 2 else logs

    def _unit_effects(self, cells: Array) -> Array:
        """Return a low power of each unit's density, for plots.

        Its half height is two standard deviations out, where a Gaussian's own is at 1.2.
        """
        features = self._encoder.transform(cells)
        return np.exp(
            np.clip(
                self._network.unit_logs(self._network.params, features)[0].T / 3,
                -300,
                300,
            )
        )

    def score_samples(self, X: Any) -> Array:
        """Return the log density of each row's present cells, in their own units.

        A column that was constant in training does not count.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """

        def log_density(cells: Array) -> Array:
            stretch = np.nansum(self._encoder.numbers.log_slopes(cells), axis=1)
            return logsumexp(self._joint_logs(cells), axis=1) + stretch

        return self._map_rows(X, log_density)

    def impute(self, X: Any) -> Any:
        """Return a copy of a table with each missing cell filled from the present ones.

        A number gets the units' centres, averaged by their posterior, and rounded if the
        column held whole numbers. A category gets its most probable level.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        A frame of the same library for a frame, and otherwise an array.
        """

        def fills(cells: Array) -> Array:
            expected = self._network.expectations(self._encoder.transform(cells))
            return np.where(np.isnan(cells), self._encoder.restore(*expected), np.nan)

        return with_cells_filled(X, self._map_rows(X, fills), self._schema.decode)

    def sample(
        self, n_samples: int = 1, random_state: Any = None
    ) -> tuple[Array, Array]:
        """Draw rows and their classes from the density.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or None, default=None
            None uses the estimator's.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            Of dtype object if a column is text. Whole-number columns are rounded.
        y : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        checks.check_count("n_samples", n_samples)
        rng = make_rng(self.random_state if random_state is None else random_state)
        numbers, scores, labels = self._network.draw(n_samples, rng)
        cells = self._encoder.restore(numbers, scores)
        columns = [self._schema.decode(j, values) for j, values in enumerate(cells.T)]
        return np.column_stack(columns), self.classes_[labels]
