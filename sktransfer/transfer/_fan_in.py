"""Functions of the fan-in activation I = W.x + theta.

A unit's N + 1 parameters are [W, theta]. The paper's slope s is part of W.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from .._runtime.checks import check_between, check_count
from .._runtime.compile import inlined
from .._runtime.scalar import HALF, ONE, ZERO, clip, tanh
from .._runtime.typing import Array, Pass
from ._activations import fan_in, logistic, lorentzian
from ._base import Activated, Transfer, Units
from ._loops import OutputFunction
from ._starts import random_hyperplanes

_STEEPNESSES = (1, 2, 4, 8, 16)


def fan_in_graph(params: Array, X: Array) -> Array:
    """Return I for parameters [W, theta], with the rows along the last axis."""
    return params[:, :-1] @ X + params[:, -1:]


class FanIn(Activated):
    """An output function of I = W.x + theta."""

    # Whether that function never falls.
    _rises = True

    def _monotone(
        self, params: Array, signs: Array, directions: Array
    ) -> tuple[Units, Array]:
        if not self._rises:
            return super()._monotone(params, signs, directions)
        signs[:, :-1] = directions
        return self, np.ones(len(params))

    def n_params(self, n_features: int) -> int:
        return n_features + 1

    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        return random_hyperplanes(centers, X, rng)

    def activation(self, params: Array, X: Array) -> Pass:
        return fan_in(params, X)

    def _activation_graph(self, params: Array, X: Array) -> Array:
        return fan_in_graph(params, X)

    def input_gradient(self, params: Array, X: Array, weights: Array) -> Array:
        return np.dot(params[:, :-1].T, weights.T).T


@OutputFunction
@inlined
def _staircase(a: float, n_steps: float) -> Any:
    level = np.floor(a + HALF * (n_steps + ONE))
    return min(max(level, ZERO), n_steps) / n_steps, ZERO


class _SmoothSteps(FanIn):
    """The mean of a sigmoid at each threshold of :class:`Multistep`."""

    def __init__(self, n_steps: int, steepness: float) -> None:
        self.n_steps = n_steps
        self.steepness = steepness

    def output(self, activations: Array) -> tuple[Array, Array]:
        values, slopes = np.zeros_like(activations), np.zeros_like(activations)
        for step in range(self.n_steps):
            shifted = activations - (step - (int(self.n_steps) - 1) / 2)
            value, slope = logistic.evaluate(self.steepness * shifted)
            values += value
            slopes += slope
        return values / int(self.n_steps), slopes * float(self.steepness / self.n_steps)


class Step(FanIn):
    """1 if I >= 0, else 0.

    It has no gradient, so a sigmoid is trained and steepened in its place, and the
    readout is then fitted to the hard outputs.
    """

    name, equation = "step", "section 2"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _staircase.evaluate(activations, 1)

    def _output_graph(self, a: Array) -> Array:
        return (a >= 0).astype(a.dtype)

    def surrogates(self) -> list[Transfer]:
        return [_SmoothSteps(1, 2 * steepness) for steepness in _STEEPNESSES]


class Multistep(FanIn):
    """The share of `n_steps` thresholds, 1 apart and centred on 0, that I reaches.

    It is trained as :class:`Step` is.

    Parameters
    ----------
    n_steps : int, default=4
    """

    name, equation = "multistep", "section 2"

    def __init__(self, n_steps: int = 4) -> None:
        self.n_steps = n_steps

    def check_options(self) -> None:
        check_count("n_steps", self.n_steps)

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _staircase.evaluate(activations, self.n_steps)

    def _output_graph(self, a: Array) -> Array:
        return np.clip(np.floor(a + (self.n_steps + 1) / 2) / self.n_steps, 0, 1)

    def surrogates(self) -> list[Transfer]:
        return [_SmoothSteps(self.n_steps, 3 * steepness) for steepness in _STEEPNESSES]


@OutputFunction
@inlined
def _ramp(a: float, _: float) -> Any:
    return HALF + HALF * clip(a, ONE), HALF if abs(a) < ONE else ZERO


class Semilinear(FanIn):
    """0 below I = -1, 1 above I = 1, and linear between."""

    name, equation = "semilinear", "section 2"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _ramp.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return (1 + np.clip(a, -1, 1)) / 2


class Logistic(FanIn):
    """1 / (1 + e^-I), the unit of a multilayer perceptron."""

    name, equation = "logistic", "2"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return logistic.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return expit(a)


@OutputFunction
@inlined
def _tanh(a: float, _: float) -> Any:
    value = tanh(a)
    return value, ONE - value * value


class Tanh(FanIn):
    """tanh(I)."""

    name, equation = "tanh", "3"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _tanh.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return np.tanh(a)


class Arctan(FanIn):
    """arctan(I)."""

    name, equation = "arctan", "section 2"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return np.arctan(activations), lorentzian.evaluate(activations)[0]

    def _output_graph(self, a: Array) -> Array:
        # onnxruntime has this function in single precision only.
        return np.arctan(a.astype(np.float32)).astype(a.dtype)


@OutputFunction
@inlined
def _softsign(a: float, _: float) -> Any:
    inverse = ONE / (abs(a) + ONE)
    return a * inverse, inverse * inverse


class Softsign(FanIn):
    """I / (abs(I) + 1)."""

    name, equation = "softsign", "5"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _softsign.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return a / (abs(a) + 1)


@OutputFunction
@inlined
def _algebraic(a: float, _: float) -> Any:
    q = np.sqrt(ONE + a * a)
    slope = ONE / (q * (ONE + q))
    return a * q * slope, slope


class Algebraic(FanIn):
    """I / (1 + sqrt(1 + I^2))."""

    name, equation = "algebraic", "6"

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _algebraic.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return a / (1 + np.sqrt(1 + a * a))


@inlined
def hyperbola(a: float, smoothness: float) -> Any:
    """Return sqrt(a^2 + smoothness^2) and its derivative."""
    value = np.sqrt(a * a + smoothness * smoothness)
    return value, a / value


_hyperbola = OutputFunction(hyperbola)


class RidgeMultiquadric(FanIn):
    """sqrt(I^2 + smoothness^2).

    Parameters
    ----------
    smoothness : float, default=0.3
        The paper's Delta. Towards 0 the function becomes abs(I).
    """

    name, equation = "ridge_multiquadric", "9"
    _rises = False

    def __init__(self, smoothness: float = 0.3) -> None:
        self.smoothness = smoothness

    def check_options(self) -> None:
        check_between("smoothness", self.smoothness, 1e-12, 1e12)

    def output(self, activations: Array) -> tuple[Array, Array]:
        return _hyperbola.evaluate(activations, self.smoothness)

    def _output_graph(self, a: Array) -> Array:
        return np.sqrt(a * a + self.smoothness**2)


class Lorentzian(FanIn):
    """1 / (1 + I^2): a ridge, which is local only along W."""

    name, equation = "lorentzian", "29"
    _rises = False

    def output(self, activations: Array) -> tuple[Array, Array]:
        return lorentzian.evaluate(activations)

    def _output_graph(self, a: Array) -> Array:
        return 1 / (1 + a * a)
