"""What sets a classifier apart from a regressor, for the networks trained in batches."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from .._runtime.typing import Array
from .._tables import targets
from .._training.losses import LOG_LINK_LOSSES, LogLoss, Tweedie, make_loss
from .._training.objective import Data
from .batch import BatchEstimator
from .logits import LogitsMixin

#: The end of a regressor's list of parameters.
LOSS_PARAMETERS = """loss : str, default="squared_error"
        "squared_error", "absolute_error" or "quantile"; or, for a mean that is a product
        of effects, "poisson" (counts), "gamma" (amounts) or "tweedie" (amounts and zeros).
    quantile : float in (0, 1), optional
        The quantile that ``loss="quantile"`` predicts.
    power : float from 1 to 2, default=1.5
        With ``loss="tweedie"``, the variance is taken to grow as the mean to this power."""


class Classification(LogitsMixin, BatchEstimator):
    """Class probabilities, trained for log loss."""

    # A logarithm magnifies the differences between small values, which seldom decide a class.
    _straightens = False

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return self._read_classes(y, n_rows)

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        factors = targets.class_weights(self.class_weight, self.classes_, y, weights)
        weighted, loss = weights * factors[y], LogLoss(len(self.classes_))
        unit = weighted.sum() / weights.sum()
        if not unit and reset:
            raise ValueError("class_weight is 0 for every class in y.")
        return Data(X, y, weighted / (unit or 1), loss, weight_unit=unit)


class Regression(MultiOutputMixin, RegressorMixin, BatchEstimator):
    """One or several numeric targets, under a choice of loss."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOG_LINK_LOSSES
        return tags

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return targets.read_values(y, n_rows)

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        loss = make_loss(self.loss, self.quantile, self.power)
        loss.check_target(y)
        if reset:
            self._target_scale = targets.TargetScale.fit(y, weights, self.loss)
            self._log_link: bool = self.loss in LOG_LINK_LOSSES
        elif (self.loss in LOG_LINK_LOSSES) != self._log_link:
            raise ValueError(
                f"loss cannot change to or from one of {LOG_LINK_LOSSES} without a new fit."
            )
        self._target_scale = scale = self._target_scale.having_seen(y)
        if loss.is_squared:
            loss.option = scale.apply(scale.floors[None])[0].astype(np.float32)
        return Data(X, scale.apply(y).astype(np.float32), weights, loss)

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
        return self._target_scale.restore(self._linked(raw))

    def _linked(self, raw: Array) -> Array:
        return Tweedie().predict(raw) if self._log_link else raw
