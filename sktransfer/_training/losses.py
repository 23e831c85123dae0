"""Losses of a network's raw outputs, which have the shape (n_rows, n_outputs)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numba import int64
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from .._runtime.address import MATRIX, VECTOR, AddressedKernel
from .._runtime.checks import check_between, check_choice, warn_unused
from .._runtime.compile import inlined
from .._runtime.scalar import HALF, ONE, TINY, TWO, ZERO, clip, exp, log
from .._runtime.typing import Array

#: The losses of a mean e^raw.
LOG_LINK_LOSSES = ("poisson", "gamma", "tweedie")
_SQUARED, _PINBALL, _TWEEDIE, _LOG_LOSS, _HUBER, _LOGISTIC = range(6)
_MAX_LOG_RATE: Any = np.float32(30)
# A class without weight would be shifted down for ever.
_MAX_SHIFT = 30.0
# Trees that seek a farther quantile than this cut out single rows.
_MILD_TAIL = 0.15
# A curvature is at least this, so that a Newton step stays finite.
_LEAST_CURVATURE: Any = np.float32(1e-5)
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


@inlined
def _tweedie(log_mean: float, y: float, power: float) -> tuple[float, float]:
    """Return half the deviance, and its derivative in the logarithm of the mean."""
    a, b, log_y = ONE - power, TWO - power, log(y + TINY)
    pull, push = y * exp(a * log_mean), exp(b * log_mean)
    own = y * exp(a * log_y)  # Both of those, where the mean is y.
    # At the powers 1 and 2 a quotient turns into its limit.
    first = (own - pull) / a if a != 0 else y * (log_y - log_mean)
    second = (push - own) / b if b != 0 else log_mean - log_y
    return first + second, push - pull


class _LossKernel(AddressedKernel):
    types = MATRIX, MATRIX, int64, VECTOR, VECTOR, MATRIX


@_LossKernel
def evaluate_loss(
    raw: Array, y: Array, code: int, options: Array, losses: Array, gradient: Array
) -> None:
    """Fill in each row's loss and its gradient. The rows are the last axis throughout."""
    if code == _LOG_LOSS:
        _cross_entropy(raw, y, losses, gradient)
        return
    for row in range(len(losses)):
        losses[row] = ZERO
    for k in range(len(raw)):
        option = options[k]
        for row in range(len(losses)):
            value, truth = raw[k, row], y[k, row]
            if code == _SQUARED:  # Below the floor is as good as on it.
                slope = value - truth if max(value, truth) > option else ZERO
                loss = HALF * slope * slope
            elif code == _PINBALL:
                slope = (ONE if value > truth else ZERO) - option
                loss = slope * (value - truth)
            elif code == _HUBER:
                slope = clip(value - truth, option)
                loss = slope * (value - truth - HALF * slope)
            elif code == _LOGISTIC:
                odds = exp(-abs(value))
                slope = (ONE if value > 0 else odds) / (ONE + odds) - truth
                loss = log(ONE + odds) + max(value, ZERO) - truth * value
            else:
                loss, slope = _tweedie(clip(value, _MAX_LOG_RATE), truth, option)
            losses[row] += loss
            gradient[k, row] = slope


class Loss(ABC):
    """A loss per row, with all that training does differently because of it.

    Attributes
    ----------
    code : int
        Selects the formula in `evaluate_loss`.
    option : float, or one per output
        The formula's floor, quantile, power or threshold.
    dropout : float
        The share of units that a wide network drops by default.
    has_classes, is_squared, is_quantile : bool
    tail : float
        The share of the rows on the rarer side of a prediction.
    """

    code: ClassVar[int]
    option: Array | float = -np.inf
    dropout = 0.03
    has_classes = is_squared = is_quantile = False
    tail = 0.5

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's loss, and its gradient in the raw outputs."""
        outputs, dtype = np.ascontiguousarray(raw.T), raw.dtype
        truth = np.ascontiguousarray(y.reshape(len(y), -1).T, dtype)
        losses, gradient = np.empty(len(y), dtype), np.empty(outputs.shape, dtype)
        options = np.full(len(outputs), self.option, dtype)
        evaluate_loss(outputs, truth, self.code, options, losses, gradient)
        return losses, gradient.T

    #: What held-out rows measure. A subclass may train on more than that.
    validation_loss = __call__

    @abstractmethod
    def baseline(self, y: Array, weights: Array) -> Array:
        """Return the best constant raw outputs."""

    def predict(self, raw: Array) -> Array:
        """Return what the raw outputs stand for."""
        return raw

    def best_shift(self, raw: Array, y: Array, weights: Array) -> Array:
        """Return the constant to add to each raw output, to put it right on average."""
        return self.baseline(y - raw, weights)

    def check_target(self, y: Array) -> None:
        """Refuse a target outside the loss's domain."""
        return

    def curvature(self, raw: Array, y: Array, gradient: Array) -> Array:
        """Return the second derivative in each raw output, or its expected value."""
        return np.ones_like(gradient)

    def guide(self, raw: Array, y: Array, rng: np.random.Generator) -> Array | None:
        """Return a gradient to place a tree's cuts by, if too few rows tell of the true one."""
        return None

    def temperature(self, loss_at: Callable[[float], float]) -> float:
        """Return the best divisor of the raw outputs, given the held-out loss of any."""
        return 1.0


