"""How a prediction goes on past the range of a table's columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array

# A column's mean effect is traced at these quantiles.
_QUANTILES = (0, 0.2, 0.5, 0.8, 1)
# A trend goes on for this many times its column's range, so a wild cell does little harm.
_REACH = 2.0


@dataclass
class Trends(Record, tag="stream_trends"):
    """Straight lines that are added to the raw outputs past the ends of each column.

    Attributes
    ----------
    slopes : ndarray of shape (2, n_columns, n_outputs)
        Per unit of distance below the range, and above it.
    reaches : ndarray of shape (n_columns,)
        The distance at which a line levels off.
    """

    slopes: Array
    reaches: Array

    @classmethod
    def fit(
        cls, raw: Callable[[Array], Array], cells: Array, numeric: Array, n_rows: int
    ) -> "Trends":
        """Trace each numeric column's effect, as a mean over the first `n_rows` rows.

        Of the slope at an end and the one further in, the gentler goes on, and none if
        they differ in sign. It shrinks if it is under half the other. So a straight line
        goes on, and a plateau stays flat.
        """
        slopes = np.zeros((2, cells.shape[1], raw(cells[:1]).shape[1]))
        reaches = np.zeros(cells.shape[1])
        for j in np.flatnonzero(numeric & (cells == cells).any(axis=0)):
            values = np.sort(cells[cells[:, j] == cells[:, j], j])
            points = values[np.multiply(_QUANTILES, len(values) - 1).astype(int)]
            steps = np.diff(points.clip(-1e300, 1e300))[:, None]
            probes = np.tile(cells[:n_rows], (len(points), 1, 1))
            probes[:, :, j] = points[:, None]
            outputs = raw(probes.reshape(-1, cells.shape[1]))
            effects = outputs.reshape(*probes.shape[:2], -1).mean(axis=1)
            found = np.diff(effects, axis=0) / np.where(steps > 1e-300, steps, np.inf)
            ends, inner = found[[0, 3]], found[[1, 2]]
            gentler = ends.clip(np.minimum(inner, 0), np.maximum(inner, 0))
            steeper = abs(ends + inner - gentler) + 1e-300
            gentler *= np.minimum(2 * abs(gentler) / steeper, 1)
            slopes[:, j], reaches[j] = gentler * [[-1], [1]], _REACH * steps.sum()
        return cls(slopes, reaches)

    def __call__(self, past: Array) -> Array:
        """Return the change in the raw outputs, given each cell's offset from its range."""
        distances = np.minimum(np.fmax([-past, past], 0), self.reaches)
        return np.einsum("srj,sjk->rk", distances, self.slopes)
