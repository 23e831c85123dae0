"""What the search fits, and the steps on one rule that lists and sums share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box, Cut
from ._cuts import Scoring, accumulate, best_condition, score_sets

TOLERANCE = 1e-7
# What a rule against a monotonic constraint is charged, which no gain makes up for.
_FORBIDDEN = 1e12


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
    power : float
        Of the Tweedie likelihood: 0 for squared error, and 1 for counts and for classes.
    has_classes : bool
    signs : ndarray of shape (n_columns,)
        1 or -1 where the last output must only rise or only fall with a column, and else 0.
    price : float
        The log likelihood that a condition must gain for each nat that it takes to name it.
    level_factor : float
        Multiplies the nats of a set of levels.
    """

    bins: Bins
    targets: Array
    weights: Array
    power: float
    has_classes: bool
    signs: Array
    price: float = 1.0
    level_factor: float = 1.0

    def take(self, rows: Array) -> "Problem":
        """Return some of the rows."""
        targets, weights = self.targets[rows], self.weights[rows]
        return replace(
            self, bins=self.bins.take(rows), targets=targets, weights=weights
        )

    @cached_property
    def stats(self) -> Array:
        """The rows' statistics, as `_cuts` describes them."""
        return stack_stats(self.weights, self.weights[:, None] * self.targets)

    @cached_property
    def mean(self) -> Array:
        """The mean target, which is kept above 0 if its logarithm is needed."""
        mean = np.average(self.targets, 0, self.weights)
        return np.maximum(mean, 1e-9) if self.power else mean

    @cached_property
    def everywhere(self) -> Box:
        """The box without conditions."""
        return self.bins.box()

    def charge(self, box: Box) -> float:
        """Return the log likelihood that a rule has to gain."""
        # Each free value gains half a nat by chance.
        by_chance = (len(self.mean) - self.has_classes) / 2
        return self.price * (box.cost + len(box) * self.bins.column_cost + by_chance)


def stack_stats(weights: Array, sums: Array) -> Array:
    """Return the statistics of rows that bring no score of their own."""
    stats = np.zeros((len(weights), 2 + sums.shape[1]))
    stats[:, 1], stats[:, 2:] = weights, sums
    return stats