class SquaredError(Loss):
    """Half the squared error, of predictions that are raised to a floor afterwards."""

    code, is_squared = _SQUARED, True

    def __init__(self, floors: Array | float = -np.inf) -> None:
        self.option = floors

    def best_shift(self, raw: Array, y: Array, weights: Array) -> Array:
        # Newton's method. The total is convex in the shift, so it closes in from above.
        shift = super().best_shift(raw, y, weights)
        for _ in range(8 * bool((raw + shift < self.option).any())):
            excess = self.baseline(np.maximum(raw + shift, self.option) - y, weights)
            shift -= excess / np.maximum(
                self.baseline(raw + shift > self.option, weights), 1e-3
            )
        return shift

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.average(y, axis=0, weights=weights)


class Pinball(Loss):
    """The loss that a quantile minimises. At 0.5 it is half the absolute error."""

    code, is_quantile = _PINBALL, True

    def __init__(self, quantile: float) -> None:
        self.option, self.tail = quantile, min(quantile, 1 - quantile)

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.quantile(y, self.option, 0, weights=weights, method="inverted_cdf")

    def curvature(self, raw: Array, y: Array, gradient: Array) -> Array:
        # The errors' density at the quantile, were their tail exponential.
        shares = max(self.tail, _MILD_TAIL) * np.array([1, 0.5])
        ends = np.quantile(y - raw, shares if self.option < 0.5 else 1 - shares, axis=0)
        size = abs(ends[1] - ends[0]) / np.log(2) + 0.02
        return np.ones_like(gradient) * (self.tail / size).astype(raw.dtype)

    def guide(self, raw: Array, y: Array, rng: np.random.Generator) -> Array | None:
        if self.tail >= _MILD_TAIL:
            return None
        share = _MILD_TAIL if self.option < 0.5 else 1 - _MILD_TAIL
        # A milder quantile varies less than this one, by an unknown factor.
        errors = y - rng.random() * raw
        return (np.quantile(errors, share, axis=0) > errors) - share


class Huber(Loss):
    """Half the squared error up to a threshold, and linear in the error past it."""

    code = _HUBER

    def __init__(self, threshold: Array | float = 1.0) -> None:
        self.option = threshold

    def follow(self, errors: Array) -> None:
        """Move the threshold to where Gaussian errors lose 5% of the efficiency.

        A few errors, such as those of a stream's small batch, move it only part of the way.
        """
        if len(errors):
            ratio = (2 * np.median(abs(errors), axis=0) + 1e-3) / self.option
            self.option = self.option * ratio ** (len(errors) / (len(errors) + 10))

    def baseline(self, y: Array, weights: Array) -> Array:
        center = np.quantile(y, 0.5, 0, weights=weights, method="inverted_cdf")
        for _ in range(10):  # Iteratively reweighted means.
            shares = weights[:, None] / np.maximum(abs(y - center), self.option)
            center = np.average(y, 0, shares)
        return center

    def curvature(self, raw: Array, y: Array, gradient: Array) -> Array:
        return (self.option / np.maximum(abs(raw - y), self.option)).astype(raw.dtype)


