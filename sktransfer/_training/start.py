"""The network that training starts from: units placed by k-means."""

import numpy as np
from sklearn.cluster import KMeans

from .._losses import LogLoss
from .._network import Network
from .._threads import serial_openmp
from .._typing import Array
from ..transfer import Transfer
from ..transfer._base import fill_missing
from .objective import Data

# A local unit starts with this mean output over the rows, as a share of its peak.
COVERAGE = 0.15
# The penalty on moving such a unit, relative to that on its weight.
_STIFFNESS = 0.4
# The root of the summed variances of the units, after their gains.
_SPREAD = 3.0
# k-means sees this many rows per centre, and the transfers this many in all.
_ROWS_PER_CENTER = 20
_SAMPLE_ROWS = 256


def draw_rows(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` different rows, the heavier ones more likely."""
    if count >= len(weights):
        return rng.permutation(len(weights))
    keys = rng.exponential(size=len(weights)) / np.maximum(weights, 1e-300, dtype=float)
    return np.sort(np.argpartition(keys, count)[:count])


def cluster(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` k-means centres, or fewer if there are fewer distinct points."""
    points = np.unique(points.astype(float).round(3), axis=0)
    if count >= len(points):
        return rng.permutation(points)
    model = KMeans(count, n_init=1, max_iter=10, random_state=rng.integers(2**31))
    with serial_openmp():
        return model.fit(points).cluster_centers_


def crowding(n_units: int, n_features: int) -> float:
    """Return how many times less than usual units can cover and still fill the space.

    It is above 1 only in very few dimensions.
    """
    per_axis = n_units ** (1 / max(n_features, 2))
    return float(np.clip(per_axis / 3, 1, 2.5) ** 2)


def start_network(
    transfers: list[Transfer],
    n_units: int,
    data: Data,
    stand_ins: Array,
    rng: np.random.Generator,
    *,
    linear: bool,
    frozen: bool,
    narrow: bool = False,
) -> Network:
    """Return a network that predicts the best constant."""
    rows = draw_rows(data.weights, max(_SAMPLE_ROWS, _ROWS_PER_CENTER * n_units), rng)
    points = fill_missing(data.X[rows], stand_ins).astype(float)
    centers = cluster(points, n_units, rng)
    centers = np.resize(centers, (max(len(centers), len(transfers)), points.shape[1]))
    narrowing = crowding(*centers.shape) if narrow else 1.0
    sample = rng.permutation(points)[:_SAMPLE_ROWS]
    geometry, offsets, gains = [], [], []
    for transfer, own in zip(
        transfers, np.array_split(centers, len(transfers)), strict=True
    ):
        params = transfer.initialize(own, sample, COVERAGE / narrowing, rng)
        outputs = transfer.forward(
            params.astype(np.float32), sample.astype(np.float32)
        )[0]
        spread = np.sqrt(outputs.var(axis=0, dtype=float).mean() * len(centers))
        geometry.append(params)
        # Dropout adds less noise to a numeric output if local units rest at 0.
        is_centered = isinstance(data.loss, LogLoss) or not transfer.local
        offsets.append(outputs.mean(axis=0, dtype=float) * is_centered)
        gains.append(np.full(len(own), _SPREAD / spread if spread > 1e-12 else 1))
    readout = np.zeros(
        (len(centers) + linear * points.shape[1] + 1, len(data.baseline))
    )
    readout[-1] = data.baseline
    return Network(
        transfers,
        [len(params) for params in geometry],
        np.concatenate([part.ravel() for part in (*geometry, readout)]),
        np.concatenate(offsets),
        np.concatenate(gains),
        stand_ins,
        _STIFFNESS * narrowing**1.5,  # A narrow unit changes more when it moves as far.
        linear,
        frozen,
    )