def score(totals: Array, scoring: Scoring) -> tuple[Array, Array]:
    """Return the scores of sets of rows, and their slopes. The statistics are the last axis."""
    flat = np.ascontiguousarray(totals.reshape(-1, totals.shape[-1]))
    scores, slopes = np.empty(len(flat)), np.empty(flat.shape)
    score_sets(flat, scoring, scores, slopes)
    return scores.reshape(totals.shape[:-1]), slopes.reshape(totals.shape)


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
    """

    problem: Problem
    stats: Array
    scoring: Scoring
    reached: Array
    refits_rest: bool

    def _total(self, covered: Array) -> Array:
        return np.dot(covered & self.reached, self.stats)

    @cached_property
    def _whole(self) -> Array:
        return self._total(self.reached) * self.refits_rest

    def _scores(self, totals: Array) -> Array:
        scores = score(totals, self.scoring)[0]
        if self.refits_rest:
            scores += score(self._whole - totals, self.scoring)[0]
        return scores

    def values(self, boxes: list[Box]) -> Array:
        """Return what each box would gain here over no rule, less its charge."""
        totals = [0 * self._whole, *(self._total(box.covered) for box in boxes)]
        scores = self._scores(np.array(totals))
        return scores[1:] - scores[0] - [self.problem.charge(box) for box in boxes]

    def tighten(self, box: Box, columns: Array, start: Box | None = None) -> Box | None:
        """Return a box with the best further condition, if any parts its rows.

        On the first of the `columns`, the search also begins at the rows of `start`.
        """
        bins, used = self.problem.bins, np.zeros(len(self.problem.bins.codes), bool)
        used[[cut.column for cut in box.cuts]] = True
        rows = np.flatnonzero(box.covered & self.reached)
        current = 0 * self._whole if start is None else self._total(start.covered)
        sets = np.array([self._total(box.covered), self._whole, current])
        if sets[0, 1] <= 0:
            return None
        mask = np.empty(bins.n_bins.max() + 1, bool)
        column, _, cost = best_condition(
            self.stats,
            rows,
            (bins.codes, bins.n_bins, bins.categorical),
            columns[~used[columns]],
            self.scoring,
            self.problem.price,
            self.problem.level_factor,
            sets,
            mask,
        )
        if column < 0:
            return None
        masks = [mask[: bins.n_bins[column] + 1]]
        if self.problem.signs[column] and masks[0][:-1].any():
            masks = _opened(masks[0])
        boxes = [box.plus(bins.cut(column, own, cost)) for own in masks]
        return boxes[int(self.values(boxes).argmax()) if len(boxes) > 1 else 0]

    def revise(self, box: Box, others: Array) -> Box:
        """Move each condition to its best cut, on its own column or on one of the `others`."""
        for cut in box.cuts:
            columns = np.append(cut.column, others[others != cut.column])
            moved = self.tighten(box.minus(cut), columns, box)
            if moved and (moved.key, moved.cost) != (box.key, box.cost):
                before, after = self.values([box, moved])
                box = moved if after > before + TOLERANCE else box
        return box


def _opened(mask: Array) -> list[Array]:
    """Return a run of bins as it is if it has an open end, and else with either end opened."""
    if mask[0] or mask[-2]:
        return [mask]
    upwards = np.maximum.accumulate(mask[:-1])
    downwards = np.maximum.accumulate(mask[-2::-1])[::-1]
    return [np.append(run, mask[-1]) for run in (upwards, downwards)]


def opposite(cut: Cut, bins: Bins) -> Cut | None:
    """Return the condition that the other rows pass, unless that takes two intervals."""
    mask = ~cut.mask
    if not bins.categorical[cut.column]:
        if mask[0] and mask[-2] and not mask[:-1].all():
            return None
        mask[-1] &= (bins.codes[cut.column] == len(mask) - 1).any()
    return bins.cut(cut.column, mask, cut.cost)


class Fit(ABC):
    """Rules with their values, in one of the forms. It is never changed.

    Attributes
    ----------
    problem : Problem
    boxes : list of Box
    likelihood : float
        Up to a constant, the logarithm of the targets' likelihood.
    """

    problem: Problem
    boxes: list[Box]
    likelihood: float

    @cached_property
    def size(self) -> int:
        """The number of conditions."""
        return sum(map(len, self.boxes))

    @cached_property
    def objective(self) -> float:
        """What the search maximises."""
        charges = math.fsum(map(self.problem.charge, self.boxes))
        return self.likelihood - charges - _FORBIDDEN * len(self.violations)

    @cached_property
    def violations(self) -> list[int]:
        """The rules that may move the prediction against a monotonic constraint."""
        signs = self.problem.signs
        return [
            k
            for k, box in enumerate(self.boxes if signs.any() else ())
            for cut in box.cuts
            for direction in [int(cut.mask[-2]) - int(cut.mask[0])]
            if (signs[cut.column] * direction * self.effects(k) < 0).any()
        ]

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
    def openings(self, rng: np.random.Generator) -> list[Slot]:
        """Return places in which new rules are worth growing."""

    @abstractmethod
    def gains(self, boxes: list[Box]) -> tuple[Array, Array]:
        """Return about what each box would add to the likelihood, and at which position."""

    @abstractmethod
    def losses(self) -> Array:
        """Return about what the likelihood would lose without each rule."""


def totals_by_group(stats: Array, rows: Array, groups: Array, n_groups: int) -> Array:
    """Return some rows' statistics, summed within their groups."""
    totals = np.zeros((n_groups, stats.shape[1]))
    accumulate(stats, rows, groups, totals)
    return totals
