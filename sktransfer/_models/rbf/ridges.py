"""Ridge multiquadric units: sqrt(a^2 + smoothness^2) + tilt * a, for a = W.x + theta.

In deep ridges, x is the output of inner layers of such units.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from ..._runtime.products import dot_rows
from ..._runtime.scalar import ONE, ZERO
from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ...transfer._base import Prior, Rows
from ...transfer._fan_in import hyperbola
from ...transfer._starts import random_hyperplanes
from .kinds import Block, Kind, Seed, UnitKernel

_SMOOTHNESS = 0.3
# Planes are scaled on this many rows.
_SAMPLE_ROWS = 256
_INNER_WIDTHS = (64, 64)
# An inner unit passes on (h - offset) * gain, which starts with a mean near 0.
_INNER_OFFSET, _INNER_GAIN = 1.2, 0.5
# The learning rate of the layers after the first, which have many inputs that go together.
_LATER_RATE = 0.5


@UnitKernel
def _forward(params: Array, block: Block) -> None:
    # The memo holds each inner layer's slopes and outputs, and then the last one's slopes.
    X, memo, widths, constants = block.filled, block.memo, block.layout, block.constants
    smoothness, tilt, first, top = constants[0], constants[1], 0, 0
    for layer in range(widths.size + 1):
        is_inner = layer < widths.size
        n_units = widths[0, layer] if is_inner else len(block.out)
        offset, gain = (constants[2], constants[3]) if is_inner else (ZERO, ONE)
        slopes, biases = memo[top : top + n_units], first + n_units * len(X)
        out = memo[top + n_units : top + 2 * n_units] if is_inner else block.out
        np.dot(params[first:biases].reshape(n_units, len(X)), X, slopes)
        for unit in range(n_units):
            bias = params[biases + unit]
            for row in range(X.shape[1]):
                a = slopes[unit, row] + bias
                value, slope = hyperbola(a, smoothness)
                out[unit, row] = gain * (value + tilt * a - offset)
                slopes[unit, row] = gain * (slope + tilt)
        X, first, top = out, biases + n_units, top + 2 * n_units


@UnitKernel
def _backward(params: Array, block: Block, weights: Array, gradient: Array) -> None:
    memo, widths = block.memo, block.layout
    end, top = len(params), len(memo) - len(weights)
    for layer in range(widths.size, -1, -1):
        X = memo[top - widths[0, layer - 1] : top] if layer else block.filled
        n_units = len(weights)
        biases, first = end - n_units, end - n_units * (len(X) + 1)
        pulls = memo[top : top + n_units]
        for unit in range(n_units):
            total = ZERO
            for row in range(X.shape[1]):
                pulls[unit, row] *= weights[unit, row]
                total += pulls[unit, row]
            gradient[biases + unit] = total
        dot_rows(pulls, X, gradient[first:biases].reshape(n_units, len(X)))
        # The inputs are not needed again, so their gradient takes their place.
        if layer:
            np.dot(params[first:biases].reshape(n_units, len(X)).T, pulls, X)
        weights, end, top = X, first, top - 2 * len(X)


def _layers(
    params: Array, n_features: int, inner: tuple[int, ...]
) -> list[tuple[Array, Array]]:
    """Return views of each layer's W, and of its theta as a column."""
    layers = []
    for n_inputs, width in pairwise([n_features, *inner, 0]):
        n_units = width or len(params) // (n_inputs + 1)
        W, theta, params = np.split(
            params, n_units * np.array([n_inputs, n_inputs + 1])
        )
        layers.append((W.reshape(n_units, n_inputs), theta[:, None]))
    return layers


