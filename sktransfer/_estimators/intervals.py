"""Quantiles and intervals from an ordinary fitted regressor."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._models.rbf.spread import Spread
from .._runtime.checks import check_between
from .._runtime.progress import Silence
from .._runtime.typing import Array
from .._training.driver import Family, Result, train
from .._training.objective import Data
from .._training.validation import Validation
from .encoded import Table
from .tasks import Regression

# The least or the greatest target is a limit, such as 0 or a cap, if this share of the
# rows and this many of them have it.
_LIMIT_SHARE, _LIMIT_ROWS = 0.02, 5
_LEAST_HELD_OUT = 5
_MAX_TWIN_ROWS = 20_000
_NO_LIMITS = np.array([[-np.inf], [np.inf]])


def _hold_out_from_twin(family: Family) -> tuple[Data, Array] | None:
    """Train a second model alike but without some rows, for a fit that held none out."""
    validation = Validation.of(family.data, None, 1, family.rng)
    if not validation:
        return None
    fold = validation.folds[0]
    rows, fewer = (
        validation.rows.take(fold.held_out),
        family.data.take(fold.train[:_MAX_TWIN_ROWS]),
    )
    twin = train(replace(family, data=fewer), None, Silence()).network
    return rows, rows.predict(twin, family.workers)


class IntervalRegression(Regression):
    """A regressor that also learns, on the held-out rows, how wrong it tends to be."""

    _spread: Spread | None = None
    # Each output's lower and upper limit, of shape (2, n_outputs). Quantiles stop there.
    _limits: Array = _NO_LIMITS

    def _make_data(
        self, X: Array, y: Array, weights: Array, offset: Array | None, *, reset: bool
    ) -> Data:
        data = super()._make_data(X, y, weights, offset, reset=reset)
        columns = y.reshape(len(y), -1)
        ends = np.array([columns.min(axis=0), columns.max(axis=0)])
        if reset:
            counts = np.count_nonzero(columns == ends[:, None], axis=1)
            is_limit = counts >= max(_LIMIT_SHARE * len(y), _LIMIT_ROWS)
            self._limits = np.where(is_limit, ends, _NO_LIMITS)
        else:
            holds = [ends[0] >= self._limits[0], ends[1] <= self._limits[1]]
            self._limits = np.where(holds, self._limits, _NO_LIMITS)
        return data

    def _finish(
        self, table: Table, family: Family, result: Result, fitted: Array
    ) -> None:
        super()._finish(table, family, result, fitted)
        self._spread = None
        held_out = (
            (result.validation.rows, result.raw)
            if result.validation
            else _hold_out_from_twin(family)
        )
        if held_out is None or len(held_out[0]) < _LEAST_HELD_OUT:
            return
        rows, raw = held_out
        low, high = self._target_scale.apply(self._limits).astype(np.float32)
        self._spread = Spread.fit(
            rows,
            self._scaled_predictions(raw),
            1.0,
            1 * (rows.y == high) - (rows.y == low),
            self._encoder.stand_ins,
            family.rng,
            family.workers,
        )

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
                "Intervals need held-out rows, and this model has too few: it comes from "
                "a tiny table, from partial_fit alone or from release 0.1.0. Call fit on "
                "25 rows or more, with warm_start=False or with X_val and y_val."
            )

        def block(cells: Array) -> Array:
            predicted = self._scaled_predictions(self._raw_block(cells))
            return spread.quantiles(self._features(cells), predicted, shares)

        found = self._target_scale.restore(self._map_rows(X, block))
        return np.clip(found, *self._limits, out=found)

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
