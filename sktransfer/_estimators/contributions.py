"""Each column's contribution to a row's prediction."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._models.background import Background
from .._models.shapley import Walks, herd
from .._runtime.checks import check_count
from .._runtime.threads import Workers, row_blocks
from .._runtime.typing import Array
from .._tables.columns import WHOLE
from .._tables.targets import check_offset
from .._training.driver import Family, Result
from .batch import BatchEstimator
from .encoded import Table

# A thread explains this many rows at a time.
_TASK_ROWS = 8
# Pairs are sought among this many of the most important columns, on this many rows.
_PAIRED_COLUMNS, _PAIR_ROWS = 20, 512


class ExplainedEstimator(BatchEstimator):
    """A network that keeps a background to explain its predictions against."""

    _background: Background | None = None

    def _located(self, cells: Array) -> Array:
        """Return the features, each weighted by its column's importance."""
        importances = self.feature_importances_[self._encoder.columns]
        return np.nan_to_num(self._features(cells)) * np.sqrt(importances)

    def _draw_background(self, table: Table, outputs: Array) -> Background:
        cells, weights = table.cells, table.data.weights.astype(float)
        return Background.draw(cells, weights, outputs, self._located, self._schema)

    def _finish(
        self, table: Table, family: Family, result: Result, fitted: Array
    ) -> None:
        super()._finish(table, family, result, fitted)
        data = table.data
        assert data.sample
        own = self._explained(fitted if data.offset is None else fitted - data.offset)
        self._background = self._draw_background(table, own)
        self._background.baseline = np.average(own, 0, data.sample.weights)

    def _learned_more(self, table: Table) -> None:
        """Forget the baseline, and take a new background from a much larger batch."""
        known = self._background
        if known is None or len(table.cells) > 2 * known.n_rows:
            known = self._draw_background(table, table.data.targets)
        self._background = Background(known.cells, known.n_rows)

    def _explained(self, raw: Array) -> Array:
        """Return what the contributions add up to, for a target on its training scale."""
        raw = raw.astype(float)
        if is_classifier(self):
            return raw
        predicted = self._scaled_predictions(raw)
        return np.log(predicted) if self._log_link else predicted

    @property
    def _raw_units(self) -> Any:
        """The factors from the raw outputs to the units of the contributions."""
        return 1 if is_classifier(self) or self._log_link else self._target_scale.scales

    def _walked_output(self, cells: Array) -> Array:
        return self._explained(self._model.raw(cells, self._trained_dtype()))

    def _explainer(self, background: Background, columns: Array) -> Any:
        if hasattr(background, "explainer"):  # That of a stored format has its own.
            return background.explainer(self, columns)
        cells, sources = background.cells, self._schema.sources
        outputs = self._walked_output(cells)
        # The first rows are to be typical in all that the network makes of them.
        order = herd(outputs, self._unit_effects(cells), self._located(cells))
        known, importances = background.baseline, self.feature_importances_[columns]
        players = np.where(np.isin(sources, columns), columns.searchsorted(sources), -1)
        baseline = outputs.mean(axis=0) if known is None else known
        return Walks(self._walked_output, cells[order], players, importances, baseline)

    def predict_contributions(self, X: Any, *, offset: Any = None) -> Array:
        """Return each column's Shapley value in each row, and last the baseline.

        A row's values add up to `decision_function` for a classifier, and to `predict`
        for a regressor, or to its logarithm under the Poisson, gamma and Tweedie losses.
        The baseline is the mean of that over the training rows, without their offsets,
        plus the row's own `offset`.

        Parameters
        ----------
        X, offset : as in `fit`

        Returns
        -------
        ndarray of shape (n_rows, n_features + 1), or (n_rows, n_features + 1, n_outputs)
            The last axis is for more than two classes, or several labels or outputs.
        """
        check_is_fitted(self)
        background = self._background
        columns = self._model.columns(self._schema.sources)
        if background is None:
            raise ValueError(
                "A model stored by release 0.1.0 knows too little of its training rows "
                "for contributions. Fit it again."
            )
        if WHOLE in columns:
            raise ValueError(
                "This model reads a wide sparse matrix as a whole, so its columns have no "
                "contributions of their own. Fit it on a dense table of fewer columns."
            )
        cells = np.asarray(self._read(X), float)
        shifts = check_offset(0.0 if offset is None else offset, len(cells))
        shifts = self._scaled_offset(shifts)

        def explain(block: slice) -> list[Array]:
            outputs = self._explained(self._raw_block(cells[block]) + shifts[block])
            return list(map(walks.explain, cells[block], outputs - shifts[block]))

        with Workers(self.n_jobs) as workers:
            walks = background.cached or self._explainer(background, columns)
            background.cached, blocks = walks, row_blocks(len(cells), _TASK_ROWS)
            found = np.zeros((len(cells), self.n_features_in_ + 1, shifts.shape[1]))
            for block, values in zip(blocks, workers.map(explain, blocks), strict=True):
                found[block, columns] = values
        found[:, -1] = walks.baseline + shifts
        if is_classifier(self):
            return found[..., 0] if self._is_binary() else found
        scale = self._target_scale
        found *= self._raw_units
        found[:, -1] += np.log(scale.scales) if self._log_link else scale.centers
        return found[..., 0] if scale.is_vector else found

    def strongest_pairs(
        self, X: Any, n_pairs: int = 10
    ) -> list[tuple[Any, Any, float]]:
        """Return the pairs of columns that act together most, among the 20 most important.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        n_pairs : int, default=10

        Returns
        -------
        list of (column, column, strength)
            A column is a name or a position. The strength is the standard deviation of
            what the pair adds to its columns' own effects, in the contributions' units.
        """
        check_is_fitted(self)
        check_count("n_pairs", n_pairs)
        cells, names = np.asarray(self._read(X), float), list(self.column_kinds_)
        shape = 2, _PAIR_ROWS
        rows, others = cells[np.random.default_rng(0).choice(len(cells), shape)]
        ranked = np.argsort(-self.feature_importances_, kind="stable")
        columns = ranked[:_PAIRED_COLUMNS].tolist()

        def swapped(*taken: int) -> Array:
            mixed: Any = np.where(np.isin(self._schema.sources, taken), others, rows)
            return self._raw_units * self._raw_block(mixed)

        before, alone, found = swapped(), {j: swapped(j) for j in columns}, []
        for a, b in combinations(columns, 2):
            joint = swapped(a, b) - alone[a] - alone[b] + before
            size = np.hypot.reduce(joint.ravel()) / np.sqrt(joint.size)
            found.append((names[a], names[b], float(size / 2)))
        return sorted(found, key=lambda pair: -pair[2])[:n_pairs]
