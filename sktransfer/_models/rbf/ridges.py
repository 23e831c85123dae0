"""Ridge multiquadric units, in a form that compiled training can call."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.scalar import ZERO
from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ...transfer._base import Prior, Rows, Units
from ...transfer._fan_in import hyperbola
from ...transfer._starts import random_hyperplanes

_SMOOTHNESS: Any = np.float32(0.3)
# A ridge starts at random, so it is pulled gently, and towards 0.
_PRIOR = Prior(stiffness=0.25, anchor=0.0)


@Kernel
def forward(params: Array, X: Array, out: Array, slopes: Array) -> None:
    """Fill in the outputs and their derivatives, of shape (n_units, n_rows)."""
    n_units, n_weights = len(out), len(out) * len(X)
    np.dot(params[:n_weights].reshape(n_units, len(X)), X, slopes)
    for unit in range(n_units):
        bias = params[n_weights + unit]
        for row in range(X.shape[1]):
            out[unit, row], slopes[unit, row] = hyperbola(
                slopes[unit, row] + bias, _SMOOTHNESS
            )


@Kernel
def backward(X: Array, slopes: Array, weights: Array, gradient: Array) -> None:
    """Fill in the gradient of sum(weights * out)."""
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
class Ridges(Record, Units, tag="ridges"):
    """sqrt((W.x + theta)^2 + 0.3^2). The parameters are flat: all W, then all theta."""

    local: ClassVar[bool] = False

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return (n_units * (n_features + 1),)

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        return _PRIOR

    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        X = np.ascontiguousarray(rows.filled.T)
        outputs, slopes = np.empty(
            (2, len(params) // (len(X) + 1), X.shape[1]), X.dtype
        )
        forward(params, X, outputs, slopes)

        def vjp(weights: Array) -> Array:
            gradient = np.empty_like(params)
            backward(X, slopes, np.ascontiguousarray(weights.T), gradient)
            return gradient

        return outputs.T, vjp


def start_ridges(
    centers: Array, X: Array, rng: np.random.Generator
) -> tuple[Ridges, Array]:
    """Return ridges through some centres, and their parameters."""
    planes = random_hyperplanes(centers, X, rng)
    return Ridges(), np.r_[planes[:, :-1].ravel(), planes[:, -1]]
