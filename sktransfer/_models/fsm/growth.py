"""Reshaping a mixture: units are added where classes are confused, and idle ones go."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..._runtime.threads import row_blocks
from ..._runtime.typing import Array
from ..._training.objective import Data, Trainee, draw_rows
from ..rbf.plain import cluster
from .mixture import Mixture

_SAMPLE_ROWS = 4000
# A row is confused if its own class gets less than this probability.
_SURE = 0.7
# A unit is idle if it answers for fewer rows of its own class than this.
_IDLE_ROWS = 0.5
#: A new unit's spreads are pulled towards its class's as if by this many rows.
PRIOR_ROWS = 4.0
# It starts this many times as wide as its cluster, or it would be too sure of itself.
_OVERLAP = 2.0


def present_means(X: Array, weights: Array | float = 1.0) -> Array:
    """Return each feature's mean over the rows that have it, or 0 if none has."""
    shares = np.reshape(weights, (-1, 1)) * ~np.isnan(X)
    totals = shares.sum(axis=0)
    return np.nansum(shares * X, axis=0) / np.where(totals > 0, totals, 1)


def find_clusters(X: Array, count: int, rng: np.random.Generator) -> list[Array]:
    """Return the rows of each of up to `count` clusters. `X` has no missing cell."""
    # k-means needs a feature, and a table of constants has none.
    padded = np.pad(X, [(0, 0), (0, 1)])
    nearest = cdist(padded, cluster(padded, count, rng), "sqeuclidean").argmin(axis=1)
    return [np.flatnonzero(nearest == k) for k in np.unique(nearest)]


def make_unit(
    mixture: Mixture,
    means: Array,
    spreads: Array,
    count: int,
    class_means: Array,
    mass: float,
) -> Array:
    """Return the unit for `count` rows whose features have these means and deviations."""
    n_numbers = len(mixture.floors)
    spreads = np.maximum(spreads[:n_numbers], 1.1 * mixture.floors)
    shape = mixture.transfer.with_moments(means[:n_numbers], spreads)
    levels = (count * means + PRIOR_ROWS * class_means)[n_numbers:] + 0.05
    return np.r_[shape, np.log(levels), np.log(mass)]


def _new_units(
    mixture: Mixture, X: Array, whole_class: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return a unit for each cluster of some of a class's rows."""
    means = present_means(whole_class)
    X, whole_class = (
        np.where(np.isnan(rows), means, rows) for rows in (X, whole_class)
    )
    prior = whole_class.var(axis=0) / count ** (2 / max(len(mixture.floors), 1))
    units = []
    for rows in find_clusters(X, count, rng):
        own, size = X[rows], len(rows)
        share = size / (size + PRIOR_ROWS)
        spreads = _OVERLAP * np.sqrt(share * own.var(axis=0) + (1 - share) * prior)
        units.append(make_unit(mixture, own.mean(axis=0), spreads, size, means, size))
    return np.array(units)


def _share_out(total: int, claims: Array) -> Array:
    """Return whole shares, in proportion to the claims, that add up to `total`."""
    ends = np.cumsum([0, *claims])
    return np.diff(np.round(ends * total / ends[-1])).astype(int)


def _sample(trainee: Trainee) -> Data:
    """Return some of the rows, with every class that has weight among them."""
    data = trainee.data
    rows = trainee.rows[data.weights[trainee.rows] > 0]
    first = np.unique(data.y[rows], return_index=True)[1]
    drawn = draw_rows(data.weights[rows], _SAMPLE_ROWS, trainee.rng)
    return data.take(rows[np.union1d(first, drawn)])


def _assess(mixture: Mixture, data: Data) -> tuple[Array, Array]:
    """Return which units are in use, and which rows are confused."""
    params = mixture.params.astype(np.float32)
    claimed, confused = np.zeros(mixture.n_units), np.ones(len(data), bool)
    for block in row_blocks(len(data)) if mixture.n_units else ():
        logs = mixture.unit_logs(params, data.X[block])[0]
        is_own = mixture.labels[:, None] == data.y[block]
        claimed += (is_own * softmax(np.where(is_own, logs, -1e30), axis=0)).sum(axis=1)
        confused[block] = (is_own * softmax(logs, axis=0)).sum(axis=0) < _SURE
    return claimed >= _IDLE_ROWS, confused


def reshape(trainee: Trainee, limit: int) -> None:
    """Remove the idle units, give each class one, and add more up to a limit."""
    mixture, data = trainee.trained(), _sample(trainee)
    kept, confused = _assess(mixture, data)
    orphaned = ~np.isin(data.y, mixture.labels[kept])
    confused |= orphaned
    counts = np.minimum(np.bincount(data.y[orphaned], minlength=mixture.n_classes), 1)
    n_confused = np.bincount(data.y[confused], minlength=mixture.n_classes)
    room = limit - kept.sum() - counts.sum()
    if room > 0 and confused.any():
        counts = np.minimum(counts + _share_out(room, np.sqrt(n_confused)), n_confused)

    units, labels = [], []
    if kept.any():
        old = mixture.params.reshape(mixture.n_units, -1)
        # The new units' masses are counts of rows, so make these so too.
        old[:, -1] += np.log(len(data)) - np.logaddexp.reduce(old[:, -1])
        units, labels = [old[kept]], [mixture.labels[kept]]
    for label in np.flatnonzero(counts):
        own = data.y == label
        rows = data.X[own & confused]
        units.append(_new_units(mixture, rows, data.X[own], counts[label], trainee.rng))
        labels.append(np.full(len(units[-1]), label))
    trainee.model = mixture.with_units(np.vstack(units), np.concatenate(labels))
    trainee.params = trainee.model.params
