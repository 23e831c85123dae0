"""The network that training starts from: units placed by k-means."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from ..._runtime.threads import serial_openmp
from ..._runtime.typing import Array
from ..._training.losses import LogLoss
from ..._training.objective import Data
from ...transfer import Transfer
from ...transfer._base import Rows, Units, fill_missing
from .network import Network

# A local unit starts with this mean output over the rows, as a share of its peak.
COVERAGE = 0.15
# The penalty on moving such a unit, relative to that on its weight.
STIFFNESS = 0.4
# The root of the summed variances of the units, after their gains.
_SPREAD = 3.0
# k-means sees this many rows per centre, and the transfers this many in all.
_ROWS_PER_CENTER = 20
SAMPLE_ROWS = 256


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
    rows = draw_rows(data.weights, max(SAMPLE_ROWS, _ROWS_PER_CENTER * n_units), rng)
    points = fill_missing(data.X[rows], stand_ins).astype(float)
    centers = cluster(points, n_units, rng)
    centers = np.resize(centers, (max(len(centers), len(transfers)), points.shape[1]))
    narrowing = crowding(*centers.shape) if narrow else 1.0
    sample = rng.permutation(points)[:SAMPLE_ROWS]
    shares = zip(transfers, np.array_split(centers, len(transfers)), strict=True)
    groups = [
        (transfer, transfer.initialize(own, sample, COVERAGE / narrowing, rng))
        for transfer, own in shares
    ]
    # A narrow unit changes more when it moves as far.
    stiffness = STIFFNESS * narrowing**1.5
    return assemble(
        groups, sample, data, stand_ins, stiffness, linear=linear, frozen=frozen
    )


def assemble(
    groups: Sequence[tuple[Units, Array]],
    sample: Array,
    data: Data,
    stand_ins: Array,
    stiffness: float,
    *,
    linear: bool,
    frozen: bool = False,
) -> Network:
    """Scale some units on a sample of rows, and add a readout of the best constant."""
    rows = Rows.of(sample, stand_ins)
    hidden = [units._evaluate(own, rows)[0] for units, own in groups]
    sizes = [outputs.shape[1] for outputs in hidden]
    offsets, gains = [], []
    for (units, _), outputs in zip(groups, hidden, strict=True):
        spread = np.sqrt(outputs.var(axis=0).mean() * sum(sizes))
        # Dropout adds less noise to a numeric output if local units rest at 0.
        is_centered = isinstance(data.loss, LogLoss) or not units.local
        offsets.append(outputs.mean(axis=0) * is_centered)
        gains.append(_SPREAD / spread if spread > 1e-12 else 1.0)
    readout = np.zeros((sum(sizes) + linear * len(stand_ins) + 1, len(data.baseline)))
    readout[-1] = data.baseline
    return Network(
        [units for units, _ in groups],
        sizes,
        np.concatenate([*(own.ravel() for _, own in groups), readout.ravel()]),
        np.concatenate(offsets),
        np.repeat(gains, sizes),
        stand_ins,
        stiffness,
        linear,
        frozen,
    )
