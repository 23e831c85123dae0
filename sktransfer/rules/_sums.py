"""A sum of rules in the search: each one that holds adds its points to the raw output."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box
from ._cuts import LEVELS
from ._problem import Fit, Problem, Slot, shrinking

# The ridge penalty on the points, times the dispersion. It keeps a pure rule's finite.
_RIDGE = 1.5
# Under a logarithmic link a Newton step changes no points by more than this.
_MAX_STEP = 3.0
_MAX_RAW = 30.0


def to_raw(problem: Problem, means: Array) -> Array:
    """Return the raw outputs that stand for some means. Two classes share the log odds."""
    raw = np.log(means) if problem.power else means
    return np.diff(raw) if problem.has_classes and len(problem.mean) == 2 else raw


def from_raw(problem: Problem, raw: Array) -> tuple[Array, Array]:
    """Return the means of raw outputs, (n_outputs, n_rows), and for classes log normalisers."""
    if not problem.power:
        return raw, raw
    powers = np.exp(raw.clip(-_MAX_RAW, _MAX_RAW))
    if not problem.has_classes:
        return powers, raw
    totals = powers.sum(axis=0) + (len(raw) < len(problem.mean))
    return powers / totals, np.log(totals)


def log_likelihood(problem: Problem, raw: Array) -> tuple[float, Array, Array, Array]:
    """Return the log likelihood of raw outputs, its two derivatives in them, and the means."""
    targets, power = problem.targets.T[-len(raw) :], problem.power
    means, normaliser = from_raw(problem, raw)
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
    weights = problem.weights
    return float(np.dot(terms, weights)), slopes * weights, curvatures * weights, means


class _Bands(NamedTuple):
    """Some rules that test only one column, restated as ranges that do not overlap.

    Attributes
    ----------
    masks : list of ndarray
        The bins of each band, in order.
    holding : ndarray of shape (n_bands + 1, n_rules)
        Which rules hold in each band, and last in the rest of the column, which gets no rule.
    least : float
        The observations in the smallest band, or in the rest.
    """

    masks: list[Array]
    holding: Array
    least: float


def _find_bands(masks: Array, counts: Array) -> _Bands:
    """`masks` has a row of bins for each rule, and `counts` the observations in each bin."""
    starts = np.flatnonzero(
        np.append(True, (masks[:, 1:-1] != masks[:, :-2]).any(axis=0))
    )
    runs = [list(range(*ends)) for ends in pairwise([*starts, len(counts) - 1])]
    keys = [masks[:, run[0]].tobytes() for run in runs]
    if counts[-1]:  # Missing cells join a run with the same rules, or make their own.
        if (key := masks[:, -1].tobytes()) not in keys:
            keys, runs = [*keys, key], [*runs, []]
        runs[keys.index(key)].append(len(counts) - 1)
    sizes = [counts[run].sum() for run in runs]
    rest = max(zip(map(keys.count, keys), sizes, keys, strict=True))[2]
    kept = [i for i, key in enumerate(keys) if key != rest]
    bands = [np.zeros(len(counts), bool) for _ in kept]
    for band, i in zip(bands, kept, strict=True):
        band[runs[i]] = True
    holding = [np.frombuffer(key, bool) for key in (*(keys[i] for i in kept), rest)]
    own = [sizes[i] for i in kept]
    return _Bands(bands, np.array(holding), min([*own, sum(sizes) - sum(own)]))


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
        covered = [box.covered for box in (*boxes, problem.everywhere)]
        self._design = np.array(covered, np.float32)
        self._ridge = problem.dispersion * np.array([[_RIDGE]] * len(boxes) + [[1e-6]])
        if points is None:
            start = to_raw(problem, problem.mean)
            points = np.vstack([np.zeros((len(boxes), len(start))), start])
        self._move_to(points)
        for _ in range(n_steps):
            if self._newton_step() < 0.02 * problem.nat or not problem.power:
                break
        counts = np.dot(self._design, problem.observations.astype(np.float32))
        self.counts = np.minimum(counts[:-1], counts[-1] - counts[:-1])
        self.size, self._bands = sum(map(len, boxes)), {}
        alone: dict[int, list[int]] = {}
        for k, (cut, *others) in enumerate(box.cuts for box in boxes):
            if not others and problem.bins.kinds[cut.column] != LEVELS:
                alone.setdefault(cut.column, []).append(k)
        for j, rules in alone.items():
            if (key := tuple(boxes[k].key for k in rules)) not in problem.memo:
                masks = np.array([boxes[k].cuts[0].mask for k in rules])
                problem.memo[key] = _find_bands(masks, problem.counts(j))
            self._bands[j] = rules, (bands := problem.memo[key])
            self.size += len(bands.masks) - len(rules)
            self.counts[rules[-1]] = min(self.counts[rules[-1]], bands.least)

    def tidied(self) -> tuple[list[Box], Array]:
        # The bands of a scorecard come first, column by column.
        bins = self.problem.bins
        base = self.points[-1]
        rules = list[tuple[Box, Array]]()
        for j, (own, bands) in sorted(self._bands.items()):
            *points, rest = np.dot(bands.holding, self.points[own])
            boxes = [bins.box([bins.cut(j, mask, 0.0)]) for mask in bands.masks]
            rules += [(box, own - rest) for box, own in zip(boxes, points, strict=True)]
            base = base + rest
        banded = {k for own, _ in self._bands.values() for k in own}
        others = [
            (b, self.points[k]) for k, b in enumerate(self.boxes) if k not in banded
        ]
        rules += sorted(
            others, key=lambda rule: (len(rule[0]), sorted(rule[0].columns))
        )
        return [box for box, _ in rules], np.array([*(own for _, own in rules), base])

    def _move_to(self, points: Array) -> None:
        """Set the points, and the likelihood with its derivatives, of shape (n_outputs, n_rows)."""
        raw = np.dot(points.T.astype(np.float32), self._design).astype(float)
        value, self._slopes, self._curvatures, self._predicted = log_likelihood(
            self.problem, raw
        )
        self.points = points
        self.likelihood = value - float((self._ridge * points**2).sum()) / 2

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
        if not self.problem.has_classes or len(changes) == 1:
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
        means = from_raw(self.problem, raw)[0].T
        is_binary = len(raw) < len(self.problem.mean)
        return np.hstack([1 - means, means]) if is_binary else means

    def _slot(self, k: int, weights: Array, sums: Array, ridge: float) -> Slot:
        problem = self.problem
        scoring = shrinking(ridge * problem.dispersion + 1e-12, sums.shape[1])
        stats, everyone = problem.statistics(weights, sums), problem.everywhere.covered
        return Slot(problem, stats, scoring, everyone, True, self.used(k))

    def slot(self, k: int) -> Slot:
        # The rule's points may grow or shrink, but keep their proportions.
        points = self.points[k]
        curvatures = self._curvature_along(points[:, None])
        sums = np.dot(points, self._slopes) + curvatures * self.boxes[k].covered
        return self._slot(k, curvatures, sums[:, None], _RIDGE * np.dot(points, points))

    def openings(self, k: int) -> list[Slot]:
        # One weight has to serve all of a row's outputs, so each output is scaled to it.
        totals = self._curvatures.sum(axis=1) + _RIDGE
        sums = self._slopes.T / np.sqrt(totals / totals.sum())
        return [self._slot(-1, self._curvatures.sum(axis=0), sums, _RIDGE)]

    def gains(self, boxes: list[Box]) -> tuple[Array, Array]:
        new = np.array([box.covered for box in boxes], np.float32)
        weights = self._curvatures.sum(axis=0).astype(np.float32)
        overlaps = np.dot(self._design * weights, new.T).astype(float)
        # The share of a box's curvature that the present rules cannot stand in for.
        explained = (overlaps * np.linalg.solve(self._gram(weights), overlaps)).sum(0)
        free = np.maximum(1 - explained / (overlaps[-1] + 1e-300), 1e-3)
        parts = np.vstack([self._slopes, self._curvatures]).astype(np.float32)
        slopes, curvatures = np.split(np.dot(parts, new.T), 2)
        curvatures = curvatures * free + _RIDGE * self.problem.dispersion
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
