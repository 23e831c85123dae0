"""How far new targets fall from a regressor's predictions: its quantiles and intervals.

A small network learns the size of the held-out errors, so that a band widens where the
noise does. The errors over that size give the band's shape. They are tabulated at several
levels of the prediction, because their skew changes near a bound such as 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._runtime.progress import Silence
from ..._runtime.storage import Record
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.driver import train
from ..._training.losses import Tweedie
from ..._training.objective import Data
from ..._training.plan import EFFORTS
from .families import Blend
from .network import Network
from .sparse import SparseBoxes

# The shares at which the errors' quantiles are kept. They are closer in the tails.
_SHARES = (1 - np.cos(np.linspace(0, np.pi, 101))) / 2
# A table of quantiles rests on this many rows at least.
_ROWS_PER_TABLE = 300
_MAX_TABLES = 10
# The size of the errors is learned from the features and from this many predictions.
_MAX_PREDICTIONS = 4
# An error counts as this share of the mean error at least, or a band could vanish.
_LEAST_ERROR = 0.02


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
        stand_ins: Array,
        rng: np.random.Generator,
        workers: Workers,
    ) -> "Spread":
        """Learn from held-out rows. The final model's errors are `factor` times theirs."""
        errors, X = rows.y - predicted, _inputs(rows.X, predicted).astype(np.float32)
        sizes = abs(errors) / (np.average(abs(errors), 0, rows.weights) + 1e-30)
        data = replace(
            rows,
            X=X,
            y=(sizes + _LEAST_ERROR).astype(np.float32),
            loss=Tweedie(1.5),
            served=None,
        )
        middles = (np.arange(stand_ins.shape[1]) + 0.5) / stand_ins.shape[1]
        added = np.quantile(X[:, len(stand_ins) :], middles, axis=0).T
        family = Blend(
            data,
            rng,
            workers,
            np.vstack([stand_ins, added]),
            EFFORTS["quick"],
            kinds=(SparseBoxes,),
        )
        network = train(family, None, Silence()).model
        scaled = (
            factor
            * errors
            / data.loss.predict(data.predict(network, workers, np.float32))
        )
        n_tables = np.clip(len(rows) // _ROWS_PER_TABLE, 1, _MAX_TABLES)
        levels, tables = [], []
        for own, z in zip(predicted.T, scaled.T, strict=True):
            parts = np.array_split(own.argsort(kind="stable"), n_tables)
            levels.append([np.median(own[part]) for part in parts])
            tables.append(
                [_conformal_quantiles(z[part], rows.weights[part]) for part in parts]
            )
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


def _conformal_quantiles(values: Array, weights: Array) -> Array:
    """Return quantiles that put the k-th of n values at k / (n + 1), as a new one would."""
    order = values.argsort()
    ranks = (np.cumsum(weights[order]) - weights[order] / 2) / (
        weights.mean() or 1
    ) + 0.5
    return np.interp(_SHARES, ranks / (len(values) + 1), values[order])
