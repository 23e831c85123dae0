"""Functions of the Euclidean distance D = |x - t|.

A unit's N + 1 parameters are [t, log b], where b is its width.
"""

import numpy as np

from .._runtime.checks import check_between
from .._runtime.typing import Array, Pass
from ._activations import decay, lorentzian, reciprocal, square_root, squared_distance
from ._algebra import add, chain, from_log, multiply, power_of_scale
from ._base import Rows, Separable, Transfer, per_feature_graph
from ._starts import covering, typical_distance, with_columns

# The multiquadrics start with a width of this share of the typical distance.
_CORE = 0.25


def relative_distance(params: Array, X: Array, stand_ins: Array | None = None) -> Pass:
    """Return D^2 / b^2, for parameters [t, log b]."""
    distances = squared_distance(params[:, :-1], X, stand_ins)
    return multiply(distances, power_of_scale(params[:, -1], -2))


def _multiquadric(params: Array, X: Array, exponent: float) -> Pass:
    inner = add(squared_distance(params[:, :-1], X), power_of_scale(params[:, -1], 2))
    bases = np.maximum(inner[0], 1e-7)  # So that a negative power fits a float32.
    values = np.exp(exponent * np.log(bases))
    return chain(inner, values, exponent * values / bases)


class _Radial(Transfer):
    def n_params(self, n_features: int) -> int:
        return n_features + 1

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        return covering(
            self, lambda width: with_columns(centers, width), centers, X, coverage
        )


class Gaussian(_Radial, Separable):
    """exp(-D^2 / b^2), the unit of the classical RBF network."""

    name, equation, local = "gaussian", "14", True

    def marginalize(self, params: Array, X: Array, stand_ins: Array | None) -> Pass:
        return decay(relative_distance(params, X, stand_ins))

    def _graph(self, params: Array, rows: Rows) -> Array:
        t, b = params.T[:-1, :, None], from_log(params[:, -1:])
        squares = per_feature_graph(lambda x: np.square(x - t), rows)
        return np.exp(squares.sum(axis=0) / -(b**2))


class InverseQuadratic(_Radial):
    """1 / (1 + D^2 / b^2)."""

    name, equation, local = "inverse_quadratic", "12", True

    def forward(self, params: Array, X: Array) -> Pass:
        return reciprocal(relative_distance(params, X))


class InverseQuartic(_Radial):
    """1 / (1 + D^4 / b^4)."""

    name, equation, local = "inverse_quartic", "13", True

    def forward(self, params: Array, X: Array) -> Pass:
        return lorentzian(relative_distance(params, X))


class Distance(Transfer):
    """D itself. A unit's N parameters are [t]."""

    name, equation = "distance", "15"

    def n_params(self, n_features: int) -> int:
        return n_features

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        return centers.copy()

    def forward(self, params: Array, X: Array) -> Pass:
        return square_root(squared_distance(params, X))


class _Quadric(_Radial):
    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        return with_columns(centers, np.log(_CORE * typical_distance(centers, X)))


class InverseMultiquadric(_Quadric):
    """(b^2 + D^2)^-exponent.

    Parameters
    ----------
    exponent : float in (0, 4), default=0.5
    """

    name, equation, local = "inverse_multiquadric", "16", True

    def __init__(self, exponent: float = 0.5) -> None:
        self.exponent = exponent

    def check_options(self) -> None:
        check_between("exponent", self.exponent, 0, 4)

    def forward(self, params: Array, X: Array) -> Pass:
        return _multiquadric(params, X, -float(self.exponent))


class Multiquadric(_Quadric):
    """(b^2 + D^2)^exponent.

    Parameters
    ----------
    exponent : float in (0, 1), default=0.5
    """

    name, equation = "multiquadric", "17"

    def __init__(self, exponent: float = 0.5) -> None:
        self.exponent = exponent

    def check_options(self) -> None:
        check_between("exponent", self.exponent, 0, 1)

    def forward(self, params: Array, X: Array) -> Pass:
        return _multiquadric(params, X, float(self.exponent))


class ThinPlate(_Radial):
    """(D / b)^2 ln(D / b), and 0 at the centre. The paper's b is 1 / b here."""

    name, equation = "thin_plate", "18"

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        # Here the typical row is at the bottom of the bowl, and the logarithm, which
        # is all that tells units apart from one quadratic, counts for most.
        return with_columns(centers, np.log(typical_distance(centers, X)) + 0.5)

    def forward(self, params: Array, X: Array) -> Pass:
        inner = relative_distance(params, X)
        half_logs = np.log(inner[0] + 1e-30) / 2
        return chain(inner, inner[0] * half_logs, half_logs + 0.5)
