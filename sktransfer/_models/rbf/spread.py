"""How far new targets fall from a regressor's predictions: its quantiles and intervals.

A small network learns the size of the held-out errors, so that a band widens where the
noise does. The errors over that size give the band's shape. They are tabulated at several
levels of the prediction, because their skew changes near a bound such as 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..._runtime.progress import Silence
from ..._runtime.storage import Record
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._tables.folds import deal_folds
from ..._training.driver import train
from ..._training.losses import Tweedie
from ..._training.objective import Data
from ..._training.plan import EFFORTS
from ..constraints import Constraints
from .families import Blend
from .network import Network, average

# The shares at which the errors' quantiles are kept. They are closer in the tails.
_SHARES = expit(np.linspace(-10, 10, 101))
# A table of quantiles rests on this many rows at least.
_ROWS_PER_TABLE = 300
_MAX_TABLES = 10
# The size of the errors is learned from the features and from this many predictions.
_MAX_PREDICTIONS = 4
# An error counts as this share of the mean error at least, or a band could vanish.
_LEAST_ERROR = 0.02
# The networks that learn the size: one for each fold of the held-out rows.
_N_FOLDS = 3
_OPTIONS: dict[str, Any] = {"n_units": 16, "n_networks": 1, "alpha": 30.0}
# Each makes this many passes, or fewer if those would come to so many rows.
_MAX_PASSES, _ROWS_SEEN = 20, 24_000
# An error at a limit is moved this far past it, so that rounding cannot fall short.
_MARGIN = 1e-4


@dataclass
class Spread(Record, tag="spread"):
    """quantile(q) = prediction + e^network(features, prediction) * table(prediction, q).

    Attributes
    ----------
    network : Network
    shares : ndarray of shape (n_shares,)
    levels : ndarray of shape (n_outputs, n_tables)
        The prediction at which each table holds. Between them they are interpolated.
    tables : ndarray of shape (n_outputs, n_tables, n_shares)
    """

    network: Network
    shares: Array
    levels: Array
    tables: Array

    @classmethod
    def fit(
        cls,
        rows: Data,
        predicted: Array,
        factor: float,
        sides: Array,
        stand_ins: Array,
        rng: np.random.Generator,
        workers: Workers,
    ) -> "Spread":
        """Learn from held-out rows. The final model's errors are `factor` times theirs.

        `sides` is -1 where a target is at its lower limit, 1 at its upper one, or else 0.
        """
        errors = rows.y - predicted
        network, sizes = _learn_sizes(rows, predicted, stand_ins, rng, workers)
        scaled = np.where(sides, errors + _MARGIN * sides, factor * errors) / sizes
        n_tables = np.clip(len(rows) // _ROWS_PER_TABLE, 1, _MAX_TABLES)
        levels, tables = [], []
        for own, z in zip(predicted.T, scaled.T, strict=True):
            parts = np.array_split(own.argsort(kind="stable"), n_tables)
            levels.append([np.median(own[part]) for part in parts])
            tables.append([_tabulate(z[part], rows.weights[part]) for part in parts])
        return cls(network, _SHARES, np.array(levels), np.array(tables))

    def quantiles(self, features: Array, predicted: Array, shares: Array) -> Array:
        """Return quantiles of the target, of shape (n_rows, n_shares, n_outputs)."""
        sizes = Tweedie().predict(self.network.predict(_inputs(features, predicted)))
        found = np.empty((len(predicted), len(shares), predicted.shape[1]))
        for k, (levels, tables) in enumerate(
            zip(self.levels, self.tables, strict=True)
        ):
            by_level = np.array(
                [np.interp(shares, self.shares, table) for table in tables]
            )
            for q, values in enumerate(by_level.T):
                found[:, q, k] = np.interp(predicted[:, k], levels, values)
        return predicted[:, None] + sizes[:, None] * found


def _inputs(features: Array, predicted: Array) -> Array:
    return np.hstack([features, np.arcsinh(predicted[:, :_MAX_PREDICTIONS])])


def _learn_sizes(
    rows: Data,
    predicted: Array,
    stand_ins: Array,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Network, Array]:
    """Return a network of the errors' log size, and each row's size out of fold.

    Sizes that had been fitted to the very errors that they divide would make those look
    more alike than new ones are, and the intervals too narrow.
    """
    assert rows.sample
    errors, X = abs(rows.y - predicted), _inputs(rows.X, predicted).astype(np.float32)
    y = errors / (np.average(errors, 0, rows.weights) + 1e-30) + _LEAST_ERROR
    data = Data(X, y.astype(np.float32), rows.weights, Tweedie(1.5))
    middles = (np.arange(stand_ins.shape[1]) + 0.5) / stand_ins.shape[1]
    added = np.quantile(X[:, len(stand_ins) :], middles, axis=0).T
    stand_ins = np.vstack([stand_ins, added])
    groups = rows.sample.groups if rows.sample.groups.any() else np.arange(len(y))
    sample = replace(rows.sample, groups=groups, times=None)
    folds = deal_folds(sample, y, _N_FOLDS, rng)
    networks, logs = [], np.empty(y.shape)
    for fold in np.unique(folds):
        held, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        part = data.take(others)
        options: Any = _OPTIONS | {
            "max_iter": min(_MAX_PASSES, -(-_ROWS_SEEN // len(part)))
        }
        family = Blend(
            part,
            rng,
            workers,
            stand_ins,
            EFFORTS["quick"],
            Constraints.free(len(stand_ins)),
            **options,
        )
        networks.append(train(family, None, Silence()).network)
        logs[held] = data.take(held).predict(networks[-1], workers, np.float32)
    return average(networks), data.loss.predict(logs)


def _tabulate(values: Array, weights: Array) -> Array:
    """Return quantiles that put the k-th of n values at k / (n + 1), as a new one would.

    Beyond the extreme values, the tails fall off exponentially.
    """
    order, n_rows = values.argsort(), len(values)
    values, weights = values[order], weights[order] / weights.mean(dtype=float)
    ranks = (weights.cumsum() - weights / 2 + 0.5) / (n_rows + 1)
    k = int(n_rows**0.5)
    fall, rise = values[k] - values[:k].mean(), values[-k:].mean() - values[-k - 1]
    below = fall * np.log(np.maximum(ranks[0] / _SHARES, 1))
    above = rise * np.log(np.maximum((1 - ranks[-1]) / (1 - _SHARES), 1))
    return np.interp(_SHARES, ranks, values) - below + above
