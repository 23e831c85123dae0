"""What sets a classifier apart from a regressor, for the networks trained in batches."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from .._runtime.checks import check_between, check_choice, warn_unused
from .._runtime.typing import Array
from .._tables import targets
from .._training.losses import LogLoss, Loss, Pinball, Poisson, SquaredError
from .._training.objective import Data
from .batch import BatchEstimator
from .logits import LogitsMixin

#: The end of a regressor's list of parameters.
LOSS_PARAMETERS = """loss : {"squared_error", "absolute_error", "quantile", "poisson"}, \
default="squared_error"
    quantile : float in (0, 1), optional
        The quantile that ``loss="quantile"`` predicts."""


class Classification(LogitsMixin, BatchEstimator):
    """Class probabilities, trained for log loss."""

    # A logarithm magnifies the differences between small values, which seldom decide a class.
    _straightens = False

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return self._read_classes(y, n_rows)

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        factors = targets.class_weights(self.class_weight, self.classes_, y, weights)
        weighted = weights * factors[y]
        weighted *= weights.sum() / weighted.sum()
        return Data(X, y, weighted, LogLoss(len(self.classes_)))


class Regression(MultiOutputMixin, RegressorMixin, BatchEstimator):
    """One or several numeric targets, under a choice of loss."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        losses = ("squared_error", "absolute_error", "quantile", "poisson")
        check_choice("loss", self.loss, losses)
        if self.loss == "quantile":
            check_between("quantile", self.quantile, 0, 1)
        elif self.quantile is not None and reset:
            warn_unused("quantile", 'loss="quantile"')
        if not reset and (self.loss == "poisson") != self._log_link:
            raise ValueError(
                "loss cannot change to or from 'poisson' without a new fit."
            )
        values = targets.read_values(y, n_rows)
        if self.loss == "poisson" and values.min() < 0:
            raise ValueError("loss='poisson' needs a y that is not negative.")
        return values

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        if reset:
            self._target_scale = targets.TargetScale.fit(y, weights, self.loss)
            self._log_link: bool = self.loss == "poisson"
        loss: Loss = {
            "squared_error": SquaredError(),
            "absolute_error": Pinball(0.5),
            "quantile": Pinball(self.quantile),
            "poisson": Poisson(),
        }[self.loss]
        return Data(X, self._target_scale.apply(y).astype(np.float32), weights, loss)

    def predict(self, X: Any) -> Array:
        """Return the predicted target.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        raw = self._map_rows(X, self._raw_block)
        return self._target_scale.restore(
            Poisson().predict(raw) if self._log_link else raw
        )
