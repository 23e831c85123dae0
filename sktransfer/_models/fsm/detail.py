"""Many small units that follow where the rows lie, for the density alone.

The units that classify well are few and broad, so they also cover the gaps between the rows.
"""

import numpy as np

from ..._runtime.typing import Array
from ..._training.objective import Data
from .growth import PRIOR_ROWS, find_clusters, make_unit, present_means
from .mixture import Mixture

# The mean number of rows in a cluster.
_ROWS_PER_UNIT = 10
# A smaller cluster gets no unit, or an outlier in training would be familiar.
_LEAST_ROWS = 3
# The rows are sampled so as to give at most about this many units, and parameters.
_MAX_UNITS, _MAX_PARAMS = 1500, 300_000


def _class_units(
    mixture: Mixture, X: Array, weights: Array, rng: np.random.Generator
) -> list[Array]:
    """Return a unit for each cluster of one class's rows, with its weight as its mass."""
    means, is_present = present_means(X, weights), ~np.isnan(X)
    found = find_clusters(np.where(is_present, X, means), len(X) // _ROWS_PER_UNIT, rng)
    clusters = [rows for rows in found if len(rows) >= _LEAST_ROWS]
    if not clusters:
        return []
    counts = np.array([is_present[rows].sum(axis=0) for rows in clusters])
    centers = np.array([present_means(X[rows], weights[rows]) for rows in clusters])
    squares = counts * [
        present_means(np.square(X[rows] - center), weights[rows])
        for rows, center in zip(clusters, centers, strict=True)
    ]
    # The variance of a new row about a centre that was itself found from a few rows.
    freedoms = np.maximum(counts - 1, 0)
    pooled = squares.sum(axis=0) / np.maximum(freedoms.sum(axis=0), 1)
    variances = (squares + PRIOR_ROWS * pooled) / (freedoms + PRIOR_ROWS)
    variances *= 1 + 1 / np.maximum(counts, 1)
    # A feature with too few cells for a spread is as in the whole class.
    whole = present_means(np.square(X - means), weights)
    variances = np.where(counts > 1, variances, np.where(whole > 0, whole, 1))
    centers = np.where(counts > 1, centers, means)
    return [
        make_unit(mixture, center, spreads, len(rows), means, weights[rows].sum())
        for rows, center, spreads in zip(
            clusters, centers, np.sqrt(variances), strict=True
        )
    ]


def detailed(mixture: Mixture, data: Data, rng: np.random.Generator) -> Mixture | None:
    """Return a mixture like this one with a unit for every few rows, if there are enough."""
    most = min(_MAX_UNITS, _MAX_PARAMS * mixture.n_units // len(mixture.params))
    share = min(1, most * _ROWS_PER_UNIT / len(data))
    units, labels = [], []
    for label in range(mixture.n_classes):
        rows = np.flatnonzero((data.y == label) & (data.weights > 0))
        some = rng.permutation(rows)[: max(int(share * len(rows)), _ROWS_PER_UNIT)]
        if len(some) >= _ROWS_PER_UNIT:
            weights = data.weights[some].astype(float)
            weights *= data.weights[rows].sum() / weights.sum()
            own = _class_units(mixture, data.X[some].astype(float), weights, rng)
            units += own
            labels += [label] * len(own)
    return mixture.with_units(np.array(units), np.array(labels)) if units else None