@dataclass
class Ridges(Record, Kind, tag="ridges"):
    """The parameters are all W and then all theta, a layer at a time.

    Attributes
    ----------
    smoothness : float
    tilt : float
        With 1, a unit rises with a.
    inner : tuple of int
        The units in each inner layer.
    offset, gain : float
        An inner unit passes on (h - offset) * gain.
    reads : ndarray of shape (n_units, n_features), optional
        Under interaction constraints, which features each unit may have a weight for.
    """

    smoothness: float = _SMOOTHNESS
    tilt: float = 0.0
    inner: tuple[int, ...] = ()
    offset: float = _INNER_OFFSET
    gain: float = _INNER_GAIN
    reads: Array | None = None
    name: ClassVar[str] = "ridges"
    local: ClassVar[bool] = False
    forward, backward = _forward, _backward

    @classmethod
    def start(
        cls, n_units: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        units, X, params = cls(), seed.data.X[:_SAMPLE_ROWS].astype(float), []
        for width in (*units.inner, n_units):
            units, planes = units._planes(
                X[rng.integers(len(X), size=width)], X, seed, rng
            )
            params += [planes[:, :-1].ravel(), planes[:, -1]]
            X = units._passed_on([(planes[:, :-1], planes[:, -1:])], X.T).T
        return units, np.concatenate(params)

    def _planes(
        self, centers: Array, X: Array, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """Return random planes through some centres, and the units with their `reads`."""
        planes = random_hyperplanes(centers, X, rng)
        _, sets, in_pairs, _ = seed.constraints
        if not seed.constraints.limits_interactions:
            return self, planes
        reads = np.any(
            [
                sets.T[np.resize(rng.permutation(sets.shape[1]), len(planes))]
                for _ in range(1 + in_pairs)
            ],
            axis=0,
        )
        normals = planes[:, :-1] * reads
        normals /= (X @ normals.T).std(axis=0)[:, None] + 0.1
        planes = np.column_stack([normals, -(normals * centers).sum(axis=1)])
        return replace(
            self, reads=reads if self.reads is None else np.vstack([self.reads, reads])
        ), planes

    def grown(
        self, params: Array, count: int, seed: Seed, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        *inner, (_, theta) = _layers(params, len(seed.stand_ins), self.inner)
        centers, X = (
            self._passed_on(inner, rows.T).T
            for rows in (seed.worst_rows(count, rng), seed.data.X[:_SAMPLE_ROWS])
        )
        units, planes = self._planes(centers, X, seed, rng)
        parts = params[: -len(theta)], planes[:, :-1], theta, planes[:, -1]
        return units, np.concatenate([part.ravel() for part in parts])

    def _monotone(
        self, params: Array, signs: Array, directions: Array
    ) -> tuple[Self, Array]:
        # Every other unit falls and has a negative weight, so the sum can bend both ways.
        ways = np.resize([1, -1], self.sizes(len(params), len(directions))[0])
        signs[: -len(ways)] = np.outer(ways, directions).ravel()
        return replace(self, tilt=1.0), ways

    def _outputs(self, W: Array, theta: Array, X: Array) -> Array:
        a = W @ X + theta
        value = np.sqrt(a * a + self.smoothness**2)
        return value + self.tilt * a if self.tilt else value

    def _passed_on(self, layers: list[tuple[Array, Array]], X: Array) -> Array:
        for W, theta in layers:
            X = (self._outputs(W, theta, X) - self.offset) * self.gain
        return X

    def _graph(self, params: Array, rows: Rows) -> Array:
        *inner, last = _layers(params, len(rows.stand_ins), self.inner)
        return self._outputs(*last, self._passed_on(inner, rows.filled))

    def _inner_shape(self, n_features: int) -> tuple[int, int]:
        """Return the inner layers' number of parameters, and that of one outer unit."""
        widths = n_features, *self.inner
        return sum((m + 1) * n for m, n in pairwise(widths)), widths[-1] + 1

    def sizes(self, n_params: int, n_features: int) -> tuple[int, int]:
        n_inner, per_unit = self._inner_shape(n_features)
        n_units = (n_params - n_inner) // per_unit
        return n_units, n_units + 2 * sum(self.inner)

    def arguments(self) -> tuple[Any, Any]:
        return [self.inner], [self.smoothness, self.tilt, self.offset, self.gain]

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        n_inner, per_unit = self._inner_shape(n_features)
        return (n_inner + n_units * per_unit,)

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        rates = (
            1.0
            if self.reads is None
            else np.append(self.reads, np.ones(len(self.reads)))
        )
        # A ridge starts at random, so it is pulled gently, and towards 0.
        return Prior(rates, stiffness=0.25, anchor=0.0)


@dataclass
class DeepRidges(Ridges, tag="deep_ridges"):
    """Ridges on two inner layers."""

    inner: tuple[int, ...] = _INNER_WIDTHS
    name: ClassVar[str] = "deep_ridges"

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        rates = np.full(shape, _LATER_RATE)
        rates[: self.inner[0] * (len(stand_ins) + 1)] = 1
        # Pulled towards 0, the layers' product would shrink too fast.
        return Prior(rates, stiffness=0.25)
