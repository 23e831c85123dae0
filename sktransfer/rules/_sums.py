"""A sum of rules in the search: each one that holds adds its points to the raw output."""

from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box
from ._cuts import Scoring
from ._problem import Fit, Problem, Slot, stack_stats

# The ridge penalty on the points, which keeps those of a pure rule finite.
_RIDGE = 0.3
# Under a logarithmic link a Newton step changes no points by more than this.
_MAX_STEP = 3.0
_MAX_RAW = 30.0


class SumFit(Fit):
    """Boxes, and their points by Newton's method. Two classes share one output, the log odds.

    Attributes
    ----------
    points : ndarray of shape (n_boxes + 1, n_outputs)
        The last row is the intercept.
    """

    def __init__(
        self,
        problem: Problem,
        boxes: list[Box],
        points: Array | None = None,
        n_steps: int = 20,
    ) -> None:
        self.problem, self.boxes = problem, boxes
        self._is_binary = problem.has_classes and len(problem.mean) == 2
        self._targets = np.ascontiguousarray(problem.targets.T[int(self._is_binary) :])
        covered = [box.covered for box in (*boxes, problem.everywhere)]
        self._design = np.array(covered, np.float32)
        self._ridge = np.append(np.full(len(boxes), _RIDGE), 1e-6)[:, None]
        if points is None:
            points = np.zeros((len(boxes) + 1, len(self._targets)))
            start = np.log(problem.mean) if problem.power else problem.mean
            points[-1] = np.diff(start) if self._is_binary else start
        self._move_to(points)
        for _ in range(n_steps):
            if self._newton_step() < 0.02 * problem.price or not problem.power:
                break

    def _means(self, raw: Array) -> tuple[Array, Array]:
        """Return the predicted means, and for classes the logarithm of their normaliser."""
        if not self.problem.power:
            return raw, raw
        powers = np.exp(raw.clip(-_MAX_RAW, _MAX_RAW))
        if not self.problem.has_classes:
            return powers, raw
        totals = powers.sum(axis=0) + self._is_binary
        return powers / totals, np.log(totals)

    def _move_to(self, points: Array) -> None:
        """Set the points, and the likelihood with its derivatives, of shape (n_outputs, n_rows)."""
        problem, targets = self.problem, self._targets
        raw = np.dot(points.T.astype(np.float32), self._design).astype(float)
        (means, normaliser), power = self._means(raw), problem.power
        slopes = targets - means
        if problem.has_classes:
            terms = (targets * raw).sum(axis=0) - normaliser
            curvatures = means * (1 - means)
        elif not power:
            terms, curvatures = -(slopes * slopes).sum(axis=0) / 2, np.ones_like(raw)
        else:
            bent = np.exp((1 - power) * raw.clip(-_MAX_RAW, _MAX_RAW))
            slopes, curvatures = slopes * bent, means * bent
            first = raw if power == 1 else bent / (1 - power)
            second = raw if power == 2 else curvatures / (2 - power)
            terms = (targets * first - second).sum(axis=0)
        self.points, self._predicted = points, means
        self._slopes = slopes * problem.weights
        self._curvatures = curvatures * problem.weights
        penalty = (self._ridge * points**2).sum() / 2
        self.likelihood = float(np.dot(terms, problem.weights) - penalty)

    def _gram(self, curvatures: Array) -> Array:
        gram = np.dot(self._design * curvatures.astype(np.float32), self._design.T)
        # The share of the diagonal covers the rounding of single precision.
        return gram + np.diag(self._ridge[:, 0] + 1e-5 * gram.diagonal())

    @cached_property
    def _grams(self) -> Array:
        """Each output's Hessian, from before the first step."""
        return np.array([self._gram(own) for own in self._curvatures])

    def _curvature_along(self, changes: Array) -> Array:
        """Return each row's second derivative along a change of its raw outputs."""
        if not self.problem.has_classes or self._is_binary:
            return (self._curvatures * changes**2).sum(axis=0)
        weighted = self._predicted * changes
        variances = (weighted * changes).sum(axis=0) - weighted.sum(axis=0) ** 2
        return np.maximum(variances, 0) * self.problem.weights

    def _newton_step(self) -> float:
        """Improve the points, and return what that gained."""
        points, before = self.points, self.likelihood
        gradient = np.dot(self._design, self._slopes.T.astype(np.float32))
        gradient = gradient - self._ridge * points
        step = np.linalg.solve(self._grams, gradient.T[..., None])[..., 0].T
        if self.problem.power:
            # The Hessians are old and leave out how classes compete, so the length is set anew.
            changes = np.dot(step.T.astype(np.float32), self._design)
            bend = self._curvature_along(changes).sum() + (self._ridge * step**2).sum()
            step *= (gradient * step).sum() / (bend + 1e-300)
            step /= max(1, abs(step).max() / _MAX_STEP)
        for length in (1, 0.3, 0):
            self._move_to(points + length * step)
            if self.likelihood >= before:
                break
        return self.likelihood - before

    def edited(self, start: int, stop: int, *boxes: Box) -> Self:
        kept = [*self.boxes[:start], *boxes, *self.boxes[stop:]]
        own = self.points[start:stop]
        new = own if len(own) == len(boxes) else np.zeros((len(boxes), own.shape[1]))
        points = np.vstack([self.points[:start], new, self.points[stop:]])
        return type(self)(self.problem, kept, points, n_steps=5)

    def predict(self, bins: Bins) -> Array:
        covered = [bins.box(box.cuts).covered for box in self.boxes]
        raw = np.dot(self.points.T, [*covered, bins.box().covered])
        means = self._means(raw)[0].T
        return np.hstack([1 - means, means]) if self._is_binary else means

    def _slot(self, weights: Array, sums: Array, ridge: float) -> Slot:
        stats = stack_stats(weights, sums)
        scoring = Scoring(ridge * np.eye(1, stats.shape[1], 1)[0], 0.0, 0.0)
        return Slot(self.problem, stats, scoring, self.problem.everywhere.covered, True)

    def slot(self, k: int) -> Slot:
        # The rule's points may grow or shrink, but keep their proportions.
        points = self.points[k]
        curvatures = self._curvature_along(points[:, None])
        sums = np.dot(points, self._slopes) + curvatures * self.boxes[k].covered
        ridge = _RIDGE * np.dot(points, points) + 1e-12
        return self._slot(curvatures, sums[:, None], ridge)

    def openings(self, rng: np.random.Generator) -> list[Slot]:
        # One weight has to serve all of a row's outputs, so each output is scaled to it.
        totals = self._curvatures.sum(axis=1) + _RIDGE
        sums = self._slopes.T / np.sqrt(totals / totals.sum())
        return [self._slot(self._curvatures.sum(axis=0), sums, _RIDGE)]

    def gains(self, boxes: list[Box]) -> tuple[Array, Array]:
        new = np.array([box.covered for box in boxes], np.float32)
        weights = self._curvatures.sum(axis=0).astype(np.float32)
        overlaps = np.dot(self._design * weights, new.T).astype(float)
        # The share of a box's curvature that the present rules cannot stand in for.
        explained = (overlaps * np.linalg.solve(self._gram(weights), overlaps)).sum(0)
        free = np.maximum(1 - explained / (overlaps[-1] + 1e-300), 1e-3)
        parts = np.vstack([self._slopes, self._curvatures]).astype(np.float32)
        slopes, curvatures = np.split(np.dot(parts, new.T), 2)
        curvatures = curvatures * free + _RIDGE
        steps = slopes / curvatures
        if self.problem.power:
            steps = steps.clip(-_MAX_STEP, _MAX_STEP)
        gains = (steps * (slopes - curvatures * steps / 2)).sum(axis=0)
        return gains, np.full(len(boxes), len(self.boxes))

    def effects(self, k: int) -> Array:
        return self.points[k]

    def losses(self) -> Array:
        variances = np.linalg.inv(self._grams).diagonal(axis1=1, axis2=2)
        return (self.points**2 / variances.T).sum(axis=1)[:-1] / 2
