"""From a user's table and target to the rows that a network trains on."""

from typing import Any, ClassVar

import numpy as np

from .._runtime.typing import Array
from .._tables.columns import WHOLE, Columns
from .._tables.encoder import encode_rows
from .._tables.sample import check_weights, distinct_rows
from .._tables.schema import Schema, observed_rows
from .._tables.supervised import (
    MeansEncoder,
    Observations,
    fit_and_encode,
    telling_columns,
)
from .._training.objective import Data
from .base import TableEstimator


class EncodedEstimator(TableEstimator):
    """An estimator whose network reads features that an encoder makes of the cells."""

    _encoder: Any
    # The options of `Schema.infer`.
    _reading: ClassVar[dict[str, Any]] = {"keep_rare": True}
    # Whether a very skewed column gets a near-logarithm.
    _straightens = True

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Return the checked target, as numbers."""
        raise NotImplementedError

    def _make_data(self, X: Array, y: Array, weights: Array, *, reset: bool) -> Data:
        """Return the rows with their target and weights as the loss takes them."""
        raise NotImplementedError

    def _rising_columns(self) -> Array:
        """Return the table's columns whose features must all rise with them."""
        return np.empty(0, int)

    def _fit_encoder(self, seen: Observations) -> tuple[Any, Array]:
        """Return the encoder, and the observations' features."""
        warp = bool(getattr(self, "warp_inputs", True))
        options = {"warp": warp, "squeeze": warp, "straighten": self._straightens}
        self._schema, encoder, features = fit_and_encode(
            self._schema, seen, self._rising_columns(), **options
        )
        return encoder, features

    def _infer_schema(self, table: Columns, y: Array, weights: Array) -> Schema:
        listed, rising = self.categorical_features, self._rising_columns()
        schema = Schema.infer(
            table,
            listed,
            None,
            rows=observed_rows(table, listed, y, weights),
            sparse_columns=telling_columns(table, y, weights, rising),
            **self._reading,
        )
        return schema.with_rising(rising, table.names) if len(rising) else schema

    def _describe_columns(self) -> list[str]:
        used = set(self._encoder.columns.tolist())
        return [
            kind
            if j in used or WHOLE in used or kind.startswith("ignored")
            else "ignored: it is constant, or says nothing of the target"
            for j, kind in enumerate(super()._describe_columns())
        ]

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
            self._schema = self._infer_schema(table, y, weights)
        cells = self._schema.read(table, keep_unseen=self._keeps_unseen)
        identities, categorical = self._schema.identify(table, cells)
        sample = distinct_rows(identities, y, weights, categorical, **structure)
        seen = Observations(table, cells, identities, y, sample)
        if reset:
            self._encoder, features = self._fit_encoder(seen)
            cells = seen.cells
        else:
            features = encode_rows(self._encoder, cells, sample.rows)
        data = self._make_data(features, y[sample.rows], sample.weights, reset=reset)
        data.sample = sample
        if isinstance(self._encoder, MeansEncoder):
            data.served = lambda part: self._encoder.transform(cells[sample.rows[part]])
        return data, cells
