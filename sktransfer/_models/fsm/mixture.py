"""p(x, c): the sum over class c's units of a mass times a factor per column."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._runtime.storage import Record
from ..._runtime.typing import Array, Pass
from ..._training.losses import LogLoss
from ...transfer._composed import Normalizable

# Every level keeps at least this share of a unit's mass, over the number of levels.
LEVEL_FLOOR = 0.01
# A class without a unit is this much less likely, in logarithms, than the least likely.
_NO_UNIT = 50.0


@dataclass
class Mixture(Record, tag="mixture"):
    """Class-labelled units, each a proper density.

    Attributes
    ----------
    transfer : Transfer
    labels : ndarray of shape (n_units,)
        Ascending.
    n_classes : int
    floors, bounds : as in `DensityColumns`
    params : ndarray of shape (n_params,)
        For each unit: the transfer's parameters, a logit per level, and its mass's logit.
    level_floor : float
    factor, shift : float, and ndarray of shape (n_classes,)
        The calibration: the classes' logits are factor * log p(x, c) + shift.
    """

    transfer: Normalizable
    labels: Array
    n_classes: int
    floors: Array
    bounds: Array
    params: Array
    level_floor: float = LEVEL_FLOOR
    factor: float = 1.0
    shift: Array | float = 0.0

    @property
    def n_units(self) -> int:
        """The number of units."""
        return len(self.labels)

    @cached_property
    def rates(self) -> Array:
        """Each parameter's relative learning rate."""
        return np.ones(len(self.params))

    @property
    def penalties(self) -> Array:
        """Each parameter's weight in the penalty."""
        return self.rates

    @property
    def anchor(self) -> Array:
        """The penalty pulls towards the start."""
        return self.params

    def with_units(self, groups: list[tuple[Array, Any]]) -> "Mixture":
        """Return a mixture of groups of units: rows of parameters, and their labels."""
        labels = np.concatenate([np.full(len(units), own) for units, own in groups])
        order = labels.argsort(kind="stable")
        params = np.vstack([units for units, _ in groups], dtype=float)[order]
        return replace(self, labels=labels[order], params=params.ravel())

    def split(self, params: Array) -> tuple[Array, Array, Array]:
        """Return views of the units' shapes, levels' logits and masses' logits."""
        units = params.reshape(self.n_units, -1)
        cut = self.transfer.n_params(len(self.floors))
        return units[:, :cut], units[:, cut:-1], units[:, -1]

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        return self.transfer.limits(self.floors)

    def shapes(self, params: Array) -> Array:
        """Return the transfer's parameters, held back from becoming a spike."""
        return np.clip(self.split(params)[0], *self._limits).astype(params.dtype)

    def level_shares(self, params: Array) -> tuple[Array, Array]:
        """Return each unit's probability of each level, without and with the floor."""
        sizes, starts = np.diff(self.bounds), self.bounds[:-1]
        powers = np.exp(np.clip(self.split(params)[1], -20, 20))
        shares = powers / np.add.reduceat(powers, starts, axis=1).repeat(sizes, axis=1)
        floors = (self.level_floor / sizes.repeat(sizes)).astype(params.dtype)
        return shares, (1 - self.level_floor) * shares + floors

    def unit_logs(self, params: Array, X: Array) -> Pass:
        """Return log p(x, unit), of shape (n_units, n_rows), over the present columns."""
        numbers, indicators = X[:, : len(self.floors)], X[:, len(self.floors) :]
        shapes, (free_shapes, _, logits) = self.shapes(params), self.split(params)
        logs, shapes_vjp = self.transfer.log_density(shapes, numbers)
        log_masses = logits - np.logaddexp.reduce(logits)
        logs = logs.T + log_masses[:, None]
        if indicators.size:
            shares, floored = self.level_shares(params)
            logs += np.dot(np.log(floored), indicators.T)

        def vjp(weights: Array) -> Array:
            gradient = np.empty_like(params)
            by_shape, by_level, by_mass = self.split(gradient)
            by_shape[:] = np.where(shapes == free_shapes, shapes_vjp(weights.T), 0)
            by_mass[:] = weights.sum(axis=1) - np.exp(log_masses) * weights.sum()
            if indicators.size:
                pulls = np.dot(weights, indicators) * shares / floored
                totals = np.add.reduceat(pulls, self.bounds[:-1], axis=1)
                pulls -= shares * totals.repeat(np.diff(self.bounds), axis=1)
                by_level[:] = (1 - self.level_floor) * pulls
            return gradient

        return logs, vjp

    @cached_property
    def _spans(self) -> list[tuple[int, slice]]:
        edges = np.searchsorted(self.labels, np.arange(self.n_classes + 1)).tolist()
        return [(c, slice(a, b)) for c, (a, b) in enumerate(pairwise(edges)) if a < b]

    def forward(self, params: Array, X: Array, mask: Array | None = None) -> Pass:
        """Return log p(x, c), of shape (n_rows, n_classes), and its vjp."""
        logs, logs_vjp = self.unit_logs(params, X)
        peaks = np.empty((self.n_classes, len(X)), params.dtype)
        if len(self._spans) < self.n_classes:
            peaks[:] = logs.min(axis=0) - _NO_UNIT
        for label, span in self._spans:
            logs[span].max(axis=0, out=peaks[label])
        powers = np.exp(np.maximum(logs - peaks[self.labels], -40))
        totals = np.ones_like(peaks)
        for label, span in self._spans:
            powers[span].sum(axis=0, out=totals[label])

        def vjp(weights: Array) -> Array:
            return logs_vjp((weights.T / totals)[self.labels] * powers)

        return (peaks + np.log(totals)).T, vjp

    def predict(self, X: Array) -> Array:
        """Return a calibrated logit for each class, in the precision of `X`."""
        logs = self.forward(self.params.astype(X.dtype), X)[0]
        return self.factor * logs + self.shift

    def rescaled(self, factor: float, shift: Array) -> "Mixture":
        """Return the same density, with logits that are factor * logits + shift."""
        shift = factor * self.shift + shift
        return replace(self, factor=factor * self.factor, shift=shift)

    def expectations(self, X: Array) -> tuple[Array, Array]:
        """Return each number's centre and each level's probability, given a row's cells."""
        shares = softmax(self.unit_logs(self.params, X)[0], axis=0).T
        centers = self.shapes(self.params)[:, : len(self.floors)]
        levels = self.level_shares(self.params)[1]
        return np.dot(shares, centers), np.dot(shares, levels)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return random numbers, scores whose greatest is a random level, and classes."""
        units = rng.choice(self.n_units, count, p=softmax(self.split(self.params)[2]))
        scores = np.log(self.level_shares(self.params)[1][units])
        numbers = self.transfer.draw(self.shapes(self.params)[units], rng)
        return numbers, scores + rng.gumbel(size=scores.shape), self.labels[units]


class HybridLoss(LogLoss):
    """-log p(c | x) - weight log p(x, c): tell the classes apart, and stay a density."""

    def __init__(self, n_classes: int, weight: float) -> None:
        self.n_classes, self.weight = n_classes, weight

    def __call__(self, raw: Array, y: Array) -> tuple[Array, Array]:
        losses, gradient = super().__call__(raw, y)
        rows = np.arange(len(y))
        gradient[rows, y] -= self.weight
        return losses - self.weight * raw[rows, y], gradient

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.log(self.predict(super().baseline(y, weights)[None])[0])
