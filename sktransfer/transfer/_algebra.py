"""Sums, products and chains of passes, which carry the derivative along.

The gradient of a combination lists its operands' parameters in their order.
"""

import numpy as np

from .._runtime.scalar import MAX_LOG_SCALE
from .._runtime.typing import Array, Pass


def chain(inner: Pass, values: Array, slopes: Array) -> Pass:
    """Apply a function to a pass, given its values and derivatives there."""
    vjp = inner[1]
    return values, lambda weights: vjp(weights * slopes)


def add(left: Pass, right: Pass) -> Pass:
    """Add two passes."""
    (a, a_vjp), (b, b_vjp) = left, right
    return a + b, lambda weights: np.hstack([a_vjp(weights), b_vjp(weights)])


def multiply(left: Pass, right: Pass) -> Pass:
    """Multiply two passes."""
    (a, a_vjp), (b, b_vjp) = left, right
    return a * b, lambda weights: np.hstack([a_vjp(weights * b), b_vjp(weights * a)])


def per_unit(values: Array, slopes: Array | float = 1.0) -> Pass:
    """Return a pass that is one number per unit, whatever the row."""
    return values[None, :], lambda weights: (weights.sum(axis=0) * slopes)[:, None]


def from_log(log_scales: Array) -> Array:
    """Return widths or slopes from the logarithms that are trained."""
    return np.exp(np.clip(log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE))


def power_of_scale(log_scales: Array, power: int) -> Pass:
    """Return b^power for one width b per unit, which is trained as its logarithm."""
    values = np.exp(power * np.clip(log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE))
    return per_unit(values, power * values)
