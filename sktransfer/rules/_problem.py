"""What the search fits, and the steps on one rule that lists and sums share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box, Cut
from ._cuts import (
    COUNT,
    LEVELS,
    MIN_ROWS,
    ONE_SIDED,
    SUMS,
    WEIGHT,
    Scoring,
    accumulate,
    best_condition,
    score_sets,
    scratch,
)

TOLERANCE = 1e-7
# The penalty on a forbidden rule, which no gain makes up for.
_FORBIDDEN = 1e12
# A rule's penalty is its description length in nats, times these factors and a strength.
# An edge names one of its column's bins, but neighbouring bins differ little.
_EDGE_FACTOR = 0.25
# The teacher may have learned the noise in many levels.
_LEVEL_FACTOR = 2.25
# Each condition adds this many nats.
_PER_CONDITION = 1.0


@dataclass
class Problem:
    """Binned rows, and the means that the rules should predict for them.

    Attributes
    ----------
    bins : Bins
    targets : ndarray of shape (n_rows, n_outputs)
        For classes, a probability for each.
    weights : ndarray of shape (n_rows,)
        They add up to the number of observations.
    observations : ndarray of shape (n_rows,)
        How many each row stands for, which is 0 for a synthetic one.
    power : float
        Of the Tweedie likelihood: 0 for squared error, and 1 for counts and for classes.
    has_classes : bool
    signs : ndarray of shape (n_columns,)
        1 or -1 where the last output must only rise or only fall with a column, and else 0.
    dispersion : float
        How much noisier the log likelihood is than its formula assumes.
    strength : float
        Of the penalty: the share of its description length that a rule must gain.
    column_strength : float
        The same for the choice of a column, if it is higher.
    level_noise : float
        Multiplies the penalty for a set of levels.
    label_bonus : float
        The nats that a right label counts in a list.
    """

    bins: Bins
    targets: Array
    weights: Array
    observations: Array
    power: float
    has_classes: bool
    signs: Array
    dispersion: float = 1.0
    strength: float = 1.0
    column_strength: float = 0.0
    level_noise: float = 1.0
    label_bonus: float = 0.0

    def take(self, rows: Array) -> "Problem":
        """Return some of the rows."""
        names = ("targets", "weights", "observations")
        parts = {name: getattr(self, name)[rows] for name in names}
        return replace(self, bins=self.bins.take(rows), **parts)

    def statistics(self, weights: Array, sums: Array) -> Array:
        """Return the statistics, as `_cuts` has them, of rows with no score of their own."""
        stats = np.zeros((len(weights), SUMS + sums.shape[1]))
        stats[:, COUNT] = self.observations
        stats[:, WEIGHT] = weights
        stats[:, SUMS:] = sums
        return stats

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Where a form keeps what it has worked out about these rows."""
        return {}

    def counts(self, column: int) -> Array:
        """Return the number of observations in each bin of a column."""
        size = self.bins.n_bins[column] + 1
        return np.bincount(self.bins.codes[column], self.observations, size)

    @cached_property
    def stats(self) -> Array:
        """The statistics of the targets."""
        return self.statistics(self.weights, self.weights[:, None] * self.targets)

    @cached_property
    def mean(self) -> Array:
        """The mean target, which is kept above 0 if its logarithm is needed."""
        mean = np.average(self.targets, 0, self.weights)
        return np.maximum(mean, 1e-9) if self.power else mean

    @cached_property
    def everywhere(self) -> Box:
        """The box without conditions."""
        return self.bins.box()

    @property
    def nat(self) -> float:
        """The penalty, in log likelihood, for one nat of description length."""
        return self.strength * self.dispersion

    @cached_property
    def column_penalty(self) -> float:
        """The penalty on the first condition on a column, for the choice of that column."""
        strength = max(self.strength, self.column_strength)
        return strength * self.dispersion * math.log(2 * len(self.signs))

    def penalties(self, boxes: list[Box], used: frozenset[int]) -> Array:
        """Return the log likelihood that each rule must gain, if other rules test some columns."""
        # Each free value gains half a nat by chance.
        own = (len(self.mean) - self.has_classes) / 2
        # A column is penalised once, and again for each other that it is combined with.
        choices = [len(box.columns - used) + len(box.cuts[1:]) for box in boxes]
        nats = np.array([own + box.penalty for box in boxes])
        return self.nat * nats + self.column_penalty * np.array(choices)


