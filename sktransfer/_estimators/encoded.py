"""From a user's table and target to the rows that a network trains on."""

from typing import Any

from .._runtime.typing import Array
from .._tables.columns import Columns
from .._tables.encoder import encode_rows
from .._tables.level_means import MeansEncoder, fit_and_encode
from .._tables.sample import Sample, check_weights, distinct_rows
from .._tables.schema import Schema, observed_rows
from .._training.objective import Data
from .base import TableEstimator


class EncodedEstimator(TableEstimator):
    """An estimator whose network reads features that an encoder makes of the cells."""

    _encoder: Any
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
        options = {"warp": warp, "squeeze": warp, "straighten": self._straightens}
        return fit_and_encode(self._schema, cells, y, sample, **options)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool, **structure: Any
    ) -> tuple[Data, Array]:
        """Return the encoded observations and the table's cells.

        With `reset` the encoding is learned first. `structure` has `groups` and `times`.
        """
        table = Columns(self._as_table(X, reset=reset))
        n_rows = table.table.shape[0]
        y = self._read_target(y, n_rows, reset=reset)
        weights = check_weights(sample_weight, n_rows)
        if reset:
            listed = self.categorical_features
            rows = observed_rows(table, listed, y, weights)
            self._schema = Schema.infer(table, listed, self._max_levels, rows=rows)
        cells = self._schema.read(table, keep_unseen=self._keeps_unseen)
        sample = distinct_rows(cells, y, weights, self._schema.categorical, **structure)
        if reset:
            self._encoder, features = self._fit_encoder(cells, y, sample)
        else:
            features = encode_rows(self._encoder, cells, sample.rows)
        data = self._make_data(features, y[sample.rows], sample.weights, reset=reset)
        data.sample = sample
        if isinstance(self._encoder, MeansEncoder):
            data.served = lambda part: self._encoder.transform(cells[sample.rows[part]])
        return data, cells
