"""The inner networks: a small MLP of each unit's activation.

With a the activation and P the unit's relevance, the inner network adds
sum_j (u_j + P v_j) tanh(s_j a + b_j) to the unit's output. A unit's parameters are the
rows [s, b, u, v]. Arrays here are (n_units, n_rows).
"""

import numpy as np

from ..._runtime.scalar import ONE, ZERO, tanh
from ..._runtime.typing import Array, Pass
from ...transfer._program import Arrays, Node, Operation, OperationKernel, writable

SLOPE, BIAS, ALWAYS, WHEN_RELEVANT = range(4)
# Neighbouring sigmoids start this far apart, in their own activations.
_SPACING = 2.4


@OperationKernel
def _forward(node: Arrays) -> None:
    params, activations, base, relevance, hidden, out, _ = node
    size, n_rows = params.shape[1] // 4, out.shape[1]
    for unit in range(len(out)):
        for row in range(n_rows):
            out[unit, row] = base[unit, row]
        for j in range(size):
            s, b, k = params[unit, j], params[unit, size + j], unit * size + j
            u, v = params[unit, 2 * size + j], params[unit, 3 * size + j]
            for row in range(n_rows):
                hidden[k, row] = tanh(s * activations[unit, row] + b)
            for row in range(n_rows):
                height = u + v * relevance[unit, row] if len(relevance) else u
                out[unit, row] += height * hidden[k, row]


@OperationKernel
def _backward(node: Arrays, by: Arrays) -> None:
    params, activations, _, relevance, hidden, _, _ = node
    gradient, by_activations, by_base, by_relevance, _, weights, _ = by
    size, n_rows = params.shape[1] // 4, weights.shape[1]
    through = np.empty(n_rows, weights.dtype)
    for unit in range(len(weights)):
        for row in range(n_rows):
            through[row] = ZERO
        for j in range(size):
            s, k = params[unit, j], unit * size + j
            u, v = params[unit, 2 * size + j], params[unit, 3 * size + j]
            by_s, by_b, by_u, by_v = ZERO, ZERO, ZERO, ZERO
            for row in range(n_rows):
                h, weight = hidden[k, row], weights[unit, row]
                p = relevance[unit, row] if len(relevance) else ZERO
                pull = weight * (u + v * p) * (ONE - h * h)
                by_s += pull * activations[unit, row]
                by_b += pull
                by_u += weight * h
                by_v += weight * h * p
                through[row] += pull * s
            gradient[unit, j], gradient[unit, size + j] = by_s, by_b
            gradient[unit, 2 * size + j], gradient[unit, 3 * size + j] = by_u, by_v
            for row in range(n_rows if len(by_relevance) else 0):
                by_relevance[unit, row] += weights[unit, row] * hidden[k, row] * v
        for row in range(n_rows if len(by_activations) else 0):
            by_activations[unit, row] += through[row]
            by_base[unit, row] += weights[unit, row]


def added(params: Array, activations: Node, base: Node, *relevance: Node) -> Node:
    """Return `base` plus the inner networks' outputs. No relevance is one of 0."""
    flat, inputs = params.reshape(len(params), -1), (activations, base, *relevance)
    return Operation(_forward, _backward)(flat, *inputs, n_memo=params.size // 4)


def evaluate(params: Array, activations: Array, relevance: Array) -> Pass:
    """Return the inner networks' outputs alone, and their vjp."""
    flat = params.reshape(len(params), params[0].size)
    flat, a, p = (writable(x, params.dtype) for x in (flat, activations, relevance))
    hidden, none = np.empty((params.size // 4, a.shape[1]), a.dtype), a[:0]
    node = Arrays(flat, a, np.zeros_like(a), p, hidden, np.empty_like(a), none)
    _forward(node)

    def vjp(weights: Array) -> Array:
        gradient, weights = np.empty_like(flat), writable(weights, a.dtype)
        _backward(node, Arrays(gradient, none, none, none, none, weights, none))
        return gradient.reshape(params.shape)

    return node.out, vjp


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
