"""What sets a classifier apart from a regressor, for the networks trained in batches."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from .._models.rbf.start import draw_rows
from .._runtime.checks import check_between, check_choice
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables import targets
from .._tables.encoder import Encoder, encode_rows
from .._tables.level_means import MeansEncoder, fit_and_encode
from .._tables.sample import Sample, check_weights, distinct_rows
from .._training.losses import LogLoss, Loss, Pinball, Poisson, SquaredError
from .._training.objective import Data
from .base import TableEstimator
from .importances import count_probe_rows, shuffle_importances
from .logits import LogitsMixin


class BatchEstimator(TableEstimator):
    """A network of raw outputs, between an encoder and a loss."""

    _encoder: Encoder | MeansEncoder
    _network: Any
    _max_levels: int | None = None
    # Whether a very skewed column gets a near-logarithm.
    _straightens = True

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Return the checked target, as numbers."""
        raise NotImplementedError

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        """Return the rows with their target and weights as the loss takes them."""
        raise NotImplementedError

    def _fit_encoder(self, cells: Array, y: Array, sample: Sample) -> tuple[Any, Array]:
        """Return the encoder, and the features of the sample's rows."""
        warp = bool(getattr(self, "warp_inputs", True))
        return fit_and_encode(
            self._schema,
            cells,
            y,
            sample,
            warp=warp,
            squeeze=warp,
            straighten=self._straightens,
        )

    def _prepare(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Data:
        """Return the distinct rows, encoded, after learning the encoding if `reset`."""
        cells = self._read(X, reset=reset)
        y = self._read_target(y, len(cells), reset=reset)
        weights = check_weights(sample_weight, len(cells))
        sample = distinct_rows(cells, y, weights, self._schema.categorical)
        if reset:
            self._encoder, features = self._fit_encoder(cells, y, sample)
        else:
            features = encode_rows(self._encoder, cells, sample.rows)
        data = self._make_data(features, y[sample.rows], sample.weights, reset=reset)
        return replace(data, groups=sample.groups)

    def _prepare_afresh(self, X: Any, y: Any, sample_weight: Any) -> Data:
        """Do `_prepare` for a new fit, which, unlike a stream, is not told its classes."""
        self.__dict__.pop("classes_", None)
        return self._prepare(X, y, sample_weight, reset=True)

    def _prepare_validation(self, X_val: Any, y_val: Any, weights: Any) -> Data | None:
        if X_val is None and y_val is None and weights is None:
            return None
        if X_val is None or y_val is None:
            raise ValueError("X_val and y_val must be given together.")
        try:
            return self._prepare(X_val, y_val, weights, reset=False)
        except ValueError as error:
            raise ValueError(
                f"In X_val, y_val or sample_weight_val: {error}"
            ) from error

    def _measure_importances(
        self,
        data: Data,
        rng: np.random.Generator,
        workers: Workers,
        n_passes: float = 4,
    ) -> None:
        columns, n_columns = self._encoder.columns, self.n_features_in_
        rows = draw_rows(
            data.weights, count_probe_rows(len(data), n_columns, n_passes), rng
        )
        self.feature_importances_ = shuffle_importances(
            self._network.predict,
            data.X[rng.permutation(rows)].astype(float),
            columns,
            n_columns,
            workers,
        )

    def _raw_block(self, cells: Array) -> Array:
        return self._network.predict(self._encoder.transform(cells))


class Classification(LogitsMixin, BatchEstimator):
    """Class probabilities, trained for log loss."""

    # A logarithm blows up small differences, on which classes seldom depend.
    _straightens = False

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return self._read_classes(y, n_rows)

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        factors = targets.class_weights(self.class_weight, self.classes_, y, weights)
        weights = weights * factors[y]
        return Data(X, y, weights / weights.mean(), LogLoss(len(self.classes_)))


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