def shrinking(rows: float, width: int) -> Scoring:
    """Return the squared error, with means that are shrunk to 0 by so many rows."""
    return Scoring(rows * np.eye(1, SUMS + width, WEIGHT)[0], 0.0)


def score(totals: Array, scoring: Scoring) -> tuple[Array, Array]:
    """Return the scores of sets of rows, and their slopes. The statistics are the last axis."""
    flat = np.ascontiguousarray(totals.reshape(-1, totals.shape[-1]))
    scores, slopes = np.empty(len(flat)), np.empty(flat.shape)
    score_sets(flat, scoring, scores, slopes)
    return scores.reshape(totals.shape[:-1]), slopes.reshape(totals.shape)


def totals_by(stats: Array, rows: Array, groups: Array, n_groups: int) -> Array:
    """Return some rows' statistics, summed within their groups."""
    totals = np.zeros((n_groups, stats.shape[1]))
    accumulate(stats, rows, groups, totals)
    return totals


@dataclass
class Slot:
    """A place for one rule, while the other rules stay as they are.

    Attributes
    ----------
    problem : Problem
    stats : ndarray of shape (n_rows, n_statistics)
    scoring : Scoring
    reached : ndarray of bool
        The rows that the rule may take.
    refits_rest : bool
        Whether the rows that it leaves get a new mean too.
    used : frozenset of int
        The columns that the other rules test.
    """

    problem: Problem
    stats: Array
    scoring: Scoring
    reached: Array
    refits_rest: bool
    used: frozenset[int] = frozenset()

    def _total(self, covered: Array) -> Array:
        return np.dot(covered & self.reached, self.stats)

    @cached_property
    def _whole(self) -> Array:
        return self._total(self.reached) * self.refits_rest

    def scores(self, totals: Array) -> Array:
        """Return the log likelihood with a rule that takes rows of these total statistics."""
        scores = score(totals, self.scoring)[0]
        if self.refits_rest:
            scores += score(self._whole - totals, self.scoring)[0]
        return scores

    def slopes(self, total: Array) -> Array:
        """Return the derivatives of `scores` at one total."""
        inside, rest = score(np.array([total, self._whole - total]), self.scoring)[1]
        return inside - rest * self.refits_rest

    def values(self, boxes: list[Box]) -> Array:
        """Return what each box would gain here over no rule, less its penalty."""
        totals = [0 * self._whole, *(self._total(box.covered) for box in boxes)]
        scores = self.scores(np.array(totals))
        return scores[1:] - scores[0] - self.problem.penalties(boxes, self.used)

    def tighten(self, box: Box, columns: Array, start: Cut | None = None) -> Box | None:
        """Return a box with the best further condition, if any parts its rows.

        The search also begins at `start`, which is on the first of the `columns`.
        """
        problem, bins = self.problem, self.problem.bins
        columns = np.array([j for j in columns.tolist() if j not in box.columns], int)
        most = bins.n_bins[columns].max(initial=0)
        mask, kinds = np.zeros(most + 1, bool), bins.kinds
        if start:
            mask[: len(start.mask)] = start.mask
            # A cut that only moves gets no second edge, which would cut out a few lucky rows.
            is_open = kinds[start.column] != LEVELS and start.mask[0] != start.mask[-2]
            if is_open and len(columns) == 1:
                kinds = np.full_like(kinds, ONE_SIDED)
        by_column = np.full(len(bins.kinds), problem.column_penalty)
        by_column[list(self.used)] = 0
        factors = _EDGE_FACTOR, _LEVEL_FACTOR * problem.level_noise
        column, penalty = best_condition(
            self.stats,
            np.flatnonzero(box.covered & self.reached),
            (bins.codes, bins.n_bins, kinds),
            columns,
            (by_column, *(problem.nat * factor for factor in factors)),
            self.scoring,
            self._whole,
            mask,
            scratch(most, len(self._whole)),
        )
        if column < 0:
            return None
        own = mask[: bins.n_bins[column] + 1]
        return box.plus(bins.cut(column, own, penalty / problem.nat + _PER_CONDITION))

    def revise(self, box: Box, others: Array) -> Box:
        """Move each condition to its best cut, on its own column or on one of the `others`."""
        for cut in box.cuts:
            columns = np.append(cut.column, others[others != cut.column])
            moved = self.tighten(box.minus(cut), columns, cut)
            if moved and moved.key != box.key:
                before, after = self.values([box, moved])
                box = moved if after > before + TOLERANCE else box
        return box


