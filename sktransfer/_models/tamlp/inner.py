"""The inner networks: a small MLP of each unit's activation.

With a the activation and P the unit's relevance, the inner network adds
sum_j (u_j + P v_j) tanh(s_j a + b_j) to the unit's output. A unit's parameters are the
rows [s, b, u, v]. Arrays here are (n_units, n_rows).
"""

from collections.abc import Callable

import numpy as np

from ..._runtime.compile import Kernel
from ..._runtime.scalar import ONE, ZERO, tanh
from ..._runtime.typing import Array

SLOPE, BIAS, ALWAYS, WHEN_RELEVANT = range(4)
# Neighbouring sigmoids start this far apart, in their own activations.
_SPACING = 1.2


@Kernel
def _forward(params: Array, activations: Array, relevance: Array, out: Array) -> None:
    for unit in range(params.shape[0]):
        for j in range(params.shape[2]):
            s, b, u, v = (
                params[unit, 0, j],
                params[unit, 1, j],
                params[unit, 2, j],
                params[unit, 3, j],
            )
            for row in range(out.shape[1]):
                hidden = tanh(s * activations[unit, row] + b)
                out[unit, row] += (u + v * relevance[unit, row]) * hidden


@Kernel
def _backward(
    params: Array,
    activations: Array,
    relevance: Array,
    weights: Array,
    by_params: Array,
    by_inputs: Array,
) -> None:
    for unit in range(params.shape[0]):
        for j in range(params.shape[2]):
            s, b, u, v = (
                params[unit, 0, j],
                params[unit, 1, j],
                params[unit, 2, j],
                params[unit, 3, j],
            )
            by_s, by_b, by_u, by_v = ZERO, ZERO, ZERO, ZERO
            for row in range(weights.shape[1]):
                a, p, weight = (
                    activations[unit, row],
                    relevance[unit, row],
                    weights[unit, row],
                )
                hidden = tanh(s * a + b)
                pull = weight * (u + v * p) * (ONE - hidden * hidden)
                by_s += pull * a
                by_b += pull
                by_u += weight * hidden
                by_v += weight * hidden * p
                by_inputs[0, unit, row] += pull * s
                by_inputs[1, unit, row] += weight * hidden * v
            by_params[unit, 0, j], by_params[unit, 1, j] = by_s, by_b
            by_params[unit, 2, j], by_params[unit, 3, j] = by_u, by_v


def evaluate(
    params: Array, activations: Array, relevance: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array, Array]]]:
    """Return the outputs, and their vjp in the parameters, activations and relevance."""
    inputs = [
        np.ascontiguousarray(a, params.dtype) for a in (params, activations, relevance)
    ]
    outputs = np.zeros_like(inputs[1])
    _forward(*inputs, outputs)

    def vjp(weights: Array) -> tuple[Array, Array, Array]:
        by_params, by_inputs = (
            np.empty_like(inputs[0]),
            np.zeros((2, *outputs.shape), params.dtype),
        )
        _backward(
            *inputs, np.ascontiguousarray(weights, params.dtype), by_params, by_inputs
        )
        return by_params, by_inputs[0], by_inputs[1]

    return outputs, vjp


def graph(params: Array, activations: Array, relevance: Array | None = None) -> Array:
    """State the outputs of `evaluate` for `export`. No relevance is one of 0."""
    s, b, u, v = params.transpose(1, 2, 0)[..., None]
    weights = u if relevance is None else u + v * relevance
    return (weights * np.tanh(s * activations + b)).sum(axis=0)


def start(activations: Array, size: int) -> Array:
    """Return inner networks that give 0, with sigmoids spread over each unit's range."""
    low, high = np.quantile(activations, [0.02, 0.98], axis=1)[:, :, None]
    step = np.maximum(high - low, 0.1) / size
    params = np.zeros((len(activations), 4, size))
    params[:, SLOPE] = _SPACING / step
    params[:, BIAS] = -params[:, SLOPE] * (low + step * (np.arange(size) + 0.5))
    return params