class Tweedie(Loss):
    """Half the Tweedie deviance of the mean e^raw. The power 1 is Poisson's, and 2 gamma's."""

    code = _TWEEDIE

    def __init__(self, power: float = 1.0) -> None:
        self.option = power

    def check_target(self, y: Array) -> None:
        if self.option == 2 and y.min() <= 0:
            raise ValueError(
                "The gamma loss needs a y above 0. loss='tweedie' allows zeros."
            )
        if y.min() < 0:
            raise ValueError(
                "loss='poisson' and 'tweedie' need a y that is not negative."
            )

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.log(np.average(y, axis=0, weights=weights) + 1e-9)

    def predict(self, raw: Array) -> Array:
        return np.exp(np.clip(raw, -_MAX_LOG_RATE, _MAX_LOG_RATE))

    def best_shift(self, raw: Array, y: Array, weights: Array) -> Array:
        return self.baseline(y, weights) - self.baseline(self.predict(raw), weights)

    def curvature(self, raw: Array, y: Array, gradient: Array) -> Array:
        return self.predict((2 - float(self.option)) * raw) + _LEAST_CURVATURE


class LogLoss(Loss):
    """Cross-entropy of class indices. Two classes may share one output, the log odds."""

    code, has_classes, dropout = _LOG_LOSS, True, 0.1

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

    def best_shift(self, raw: Array, y: Array, weights: Array) -> Array:
        # Where the log loss is least, each class's predicted and observed totals agree.
        shares, first = weights / weights.sum(dtype=float), int(raw.shape[1] == 1)
        probabilities = self.predict(raw)
        observed = np.bincount(y, shares, probabilities.shape[1])[first:]

        def objective(shift: Array) -> tuple[float, Array]:
            factors = np.exp(np.append(np.zeros(first), shift))
            totals = np.dot(probabilities, factors)
            predicted = factors * np.dot(shares / totals, probabilities)
            loss = np.dot(shares, np.log(totals)) - np.dot(observed, shift)
            return loss, predicted[first:] - observed

        start, options = np.zeros(raw.shape[1]), {"gtol": 1e-3 / len(y), "ftol": 0}
        bounds = [(-_MAX_SHIFT, _MAX_SHIFT)] * len(start)
        return minimize(objective, start, jac=True, bounds=bounds, options=options).x

    def curvature(self, raw: Array, y: Array, gradient: Array) -> Array:
        return abs(gradient) * (1 - abs(gradient)) + _LEAST_CURVATURE

    def temperature(self, loss_at: Callable[[float], float]) -> float:
        # Without it a model that is right, but too sure, would lose to a guess.
        found = minimize_scalar(
            lambda factor: loss_at(1 / factor),
            bounds=(0.05, 1),
            options={"xatol": 0.02},
        )
        return 1 / float(found.x)


class LabelsLoss(LogLoss):
    """Cross-entropy of a 0/1 matrix, with the log odds of each label as an output."""

    code = _LOGISTIC

    def baseline(self, y: Array, weights: Array) -> Array:
        least = 0.01 * weights[weights > 0].min()
        return np.log((weights @ y + least) / (weights @ (1 - y) + least))

    def predict(self, raw: Array) -> Array:
        return expit(raw)

    def best_shift(self, raw: Array, y: Array, weights: Array) -> Array:
        labels = zip(raw.T, y.T.astype(int), strict=True)
        return np.ravel(
            [LogLoss(2).best_shift(r[:, None], own, weights) for r, own in labels]
        )


def make_loss(name: Any, quantile: Any = None, power: Any = 1.5) -> Loss:
    """Return a regressor's loss, after checking its parameters."""
    names = "squared_error", "absolute_error", "huber", "quantile", *LOG_LINK_LOSSES
    check_choice("loss", name, names)
    if not (isinstance(power, Real) and 1 <= float(power) <= 2):
        raise ValueError(f"power must be a number from 1 to 2; got {power!r}.")
    if name != "quantile" and quantile is not None:
        warn_unused("quantile", 'loss="quantile"')
    if name != "tweedie" and power != 1.5:
        warn_unused("power", 'loss="tweedie"')
    if name in LOG_LINK_LOSSES:
        return Tweedie({"poisson": 1.0, "gamma": 2.0}.get(name, float(power)))
    if name == "quantile":
        check_between("quantile", quantile, 0, 1)
        return Pinball(quantile)
    if name == "huber":
        return Huber()
    return SquaredError() if name == "squared_error" else Pinball(0.5)
