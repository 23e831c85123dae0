"""Ridge multiquadric units: sqrt(a^2 + smoothness^2) + tilt * a, for a = W.x + theta."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._runtime.scalar import ZERO
from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer._base import Prior, Rows
from ...transfer._fan_in import hyperbola
from ...transfer._starts import random_hyperplanes
from .kinds import Block, Kind, Seed, UnitKernel

_SMOOTHNESS = 0.3


@UnitKernel
def _forward(params: Array, block: Block) -> None:
    X, slopes, out = block.filled, block.memo, block.out
    smoothness, tilt = block.constants[0], block.constants[1]
    n_units, n_weights = len(out), len(out) * len(X)
    np.dot(params[:n_weights].reshape(n_units, len(X)), X, slopes)
    for unit in range(n_units):
        bias = params[n_weights + unit]
        for row in range(X.shape[1]):
            a = slopes[unit, row] + bias
            value, slope = hyperbola(a, smoothness)
            out[unit, row], slopes[unit, row] = value + tilt * a, slope + tilt


@UnitKernel
def _backward(params: Array, block: Block, weights: Array, gradient: Array) -> None:
    X, slopes = block.filled, block.memo
    n_units, n_weights = len(slopes), len(slopes) * len(X)
    pulls = np.empty(slopes.shape, X.dtype)
    for unit in range(n_units):
        total = ZERO
        for row in range(X.shape[1]):
            pulls[unit, row] = weights[unit, row] * slopes[unit, row]
            total += pulls[unit, row]
        gradient[n_weights + unit] = total
    np.dot(pulls, X.T, gradient[:n_weights].reshape(n_units, len(X)))


@dataclass
class Ridges(Record, Kind, tag="ridges"):
    """The parameters are all W, then all theta. With a tilt of 1 a unit rises with a."""

    smoothness: float
    tilt: float = 0.0
    local: ClassVar[bool] = False
    forward, backward = _forward, _backward

    @classmethod
    def start(
        cls, n_units: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        X = seed.data.X[:256].astype(float)
        planes = random_hyperplanes(np.resize(X, (n_units, X.shape[1])), X, rng)
        return cls(_SMOOTHNESS), np.r_[planes[:, :-1].ravel(), planes[:, -1]]

    def grown(
        self, params: Array, count: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        planes = random_hyperplanes(seed.worst_rows(count, rng), seed.data.X[:256], rng)
        cut = len(params) // planes.shape[1] * (planes.shape[1] - 1)
        return self, np.r_[
            params[:cut], planes[:, :-1].ravel(), params[cut:], planes[:, -1]
        ]

    def _monotone(
        self, params: Array, signs: Array, directions: Array
    ) -> tuple[Self, Array]:
        # Every other unit falls and has a negative weight, so the sum can bend both ways.
        ways = np.resize([1, -1], self.sizes(len(params), len(directions))[0])
        signs[: -len(ways)] = np.outer(ways, directions).ravel()
        return replace(self, tilt=1.0), ways

    def _graph(self, params: Array, rows: Rows) -> Array:
        n_units = self.sizes(len(params), len(rows.stand_ins))[0]
        W, theta = params[:-n_units].reshape(n_units, -1), params[-n_units:, None]
        a = W @ rows.filled + theta
        value = np.sqrt(a * a + self.smoothness**2)
        return value + self.tilt * a if self.tilt else value

    def sizes(self, n_params: int, n_features: int) -> tuple[int, int]:
        return (n_params // (n_features + 1),) * 2

    def arguments(self) -> tuple[Any, Any]:
        return [[]], [self.smoothness, self.tilt]

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return (n_units * (n_features + 1),)

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        # A ridge starts at random, so it is pulled gently, and towards 0.
        return Prior(stiffness=0.25, anchor=0.0)
