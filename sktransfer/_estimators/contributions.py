"""Each column's contribution to a row's prediction."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._models.rbf.box_values import BoxValues, has_boxes
from .._models.shapley import Background, Walks, herd
from .._runtime.threads import Workers, row_blocks
from .._runtime.typing import Array
from .._tables.columns import WHOLE
from .._tables.supervised import MeansEncoder
from .._training.driver import Family, Result
from .._training.objective import Data
from .batch import BatchEstimator

# A thread explains this many rows at a time.
_TASK_ROWS = 8


class ExplainedEstimator(BatchEstimator):
    """A network that keeps a background to explain its predictions against."""

    _background: Background | None = None

    def _note_ranges(self, cells: Array, data: Data, *, reset: bool) -> None:
        super()._note_ranges(cells, data, reset=reset)
        assert data.sample
        known, schema = self._background, self._schema
        if reset or known is None or len(data) > len(known.cells):
            rows = data.sample.rows, data.sample.weights
            known = Background.draw(cells, *rows, schema.sources, ~schema.categorical)
        self._background = Background(known.cells)

    def _finish(self, family: Family, result: Result, *, resuming: bool) -> None:
        super()._finish(family, result, resuming=resuming)
        data = family.data
        assert data.sample
        assert self._background
        if not resuming:
            mean = np.average(self._explained(result.fitted), 0, data.sample.weights)
            self._background.baseline = mean

    def _explained(self, raw: Array) -> Array:
        """Return what the contributions add up to, for a target on its training scale."""
        raw = raw.astype(float)
        if is_classifier(self):
            return raw
        predicted = self._scaled_predictions(raw)
        return np.log(predicted) if self._log_link else predicted

    def _walked_output(
        self, boxes: BoxValues | None, floored: bool, cells: Array
    ) -> Array:
        """Return `_explained` less the boxes' share, in the precision of training."""
        limits = self._extrapolation
        features = self._features(cells).astype(self._trained_dtype())

        def raw(network: Any) -> Array:
            if limits is None:
                return network.predict(features)
            return limits.apply(network, lambda _: features, cells)

        if boxes is None:
            return self._explained(raw(self._network))
        is_late = limits and (cells > limits.highs)[:, limits.clocks].any()
        # Unless a floor, the forecaster or filled cells come between, the boxes just add.
        if floored or is_late or np.isnan(features).any():
            return self._explained(raw(self._network)) - boxes.predict(features)
        return raw(boxes.rest).astype(float)

    def _box_values(self, cells: Array, columns: Array) -> BoxValues | None:
        if not has_boxes(self._network):
            return None
        players = columns.searchsorted(self._encoder.columns)
        if isinstance(self._encoder, MeansEncoder):
            players[self._encoder.is_combined(cells.shape[1])] = -1
        return BoxValues(self._network, players, len(columns), self._features(cells))

    def _used_columns(self) -> Array:
        """Return the table's columns that some feature reads."""
        lookups = getattr(self._encoder, "lookups", ())
        combined = [self._schema.sources[lookup.inputs] for lookup in lookups]
        return np.unique(np.concatenate([self._encoder.columns, *combined]))

    def _explainers(
        self, background: Background, columns: Array
    ) -> tuple[BoxValues | None, Walks]:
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
        boxes = self._box_values(cells, columns)
        walked = partial(self._walked_output, boxes, not np.allclose(outputs, raw))
        return boxes, Walks(cells[herd(points)], players, baseline, walked, outputs)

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
        background, columns = self._background, self._used_columns()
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
            known = boxes.explain(self._features(cells[block])) if boxes else known
            return list(map(walks.explain, cells[block], outputs, known))

        with Workers(self.n_jobs) as workers:
            boxes, walks = background.explainers or self._explainers(
                background, columns
            )
            background.explainers = boxes, walks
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
