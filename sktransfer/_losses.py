"""Losses of a network's raw outputs, which have the shape (n_rows, n_outputs)."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit

from ._typing import Array

_MAX_LOG_RATE = 30.0


class Loss(ABC):
    """A loss per row, with its link from raw outputs to predictions."""

    @abstractmethod
    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's loss, and its gradient in the raw outputs."""

    @abstractmethod
    def baseline(self, y: Array, weights: Array) -> Array:
        """Return the best constant raw outputs."""

    def predict(self, raw: Array) -> Array:
        """Return what the raw outputs stand for."""
        return raw


class SquaredError(Loss):
    """Half the squared error."""

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        residuals = raw - y
        return np.square(residuals).sum(axis=1) / 2, residuals

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.average(y, axis=0, weights=weights)


class Pinball(Loss):
    """The loss that a quantile minimises. At 0.5 it is half the absolute error."""

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        residuals = raw - y
        gradient = (residuals > 0).astype(raw.dtype) - float(self.quantile)
        return (gradient * residuals).sum(axis=1), gradient

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.quantile(y, self.quantile, 0, weights=weights, method="inverted_cdf")


class Poisson(Loss):
    """Half the Poisson deviance of the rate e^raw."""

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        residuals = self.predict(raw) - y
        log_ratios = np.log(np.maximum(y, 1e-30)) - raw
        return (residuals + y * log_ratios).sum(axis=1), residuals

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.log(np.average(y, axis=0, weights=weights) + 1e-9)

    def predict(self, raw: Array) -> Array:
        return np.exp(np.clip(raw, -_MAX_LOG_RATE, _MAX_LOG_RATE))


class LogLoss(Loss):
    """Cross-entropy of class indices. Two classes may share one output, the log odds."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        if raw.shape[1] == 1:
            truth = y.astype(raw.dtype)[:, None]
            return (np.logaddexp(0, raw) - raw * truth)[:, 0], expit(raw) - truth
        shifted, gradient, totals = _softmax(raw)
        rows = np.arange(len(y))
        gradient[rows, y] -= 1
        return np.log(totals) - shifted[rows, y], gradient

    def baseline(self, y: Array, weights: Array) -> Array:
        least = weights[weights > 0].min()  # A class without weight gets a little.
        logs = np.log(np.bincount(y, weights, self.n_classes) + 0.01 * least)
        return np.diff(logs) if self.n_classes == 2 else logs - logs.mean()

    def predict(self, raw: Array) -> Array:
        return expit(np.hstack([-raw, raw])) if raw.shape[1] == 1 else _softmax(raw)[1]


def _softmax(raw: Array) -> tuple[Array, Array, Array]:
    """Return the outputs less their maximum, the probabilities, and the normaliser."""
    shifted = raw - raw.max(axis=1, keepdims=True)
    # The floor keeps denormal numbers, which are slow, out of a float32 gradient.
    powers = np.exp(np.maximum(shifted, -30 if raw.dtype == np.float32 else -700))
    totals = powers.sum(axis=1)
    return shifted, powers / totals[:, None], totals
