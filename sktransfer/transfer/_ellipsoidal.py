"""Functions with a width per feature, most of D^2 = sum_i ((x_i - t_i) / b_i)^2.

A unit's 2N parameters are [t, log b].
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import MAX_LOG_SCALE, ONE, TWO, log, sigmoid
from .._runtime.typing import Array, Pass
from ._activations import (
    decay,
    fan_in,
    logistic,
    reciprocal,
    scaled_distance,
    scaled_squared_offset,
    unpack_center_and_width,
)
from ._base import Normalizable, Transfer
from ._loops import OutputFunction, PerFeature
from ._starts import covering, random_hyperplanes, with_blocks

# Mahalanobis units are evaluated in groups of about this many whitened numbers.
_GROUP_SIZE = 2**17
_LOG_PI: Any = np.float32(np.log(np.pi))


class _Ellipsoidal(Transfer):
    def n_params(self, n_features: int) -> int:
        return 2 * n_features

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        return covering(
            self, lambda width: with_blocks(centers, width), centers, X, coverage
        )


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


_log_gaussians = PerFeature(_unpack_density, _log_gaussian, n_kinds=2, product=False)


class EllipsoidalGaussian(_EllipsoidalDensity):
    """exp(-D^2), with D^2 = sum_i ((x_i - t_i) / b_i)^2."""

    name, equation, local = "ellipsoidal_gaussian", "22", True
    _width = 2**0.5

    def marginalize(self, params: Array, X: Array, stand_ins: Array | None) -> Pass:
        return decay(scaled_distance(params, X, stand_ins))

    def log_density(self, params: Array, X: Array) -> Pass:
        return _log_gaussians(params, X)

    def draw(self, params: Array, rng: np.random.Generator) -> Array:
        centers, log_widths = np.hsplit(params, 2)
        return rng.normal(centers, np.exp(log_widths) / self._width)


@OutputFunction
@inlined
def _logistic_decay(a: float, _: float) -> Any:
    half = sigmoid(-a)
    return TWO * half, TWO * half * (half - ONE)


class EllipsoidalLogistic(_Ellipsoidal):
    """2 / (1 + exp(D^2)), with D^2 = sum_i ((x_i - t_i) / b_i)^2."""

    name, equation, local = "ellipsoidal_logistic", "24", True

    def forward(self, params: Array, X: Array) -> Pass:
        return _logistic_decay(scaled_distance(params, X))


class EllipsoidalQuadratic(_Ellipsoidal):
    """1 / (1 + D^2), with D^2 = sum_i ((x_i - t_i) / b_i)^2."""

    name, equation, local = "ellipsoidal_quadratic", "28", True

    def forward(self, params: Array, X: Array) -> Pass:
        return reciprocal(scaled_distance(params, X))


@inlined
def _cauchy_factor(x: float, x_next: float, unpacked: Any) -> Any:
    square, (by_center, by_width) = scaled_squared_offset(x, x_next, unpacked)
    value = ONE / (ONE + square)
    return value, (-value * by_center, -value * by_width)


_cauchy_factors = PerFeature(
    unpack_center_and_width, _cauchy_factor, n_kinds=2, product=True
)


@inlined
def _log_cauchy(x: float, x_next: float, unpacked: Any) -> Any:
    shape, log_scale = unpacked
    value, (by_center, by_width) = _cauchy_factor(x, x_next, shape)
    return log_scale + log(value) - _LOG_PI, (by_center, by_width - ONE)


_log_cauchys = PerFeature(_unpack_density, _log_cauchy, n_kinds=2, product=False)


class QuadraticProduct(_EllipsoidalDensity):
    """prod_i 1 / (1 + ((x_i - t_i) / b_i)^2)."""

    name, equation, local = "quadratic_product", "27", True
    heavy_tailed, _width = True, 0.7

    def marginalize(self, params: Array, X: Array, stand_ins: Array | None) -> Pass:
        return _cauchy_factors(params, X, stand_ins)

    def log_density(self, params: Array, X: Array) -> Pass:
        return _log_cauchys(params, X)

    def draw(self, params: Array, rng: np.random.Generator) -> Array:
        centers, log_widths = np.hsplit(params, 2)
        return centers + np.exp(log_widths) * rng.standard_cauchy(centers.shape)


class NormalizedGaussian(_Ellipsoidal):
    """G(x; t, b) / (G(x; t, b) + G(x; -t, b)), for the ellipsoidal Gaussian G.

    This equals sigma(4 sum_i x_i t_i / b_i^2), which is how it is computed. Every
    unit's boundary passes through the origin, so a layer of them is an odd function.
    BiradialRBF therefore gives them one more feature, which is always 1.
    """

    name, equation = "normalized_gaussian", "30"
    _has_threshold = False

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        normals, thresholds = np.hsplit(random_hyperplanes(centers, X, rng), [-1])
        if (X[:, -1] == 1).all():  # A constant input can move each plane to its centre.
            normals[:, -1:] += thresholds
        return with_blocks(normals, np.log(2))

    def forward(self, params: Array, X: Array) -> Pass:
        centers, log_widths = np.hsplit(params, 2)
        scales = 4 * np.exp(-2 * np.clip(log_widths, -MAX_LOG_SCALE, MAX_LOG_SCALE))
        normals = centers * scales
        outputs, plane_vjp = logistic(fan_in(np.pad(normals, [(0, 0), (0, 1)]), X))

        def vjp(weights: Array) -> Array:
            by_normal = plane_vjp(weights)[:, :-1]
            return np.hstack([by_normal * scales, -2 * by_normal * normals])

        return outputs, vjp


def _mahalanobis_distance(params: Array, X: Array) -> Pass:
    n_units, (n_rows, n_features) = len(params), X.shape
    diagonal, below = np.arange(n_features), np.tril_indices(n_features, -1)
    centers, log_widths, shears = np.hsplit(params, [n_features, 2 * n_features])
    scales = np.exp(-np.clip(log_widths, -MAX_LOG_SCALE, MAX_LOG_SCALE))
    # Each unit's map x -> L(x - t), as one matrix that acts on [x, 1].
    maps = np.zeros((n_units, n_features, n_features + 1), params.dtype)
    maps[:, diagonal, diagonal] = scales
    maps[:, *below] = shears / n_features
    factors = maps[:, :, :-1]
    maps[:, :, -1] = -np.einsum("uij,uj->ui", factors, centers)
    rows = np.column_stack([X, np.ones(n_rows, X.dtype)])
    step = max(1, _GROUP_SIZE // rows.size)

    def whitened() -> Iterator[tuple[slice, Array]]:
        for start in range(0, n_units, step):
            group = slice(start, start + step)
            z = np.dot(maps[group].reshape(-1, n_features + 1), rows.T)
            yield group, z.reshape(-1, n_features, n_rows)

    def vjp(weights: Array) -> Array:
        by_map = np.empty_like(maps)
        for group, z in whitened():
            z *= 2 * weights.T[group, None, :]
            by_map[group] = np.dot(z.reshape(-1, n_rows), rows).reshape(
                maps[group].shape
            )
        by_factor = by_map[:, :, :-1] - by_map[:, :, -1:] * centers[:, None, :]
        by_center = -np.einsum("uij,ui->uj", factors, by_map[:, :, -1])
        by_width = -by_factor[:, diagonal, diagonal] * scales
        return np.hstack([by_center, by_width, by_factor[:, *below] / n_features])

    squares = [np.einsum("uir,uir->ur", z, z) for _, z in whitened()]
    return np.vstack(squares).T, vjp


class Mahalanobis(Transfer):
    """exp(-norm(L (x - t))^2), a Gaussian with a full covariance (L'L)^-1 / 2.

    L is lower triangular. A unit's N (N + 3) / 2 parameters are t, minus the logarithm
    of L's diagonal, and N times the rest of L, row by row.
    """

    name, equation, local = "mahalanobis", "26", True

    def n_params(self, n_features: int) -> int:
        return n_features * (n_features + 3) // 2

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        params = EllipsoidalGaussian().initialize(centers, X, coverage, rng)
        extra = self.n_params(X.shape[1]) - params.shape[1]
        return np.pad(params, [(0, 0), (0, extra)])

    def forward(self, params: Array, X: Array) -> Pass:
        return decay(_mahalanobis_distance(params, X))
