"""Online networks that grow and prune themselves."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._models.incnet.network import shape_block
from .._models.incnet.passes import learn_table
from .._models.incnet.stream import Stream
from .._runtime import checks
from .._runtime.checks import is_auto, make_rng
from .._runtime.progress import Progress, with_callbacks
from .._runtime.threads import Workers, serial_blas
from .._runtime.typing import Array
from .._tables import targets
from .._tables.schema import Schema
from .._training.plan import check_size
from ..transfer import Transfer
from .base import TableEstimator
from .importances import shuffle_importances
from .logits import LogitsMixin

_AUTO_UNITS = 20
# "auto" takes the full filter up to this many parameters.
_FULL_PARAMS = 300
# A covariance of more cells, 800 MB, is refused.
_MAX_CELLS = 100_000_000

_PARAMETERS = """transfer : str or Transfer, default="biradial"
        Any function with a gradient.
    max_units : int or "auto", default="auto"
        The most hidden units. "auto" is 20.
    solver : {"auto", "ekf", "fast_ekf", "lms"}, default="auto"
        The extended Kalman filter with a full or a block-diagonal covariance, or
        normalised gradient steps. "auto" takes the full filter for a small network.
    growth : {"statistical", "distance"}, default="statistical"
        IncNet's tests for adding, pruning and merging units, or RAN's rule, which adds
        a unit at a wrong row that is far from every unit, and removes none.
    max_iter : int or "auto", default="auto"
        The shuffled passes that `fit` makes. "auto" chooses them on held-out rows.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        Names, positions or a mask of numeric columns that are categories.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Whether `fit` prints the loss after each pass."""

_ATTRIBUTES = """n_units_ : int
    solver_ : str
    n_iter_ : int
        The passes that `fit` made, or 1 for a stream.
    loss_curve_ : list of float
        The loss after each of those, on a standardised target.
    history_ : dict of ndarray
        "n_rows", "n_units" and "error" at up to 512 moments. The error is the root mean
        square, since the moment before, of each row's error just before it was learned.
        With several outputs they are standardised.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared change in the output when the column is
        shuffled among the latest rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)"""

_STRUCTURE = ("transfer", "max_units", "solver", "growth")


class _IncNet(TableEstimator):
    _stream: Stream

    @staticmethod
    def _takes_transfer(transfer: Transfer) -> bool:
        return not transfer.surrogates()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stream")

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Return each row's numeric targets, and last its weight."""
        raise NotImplementedError

    def _begin(self, n_outputs: int, rng: np.random.Generator) -> Stream:
        checks.check_count("max_units", self.max_units, least=0, auto=True)
        checks.check_count("max_iter", self.max_iter, auto=True)
        checks.check_choice("solver", self.solver, ("auto", "ekf", "fast_ekf", "lms"))
        checks.check_choice("growth", self.growth, ("statistical", "distance"))
        transfer = self._get_transfer()
        max_units = _AUTO_UNITS if is_auto(self.max_units) else int(self.max_units)
        self.solver_ = self._choose_solver(transfer, max_units, n_outputs)
        self._fix(_STRUCTURE)
        return Stream.begin(
            transfer,
            self.solver_,
            self._schema.categorical,
            n_outputs,
            max_units=max_units,
            statistical=self.growth == "statistical",
            is_classifier=isinstance(self, ClassifierMixin),
            seed=int(rng.integers(2**31)),
        )

    def _choose_solver(self, transfer: Transfer, max_units: int, n_outputs: int) -> str:
        per_unit = transfer.n_params(self.n_features_in_)
        n_levels = sum(len(levels or ()) for levels in self._schema.levels)
        per_output = (
            max_units + self.n_features_in_ + 1 + n_levels * (self.solver == "ekf")
        )
        n_params = max_units * per_unit + n_outputs * per_output
        check_size(n_params, "max_units")
        solver = self.solver
        if solver == "auto":
            solver = "ekf" if n_params * n_outputs**0.5 <= _FULL_PARAMS else "fast_ekf"
        blocks = (
            max_units * per_unit * shape_block(per_unit) + n_outputs * per_output**2
        )
        if self.solver == "auto" and blocks > _MAX_CELLS / 20:
            solver = "lms"
        cells = {"ekf": n_params**2, "fast_ekf": blocks, "lms": n_params}[solver]
        if cells > _MAX_CELLS:
            lighter = "fast_ekf" if solver == "ekf" else "lms"
            raise ValueError(
                f"solver={solver!r} would hold {cells:,} covariances, and the limit is "
                f'{_MAX_CELLS:,}. Lower max_units, or use solver="{lighter}".'
            )
        return str(solver)

    @with_callbacks
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the rows as a shuffled stream, repeated for as long as that helps.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor

        Returns
        -------
        self
        """
        with self._all_or_nothing(), serial_blas:
            self.__dict__.pop("classes_", None)
            cells = np.asarray(self._read(X, reset=True), float)
            values = self._read_targets(y, len(cells), reset=True)
            rng = make_rng(self.random_state)
            stream = self._begin(values.shape[1] - 1, rng)
            n_passes = None if is_auto(self.max_iter) else self.max_iter
            with Progress(self, X, y) as progress:
                self._stream, self.loss_curve_ = learn_table(
                    stream, cells, values, n_passes, rng, progress
                )
                self.n_iter_ = len(self.loss_curve_)
        return self

    def _partial_fit(self, X: Any, y: Any) -> None:
        first = not self.__sklearn_is_fitted__()
        table = self._as_table(X, reset=first)
        if first:
            schema = Schema.infer(table, self.categorical_features)
            schema.levels = [None if levels is None else [] for levels in schema.levels]
            blank = np.ones(table.shape[1], bool)
        else:
            self._refuse_changes()
            schema, blank = self._schema, self._stream.encoder.is_blank
        self._schema = schema.extended(table, blank)
        cells = self._schema.read(table)
        values = self._read_targets(y, len(cells), reset=first)
        if first:
            self._stream = self._begin(values.shape[1] - 1, make_rng(self.random_state))
            self.n_iter_, self.loss_curve_ = 1, []
        elif self._schema is not schema:
            self._stream.encoder.categorical = self._schema.categorical
        self._stream.learn(cells, values)

    def _raw_block(self, cells: Array) -> Array:
        return self._stream.predict(cells)

    def _unit_effects(self, cells: Array) -> Array:
        """Return each unit's output times the size of its weights, for plots."""
        network, rows = self._stream.network, self._stream.encoder.transform(cells)[0]
        weights = network.split(network.params)[1][:, : network.n_units]
        return network.unit_outputs(rows) * np.linalg.norm(weights, axis=0)

    @property
    def n_units_(self) -> int:
        """The number of hidden units."""
        check_is_fitted(self)
        return self._stream.network.n_units

    @property
    def history_(self) -> dict[str, Array]:
        """The size and the error over the stream."""
        check_is_fitted(self)
        history = self._stream.history
        return {
            "n_rows": history.span * np.arange(1, len(history.errors) + 1),
            "n_units": np.array(history.n_units),
            "error": np.sqrt(history.errors),
        }

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the change in output when it is shuffled."""
        check_is_fitted(self)
        rows = self._stream.memory[: self._stream.n_rows]
        columns, rng = np.arange(self.n_features_in_), np.random.default_rng(0)
        with Workers(1) as workers:
            return shuffle_importances(
                lambda cells: self._raw_block(cells) / self._stream.scales,
                rng.permutation(rows),
                columns,
                len(columns),
                workers,
            )


class IncNetRegressor(MultiOutputMixin, RegressorMixin, _IncNet):
    __doc__ = f"""An online regressor that chooses its own size, with error bars.

    It learns the scales, the levels and the noise from the stream, and follows drift.
    It keeps the latest 256 rows, as evidence for adding units.

    Parameters
    ----------
    {_PARAMETERS}

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sktransfer.datasets import make_hermite
    >>> model = IncNetRegressor(random_state=0)
    >>> for x, y in zip(*make_hermite(1000, noise=0.1, random_state=0)):
    ...     _ = model.partial_fit([x], [y])
    >>> mean, std = model.predict([[0.0]], return_std=True)
    >>> mean.round(1), std.round(1)
    (array([1.1]), array([0.1]))
    """

    def __init__(
        self,
        transfer: Any = "biradial",
        *,
        max_units: int | str = "auto",
        solver: str = "auto",
        growth: str = "statistical",
        max_iter: int | str = "auto",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.transfer = transfer
        self.max_units = max_units
        self.solver = solver
        self.growth = growth
        self.max_iter = max_iter
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        values = targets.read_values(y, n_rows)
        if reset:
            self._is_vector = values.ndim == 1
        else:
            targets.check_outputs(values, len(self._stream.scales))
        columns = np.ones((n_rows, values.size // n_rows + 1))
        columns[:, :-1] = values.reshape(n_rows, -1)
        return columns

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn each row once, in order. How a stream is cut changes nothing.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self._partial_fit(X, y)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the predicted target.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        return_std : bool, default=False
            Whether to return the standard deviation of a new target about the
            prediction too. It covers the noise and the parameters' uncertainty.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        std : ndarray of the same shape, if `return_std`
        """

        def shaped(values: Array) -> Array:
            return values[:, 0] if self._is_vector else values

        mean = shaped(self._map_rows(X, self._raw_block))
        if not return_std:
            return mean
        return mean, shaped(self._map_rows(X, self._stream.deviations))


