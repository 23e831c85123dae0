"""Functions with a width per feature, most of D^2 = sum_i ((x_i - t_i) / b_i)^2.

A unit's 2N parameters are [t, log b].
"""

from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, TWO, ZERO, log, positive, sigmoid
from .._runtime.typing import Array
from ._activations import (
    decay,
    logistic,
    reciprocal,
    scaled_distance,
    scaled_squared_offset,
    unpack_center_and_width,
)
from ._algebra import elementwise, with_one
from ._composed import Composed, Normalizable
from ._per_feature import per_feature
from ._program import Arrays, Node, Operation, OperationKernel
from ._starts import Start, with_blocks

_LOG_PI: Any = np.float32(np.log(np.pi))


class _Ellipsoidal(Composed):
    _cost, _operation = 0.45, scaled_distance
    _per_feature = 2

    def _start(self, start: Start) -> Array:
        return start.covering(self, start.with_blocks)


class _EllipsoidalDensity(_Ellipsoidal, Normalizable):
    # A factor's b for a spread of 1.
    _width: ClassVar[float]

    def with_moments(self, centers: Array, spreads: Array) -> Array:
        return np.r_[centers, np.log(self._width * spreads)]

    def limits(self, floors: Array) -> tuple[Array, Array]:
        free = np.full(len(floors), np.inf)
        return self.with_moments(-free, floors), np.r_[free, free]


@inlined
def _unpack_density(params: Array, unit: int, i: int) -> Any:
    shape = unpack_center_and_width(params, unit, i)
    return shape, log(shape[1])


@inlined
def _log_gaussian(x: float, x_next: float, unpacked: Any) -> Any:
    shape, log_scale = unpacked
    square, (by_center, by_width) = scaled_squared_offset(x, x_next, shape)
    return log_scale - square - _LOG_PI / TWO, (-by_center, -by_width - ONE)


_log_gaussians = per_feature(
    _unpack_density, _log_gaussian, n_kinds=2, product=False, takes_nan=True
)


class EllipsoidalGaussian(_EllipsoidalDensity):
    """exp(-D^2), with D^2 = sum_i ((x_i - t_i) / b_i)^2."""

    name, equation, local = "ellipsoidal_gaussian", "22", True
    _width, _log_factors = 2**0.5, _log_gaussians
    _function = decay

    def draw(self, params: Array, rng: np.random.Generator) -> Array:
        centers, log_widths = np.hsplit(params, 2)
        return rng.normal(centers, np.exp(log_widths) / self._width)


@elementwise
def _logistic_decay(a: float) -> Any:
    half = sigmoid(-a)
    return TWO * half, TWO * half * (half - ONE)


class EllipsoidalLogistic(_Ellipsoidal):
    """2 / (1 + exp(D^2)), with D^2 = sum_i ((x_i - t_i) / b_i)^2."""

    name, equation, local = "ellipsoidal_logistic", "24", True
    _function = _logistic_decay


class EllipsoidalQuadratic(_Ellipsoidal):
    """1 / (1 + D^2), with D^2 = sum_i ((x_i - t_i) / b_i)^2."""

    name, equation, local = "ellipsoidal_quadratic", "28", True
    _function = reciprocal


@inlined
def _cauchy_factor(x: float, x_next: float, unpacked: Any) -> Any:
    square, (by_center, by_width) = scaled_squared_offset(x, x_next, unpacked)
    value = ONE / (ONE + square)
    return value, (-value * by_center, -value * by_width)


_cauchy_factors = per_feature(
    unpack_center_and_width, _cauchy_factor, n_kinds=2, product=True, takes_nan=True
)


@inlined
def _log_cauchy(x: float, x_next: float, unpacked: Any) -> Any:
    shape, log_scale = unpacked
    value, (by_center, by_width) = _cauchy_factor(x, x_next, shape)
    return log_scale + log(value) - _LOG_PI, (by_center, by_width - ONE)


_log_cauchys = per_feature(
    _unpack_density, _log_cauchy, n_kinds=2, product=False, takes_nan=True
)


class QuadraticProduct(_EllipsoidalDensity):
    """prod_i 1 / (1 + ((x_i - t_i) / b_i)^2)."""

    name, equation, local = "quadratic_product", "27", True
    heavy_tailed, _width, _log_factors = True, 0.7, _log_cauchys
    _operation = _cauchy_factors

    def draw(self, params: Array, rng: np.random.Generator) -> Array:
        centers, log_widths = np.hsplit(params, 2)
        return centers + np.exp(log_widths) * rng.standard_cauchy(centers.shape)


