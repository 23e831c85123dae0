"""Quantiles and intervals from an ordinary fitted regressor."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._models.rbf.spread import Spread
from .._runtime.checks import check_between
from .._runtime.typing import Array
from .._training.driver import Family, Result
from .tasks import Regression


class IntervalRegression(Regression):
    """A regressor that also learns, on the held-out rows, how wrong it tends to be."""

    _spread: Spread | None = None

    def _finish(self, family: Family, result: Result, *, resuming: bool) -> None:
        held_out = result.held_out
        if held_out is not None:
            self._spread = Spread.fit(
                held_out.rows,
                self._scaled_predictions(held_out.outputs),
                held_out.error_ratio,
                self._encoder.stand_ins,
                family.rng,
                family.workers,
            )
        elif not resuming:
            self._spread = None

    def _scaled_predictions(self, raw: Array) -> Array:
        """Return the predictions on the scale on which the network was trained."""
        scale = self._target_scale
        return np.maximum(self._linked(raw), scale.apply(scale.floors[None]))

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Return the values that a new target falls below with the given probabilities.

        They are calibrated on the rows that `fit` held out, and never cross.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        quantiles : array-like of shape (n_quantiles,)
            Each above 0 and below 1.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles), or (n_rows, n_quantiles, n_outputs)
        """
        check_is_fitted(self)
        shares = np.atleast_1d(quantiles)
        if shares.ndim != 1 or not len(shares):
            raise ValueError(f"quantiles must be a list of numbers; got {quantiles!r}.")
        for share in shares.tolist():
            check_between("Each of quantiles", share, 0, 1)
        if (spread := self._spread) is None:
            raise ValueError(
                "Intervals need held-out rows, and this model has none. Call fit on ten "
                'rows or more with alpha or max_iter at "auto", or pass it X_val and y_val.'
            )

        def block(cells: Array) -> Array:
            predicted = self._scaled_predictions(self._raw_block(cells))
            return spread.quantiles(self._features(cells), predicted, shares)

        return self._target_scale.restore(self._map_rows(X, block))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return bounds that hold a new target with a given probability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        coverage : float, default=0.9
            The rest falls equally below and above.

        Returns
        -------
        ndarray of shape (n_rows, 2), or (n_rows, 2, n_outputs)
        """
        check_between("coverage", coverage, 0, 1)
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])
