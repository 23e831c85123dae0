"""The network that training starts from: units placed by k-means."""

import numpy as np
from sklearn.cluster import KMeans

from .._network import Network
from .._threads import serial_openmp
from .._typing import Array
from ..transfer import Transfer
from ..transfer._base import fill_missing
from .objective import Data

# k-means sees this many rows per centre, and the transfers this many in all.
_ROWS_PER_CENTER = 20
_SAMPLE_ROWS = 256
# The root of the summed variances of the scaled units.
SPREAD = 3.0
CENTER = False
BALANCE = 0.0


def draw_rows(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` different rows, the heavier ones more likely."""
    if count >= len(weights):
        return rng.permutation(len(weights))
    keys = rng.exponential(size=len(weights)) / np.maximum(weights, 1e-300)
    return np.sort(np.argpartition(keys, count)[:count])


def cluster(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` k-means centres, or fewer if there are fewer distinct points."""
    points = np.unique(points.astype(float).round(3), axis=0)
    if count >= len(points):
        return rng.permutation(points)
    seeds = points[rng.choice(len(points), count, replace=False)]
    with serial_openmp():
        return KMeans(count, init=seeds, max_iter=10).fit(points).cluster_centers_


def start_network(
    transfers: list[Transfer],
    n_units: int,
    data: Data,
    stand_ins: Array,
    rng: np.random.Generator,
    *,
    linear: bool,
    frozen: bool,
) -> Network:
    """Return a network that predicts the best constant."""
    weights = data.weights
    if BALANCE and data.y.ndim == 1:
        weights = weights / np.bincount(data.y, weights)[data.y] ** BALANCE
    rows = draw_rows(weights, max(_SAMPLE_ROWS, _ROWS_PER_CENTER * n_units), rng)
    points = fill_missing(data.X[rows], stand_ins).astype(float)
    centers = cluster(points, n_units, rng)
    centers = np.resize(centers, (max(len(centers), len(transfers)), points.shape[1]))
    sample = rng.permutation(points)[:_SAMPLE_ROWS]
    geometry, offsets, gains = [], [], []
    for transfer, own in zip(
        transfers, np.array_split(centers, len(transfers)), strict=True
    ):
        params = transfer.initialize(own, sample, rng)
        outputs = transfer.forward(
            params.astype(np.float32), sample.astype(np.float32)
        )[0]
        means = outputs.mean(axis=0, dtype=float)
        spread = np.sqrt(outputs.var(axis=0, dtype=float).mean() * len(centers))
        geometry.append(params)
        offsets.append(means * (CENTER or not transfer.separable))
        gains.append(np.full(len(own), SPREAD / spread if spread > 1e-12 else 1))
    baseline = data.loss.baseline(data.y, data.weights)
    readout = np.zeros((len(centers) + linear * points.shape[1] + 1, len(baseline)))
    readout[-1] = baseline
    return Network(
        transfers,
        [len(params) for params in geometry],
        np.concatenate([part.ravel() for part in (*geometry, readout)]),
        np.concatenate(offsets),
        np.concatenate(gains),
        stand_ins,
        linear,
        frozen,
    )