@inlined
def _log_odds(x: float, _: float, unpacked: Any) -> Any:
    center, inverse_width = unpacked
    by_center = x * (TWO * inverse_width) * (TWO * inverse_width)
    return center * by_center, (by_center, -TWO * center * by_center)


_gaussian_odds = per_feature(
    unpack_center_and_width, _log_odds, n_kinds=2, product=False
)


class NormalizedGaussian(_Ellipsoidal):
    """G(x; t, b) / (G(x; t, b) + G(x; -t, b)), for the ellipsoidal Gaussian G.

    This equals sigma(4 sum_i x_i t_i / b_i^2), which is how it is computed. Every
    unit's boundary passes through the origin, so a layer of them is an odd function.
    BiradialRBF therefore gives them one more feature, which is always 1.
    """

    name, equation = "normalized_gaussian", "30"
    _function, _has_constant = logistic, False

    def _in_network(self) -> Self:
        units = copy(self)
        units._has_constant = self._is_compiled  # A subclass's own maths would lack it.
        return units

    def n_params(self, n_features: int) -> int:
        return 2 * (n_features + self._has_constant)

    def _start(self, start: Start) -> Array:
        planes = start.hyperplanes()
        return with_blocks(planes if self._has_constant else planes[:, :-1], np.log(2))

    def _activation(self, params: Array, x: Node) -> Node:
        return _gaussian_odds(params, with_one(x) if self._has_constant else x)


@inlined
def _whiten(params: Array, X: Array, factor: Array, offsets: Array, z: Array) -> None:
    """Fill in the lower half of one unit's L, x - t, and z = L (x - t)."""
    n, share = len(X), X.dtype.type(1 / len(X))
    for i in range(n):
        factor[i, i] = positive(-params[n + i])
        for j in range(i):
            factor[i, j] = share * params[2 * n + i * (i - 1) // 2 + j]
        for row in range(X.shape[1]):
            offsets[i, row] = X[i, row] - params[i]
    np.dot(factor, offsets, z)


@OperationKernel
def _whitened_distance(node: Arrays) -> None:
    X, out, offsets = node.first, node.out, node.memo
    factor, z = np.zeros((len(X), len(X)), X.dtype), np.empty(X.shape, X.dtype)
    for unit in range(len(out)):
        _whiten(node.params[unit], X, factor, offsets, z)
        for row in range(X.shape[1]):
            out[unit, row] = ZERO
        for i in range(len(X)):
            for row in range(X.shape[1]):
                out[unit, row] += z[i, row] * z[i, row]


@OperationKernel
def _whitened_distance_back(node: Arrays, by: Arrays) -> None:
    X, weights, offsets, n = node.first, by.out, node.memo, len(node.first)
    factor, by_factor = np.zeros((n, n), X.dtype), np.zeros((n, n), X.dtype)
    z, share = np.empty(X.shape, X.dtype), X.dtype.type(1 / n)
    for unit in range(len(weights)):
        _whiten(node.params[unit], X, factor, offsets, z)
        gradient = by.params[unit]
        for i in range(n):
            total = gradient[i] = ZERO
            for row in range(X.shape[1]):
                z[i, row] *= TWO * weights[unit, row]
                total += z[i, row]
            for j in range(i + 1):
                gradient[j] -= factor[i, j] * total
        np.dot(z, offsets.T, by_factor)
        for i in range(n):
            gradient[n + i] = -by_factor[i, i] * factor[i, i]
            for j in range(i):
                gradient[2 * n + i * (i - 1) // 2 + j] = share * by_factor[i, j]


_mahalanobis_distance = Operation(_whitened_distance, _whitened_distance_back)


class Mahalanobis(Composed):
    """exp(-norm(L (x - t))^2), a Gaussian with a full covariance (L'L)^-1 / 2.

    L is lower triangular. A unit's N (N + 3) / 2 parameters are t, minus the logarithm
    of L's diagonal, and N times the rest of L, row by row.
    """

    name, equation, local = "mahalanobis", "26", True
    _cost, _function = 0.6, decay

    def n_params(self, n_features: int) -> int:
        return n_features * (n_features + 3) // 2

    def _start(self, start: Start) -> Array:
        params = EllipsoidalGaussian()._start(start)
        extra = self.n_params(start.n_features) - params.shape[1]
        return np.pad(params, [(0, 0), (0, extra)])

    def _activation(self, params: Array, x: Node) -> Node:
        return _mahalanobis_distance(params, x, n_memo=x.height)
