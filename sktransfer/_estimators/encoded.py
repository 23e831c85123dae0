"""From a user's table and target to the rows that a network trains on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._models.constraints import Constraints
from .._models.fitted import Fitted
from .._models.ranges import Ranges
from .._runtime.typing import Array
from .._tables.columns import WHOLE, Columns
from .._tables.encoder import encode_rows
from .._tables.observations import Target
from .._tables.sample import check_weights
from .._tables.schema import MAX_SPARSE_COLUMNS, Schema, is_wide_sparse
from .._tables.supervised import Observations, fit_and_encode
from .._tables.targets import check_offset
from .._tables.training import read_sample
from .._training.objective import Data
from .base import TableEstimator


class Table(NamedTuple):
    """A user's observations: as training takes them, and their cells as `predict` does.

    `hidden` is as in `Observations`.
    """

    data: Data
    cells: Array
    hidden: dict[int, Array]


class EncodedEstimator(TableEstimator):
    """An estimator whose network reads features that an encoder makes of the cells."""

    _model: Fitted
    # Whether training had an offset, for which an exported model then has an input.
    _has_offset = False
    # The options of `Schema.infer`.
    _reading: ClassVar[dict[str, Any]] = {}
    # Whether a very skewed column gets a near-logarithm.
    _straightens = True

    @property
    def _encoder(self) -> Any:
        return self._model.encoder

    @property
    def _network(self) -> Any:
        return self._model.network

    @_network.setter
    def _network(self, network: Any) -> None:
        self._model = replace(self._model, network=network)

    def _read_target(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Return the checked target, as numbers."""
        raise NotImplementedError

    def _make_data(
        self, X: Array, y: Array, weights: Array, offset: Array | None, *, reset: bool
    ) -> Data:
        """Return the rows with their target, weights and offset as the loss takes them."""
        raise NotImplementedError

    def _scaled_offset(self, offset: Array) -> Array:
        """Return an offset on the scale of the raw outputs, with a column for each."""
        raise ValueError(f"{type(self).__name__} takes no offset.")

    def _constraints(self) -> Constraints:
        """Return those of the table's columns, and last of a sparse matrix as a whole."""
        names = "monotonic_cst", "interaction_cst", "feature_names_in_"
        monotonic, interaction, columns = (getattr(self, name, None) for name in names)
        return Constraints.read(monotonic, interaction, self.n_features_in_, columns)

    def _rising_columns(self) -> Array:
        """Return the table's columns whose features must all rise with them."""
        return np.flatnonzero(self._constraints().directions)

    def _warps(self) -> bool:
        return bool(getattr(self, "warp_inputs", True))

    def _fit_encoder(self, seen: Observations) -> tuple[Any, Array]:
        """Return the encoder, and the observations' features."""
        warp, constraints = self._warps(), self._constraints()
        if constraints.limits_interactions and is_wide_sparse(seen.table.table):
            raise ValueError(
                f"interaction_cst cannot hold in a sparse X of over {MAX_SPARSE_COLUMNS} "
                "columns, which is read through sums of them. Make X dense, or pass the "
                "categories and texts themselves."
            )
        options = {"warp": warp, "squeeze": warp, "straighten": self._straightens}
        self._schema, encoder, features = fit_and_encode(
            self._schema, seen, self._rising_columns(), constraints.allow, **options
        )
        return encoder, features

    def _describe_columns(self) -> list[str]:
        used = set(self._model.columns(self._schema.sources).tolist())
        return [
            kind
            if j in used or WHOLE in used or kind.startswith("ignored")
            else "ignored: it is constant, or says nothing of the target"
            for j, kind in enumerate(super()._describe_columns())
        ]

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        reset: bool,
        offset: Any = None,
        clip: bool = False,
        **structure: Any,
    ) -> Table:
        """Read a table. With `reset` its encoding is learned first.

        With `clip` the features are as `predict` makes them, and otherwise the model's
        ranges widen to hold the rows. `structure` has `groups` and `times`.
        """
        table = Columns(self._as_table(X, reset=reset))
        n_rows = table.table.shape[0]
        y = self._read_target(y, n_rows, reset=reset)
        weights, outcome = check_weights(sample_weight, n_rows), y
        if clip and offset is None and self._has_offset:
            raise ValueError("A fit with an offset needs offset_val too, if only 0.")
        self._has_offset = offset is not None or (self._has_offset and not reset)
        offset = None if offset is None else check_offset(offset, n_rows)
        target = Target(y, weights, **structure)
        if reset and offset is not None:
            # Levels and texts are judged by what they add to the offset.
            outcome = self._make_data(y, y, weights, offset, reset=True).unexplained()
        if reset:
            self._schema = Schema.infer(
                table,
                self.categorical_features,
                None,
                target=replace(target, y=outcome),
                rising=self._rising_columns(),
                **self._reading,
            )
        cells, sample = read_sample(
            self._schema, table, target, self._keeps_unseen, offset
        )
        seen = Observations(table, cells, outcome, sample)
        encoder, features = self._fit_encoder(seen) if reset else (self._encoder, None)
        cells = seen.cells[sample.rows].astype(float, copy=False)
        ranges = Ranges.of(cells, ~self._schema.categorical & self._warps())
        if reset:
            self._model = Fitted(encoder, ranges)
        elif not clip:
            ranges = self._model.ranges.widened(ranges)
            self._model = replace(self._model, ranges=ranges)
        features = self._encode(cells) if features is None else features
        offset = None if offset is None else offset[sample.rows]
        data = self._make_data(
            features, y[sample.rows], sample.weights, offset, reset=reset
        )
        data.sample, data.cells = sample, cells if seen.unseen is None else seen.unseen
        data.always_trained = np.concatenate([sample.rows[:0], *seen.hidden.values()])
        return Table(data, cells, seen.hidden)

    def _encode(self, cells: Array) -> Array:
        clipped = self._model.ranges.clip(cells)
        return encode_rows(self._encoder, clipped, np.arange(len(cells)))

    def _map_raw(
        self, X: Any, offset: Any, finish: Callable[[Array], Array] = np.asarray
    ) -> Array:
        """Return a function of a table's raw outputs."""
        if offset is None:
            return self._map_rows(X, lambda cells: finish(self._raw_block(cells)))
        raw = self._map_rows(X, self._raw_block)
        return finish(raw + self._scaled_offset(check_offset(offset, len(raw))))
