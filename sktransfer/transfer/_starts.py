"""Starting parameters that several families share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .._runtime.typing import Array
from ._base import Transfer

# The standard deviation of a fan-in activation over the rows, at the start.
FAN_IN_SPREAD = 1.5


def random_hyperplanes(centers: Array, X: Array, rng: np.random.Generator) -> Array:
    """Return fan-in parameters [W, theta] of a plane through each centre.

    A normal is the difference of two rows, so it lies where the data vary, plus noise.
    """
    first, second = X[rng.integers(len(X), size=(2, len(centers)))]
    normals = first - second + X.std(axis=0) * rng.normal(size=centers.shape)
    spreads = np.dot(X, normals.T).std(axis=0)
    normals *= (FAN_IN_SPREAD / np.maximum(spreads, 0.1))[:, None]
    return np.column_stack([normals, -(normals * centers).sum(axis=1)])


def covering_width(covers: Callable[[float], bool]) -> float:
    """Return, by bisection, about the least log width for which `covers` holds."""
    low, high = -4.0, 5.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (low, middle) if covers(middle) else (middle, high)
    return high


def with_blocks(centers: Array, *values: float) -> Array:
    """Append to the centres one parameter per unit and feature for each value."""
    return np.hstack([centers, *(np.full_like(centers, value) for value in values)])


class Start(NamedTuple):
    """The arguments of `Transfer.initialize`, and the usual ways to use them."""

    centers: Array
    X: Array
    coverage: float
    rng: np.random.Generator

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def hyperplanes(self) -> Array:
        return random_hyperplanes(self.centers, self.X, self.rng)

    def with_blocks(self, *values: float) -> Array:
        return with_blocks(self.centers, *values)

    def with_column(self, value: float) -> Array:
        """Append to the centres one parameter per unit."""
        return np.pad(self.centers, [(0, 0), (0, 1)], constant_values=value)

    def typical_distance(self) -> float:
        """Return the root mean square distance between a centre and a row."""
        return float(np.sqrt(cdist(self.centers, self.X, "sqeuclidean").mean())) or 1.0

    def covering(self, transfer: Transfer, build: Callable[[float], Array]) -> Array:
        """Return ``build(log_width)`` at the width where the units cover enough rows."""
        rows = np.vstack([self.centers, self.X]).astype(np.float32)

        def covers(log_width: float) -> bool:
            outputs = transfer.forward(build(log_width).astype(np.float32), rows)[0]
            peak = outputs.diagonal().mean()
            return bool(outputs[len(self.centers) :].mean() > self.coverage * peak)

        return build(covering_width(covers))
