"""What a model of format 2 predicts beyond the range of its training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...._models.fitted import Fitted
from ...._models.ranges import Ranges
from ...._runtime.storage import Record
from ...._runtime.typing import Array


@dataclass
class Extrapolation(Ranges, tag="extrapolation"):
    """raw(x) = network(clip(x)) + the sum over the trends of slope * distance past the edge.

    Attributes
    ----------
    lows, highs : ndarray of shape (n_columns,)
        Infinite for a column that is not clipped.
    columns, sides : ndarray of shape (n_trends,)
        A side is 1 above the range, and -1 below it.
    slopes : ndarray of shape (n_trends, n_outputs)
        Per length of the column's range.
    spans : ndarray of shape (n_trends,)
        That length.
    reach : float
    forecaster : model or None
        It takes the weight `handover` past the end of one of the columns `clocks`, within
        the share `ramp` of that column's range.
    """

    columns: Array
    sides: Array
    slopes: Array
    spans: Array
    reach: float
    forecaster: Any
    clocks: Array
    handover: float
    ramp: float

    def widened(self, other: Ranges) -> "Extrapolation":
        """The forecaster has not seen the rows behind the other ranges, so it goes."""
        return replace(
            self,
            **vars(super().widened(other)),
            forecaster=None,
            clocks=self.clocks[:0],
        )

    def apply(
        self, network: Any, encode: Callable[[Array], Array], cells: Array
    ) -> Array:
        """Return the raw outputs, given the network and its encoder."""
        inside = self.clip(cells)
        features = encode(inside)
        raw = network.predict(features)
        has_more = len(self.columns) or self.forecaster is not None
        if not (has_more and ((cells < inside) | (cells > inside)).any()):
            return raw
        if self.forecaster is not None:
            ends = self.highs[self.clocks]
            ramps = self.ramp * (ends - self.lows[self.clocks])
            shares = (
                np.clip(np.fmax(cells[:, self.clocks] - ends, 0), 0, ramps) / ramps
            ).max(axis=1)
            if len(late := np.flatnonzero(shares)):
                changes = self.forecaster.predict(features[late]) - raw[late]
                raw[late] += self.handover * shares[late, None] * changes
        if not len(self.columns):
            return raw
        past = (cells[:, self.columns] - inside[:, self.columns]) * self.sides
        distances = np.minimum(np.fmax(past, 0), self.reach * self.spans) / self.spans
        return raw + np.dot(distances, self.slopes)

    def graph(self, cells: Any, features: Any, raw: Any) -> Any:
        """State what `apply` adds, for `export`. The rows are the last axis of the first two."""
        lows, highs = self.lows[:, None], self.highs[:, None]
        if self.forecaster is not None:
            clocks = self.clocks
            ramps = self.ramp * (highs[clocks] - lows[clocks])
            shares = np.minimum(_excess(cells[clocks] - highs[clocks]) / ramps, 1).max(
                axis=0
            )

            def handed_over(late: Any) -> Any:
                own = raw[late]
                changes = self.forecaster.graph(features[:, late]) - own
                return own + self.handover * shares[late][:, None] * changes

            raw = cells.graph.update_rows(raw, shares > 0, handed_over)
        if not len(self.columns):
            return raw
        sides, spans = self.sides[:, None], self.spans[:, None]
        edges = np.where(sides > 0, highs[self.columns], lows[self.columns])
        past = _excess((cells[self.columns] - edges) * (sides / spans))
        return raw + np.minimum(past, self.reach).T @ self.slopes


def _excess(values: Any) -> Any:
    """Return the values that are above 0, and 0 for the others and for NaN."""
    return np.where(values > 0, values, 0)


@dataclass
class Extrapolating(Fitted, tag="extrapolating"):
    """A fitted record whose `ranges` are an `Extrapolation`."""

    ranges: Extrapolation

    def raw(self, cells: Array, dtype: Any = float) -> Array:
        def encode(inside: Array) -> Array:
            return self.encoder.transform(inside).astype(dtype, copy=False)

        return self.ranges.apply(self.network, encode, cells)

    def graph(self, cells: Any, features: Any) -> Any:
        return self.ranges.graph(cells.T, features, self.network.graph(features))


@dataclass
class Amounts(Record, tag="amounts"):
    """A forecaster whose raw output is floors + means * e^min(network(x), ceilings)."""

    floors: Array
    means: Array
    ceilings: Array
    network: Any

    def _linked(self, logs: Array) -> Array:
        return self.floors + self.means * np.exp(np.minimum(logs, self.ceilings))

    def predict(self, X: Array) -> Array:
        """Return raw outputs on the scale of the main network's."""
        return self._linked(self.network.predict(X))

    def graph(self, X: Array) -> Array:
        """State `predict` for `export`."""
        return self._linked(self.network.graph(X))