def opposite(cut: Cut, bins: Bins) -> Cut | None:
    """Return the condition that the other rows pass, unless that takes two intervals."""
    mask = ~cut.mask
    if bins.kinds[cut.column] != LEVELS:
        if mask[0] and mask[-2] and not mask[:-1].all():
            return None
        mask[-1] &= (bins.codes[cut.column] == len(mask) - 1).any()
    return bins.cut(cut.column, mask, cut.penalty)


class Fit(ABC):
    """Rules with their values, in one of the forms. It is never changed.

    Attributes
    ----------
    problem : Problem
    boxes : list of Box
    likelihood : float
        Up to a constant, the logarithm of the targets' likelihood.
    size : int
        The number of conditions.
    counts : ndarray of shape (n_boxes,)
        The observations in the smallest group that each rule sets apart.
    """

    problem: Problem
    boxes: list[Box]
    likelihood: float
    size: int
    counts: Array

    def used(self, without: int = -1) -> frozenset[int]:
        """Return the columns that the rules test, or all of them but one."""
        others = [box.columns for k, box in enumerate(self.boxes) if k != without]
        return frozenset().union(*others)

    @cached_property
    def objective(self) -> float:
        """What the search maximises."""
        used = self.used()
        penalties = math.fsum(self.problem.penalties(self.boxes, used))
        penalties += self.problem.column_penalty * len(used)
        return self.likelihood - penalties - _FORBIDDEN * len(self.violations)

    @cached_property
    def violations(self) -> list[int]:
        """The rules that have too few rows, or may break a monotonic constraint."""
        signs = self.problem.signs
        return np.flatnonzero(self.counts < MIN_ROWS).tolist() + [
            k
            for k, box in enumerate(self.boxes if signs.any() else ())
            for cut in box.cuts
            for direction in [int(cut.mask[-2]) - int(cut.mask[0])]
            if (signs[cut.column] * direction * self.effects(k) < 0).any()
        ]

    def allowed(self) -> Self:
        """Return the fit without the rules that are `violations`."""
        fit = self
        while fit.violations:
            fit = fit.edited(fit.violations[-1], fit.violations[-1] + 1)
        return fit

    def moved(self, problem: Problem) -> Self:
        """Return the same rules, fitted to other rows or targets in the same bins."""
        boxes = [problem.bins.box(box.cuts) for box in self.boxes]
        return type(self)(problem, boxes).allowed()

    @abstractmethod
    def __init__(self, problem: Problem, boxes: list[Box]) -> None: ...

    @abstractmethod
    def effects(self, k: int) -> Array:
        """Return what the last output may change by, when a row comes to meet one rule."""

    @abstractmethod
    def edited(self, start: int, stop: int, *boxes: Box) -> Self:
        """Return the fit with some boxes in place of ``self.boxes[start:stop]``."""

    @abstractmethod
    def predict(self, bins: Bins) -> Array:
        """Return the mean targets of any rows."""

    @abstractmethod
    def slot(self, k: int) -> Slot:
        """Return the place of one rule."""

    @abstractmethod
    def openings(self, k: int) -> list[Slot]:
        """Return places in which to grow new rules, which in a list follow the first `k`."""

    @abstractmethod
    def gains(self, boxes: list[Box]) -> tuple[Array, Array]:
        """Return about what each box would add to the likelihood, and at which position."""

    @abstractmethod
    def losses(self) -> Array:
        """Return about what the likelihood would lose without each rule."""

    @abstractmethod
    def tidied(self) -> tuple[list[Box], Array]:
        """Return the rules as they read best, and their raw values with the default's last."""
