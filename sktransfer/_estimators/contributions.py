"""Each column's contribution to a row's prediction."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._models.shapley import Background, Walks, herd
from .._runtime.threads import Workers, row_blocks
from .._runtime.typing import Array
from .._tables.columns import WHOLE
from .._training.driver import Family, Result
from .batch import BatchEstimator
from .encoded import Table

# A thread explains this many rows at a time.
_TASK_ROWS = 8


class ExplainedEstimator(BatchEstimator):
    """A network that keeps a background to explain its predictions against."""

    _background: Background | None = None

    def _draw_background(self, table: Table) -> Background:
        schema, rows = self._schema, np.arange(len(table.cells))
        return Background.draw(
            table.cells,
            rows,
            table.data.sample.weights,
            schema.sources,
            ~schema.categorical,
        )

    def _finish(
        self, table: Table, family: Family, result: Result, fitted: Array
    ) -> None:
        super()._finish(table, family, result, fitted)
        data = table.data
        own = fitted if data.offset is None else fitted - data.offset
        self._background = self._draw_background(table)
        self._background.baseline = np.average(
            self._explained(own), 0, data.sample.weights
        )

    def _learned_more(self, table: Table) -> None:
        """Forget the baseline, and take a new background from a larger batch."""
        known = self._background
        is_larger = known is None or len(table.cells) > len(known.cells)
        self._background = (
            self._draw_background(table) if is_larger else Background(known.cells)
        )

    def _explained(self, raw: Array) -> Array:
        """Return what the contributions add up to, for a target on its training scale."""
        raw = raw.astype(float)
        if is_classifier(self):
            return raw
        predicted = self._scaled_predictions(raw)
        return np.log(predicted) if self._log_link else predicted

    def _walked_output(self, cells: Array) -> Array:
        return self._explained(self._model.raw(cells, self._trained_dtype()))

    def _explainers(self, background: Background, columns: Array) -> Walks:
        cells, sources = background.cells, self._schema.sources
        raw = self._raw_block(cells)
        outputs = self._explained(raw)
        # The first rows are to be typical in all that the network makes of them.
        features = np.nan_to_num(self._features(cells))
        features *= np.sqrt(self.feature_importances_[self._encoder.columns])
        parts = (outputs, self._unit_effects(cells), features)
        points = np.hstack([v / np.sqrt(v.var(axis=0).sum() + 1e-30) for v in parts])
        players = np.where(np.isin(sources, columns), columns.searchsorted(sources), -1)
        baseline = background.baseline
        baseline = outputs.mean(axis=0) if baseline is None else baseline
        return Walks(
            cells[herd(points)], players, baseline, self._walked_output, outputs
        )

    def predict_contributions(self, X: Any) -> Array:
        """Return each column's Shapley value in each row, and last the baseline.

        A row's values add up to `decision_function` for a classifier, and to `predict`
        for a regressor, or to its logarithm under the Poisson, gamma and Tweedie losses.
        The baseline is the mean of that over the training rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_features + 1), or (n_rows, n_features + 1, n_outputs)
            The last axis is for more than two classes, or for several outputs.
        """
        check_is_fitted(self)
        background, columns = (
            self._background,
            self._model.columns(self._schema.sources),
        )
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

        def explain(block: slice) -> list[Array]:
            outputs = self._explained(self._raw_block(cells[block]))
            known = np.zeros((len(outputs), len(columns), outputs.shape[1]))
            return list(map(walks.explain, cells[block], outputs, known))

        with Workers(self.n_jobs) as workers:
            walks = background.explainers or self._explainers(background, columns)
            background.explainers = walks
            blocks = row_blocks(len(cells), _TASK_ROWS)
            found = np.zeros((len(cells), self.n_features_in_ + 1, len(walks.baseline)))
            for block, values in zip(blocks, workers.map(explain, blocks), strict=True):
                found[block, columns] = values
        found[:, -1] = walks.baseline
        if is_classifier(self):
            return found[..., 0] if len(self.classes_) == 2 else found
        scale = self._target_scale
        found *= 1 if self._log_link else scale.scales
        found[:, -1] += np.log(scale.scales) if self._log_link else scale.centers
        return found[..., 0] if scale.is_vector else found
