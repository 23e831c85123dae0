"""The activations that several families share: fan-in, and distances."""

from typing import Any

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, TINY, TWO, ZERO, exp, positive, sigmoid
from .._runtime.typing import Array, Pass
from ._loops import OutputFunction, PerFeature


def fan_in(params: Array, X: Array) -> Pass:
    """Return I = W.x + theta, for parameters [W, theta]."""
    inputs = np.empty((X.shape[1] + 1, len(X)), X.dtype)
    inputs[:-1], inputs[-1] = X.T, 1
    return np.dot(params, inputs).T, lambda weights: np.dot(weights.T, inputs.T)


@inlined
def _unpack_center(params: Array, unit: int, i: int) -> Any:
    return params[unit, 0, i]


@inlined
def _squared_offset(x: float, _: float, center: float) -> Any:
    offset = x - center
    return offset * offset, (-TWO * offset,)


@inlined
def unpack_center_and_width(params: Array, unit: int, i: int) -> Any:
    """Return t and 1 / b from parameters [t, log b]."""
    return params[unit, 0, i], positive(-params[unit, 1, i])


@inlined
def scaled_squared_offset(x: float, _: float, unpacked: Any) -> Any:
    """Return ((x - t) / b)^2 and its derivatives in t and log b."""
    center, inverse_width = unpacked
    z = (x - center) * inverse_width
    return z * z, (-TWO * z * inverse_width, -TWO * z * z)


#: D^2 = sum (x_i - t_i)^2, for parameters [t].
squared_distance = PerFeature(_unpack_center, _squared_offset, n_kinds=1, product=False)

#: D^2 = sum ((x_i - t_i) / b_i)^2, for parameters [t, log b].
scaled_distance = PerFeature(
    unpack_center_and_width, scaled_squared_offset, n_kinds=2, product=False
)


@OutputFunction
@inlined
def logistic(a: float, _: float) -> Any:
    """1 / (1 + e^-a)."""
    value = sigmoid(a)
    return value, value * (ONE - value)


@OutputFunction
@inlined
def decay(a: float, _: float) -> Any:
    """e^-a."""
    value = exp(-a)
    value = value if value > TINY else ZERO
    return value, -value


@OutputFunction
@inlined
def reciprocal(a: float, _: float) -> Any:
    """1 / (1 + a)."""
    value = ONE / (ONE + a)
    return value, -value * value


@OutputFunction
@inlined
def lorentzian(a: float, _: float) -> Any:
    """1 / (1 + a^2)."""
    value = ONE / (ONE + a * a)
    return value, -TWO * (a * value) * value


@OutputFunction
@inlined
def square_root(a: float, _: float) -> Any:
    """The root of a, with a derivative of 0 at the tip of the cone."""
    value = np.sqrt(a)
    return value, ONE / (value + value) if value > TINY else ZERO