class IncNetClassifier(LogitsMixin, _IncNet):
    __doc__ = f"""An online classifier that chooses its own size.

    All classes share the units, and the filter minimises log loss. It keeps the latest
    256 rows, as evidence for adding units.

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
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(500, factor=0.4, noise=0.1, random_state=0)
    >>> model = IncNetClassifier(random_state=0).partial_fit(X, y, classes=[0, 1])
    >>> model.predict([[0, 0], [1, 0]])
    array([1, 0])
    """

    def __init__(
        self,
        transfer: Any = "biradial",
        *,
        max_units: int | str = "auto",
        solver: str = "auto",
        growth: str = "statistical",
        max_iter: int | str = "auto",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.transfer = transfer
        self.max_units = max_units
        self.solver = solver
        self.growth = growth
        self.max_iter = max_iter
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        indices, n_classes = self._read_classes(y, n_rows), len(self.classes_)
        factors = targets.class_weights(
            self.class_weight, self.classes_, indices, np.ones(n_rows)
        )
        one_hot = indices[:, None] == np.arange(n_classes == 2, n_classes)
        return np.column_stack([one_hot, factors[indices]])

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut changes nothing.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        classes : array-like, optional
            All the labels. The first call needs them.

        Returns
        -------
        self
        """
        with self._all_or_nothing():
            self._take_classes(classes)
            self._partial_fit(X, y)
        return self
