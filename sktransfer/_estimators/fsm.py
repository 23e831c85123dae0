"""Feature Space Mapping: a classifier that is a density."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.utils.validation import check_is_fitted

from .._models.fsm.columns import DensityColumns
from .._models.fsm.mixture import Mixture
from .._models.fsm.training import GrowingMixture
from .._runtime import checks
from .._runtime.checks import make_rng
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.filling import with_cells_filled
from .._tables.supervised import Observations
from .._tables.training import with_scores
from .._training.driver import Family, Result
from .._training.objective import Data
from ..transfer import Transfer
from ..transfer._composed import Normalizable
from .base import parameters
from .batch import SHARED_PARAMETERS
from .encoded import Table
from .tasks import Classification


@parameters
class FSMClassifier(Classification):
    __doc__ = f"""Class densities made of separable units, which know what they have not seen.

    Each unit has a class and a mass, and is a proper density. A missing cell's factor
    is left out, which marginalises it exactly, and an unseen level has a small mass.

    Parameters
    ----------
    transfer : {{"biradial", "ellipsoidal_gaussian", "quadratic_product"}} or Transfer, \
default="biradial"
    max_units : int or "auto", default="auto"
        The most units, and at least the number of classes. Units are added where classes
        are confused, for as long as held-out rows gain. With "auto", `score_samples`,
        `impute` and `sample` also use up to about 1,500 small units, one for every ten rows.
    max_iter : int or "auto", default="auto"
        The passes in the final training on all rows.
    class_weight : dict, "balanced" or None, default=None
        It changes the classes' masses, and so the density too.
    {SHARED_PARAMETERS}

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

    _keeps_unseen = True
    _reading: ClassVar[dict[str, Any]] = {"n_words": 32}

    transfer: Any = "biradial"
    _: KW_ONLY
    max_units: int | str = "auto"
    max_iter: int | str = "auto"
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return isinstance(transfer, Normalizable)

    def _fit_encoder(self, seen: Observations) -> tuple[Any, Array]:
        # Undoing the warp would carry a heavy tail's mass beyond the largest float.
        warp = not self._get_transfer().heavy_tailed
        sample, rows = seen.sample, seen.sample.rows
        self._schema, seen.cells = with_scores(
            self._schema, seen.table, seen.cells, sample, seen.y
        )
        cells = seen.cells[rows].astype(float)
        return DensityColumns.fit(self._schema, cells, seen.y[rows], sample, warp)

    def _describe_columns(self) -> list[str]:
        return self._schema.describe(self.n_features_in_)  # A constant counts, too.

    def _has_linear_part(self) -> bool:
        return False

    def _check_params(self, *, resuming: bool) -> None:
        checks.check_count("max_iter", self.max_iter, auto=True)

    def _family(self, data: Data, rng: np.random.Generator, workers: Workers) -> Family:
        n_classes, columns, none = len(self.classes_), self._encoder, np.empty(0, int)
        checks.check_count("max_units", self.max_units, least=n_classes, auto=True)
        transfer: Any = self._get_transfer()
        empty = Mixture(transfer, none, n_classes, columns.floors, columns.bounds, none)
        return GrowingMixture(data, rng, workers, empty, self.max_units, self.max_iter)

    def _finish(self, table: Table, family: Any, result: Result, fitted: Array) -> None:
        self._detailed = family.density(self._network)

    @property
    def _density(self) -> Mixture:
        """The mixture behind all but the classes' probabilities."""
        return getattr(self, "_detailed", None) or self._network

    def _joint_logs(self, cells: Array) -> Array:
        """Return log p(x, c), of shape (n_rows, n_classes)."""
        features = self._encoder.transform(cells)
        return self._density.forward(self._density.params, features)[0]

    def _compared_output(self, cells: Array) -> Array:
        return softmax(self._model.raw(cells), axis=1)

    def _raw_block(self, cells: Array) -> Array:
        logits = super()._raw_block(cells)
        return np.diff(logits) if len(self.classes_) == 2 else logits

    def _unit_effects(self, cells: Array) -> Array:
        """Return a low power of each unit's density, for plots.

        Its half height is two standard deviations out, where a Gaussian's own is at 1.2.
        """
        features = self._encoder.transform(cells)
        logs = self._network.unit_logs(self._network.params, features)[0]
        return np.exp(np.clip(logs.T / 3, -300, 300))

    def score_samples(self, X: Any) -> Array:
        """Return the log density of each row's present cells, in their own units.

        A column of few values has a mass for each. Any other value is unfamiliar, as is
        a change in a column that was constant.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """

        def log_density(cells: Array) -> Array:
            joint = logsumexp(self._joint_logs(cells), axis=1)
            return joint + self._encoder.log_factors(cells)

        return self._map_rows(X, log_density)

    def impute(self, X: Any) -> Any:
        """Return a copy of a table with each missing cell filled from the present ones.

        A number gets the units' centres, averaged by their posterior, and rounded if the
        column is discrete. A category gets its most probable level. Dtypes are kept.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        A frame of the same library for a frame, and otherwise an array.
        """

        def fills(cells: Array) -> Array:
            expected = self._density.expectations(self._encoder.transform(cells))
            return np.where(np.isnan(cells), self._encoder.restore(*expected), np.nan)

        main = slice(self._schema.n_main)
        found = self._map_rows(X, fills)[:, main]
        return with_cells_filled(X, found, self._schema.fields[main])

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
            Of dtype object if a column is text or dates. A discrete column has its values.
        y : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        checks.check_count("n_samples", n_samples)
        rng = make_rng(self.random_state if random_state is None else random_state)
        numbers, scores, labels = self._density.draw(n_samples, rng)
        cells = self._encoder.restore(numbers, scores, rng)
        fields = self._schema.fields[: self._schema.n_main]
        columns = [
            field.decode(values) for field, values in zip(fields, cells.T, strict=False)
        ]
        X = np.zeros((n_samples, self.n_features_in_), np.result_type(*columns))
        X[:, [field.source for field in fields]] = np.column_stack(columns)
        return X, self.classes_[labels]
