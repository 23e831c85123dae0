"""Losses of a network's raw outputs, which have the shape (n_rows, n_outputs)."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from .._runtime.compile import Kernel, inlined
from .._runtime.scalar import HALF, ONE, TINY, ZERO, clip, exp, log
from .._runtime.typing import Array

_SQUARED, _PINBALL, _POISSON, _LOG_LOSS = range(4)
_MAX_LOG_RATE: Any = np.float32(30)
_BOTH_SIGNS = np.array([-1.0, 1.0])


@inlined
def _cross_entropy(logits: Array, y: Array, losses: Array, gradient: Array) -> None:
    n_outputs, n_rows = logits.shape
    # A single output is the second class's logit, and the first class's is 0.
    first = 1 if n_outputs == 1 else 0
    tops, totals = np.empty(n_rows, logits.dtype), np.empty(n_rows, logits.dtype)
    for row in range(n_rows):
        tops[row] = ZERO if first else logits[0, row]
    for k in range(n_outputs):
        for row in range(n_rows):
            tops[row] = logits[k, row] if logits[k, row] > tops[row] else tops[row]
    for row in range(n_rows):
        totals[row] = exp(-tops[row]) if first else ZERO
    for k in range(n_outputs):
        for row in range(n_rows):
            gradient[k, row] = exp(logits[k, row] - tops[row])
            totals[row] += gradient[k, row]
    for row in range(n_rows):
        losses[row] = log(totals[row]) + tops[row]
    for k in range(n_outputs):
        for row in range(n_rows):
            is_true = y[0, row] == k + first
            losses[row] -= logits[k, row] if is_true else ZERO
            gradient[k, row] = gradient[k, row] / totals[row] - (
                ONE if is_true else ZERO
            )


@Kernel
def evaluate_loss(
    raw: Array, y: Array, code: int, quantile: float, losses: Array, gradient: Array
) -> None:
    """Fill in each row's loss and its gradient. The rows are the last axis throughout."""
    if code == _LOG_LOSS:
        _cross_entropy(raw, y, losses, gradient)
        return
    for row in range(len(losses)):
        losses[row] = ZERO
    for k in range(len(raw)):
        for row in range(len(losses)):
            value, truth = raw[k, row], y[k, row]
            if code == _SQUARED:
                slope = value - truth
                loss = HALF * slope * slope
            elif code == _PINBALL:
                slope = (ONE if value > truth else ZERO) - quantile
                loss = slope * (value - truth)
            else:
                slope = exp(clip(value, _MAX_LOG_RATE)) - truth
                loss = slope + truth * (log(truth + TINY) - value)
            losses[row] += loss
            gradient[k, row] = slope


class Loss(ABC):
    """A loss per row, with its link from raw outputs to predictions."""

    code: ClassVar[int]
    quantile = 0.0

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's loss, and its gradient in the raw outputs."""
        outputs, dtype = np.ascontiguousarray(raw.T), raw.dtype
        truth = np.ascontiguousarray(y.reshape(len(y), -1).T, dtype)
        losses, gradient = np.empty(len(y), dtype), np.empty(outputs.shape, dtype)
        evaluate_loss(
            outputs, truth, self.code, dtype.type(self.quantile), losses, gradient
        )
        return losses, gradient.T

    @abstractmethod
    def baseline(self, y: Array, weights: Array) -> Array:
        """Return the best constant raw outputs."""

    def predict(self, raw: Array) -> Array:
        """Return what the raw outputs stand for."""
        return raw


class SquaredError(Loss):
    """Half the squared error."""

    code = _SQUARED

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.average(y, axis=0, weights=weights)


class Pinball(Loss):
    """The loss that a quantile minimises. At 0.5 it is half the absolute error."""

    code = _PINBALL

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.quantile(y, self.quantile, 0, weights=weights, method="inverted_cdf")


class Poisson(Loss):
    """Half the Poisson deviance of the rate e^raw."""

    code = _POISSON

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.log(np.average(y, axis=0, weights=weights) + 1e-9)

    def predict(self, raw: Array) -> Array:
        return np.exp(np.clip(raw, -_MAX_LOG_RATE, _MAX_LOG_RATE))


class LogLoss(Loss):
    """Cross-entropy of class indices. Two classes may share one output, the log odds."""

    code = _LOG_LOSS

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes

    def baseline(self, y: Array, weights: Array) -> Array:
        least = weights[weights > 0].min()  # A class without weight gets a little.
        logs = np.log(np.bincount(y, weights, self.n_classes) + 0.01 * least)
        return np.diff(logs) if self.n_classes == 2 else logs - logs.mean()

    def predict(self, raw: Array) -> Array:
        if raw.shape[1] == 1:
            return expit(raw * _BOTH_SIGNS)
        powers = np.exp(np.maximum(raw - raw.max(axis=1, keepdims=True), -700))
        return powers / powers.sum(axis=1, keepdims=True)
