"""Functions of both a fan-in and a distance, which learn how local to be."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from .._runtime.typing import Array, Pass
from ._activations import (
    decay,
    fan_in,
    logistic,
    reciprocal,
    square_root,
    squared_distance,
)
from ._algebra import add, chain, multiply, per_unit, power_of_scale
from ._base import Activated, Transfer
from ._fan_in import fan_in_graph
from ._radial import Gaussian, InverseQuadratic, relative_distance
from ._starts import random_hyperplanes


class _Sigmoidal(Activated):
    def output(self, activations: Array) -> tuple[Array, Array]:
        return logistic.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return expit(a)


class Circular(_Sigmoidal):
    """sigma(W.x + W_0 + W_(N+1) norm(x)^2), whose boundary is a plane or a sphere.

    A unit's N + 2 parameters are [W, W_0, N W_(N+1)].
    """

    name, equation = "circular", "31"

    def n_params(self, n_features: int) -> int:
        return n_features + 2

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        return np.pad(random_hyperplanes(centers, X, rng), [(0, 0), (0, 1)])

    def input_gradient(self, params: Array, X: Array, weights: Array) -> Array:
        bowl = np.dot(weights, params[:, -1:]) * X * (2 / X.shape[1])
        return np.dot(weights, params[:, :-2]) + bowl

    def activation(self, params: Array, X: Array) -> Pass:
        mean_squares = np.square(X).mean(axis=1)

        def vjp(weights: Array) -> Array:
            return np.dot(mean_squares, weights)[:, None]

        bowl = np.outer(params[:, -1], mean_squares).T, vjp
        return add(fan_in(params[:, :-1], X), bowl)

    def _activation_graph(self, params: Array, X: Array) -> Array:
        bowls = params[:, -1:] / (params.shape[1] - 2)
        return fan_in_graph(params[:, :-1], X) + bowls * np.square(X).sum(axis=0)


class Conic(_Sigmoidal):
    """sigma(W.x + theta + omega norm(x - t)), whose boundary is a conic section.

    The bias theta stands for the paper's input N + 1, and takes in its -W.t. A unit's
    2N + 2 parameters are [W, theta, t, omega].
    """

    name, equation = "conic", "33"

    def n_params(self, n_features: int) -> int:
        return 2 * n_features + 2

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        planes = random_hyperplanes(centers, X, rng)
        planes[:, -1] += np.quantile(cdist(centers, X), 0.2, axis=1)
        return np.column_stack([planes, centers, -np.ones(len(centers))])

    def input_gradient(self, params: Array, X: Array, weights: Array) -> Array:
        planes, centers, openings = np.hsplit(params, [X.shape[1] + 1, -1])
        slopes = square_root.evaluate(squared_distance(centers, X)[0])[1]
        pulls = 2 * weights * slopes * openings.T
        cones = pulls.sum(axis=1, keepdims=True) * X - np.dot(pulls, centers)
        return np.dot(weights, planes[:, :-1]) + cones

    def activation(self, params: Array, X: Array) -> Pass:
        planes, centers, openings = np.hsplit(params, [X.shape[1] + 1, -1])
        distances = square_root(squared_distance(centers, X))
        cones = multiply(distances, per_unit(openings[:, 0]))
        return add(fan_in(planes, X), cones)

    def _activation_graph(self, params: Array, X: Array) -> Array:
        planes, centers, openings = np.hsplit(params, [params.shape[1] // 2, -1])
        squares = np.square(X[:, None] - centers.T[:, :, None]).sum(axis=0)
        return fan_in_graph(planes, X) + openings * np.sqrt(squares)


class GaussianLorentzian(Transfer):
    """1 / (1 + I^2 + norm(x - t)^2 / b^2), with I = W.x + theta.

    The paper's alpha is part of W and theta, and its beta is 1 / b^2. A unit's 2N + 2
    parameters are [W, theta, t, log b].
    """

    name, equation, local = "gaussian_lorentzian", "34", True

    def n_params(self, n_features: int) -> int:
        return 2 * n_features + 2

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        spheres = InverseQuadratic().initialize(centers, X, coverage, rng)
        spheres[:, -1] += 0.5  # The ridge narrows the unit too.
        return np.hstack([random_hyperplanes(centers, X, rng), spheres])

    def forward(self, params: Array, X: Array) -> Pass:
        planes, spheres = np.hsplit(params, 2)
        ridge = fan_in(planes, X)
        squares = chain(ridge, np.square(ridge[0]), 2 * ridge[0])
        return reciprocal(add(squares, relative_distance(spheres, X)))


def _stretched_distance(params: Array, X: Array) -> Pass:
    """Return norm(x - t)^2 - (W.(x - t))^2 / (1 + norm(W)^2), for parameters [W, t]."""
    normals, centers = np.hsplit(params, 2)
    shrink = 1 / np.sqrt(1 + np.square(normals).sum(axis=1, keepdims=True))
    axes = normals * shrink
    along, along_vjp = fan_in(np.column_stack([axes, -(axes * centers).sum(axis=1)]), X)
    distances, distance_vjp = squared_distance(centers, X)

    def vjp(weights: Array) -> Array:
        by_axis, by_bias = np.hsplit(along_vjp(-2 * weights * along), [-1])
        by_axis = by_axis - by_bias * centers
        by_normal = by_axis - axes * (axes * by_axis).sum(axis=1, keepdims=True)
        return np.hstack([by_normal * shrink, distance_vjp(weights) - by_bias * axes])

    # Rounding can take the difference below 0.
    return np.maximum(distances - np.square(along), 0), vjp


class ExpQuadratic(Transfer):
    """exp(alpha I^2 - beta norm(x - t)^2), with I = W.(x - t): a Gaussian drawn out along W.

    It would diverge if alpha norm(W)^2 passed beta, so beta = 1 / b^2 and
    alpha = beta / (1 + norm(W)^2). A unit's 2N + 1 parameters are [W, t, log b].
    """

    name, equation, local = "exp_quadratic", "before 34", True

    def n_params(self, n_features: int) -> int:
        return 2 * n_features + 1

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        normals = rng.normal(size=centers.shape) / np.sqrt(X.shape[1])
        return np.hstack([normals, Gaussian().initialize(centers, X, coverage, rng)])

    def forward(self, params: Array, X: Array) -> Pass:
        distances = _stretched_distance(params[:, :-1], X)
        return decay(multiply(distances, power_of_scale(params[:, -1], -2)))
