"""The operations that several families share: distances, and output functions."""

from typing import Any

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import ONE, TINY, TWO, ZERO, exp, positive, sigmoid
from .._runtime.typing import Array
from ._algebra import elementwise
from ._per_feature import per_feature
from ._program import Node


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
squared_distance = per_feature(
    _unpack_center,
    _squared_offset,
    n_kinds=1,
    product=False,
    takes_nan=True,
    stackable=True,
)

#: D^2 = sum ((x_i - t_i) / b_i)^2, for parameters [t, log b].
scaled_distance = per_feature(
    unpack_center_and_width,
    scaled_squared_offset,
    n_kinds=2,
    product=False,
    takes_nan=True,
)


@elementwise
def over_squared_width(a: float, log_width: float) -> Any:
    """a / b^2."""
    inverse = positive(-log_width)
    scale = inverse * inverse
    return a * scale, scale, -TWO * a * scale


def relative_distance(params: Array, x: Node) -> Node:
    """Return D^2 / b^2, for parameters [t, log b]."""
    distances = squared_distance(params[:, :-1], x)
    return over_squared_width(distances, params=params[:, -1:])


@inlined
def logistic_with_slope(a: float) -> Any:
    """Return 1 / (1 + e^-a) and its derivative."""
    value = sigmoid(a)
    return value, value * (ONE - value)


logistic = elementwise(logistic_with_slope)


@elementwise
def decay(a: float) -> Any:
    """e^-a."""
    value = exp(-a)
    value = value if value > TINY else ZERO
    return value, -value


@elementwise
def reciprocal(a: float) -> Any:
    """1 / (1 + a)."""
    value = ONE / (ONE + a)
    return value, -value * value


@elementwise
def lorentzian(a: float) -> Any:
    """1 / (1 + a^2)."""
    value = ONE / (ONE + a * a)
    return value, -TWO * (a * value) * value


@elementwise
def square_root(a: float) -> Any:
    """The root of a, with a derivative of 0 at the tip of the cone."""
    value = np.sqrt(a)
    return value, ONE / (value + value) if value > TINY else ZERO
