"""Making a mixture's units from clusters of rows, and removing the idle ones."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..._runtime.threads import row_blocks
from ..._runtime.typing import Array
from ..._training.objective import Data, Trainee, draw_rows
from ..rbf.plain import cluster
from .discrete import LEAST_ROWS
from .mixture import Mixture

# Units are added and removed on the evidence of this many rows.
_SAMPLE_ROWS = 4000
# A row is confused if its own class gets less than this probability.
_SURE = 0.7
# A unit is idle if it answers for fewer rows of its own class than this.
_IDLE_ROWS = 0.5
# A new unit's variances and levels are pulled towards the usual ones as if by so many rows.
_PRIOR_ROWS = 4.0
# A unit that will be trained starts this many times as wide as its cluster.
_OVERLAP = 2.0
# The mean number of rows in a cluster of the detailed mixture.
_DETAIL_ROWS = 10
# The rows are sampled so as to give that at most about this many units, and parameters.
_MAX_UNITS, _MAX_PARAMS = 1500, 300_000


def present_means(X: Array) -> Array:
    """Return each feature's mean over the rows that have it, or 0 if none has."""
    return np.nansum(X / np.maximum((X == X).sum(axis=0), 1), axis=0)


def _distances(X: Array, rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Return every row's distance from each k-means centre of some of the rows."""
    # k-means needs a feature, and a table of constants has none.
    points = np.pad(np.where(X == X, X, present_means(X[rows])), [(0, 0), (0, 1)])
    return cdist(cluster(points[rows], count, rng), points, "sqeuclidean")


def _units(mixture: Mixture, own: Data, clusters: list[Array], overlap: float) -> Array:
    """Return a unit for each cluster of a class's rows, with its weight as its mass."""
    X, n_numbers = own.X.astype(float), len(mixture.floors)
    means, parts = present_means(X), [X[rows] for rows in clusters]
    counts = np.array([(part == part).sum(axis=0) for part in parts])
    centers = np.array([present_means(part) for part in parts])
    squares = [np.nansum((part - centers[k]) ** 2, 0) for k, part in enumerate(parts)]
    # The variance of a new row about a centre that was itself found from a few rows.
    freedoms = np.maximum(counts - 1, 0)
    pooled = np.sum(squares, axis=0) / np.maximum(freedoms.sum(axis=0), 1)
    variances = (squares + _PRIOR_ROWS * pooled) / (freedoms + _PRIOR_ROWS)
    variances *= 1 + 1 / np.maximum(counts, 1)
    # A feature with too few cells is as in all the rows.
    whole, is_known = present_means(np.square(X - means)), counts >= LEAST_ROWS
    variances = np.where(is_known, variances, np.where(whole > 0, whole, 1))
    centers = np.where(is_known, centers, means)
    deviations = variances[:, :n_numbers] ** 0.5
    spreads = np.maximum(overlap * deviations, 1.1 * mixture.floors)
    shapes = map(mixture.transfer.with_moments, centers[:, :n_numbers], spreads)
    levels = (counts * centers + _PRIOR_ROWS * means)[:, n_numbers:] + 0.05
    masses = [own.weights[rows].sum() for rows in clusters]
    return np.column_stack([list(shapes), np.log(levels), np.log(masses)])


def _new_units(
    mixture: Mixture, data: Data, confused: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return a unit for each cluster of one class's `confused` rows.

    A small cluster takes in the nearest other rows, so that no unit is one row's.
    """
    is_own = data.y == data.y[confused][0]
    if is_own.sum() >= LEAST_ROWS:
        data, confused = data.take(np.flatnonzero(is_own)), confused[is_own]
    rows = np.flatnonzero(confused)
    distances = _distances(data.X, rows, count, rng)
    nearest = distances[:, rows].argmin(axis=0)
    clusters = [
        np.union1d(rows[nearest == k], distances[k].argsort(kind="stable")[:LEAST_ROWS])
        for k in np.unique(nearest)
    ]
    return _units(mixture, data, clusters, _OVERLAP)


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
    mixture, data, rng = trainee.trained(), trainee.data, trainee.rng
    rows = trainee.rows[data.weights[trainee.rows] > 0]
    firsts = np.unique(data.y[rows], return_index=True)[1]
    drawn = draw_rows(data.weights[rows], _SAMPLE_ROWS, rng)
    data = data.take(rows[np.union1d(firsts, drawn)])
    data.weights = np.ones(len(data))  # They were drawn by weight.
    kept, confused = _assess(mixture, data)
    orphaned = ~np.isin(data.y, mixture.labels[kept])
    confused |= orphaned
    counts = np.minimum(np.bincount(data.y[orphaned], minlength=mixture.n_classes), 1)
    n_confused = np.bincount(data.y[confused], minlength=mixture.n_classes)
    room = limit - kept.sum() - counts.sum()
    if room > 0 and confused.any():
        ends = np.cumsum([0, *np.sqrt(n_confused)])
        shares = np.diff(np.round(ends * room / ends[-1])).astype(int)
        counts = np.minimum(counts + shares, n_confused)

    units = []
    if kept.any():
        old = mixture.params.reshape(mixture.n_units, -1)
        # The new units' masses are counts of rows, so make these so too.
        old[:, -1] += np.log(len(data)) - np.logaddexp.reduce(old[:, -1])
        units.append((old[kept], mixture.labels[kept]))
    for label in np.flatnonzero(counts):
        own = confused & (data.y == label)
        units.append((_new_units(mixture, data, own, counts[label], rng), label))
    trainee.model = mixture.with_units(units)
    trainee.params = trainee.model.params


def detailed(mixture: Mixture, data: Data, rng: np.random.Generator) -> Mixture | None:
    """Return a mixture like this one with a unit for every few rows, if there are enough.

    The units that classify well are few and broad, so they also cover gaps between rows.
    """
    most = min(_MAX_UNITS, _MAX_PARAMS * mixture.n_units // len(mixture.params))
    share, units = min(1, most * _DETAIL_ROWS / len(data)), []
    for label in range(mixture.n_classes):
        rows = np.flatnonzero((data.y == label) & (data.weights > 0))
        if len(rows) < _DETAIL_ROWS:
            continue
        size = max(int(share * len(rows)), _DETAIL_ROWS)
        own = data.take(rng.permutation(rows)[:size])
        own.weights = own.weights * (data.weights[rows].sum() / own.weights.sum())
        count = len(own) // _DETAIL_ROWS
        nearest = _distances(own.X, np.arange(len(own)), count, rng).argmin(axis=0)
        # A small cluster gets no unit, or an outlier in training would be familiar.
        large = np.flatnonzero(np.bincount(nearest) >= LEAST_ROWS)
        clusters = [np.flatnonzero(nearest == k) for k in large]
        units.append((_units(mixture, own, clusters, 1.0), label))
    return mixture.with_units(units) if units else None
