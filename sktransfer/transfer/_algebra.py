"""The general operations of a program: formulas applied unit by unit, and weighted sums."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._runtime.compile import inlined
from .._runtime.scalar import MAX_LOG_SCALE, ONE, ZERO
from .._runtime.typing import Array
from ._program import Arrays, Node, Operation, OperationKernel, writable

_PADDING = (ZERO,) * 3


def from_log(log_scales: Array) -> Array:
    """Return widths or slopes from the logarithms that are trained."""
    return np.exp(np.clip(log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE))


@OperationKernel
def _chain(node: Arrays, by: Arrays) -> None:
    slopes, weights, k = node.memo, by.out, 0
    for by_input in (by.first, by.second, by.third):
        for unit in range(len(by_input)):
            for row in range(weights.shape[1]):
                by_input[unit, row] += weights[unit, row] * slopes[k + unit, row]
        k += len(by_input)
    for j in range((len(slopes) - k) // len(weights)):
        for unit in range(len(weights)):
            total = ZERO
            for row in range(weights.shape[1]):
                total += weights[unit, row] * slopes[k + unit, row]
            by.params[unit, j] = total
        k += len(weights)


class Elementwise(Operation):
    """An operation with one value per unit and row, from inputs that all have a gradient.

    Its forward kernel leaves in the memo the derivatives in each input, and then in each
    of a unit's parameters.
    """

    def __init__(self, forward: Callable[[Arrays], None]) -> None:
        super().__init__(forward, _chain)

    def __call__(self, *inputs: Node, params: Any = None, options: Any = ()) -> Node:  # type: ignore[override]
        """Apply the operation."""
        height = inputs[0].height
        n_memo = height * (len(inputs) + (0 if params is None else params.shape[1]))
        return self.node(height, *inputs, params=params, options=options, n_memo=n_memo)

    def evaluate(self, activations: Array, *options: float) -> tuple[Array, Array]:
        """Return the values and the derivatives of a function of one input."""
        given = writable(activations.T, np.result_type(activations, np.float32))
        slopes, out, none = np.empty_like(given), np.empty_like(given), given[:0]
        params = np.full((len(given), len(options)), options, given.dtype)
        self.forward(Arrays(params, given, none, none, slopes, out, none))
        return out.T, slopes.T


def elementwise(formula: Callable[..., Any], n_inputs: int = 1) -> Elementwise:
    """Return the operation of ``formula(*inputs, *params, *options)``.

    That takes up to three inputs and two other numbers. It gives the value and its
    derivatives, four at most, in each argument but the options.
    """
    n_others, formula = formula.__code__.co_argcount - n_inputs, inlined(formula)

    def apply(node: Arrays) -> None:
        params, a, b, c, slopes, out, _ = node
        b, c = b if n_inputs > 1 else a, c if n_inputs > 2 else a
        for unit in range(len(out)):
            others = (
                params[unit, 0] if n_others > 0 else ZERO,
                params[unit, 1] if n_others > 1 else ZERO,
            )[:n_others]
            for row in range(out.shape[1]):
                inputs = (a[unit, row], b[unit, row], c[unit, row])[:n_inputs]
                results = formula(*inputs + others)
                # Only a constant can index a tuple of mixed precisions.
                padded, n, k = results + _PADDING, len(results), len(out)
                out[unit, row], slopes[unit, row] = results[:2]
                if n > 2:
                    slopes[k + unit, row] = padded[2]
                if n > 3:
                    slopes[2 * k + unit, row] = padded[3]
                if n > 4:
                    slopes[3 * k + unit, row] = padded[4]

    return Elementwise(OperationKernel(apply, formula.__name__))


of_two, of_three = partial(elementwise, n_inputs=2), partial(elementwise, n_inputs=3)


@inlined
def add_to(total: Array, terms: Array) -> None:
    """Add the first rows of `terms`, as many as `total` has."""
    for i in range(len(total)):
        for row in range(total.shape[1]):
            total[i, row] += terms[i, row]


@OperationKernel
def _append_one(node: Arrays) -> None:
    X, out = node.first, node.out
    for i in range(len(out)):
        for row in range(out.shape[1]):
            out[i, row] = X[i, row] if i < len(X) else ONE


@OperationKernel
def _drop_one(node: Arrays, by: Arrays) -> None:
    add_to(by.first, by.out)


def with_one(x: Node) -> Node:
    """Return [x, 1]."""
    return Operation(_append_one, _drop_one).node(x.height + 1, x)


@OperationKernel
def _multiply(node: Arrays) -> None:
    np.dot(node.params, node.first, node.out)


@OperationKernel
def _multiply_back(node: Arrays, by: Arrays) -> None:
    np.dot(by.out, node.first.T, by.params)
    if len(by.first):
        terms = np.empty(by.first.shape, by.first.dtype)
        np.dot(node.params.T, by.out, terms)
        add_to(by.first, terms)


#: W.x, for parameters [W].
weighted_sum = Operation(_multiply, _multiply_back)


def fan_in(params: Array, x: Node) -> Node:
    """Return I = W.x + theta, for parameters [W, theta]."""
    return weighted_sum(params, with_one(x))
