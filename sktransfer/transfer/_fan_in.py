"""Functions of the fan-in activation I = W.x + theta.

A unit's N + 1 parameters are [W, theta]. The paper's slope s is part of W.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from .._runtime.checks import check_between, check_count
from .._runtime.compile import inlined
from .._runtime.scalar import HALF, ONE, TWO, ZERO, clip, tanh
from .._runtime.typing import Array
from ._activations import logistic, logistic_with_slope, lorentzian
from ._algebra import Elementwise, elementwise, fan_in
from ._base import Transfer, Units
from ._composed import Activated
from ._program import Arrays, OperationKernel
from ._starts import Start

_STEEPNESSES = (1, 2, 4, 8, 16)


def fan_in_graph(params: Array, X: Array) -> Array:
    """Return I for parameters [W, theta], with the rows along the last axis."""
    return params[:, :-1] @ X + params[:, -1:]


class FanIn(Activated):
    """An output function of I = W.x + theta."""

    # Whether that function never falls.
    _rises = True
    _operation = staticmethod(fan_in)
    _per_feature, _per_unit = 1, 1

    def _monotone(
        self, params: Array, signs: Array, directions: Array
    ) -> tuple[Units, Array]:
        if not self._rises:
            return super()._monotone(params, signs, directions)
        signs[:, :-1] = directions
        return self, np.ones(len(params))

    def _start(self, start: Start) -> Array:
        return start.hyperplanes()

    def _activation_graph(self, params: Array, X: Array) -> Array:
        return fan_in_graph(params, X)


@elementwise
def _staircase(a: float, n_steps: float) -> Any:
    level = np.floor(a + HALF * (n_steps + ONE))
    return min(max(level, ZERO), n_steps) / n_steps, ZERO


@OperationKernel
def _smooth_staircase(node: Arrays) -> None:
    options, a, _, _, slopes, out, _ = node
    for unit in range(len(out)):
        n_steps, steepness = options[unit, 0], options[unit, 1]
        for row in range(out.shape[1]):
            out[unit, row] = slopes[unit, row] = ZERO
        for step in range(int(n_steps)):
            threshold = np.float32(step) - HALF * (n_steps - ONE)
            for row in range(out.shape[1]):
                offset = a[unit, row] - threshold
                value, slope = logistic_with_slope(steepness * offset)
                out[unit, row] += value / n_steps
                slopes[unit, row] += slope * steepness / n_steps


class _SmoothSteps(FanIn):
    """The mean of a sigmoid at each threshold of :class:`Multistep`."""

    _function = Elementwise(_smooth_staircase)

    def __init__(self, n_steps: int, steepness: float) -> None:
        self.n_steps = n_steps
        self.steepness = steepness

    def _options(self) -> tuple[float, ...]:
        return self.n_steps, self.steepness


class Step(FanIn):
    """1 if I >= 0, else 0.

    It has no gradient, so a sigmoid is trained and steepened in its place, and the
    readout is then fitted to the hard outputs.
    """

    name, equation, _function = "step", "section 2", _staircase

    def _options(self) -> tuple[float, ...]:
        return (1,)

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

    name, equation, _function = "multistep", "section 2", _staircase

    def __init__(self, n_steps: int = 4) -> None:
        self.n_steps = n_steps

    def check_options(self) -> None:
        check_count("n_steps", self.n_steps)

    def _options(self) -> tuple[float, ...]:
        return (self.n_steps,)

    def _output_graph(self, a: Array) -> Array:
        return np.clip(np.floor(a + (self.n_steps + 1) / 2) / self.n_steps, 0, 1)

    def surrogates(self) -> list[Transfer]:
        return [_SmoothSteps(self.n_steps, 3 * steepness) for steepness in _STEEPNESSES]


@elementwise
def _ramp(a: float) -> Any:
    return HALF + HALF * clip(a, ONE), HALF if abs(a) < ONE else ZERO


class Semilinear(FanIn):
    """0 below I = -1, 1 above I = 1, and linear between."""

    name, equation, _function = "semilinear", "section 2", _ramp

    def _output_graph(self, a: Array) -> Array:
        return (1 + np.clip(a, -1, 1)) / 2


class Logistic(FanIn):
    """1 / (1 + e^-I), the unit of a multilayer perceptron."""

    name, equation, _function = "logistic", "2", logistic

    def _output_graph(self, a: Array) -> Array:
        return expit(a)


@elementwise
def _tanh(a: float) -> Any:
    value = tanh(a)
    return value, ONE - value * value


class Tanh(FanIn):
    """tanh(I)."""

    name, equation, _function = "tanh", "3", _tanh

    def _output_graph(self, a: Array) -> Array:
        return np.tanh(a)


@elementwise
def _arctan(a: float) -> Any:
    # The library's function would stop vectorisation. Halving the angle twice makes its
    # tangent z small, and then Gauss's continued fraction converges fast.
    run = ONE + np.sqrt(ONE + a * a)
    z = a / (run + np.sqrt(run * run + a * a))
    top, bottom = np.float32(19), ONE
    for k in range(9, 0, -1):
        odd, square = np.float32(2 * k - 1), np.float32(k * k)
        top, bottom = odd * top + square * z * z * bottom, top
    return TWO * TWO * z * bottom / top, ONE / (ONE + a * a)


class Arctan(FanIn):
    """arctan(I)."""

    name, equation, _function = "arctan", "section 2", _arctan

    def _output_graph(self, a: Array) -> Array:
        # onnxruntime has this function in single precision only.
        return np.arctan(a.astype(np.float32)).astype(a.dtype)


@elementwise
def _softsign(a: float) -> Any:
    inverse = ONE / (abs(a) + ONE)
    return a * inverse, inverse * inverse


class Softsign(FanIn):
    """I / (abs(I) + 1)."""

    name, equation, _function = "softsign", "5", _softsign

    def _output_graph(self, a: Array) -> Array:
        return a / (abs(a) + 1)


@elementwise
def _algebraic(a: float) -> Any:
    q = np.sqrt(ONE + a * a)
    slope = ONE / (q * (ONE + q))
    return a * q * slope, slope


class Algebraic(FanIn):
    """I / (1 + sqrt(1 + I^2))."""

    name, equation, _function = "algebraic", "6", _algebraic

    def _output_graph(self, a: Array) -> Array:
        return a / (1 + np.sqrt(1 + a * a))


@inlined
def hyperbola(a: float, smoothness: float) -> Any:
    """Return sqrt(a^2 + smoothness^2) and its derivative."""
    value = np.sqrt(a * a + smoothness * smoothness)
    return value, a / value


_hyperbola = elementwise(hyperbola)


class RidgeMultiquadric(FanIn):
    """sqrt(I^2 + smoothness^2).

    Parameters
    ----------
    smoothness : float, default=0.3
        The paper's Delta. Towards 0 the function becomes abs(I).
    """

    name, equation, _function = "ridge_multiquadric", "9", _hyperbola
    _rises = False

    def __init__(self, smoothness: float = 0.3) -> None:
        self.smoothness = smoothness

    def check_options(self) -> None:
        check_between("smoothness", self.smoothness, 1e-12, 1e12)

    def _options(self) -> tuple[float, ...]:
        return (self.smoothness,)

    def _output_graph(self, a: Array) -> Array:
        return np.sqrt(a * a + self.smoothness**2)


class Lorentzian(FanIn):
    """1 / (1 + I^2): a ridge, which is local only along W."""

    name, equation, _function = "lorentzian", "29", lorentzian
    _rises = False

    def _output_graph(self, a: Array) -> Array:
        return 1 / (1 + a * a)
