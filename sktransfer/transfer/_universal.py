"""Functions of both a fan-in and a distance, which learn how local to be."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, TWO, ZERO
from .._runtime.typing import Array
from ._activations import (
    decay,
    logistic,
    over_squared_width,
    reciprocal,
    relative_distance,
    square_root,
    squared_distance,
)
from ._algebra import fan_in, of_three, of_two, weighted_sum
from ._composed import Activated, Composed
from ._fan_in import fan_in_graph
from ._per_feature import per_feature
from ._program import Arrays, Node, Operation, OperationKernel
from ._radial import Gaussian, InverseQuadratic
from ._starts import Start


class _Sigmoidal(Activated):
    _function = logistic

    def _output_graph(self, a: Array) -> Array:
        return expit(a)


@OperationKernel
def _append_bowl(node: Arrays) -> None:
    """Give [x, 1, the mean of x^2]."""
    X, out, n = node.first, node.out, len(node.first)
    for row in range(X.shape[1]):
        out[n, row], out[n + 1, row] = ONE, ZERO
    for i in range(n):
        for row in range(X.shape[1]):
            out[i, row] = X[i, row]
            out[n + 1, row] += X[i, row] * X[i, row] / np.float32(n)


@OperationKernel
def _drop_bowl(node: Arrays, by: Arrays) -> None:
    X, weights, by_X, n = node.first, by.out, by.first, len(node.first)
    for i in range(n):
        for row in range(X.shape[1]):
            through_bowl = TWO * X[i, row] * weights[n + 1, row] / np.float32(n)
            by_X[i, row] += weights[i, row] + through_bowl


class Circular(_Sigmoidal):
    """sigma(W.x + W_0 + W_(N+1) norm(x)^2), whose boundary is a plane or a sphere.

    A unit's N + 2 parameters are [W, W_0, N W_(N+1)].
    """

    name, equation = "circular", "31"
    _per_feature, _per_unit = 1, 2

    def _start(self, start: Start) -> Array:
        return np.pad(start.hyperplanes(), [(0, 0), (0, 1)])

    def _activation(self, params: Array, x: Node) -> Node:
        terms = Operation(_append_bowl, _drop_bowl).node(x.height + 2, x)
        return weighted_sum(params, terms)

    def _activation_graph(self, params: Array, X: Array) -> Array:
        bowls = params[:, -1:] / (params.shape[1] - 2)
        return fan_in_graph(params[:, :-1], X) + bowls * np.square(X).sum(axis=0)


@of_two
def _cone(plane: float, distance: float, opening: float) -> Any:
    return plane + opening * distance, ONE, opening, distance


class Conic(_Sigmoidal):
    """sigma(W.x + theta + omega norm(x - t)), whose boundary is a conic section.

    The bias theta stands for the paper's input N + 1, and takes in its -W.t. A unit's
    2N + 2 parameters are [W, theta, t, omega].
    """

    name, equation = "conic", "33"
    _cost = 0.5
    _per_feature, _per_unit = 2, 2

    def _start(self, start: Start) -> Array:
        planes = start.hyperplanes()
        planes[:, -1] += np.quantile(cdist(start.centers, start.X), 0.2, axis=1)
        return np.column_stack([planes, start.centers, -np.ones(len(start.centers))])

    def _activation(self, params: Array, x: Node) -> Node:
        planes, centers, openings = np.hsplit(params, [x.height + 1, -1])
        distances = square_root(squared_distance(centers, x))
        return _cone(fan_in(planes, x), distances, params=openings)

    def _activation_graph(self, params: Array, X: Array) -> Array:
        planes, centers, openings = np.hsplit(params, [params.shape[1] // 2, -1])
        squares = np.square(X[:, None] - centers.T[:, :, None]).sum(axis=0)
        return fan_in_graph(planes, X) + openings * np.sqrt(squares)


@of_two
def _square_and_add(a: float, b: float) -> Any:
    return a * a + b, TWO * a, ONE


class GaussianLorentzian(Composed):
    """1 / (1 + I^2 + norm(x - t)^2 / b^2), with I = W.x + theta.

    The paper's alpha is part of W and theta, and its beta is 1 / b^2. A unit's 2N + 2
    parameters are [W, theta, t, log b].
    """

    name, equation, local = "gaussian_lorentzian", "34", True
    _cost, _function = 0.5, reciprocal
    _per_feature, _per_unit = 2, 2

    def _start(self, start: Start) -> Array:
        spheres = InverseQuadratic()._start(start)
        spheres[:, -1] += 0.5  # The ridge narrows the unit too.
        return np.hstack([start.hyperplanes(), spheres])

    def _activation(self, params: Array, x: Node) -> Node:
        planes, spheres = np.hsplit(params, 2)
        return _square_and_add(fan_in(planes, x), relative_distance(spheres, x))


@inlined
def _unpack_axis(params: Array, unit: int, i: int) -> Any:
    return params[unit, 0, i], params[unit, -1, i]


@inlined
def _along_axis(x: float, _: float, unpacked: Any) -> Any:
    weight, center = unpacked
    return weight * (x - center), (x - center, -weight)


@inlined
def _squared_weight(x: float, _: float, unpacked: Any) -> Any:
    return unpacked[0] * unpacked[0], (TWO * unpacked[0],)


_projection = per_feature(_unpack_axis, _along_axis, n_kinds=2, product=False)
_squared_norm = per_feature(_unpack_axis, _squared_weight, n_kinds=1, product=False)


@of_three
def _stretched(squared_distance: float, along: float, squared_norm: float) -> Any:
    ratio = along / (ONE + squared_norm)
    value = squared_distance - along * ratio  # Rounding can take it below 0.
    return value if value > ZERO else ZERO, ONE, -TWO * ratio, ratio * ratio


class ExpQuadratic(Composed):
    """exp(alpha I^2 - beta norm(x - t)^2), with I = W.(x - t): a Gaussian drawn out along W.

    It would diverge if alpha norm(W)^2 passed beta, so beta = 1 / b^2 and
    alpha = beta / (1 + norm(W)^2). A unit's 2N + 1 parameters are [W, t, log b].
    """

    name, equation, local = "exp_quadratic", "before 34", True
    _function = decay
    _per_feature, _per_unit = 2, 1

    def _start(self, start: Start) -> Array:
        normals = start.rng.normal(size=start.centers.shape) / np.sqrt(start.n_features)
        return np.hstack([normals, Gaussian()._start(start)])

    def _activation(self, params: Array, x: Node) -> Node:
        normals, centers, log_widths = np.hsplit(params, [x.height, -1])
        distances = _stretched(
            squared_distance(centers, x),
            _projection(params[:, :-1], x),
            _squared_norm(normals, x),
        )
        return over_squared_width(distances, params=log_widths)
