"""Quantiles and intervals from an ordinary fitted regressor."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._models.linear.log_linear import fit_sum_or_product
from .._models.linear.roles import Roles
from .._models.rbf.error_sizes import Errors, ErrorSizes
from .._models.rbf.spread import Spread, without_bias
from .._models.unknowns import Unknowns
from .._runtime.checks import check_between
from .._runtime.progress import Silence
from .._runtime.threads import BLOCK_ROWS, row_blocks
from .._runtime.typing import Array
from .._tables.targets import check_offset
from .._training.driver import Family, Result, train
from .._training.objective import Data, draw_rows
from .._training.validation import Validation
from .encoded import Table
from .importances import count_probe_rows
from .tasks import Regression

# The least or the greatest target is a limit, such as 0 or a cap, if this share of the
# rows and this many of them have it.
_LIMIT_SHARE, _LIMIT_ROWS = 0.02, 5
_LEAST_HELD_OUT = 5
# A twin, and the levels' own noise, are learned from this many rows at most.
_MAX_ROWS = 20_000
# What the lack of a cell costs is measured for this many fields, on this many rows.
_MAX_FIELDS, _PROBE_ROWS = 32, 256
_NO_LIMITS = np.array([[-np.inf], [np.inf]])


def _take(data: Data, rows: Array) -> Data:
    return replace(data.take(rows), cells=data.cells[rows])


def _hold_out_from_twin(family: Family, fit_linear: Any) -> tuple[Validation, Array]:
    """Train a second model alike but without some rows, for a fit that held none out."""
    data = family.data
    validation = Validation.of(data, None, 1, family.rng)
    if validation.positions is None:
        return validation, data.y[:0]
    fold = validation.folds[0]
    held, kept = validation.positions[fold.held_out], fold.train[:_MAX_ROWS]
    rows, fewer = _take(data, held), _take(data, kept)
    twin = train(replace(family, data=fewer), None, Silence(), fit_linear)
    raw = rows.predict(twin.network, family.workers)
    raw = raw + twin.linear.predict(rows.cells) if twin.linear else raw
    return replace(validation, rows=rows, positions=held), raw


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
        roles = Roles.of(self._schema, self._encoder.columns, self._constraints())
        validation, raw, self._spread = result.validation, result.raw, None
        if not validation:
            linear = partial(fit_sum_or_product, roles=roles) if result.linear else None
            validation, raw = _hold_out_from_twin(family, linear)
        if len(validation.rows) >= _LEAST_HELD_OUT:
            held = replace(result, validation=validation, raw=raw)
            self._spread = self._learn_spread(table, family, held, fitted, roles)

    def _learn_spread(
        self, table: Table, family: Family, result: Result, fitted: Array, roles: Roles
    ) -> Spread:
        data, validation = table.data, result.validation
        errors = self._errors(validation.rows, result.raw)
        is_held = np.zeros(len(data), bool)
        is_held[[] if validation.positions is None else validation.positions] = True
        times: Any = data.sample and data.sample.times
        is_future = times is not None and is_held.any()
        # Leave the held-out rows out, as far as half of all the rows remain.
        own = np.argsort(is_held & (not is_future), kind="stable")
        own = own[: min(max(np.count_nonzero(~is_held), len(own) // 2), _MAX_ROWS)]
        rows, scale = errors.rows, self._target_scale
        trained = self._errors(_take(data, own), fitted[own])
        floors = np.where(scale.floors == 0, scale.apply(scale.floors[None])[0], np.nan)
        # A series' past drift says little of its next, so forecasts go by its noise alone.
        shown = trained if is_future else errors
        sizes, ratios = ErrorSizes.fit(shown, trained, floors, roles, family)
        if is_future:
            errors = self._errors(rows, fitted[is_held])
            noise = sizes.predict(rows.cells, rows.X, errors.predicted)
            ratios = (rows.y - self._scaled_predictions(result.raw)) / noise
        unknowns = self._measure_unknowns(table, rows, sizes, ratios, family.rng)
        if is_future:
            early = table.cells[times < times[is_held].min()]
            unknowns.learn_horizon(early, rows.cells, ratios)
            ratios = without_bias(ratios, errors.predicted, rows)
        return Spread.tabulate(errors, ratios, sizes, unknowns)

    def _errors(self, rows: Data, raw: Array) -> Errors:
        low, high = self._target_scale.apply(self._limits).astype(np.float32)
        sides = 1 * (rows.y == high) - (rows.y == low)
        return Errors(rows, self._scaled_predictions(raw), sides)

    def _measure_unknowns(
        self, table: Table, held: Data, sizes: ErrorSizes, ratios: Array, rng: Any
    ) -> Unknowns:
        importances = self.feature_importances_[self._schema.sources]
        fields = np.argsort(-importances, kind="stable")[:_MAX_FIELDS]
        count = min(_PROBE_ROWS, count_probe_rows(len(table.cells), len(fields), 2))
        drawn = draw_rows(table.data.weights, count, rng)
        # From a mean absolute error to a standard deviation, as for Gaussian errors.
        factor = np.sqrt(np.pi / 2) * np.maximum(abs(ratios).mean(axis=0), 1)

        def noise_of(cells: Array, raw: Array) -> Array:
            means = self._scaled_predictions(table.data.plus_offset(raw, drawn))
            noise = factor * sizes.predict(cells, self._features(cells), means)
            return noise / means if self._log_link else noise

        probes, is_log = table.cells[drawn], self._log_link
        return Unknowns.fit(self._model, probes, noise_of, held.cells, fields, is_log)

    def _scaled_predictions(self, raw: Array) -> Array:
        """Return the predictions on the scale on which the network was trained."""
        scale = self._target_scale
        return np.maximum(self._linked(raw), scale.apply(scale.floors[None]))

    def predict_quantiles(self, X: Any, quantiles: Any, *, offset: Any = None) -> Array:
        """Return the values that a new target falls below with the given probabilities.

        They are calibrated on the rows that `fit` held out, and never cross.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        quantiles : array-like of shape (n_quantiles,)
            Each above 0 and below 1.
        offset : as in `fit`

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
        if self._spread is None:
            raise ValueError(
                "Intervals need held-out rows, and this model has too few: it comes from "
                "a tiny table, from partial_fit alone or from release 0.1.0. Call fit on "
                "25 rows or more, with warm_start=False."
            )

        def block(cells: Array, shifts: Any) -> Array:
            raw, features = self._raw_block(cells) + shifts, self._features(cells)
            found = np.stack(self._quantiles(cells, features, raw, shares), axis=1)
            return found[..., 0] if self._target_scale.is_vector else found

        if offset is None:
            return self._map_rows(X, partial(block, shifts=0))
        cells = np.asarray(self._read(X), float)
        shifts = self._scaled_offset(check_offset(offset, len(cells)))
        blocks = row_blocks(len(cells), BLOCK_ROWS)
        return np.concatenate([block(cells[own], shifts[own]) for own in blocks])

    def _quantiles(self, cells: Any, features: Any, raw: Any, shares: Any) -> list[Any]:
        """Return a matrix for each share, in the target's units. `export` traces this too."""
        assert self._spread
        scale, limits = replace(self._target_scale, is_vector=False), self._limits
        predicted = self._scaled_predictions(raw)
        found = self._spread.quantiles(cells, features, predicted, shares, limits)
        return [np.clip(scale.restore(scaled), *limits) for scaled in found]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None
    ) -> Array:
        """Return bounds that hold a new target with a given probability.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        coverage : float, default=0.9
            The rest falls equally below and above.
        offset : as in `fit`

        Returns
        -------
        ndarray of shape (n_rows, 2), or (n_rows, 2, n_outputs)
        """
        check_between("coverage", coverage, 0, 1)
        shares = [(1 - coverage) / 2, (1 + coverage) / 2]
        return self.predict_quantiles(X, shares, offset=offset)
