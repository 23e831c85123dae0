"""Functions of the Euclidean distance D = |x - t|.

A unit's N + 1 parameters are [t, log b], where b is its width.
"""

from typing import Any

import numpy as np

from .._runtime.checks import check_between
from .._runtime.scalar import HALF, TINY, TWO, exp, log, positive
from .._runtime.typing import Array
from ._activations import (
    decay,
    lorentzian,
    reciprocal,
    relative_distance,
    square_root,
    squared_distance,
)
from ._algebra import elementwise, from_log
from ._base import Rows, per_feature_graph
from ._composed import Composed, Separable
from ._program import Node
from ._starts import Start

# The multiquadrics start with a width of this share of the typical distance.
_CORE = 0.25
# A smaller base would take a negative power's slope past the range of float32.
_LEAST_BASE: Any = np.float32(1e-7)


@elementwise
def _shifted_power(a: float, log_width: float, exponent: float) -> Any:
    """(a + b^2)^exponent."""
    width = positive(log_width)
    base = a + width * width
    base = base if base > _LEAST_BASE else _LEAST_BASE
    value = exp(exponent * log(base))
    slope = exponent * value / base
    return value, slope, TWO * width * width * slope


def _multiquadric(params: Array, x: Node, exponent: float) -> Node:
    distances = squared_distance(params[:, :-1], x)
    return _shifted_power(distances, params=params[:, -1:], options=[exponent])


@elementwise
def _spline(a: float) -> Any:
    half_log = HALF * log(a + TINY * TINY)
    return a * half_log, half_log + HALF


class _Radial(Composed):
    _cost = 0.6
    _per_feature, _per_unit = 1, 1
    _operation = staticmethod(relative_distance)

    def _start(self, start: Start) -> Array:
        return start.covering(self, start.with_column)


class Gaussian(_Radial, Separable):
    """exp(-D^2 / b^2), the unit of the classical RBF network."""

    name, equation, local = "gaussian", "14", True
    _function = decay

    def _graph(self, params: Array, rows: Rows) -> Array:
        t, b = params.T[:-1, :, None], from_log(params[:, -1:])
        squares = per_feature_graph(lambda x: np.square(x - t), rows)
        return np.exp(squares.sum(axis=0) / -(b**2))


class InverseQuadratic(_Radial):
    """1 / (1 + D^2 / b^2)."""

    name, equation, local = "inverse_quadratic", "12", True
    _function = reciprocal


class InverseQuartic(_Radial):
    """1 / (1 + D^4 / b^4)."""

    name, equation, local = "inverse_quartic", "13", True
    _function = lorentzian


class Distance(Composed):
    """D itself. A unit's N parameters are [t]."""

    name, equation = "distance", "15"
    _cost = 0.6
    _per_feature = 1
    _operation, _function = squared_distance, square_root

    def _start(self, start: Start) -> Array:
        return start.centers.copy()


class _Quadric(_Radial):
    def _start(self, start: Start) -> Array:
        return start.with_column(np.log(_CORE * start.typical_distance()))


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

    def _activation(self, params: Array, x: Node) -> Node:
        return _multiquadric(params, x, -self.exponent)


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

    def _activation(self, params: Array, x: Node) -> Node:
        return _multiquadric(params, x, self.exponent)


class ThinPlate(_Radial):
    """(D / b)^2 ln(D / b), and 0 at the centre. The paper's b is 1 / b here."""

    name, equation = "thin_plate", "18"
    _function = _spline

    def _start(self, start: Start) -> Array:
        # Here the typical row is at the bottom of the bowl, and the logarithm, which
        # is all that tells units apart from one quadratic, counts for most.
        return start.with_column(np.log(start.typical_distance()) + 0.5)
