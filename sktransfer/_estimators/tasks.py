"""What sets a classifier apart from a regressor, for the networks trained in batches."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from .._runtime.typing import Array
from .._tables import targets
from .._training import losses
from .._training.objective import Data
from .batch import BatchEstimator
from .logits import LogitsMixin

# Training is in single precision, so what a scaled offset has beyond this is taken off
# the target beforehand.
_MAX_OFFSET = 1000.0

#: The end of a regressor's list of parameters.
LOSS_PARAMETERS = """loss : str, default="squared_error"
        "squared_error", "huber", "absolute_error" or "quantile"; or, for a mean that is a
        product of effects, "poisson" (counts), "gamma" (amounts) or "tweedie" (amounts and zeros).
    quantile : float in (0, 1), optional
        The quantile that ``loss="quantile"`` predicts.
    power : float from 1 to 2, default=1.5
        With ``loss="tweedie"``, the variance is taken to grow as the mean to this power."""
#: The end of the list of attributes.
SHARED_ATTRIBUTES = """search_curve_ : dict of list
        "alpha", "training_loss" and "validation_loss" after each stage of the search.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared change in the raw output when the column is
        shuffled among training rows. `partial_fit` measures it on its last batch.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)"""


class Classification(LogitsMixin, BatchEstimator):
    """Class probabilities, trained for log loss."""

    # A logarithm magnifies the differences between small values, which seldom decide a class.
    _straightens = False

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return self._read_classes(y, n_rows)

    def _make_data(
        self, X: Array, y: Array, weights: Array, offset: Array | None, *, reset: bool
    ) -> Data:
        factors = targets.class_weights(self.class_weight, self.classes_, y, weights)
        weighted, loss = weights * factors[y], losses.LogLoss(len(self.classes_))
        unit = weighted.sum() / weights.sum()
        if not unit and reset:
            raise ValueError("class_weight is 0 for every class in y.")
        data = Data(X, y, weighted / (unit or 1), loss, weight_unit=unit)
        return self._with_offset(data, offset)

    def _with_offset(self, data: Data, offset: Array | None) -> Data:
        if offset is None:
            return data
        return data.starting_from(self._scaled_offset(offset))


class _TakesOffset:
    """An estimator whose raw outputs may start from values that the user gives."""

    predict: Any
    # Under metadata routing an offset arrives without a call of `set_fit_request`.
    __metadata_request__fit = __metadata_request__score = {"offset": True}  # noqa: RUF012
    __metadata_request__predict = __metadata_request__partial_fit = {"offset": True}  # noqa: RUF012

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Return a classifier's accuracy, or a regressor's R2.

        Parameters
        ----------
        X, y, sample_weight, offset : as in `fit`

        Returns
        -------
        float
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        predicted = self.predict(X, offset=offset)
        return float(metric(y, predicted, sample_weight=sample_weight))


class NetworkClassification(_TakesOffset, Classification):
    """Classes, or several labels at once, with an optional offset to the logits."""

    _is_multilabel = False
    __metadata_request__predict_proba = {"offset": True}  # noqa: RUF012
    __metadata_request__decision_function = {"offset": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _loss(self) -> losses.LogLoss:
        make = losses.LabelsLoss if self._is_multilabel else losses.LogLoss
        return make(len(self.classes_))

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        self._is_multilabel = targets.is_multilabel(y) if reset else self._is_multilabel
        if not self._is_multilabel:
            return self._read_classes(y, n_rows)
        if self.class_weight is not None:
            raise ValueError("class_weight needs a y of one column. Use sample_weight.")
        indicators = targets.read_indicators(y, n_rows)
        self.classes_ = np.arange(indicators.shape[1]) if reset else self.classes_
        targets.check_outputs(indicators, len(self.classes_))
        return indicators

    def _make_data(
        self, X: Array, y: Array, weights: Array, offset: Array | None, *, reset: bool
    ) -> Data:
        if self._is_multilabel:
            data = Data(X, y.astype(np.float32), weights, self._loss())
            return self._with_offset(data, offset)
        return super()._make_data(X, y, weights, offset, reset=reset)

    def _scaled_offset(self, offset: Array) -> Array:
        return targets.by_output(offset, 1 if self._is_binary() else len(self.classes_))

    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and not self._is_multilabel

    def _proba_block(self, cells: Array) -> Array:
        return self._loss().predict(self._raw_block(cells))

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return the log odds of the second of two classes, or else each class's logit.

        Parameters
        ----------
        X, offset : as in `fit`

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        raw = self._map_raw(X, offset)
        return raw[:, 0] if self._is_binary() else raw

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return each class's probability, in the order of `classes_`, or each label's.

        Parameters
        ----------
        X, offset : as in `fit`

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._map_raw(X, offset, lambda raw: self._loss().predict(raw))

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's most probable class, or 1 for each of its probable labels.

        Parameters
        ----------
        X, offset : as in `fit`

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
        """
        if self._is_multilabel:
            return self._map_raw(X, offset, lambda raw: 1 * (raw > 0))
        best = self._map_raw(X, offset, lambda raw: self._loss().predict(raw).argmax(1))
        return self.classes_[best]


class Regression(_TakesOffset, MultiOutputMixin, RegressorMixin, BatchEstimator):
    """One or several numeric targets, under a choice of loss."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in losses.LOG_LINK_LOSSES
        return tags

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return targets.read_values(y, n_rows)

    def _make_data(
        self, X: Array, y: Array, weights: Array, offset: Array | None, *, reset: bool
    ) -> Data:
        loss = losses.make_loss(self.loss, self.quantile, self.power)
        loss.check_target(y)
        names = losses.LOG_LINK_LOSSES
        if reset:
            self._log_link: bool = self.loss in names
            self._target_scale = self._fit_scale(y, weights, offset)
        elif (self.loss in names) != self._log_link:
            raise ValueError(
                f"loss cannot change to or from {names} without a new fit."
            )
        self._target_scale = scale = self._target_scale.having_seen(y)
        if loss.is_squared:
            loss.option = scale.apply(scale.floors[None])[0].astype(np.float32)
        if isinstance(loss, losses.Huber) and not reset:
            loss.option = np.array(getattr(self, "recipe_", {}).get("threshold", 1.0))
        if offset is None:
            return Data(X, scale.apply(y).astype(np.float32), weights, loss)
        whole = self._scaled_offset(offset)
        kept = whole.clip(-_MAX_OFFSET, _MAX_OFFSET)
        y = scale.apply(y.reshape(whole.shape) - (whole - kept) * scale.scales)
        return Data(X, y.astype(np.float32), weights, loss).starting_from(kept)

    def _fit_scale(
        self, y: Array, weights: Array, offset: Array | None
    ) -> targets.TargetScale:
        if offset is None or self._log_link:
            return targets.TargetScale.fit(y, weights, self.loss)
        left = y - targets.by_output(offset, y[0].size).reshape(y.shape)
        scale = targets.TargetScale.fit(left, weights, self.loss)
        # Without its offset a prediction may well be negative.
        return replace(scale, floors=np.full_like(scale.floors, -np.inf))

    def _scaled_offset(self, offset: Array) -> Array:
        scales = self._target_scale.scales
        units = 1 if self._log_link else scales
        return targets.by_output(offset, len(scales)) / units

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return the predicted target.

        Parameters
        ----------
        X, offset : as in `fit`

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        raw = self._map_raw(X, offset)
        return self._target_scale.restore(self._linked(raw))

    def _linked(self, raw: Array) -> Array:
        return losses.Tweedie().predict(raw) if self._log_link else raw
