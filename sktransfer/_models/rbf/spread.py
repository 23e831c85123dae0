"""How far new targets fall from a regressor's predictions: its quantiles and intervals.

A small model learns the size of the held-out errors, so that a band widens where the noise
does. The errors over that size give the band's shape. They are tabulated at several levels
of the prediction, because their skew changes near a bound such as 0.

`export` traces `Spread.quantiles` and all that it calls.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._training.losses import SquaredError, Tweedie
from ..._training.objective import Data
from ..unknowns import Unknowns, interpolate
from .error_sizes import Errors, ErrorSizes

# The shares at which the errors' quantiles are kept. They are closer in the tails.
_SHARES = expit(np.linspace(-10, 10, 101))
# The rows between two levels of the prediction, and those that a table of quantiles needs.
_ROWS_PER_LEVEL, _ROWS_PER_TABLE = 100, 300
_MAX_LEVELS = 20


@dataclass
class Spread(Record, tag="spread"):
    """quantile(q) = prediction + size * table(prediction, q), widened by the `unknowns`.

    Attributes
    ----------
    sizes : ErrorSizes
    shares : ndarray of shape (n_shares,)
    levels : ndarray of shape (n_outputs, n_levels)
        The prediction at which each table holds. Between them they are interpolated.
    tables : ndarray of shape (n_outputs, n_levels, n_shares)
    chances : ndarray of shape (n_outputs, n_levels, 2)
        Those of a target at its lower and at its upper limit.
    unknowns : Unknowns or None
    """

    sizes: ErrorSizes
    shares: Array
    levels: Array
    tables: Array
    chances: Array
    unknowns: Unknowns | None

    @classmethod
    def tabulate(
        cls, errors: Errors, ratios: Array, sizes: ErrorSizes, unknowns: Unknowns
    ) -> "Spread":
        """Take the held-out errors, and their ratios to their sizes."""
        (rows, predicted, sides), weights = errors, errors.rows.weights
        sample: Any = rows.sample
        # The rows of one group tell little more than one of them does.
        least = _ROWS_PER_TABLE * len(rows) // (sample.groups.max() + 1)
        n_levels = np.clip(len(weights) // _ROWS_PER_LEVEL, 1, _MAX_LEVELS)
        shape = predicted.shape[1], n_levels
        levels, chances = np.empty(shape), np.empty((*shape, 2))
        tables = np.zeros((*shape, len(_SHARES)))
        for k, order in enumerate(predicted.T.argsort(kind="stable")):
            free = np.flatnonzero(sides[order, k] == 0)
            for i, places in enumerate(np.array_split(np.arange(len(order)), n_levels)):
                own = order[places]
                levels[k, i] = predicted[own, k].mean()
                low, high = chances[k, i] = np.average(
                    sides[own, k, None] == [-1, 1], 0, weights[own]
                )
                # The nearest rows that are at no limit.
                near = free[abs(free - places.mean()).argsort(kind="stable")]
                if len(near := order[near[: max(least, len(own))]]) > 1:
                    shares = (_SHARES - low) / max(1 - low - high, 1e-3)
                    shares = shares.clip(_SHARES.clip(max=0.01), _SHARES.clip(min=0.99))
                    tables[k, i] = _quantiles(ratios[near, k], weights[near], shares)
        return cls(sizes, _SHARES, levels, tables, chances, unknowns)

    def quantiles(
        self, cells: Any, features: Any, predicted: Any, shares: Array, limits: Array
    ) -> list[Any]:
        """Return a matrix (n_rows, n_outputs) for each share. It is infinite at a limit."""
        columns = [
            [[np.interp(share, self.shares, row) for row in own] for own in self.tables]
            for share in [*shares, 0.5]
        ]
        values = np.dstack([*columns, self.chances * np.isfinite(limits.T[:, None])])
        found = interpolate(predicted, self.levels, values)
        *ratios, median, low, high = (found[:, :, k] for k in range(values.shape[2]))
        sizes = self.sizes.predict(cells, features, predicted)
        growth, variance, known = 1.0, 0.0, 1.0
        if self.unknowns:
            growth, variance = self.unknowns.predict(cells, predicted)
            # The less is known of a row, the less sure is it to lie at a limit.
            known = 1 / (1 + variance / (np.square(sizes) + 1e-100))
        quantiles = []
        for share, ratio in zip(shares, ratios, strict=True):
            noise = growth * np.square(sizes * (ratio - median))
            distance = np.sqrt(noise + ndtri(share) ** 2 * variance)
            value = predicted + sizes * median + np.sign(share - 0.5) * distance
            below, above = (1, known) if share <= 0.5 else (known, 1)
            value = np.where(share < low * below, -np.inf, value)
            quantiles.append(np.where(1 - share < high * above, np.inf, value))
        return quantiles


def without_bias(ratios: Array, predicted: Array, rows: Data) -> Array:
    """Give half of a period's errors the opposite of the bias that they share.

    The final model has learned from that period, so the next one's bias may go either way.
    """
    ratios, loss = ratios.copy(), rows.loss
    center = (SquaredError() if isinstance(loss, Tweedie) else loss).baseline
    n_parts = np.clip(len(ratios) // _ROWS_PER_TABLE, 1, _MAX_LEVELS)
    for k, order in enumerate(predicted.T.argsort(kind="stable")):
        for own in np.array_split(order, n_parts):
            ratios[own[::2], k] -= 2 * center(ratios[own], rows.weights[own])[k]
    return ratios


def _quantiles(values: Array, weights: Array, shares: Array) -> Array:
    """Return quantiles that put the k-th of n values at k / (n + 1), as a new one would.

    Beyond the extreme values, the tails fall off exponentially.
    """
    order, n_rows = values.argsort(), len(values)
    values, weights = values[order], weights[order] / weights.mean(dtype=float)
    new = np.square(weights).mean()  # The weight that a new value is likely to have.
    ranks = (weights.cumsum() - weights / 2 + new / 2) / (n_rows + new)
    k = int(n_rows**0.5)
    fall, rise = values[k] - values[:k].mean(), values[-k:].mean() - values[-k - 1]
    below = fall * np.log(np.maximum(ranks[0] / shares, 1))
    above = rise * np.log(np.maximum((1 - ranks[-1]) / (1 - shares), 1))
    return np.interp(shares, ranks, values) - below + above
