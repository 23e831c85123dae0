"""Online networks that grow and prune themselves."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._runtime.typing import Array
from .._tables import targets
from .base import parameters
from .logits import LogitsMixin
from .online import OnlineEstimator

_PARAMETERS = """transfer : str or Transfer, default="biradial"
        Any function with a gradient.
    max_units : int or "auto", default="auto"
        The most hidden units. "auto" is 20, or 32 for more than two classes.
    solver : {"auto", "ekf", "fast_ekf", "lms"}, default="auto"
        The extended Kalman filter with a full or a block-diagonal covariance, or
        normalised gradient steps. "auto" takes the full filter for a small network.
    growth : {"statistical", "distance"}, default="statistical"
        IncNet's tests for adding and pruning units, or RAN's rule, which adds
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
        shuffled among training rows: in a stream, the latest.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)"""


@parameters
class IncNetRegressor(MultiOutputMixin, RegressorMixin, OnlineEstimator):
    __doc__ = f"""An online regressor that chooses its own size, with error bars.

    It learns the scales, the levels and the noise from the stream, and follows drift.
    In a stream it keeps the latest 256 rows, as evidence for adding units. `fit` keeps none.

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

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        values = targets.read_values(y, n_rows)
        if reset:
            self._is_vector = values.ndim == 1
        else:
            targets.check_outputs(values, len(self._stream.network.noise))
        return values.reshape(n_rows, -1)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut changes nothing.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional
            Weights keep their size from one call to the next.

        Returns
        -------
        self
        """
        if sample_weight is None and self._learn_plain_row(X, y):
            return self
        with self._all_or_nothing():
            self._partial_fit(X, y, sample_weight)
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
        mean = self._map_rows(X, self._raw_block)
        outputs = 0 if self._is_vector else slice(None)
        if not return_std:
            return mean[:, outputs]
        return mean[:, outputs], self._map_rows(X, self._stream.deviations)[:, outputs]


@parameters
class IncNetClassifier(LogitsMixin, OnlineEstimator):
    __doc__ = f"""An online classifier that chooses its own size.

    All classes share the units, and the filter minimises log loss. In a stream it keeps
    the latest 256 rows, as evidence for adding units. `fit` keeps none.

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

    _: KW_ONLY
    class_weight: Any = None

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        # Checking labels costs ten times as much as learning a row, so skip a sure pass.
        if n_rows == 1 and not reset:
            labels, classes = np.asarray(y), self.classes_.tolist()
            is_alike = labels.dtype.kind == self.classes_.dtype.kind
            if is_alike and labels.shape == (1,) and labels.item() in classes:
                return np.array([[classes.index(labels.item())]])
        return self._read_classes(y, n_rows)[:, None]

    def _class_weights(self, y: Array, weights: Any) -> Array | float:
        if self.class_weight is None:
            return 1.0
        # A batch may hold only classes without weight, so the check is given them all.
        is_fixed = isinstance(self.class_weight, dict)
        present = np.arange(len(self.classes_)) if is_fixed else y[:, 0]
        factors = targets.class_weights(
            self.class_weight, self.classes_, present, weights
        )
        return factors[y[:, 0]]

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn each row once, in order. How a stream is cut changes nothing.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        classes : array-like, optional
            All the labels. The first call needs them.
        sample_weight : array-like of shape (n_rows,), optional
            Weights keep their size from one call to the next.

        Returns
        -------
        self
        """
        is_bare = classes is sample_weight is self.class_weight is None
        if is_bare and self._learn_plain_row(X, y):
            return self
        with self._all_or_nothing():
            self._take_classes(classes)
            self._partial_fit(X, y, sample_weight)
        return self
