"""A decision list in the search: each rule predicts the mean of the rows that it decides."""

from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box
from ._cuts import Scoring
from ._problem import Fit, Problem, Slot, opposite, score, stack_stats, totals_by_group

# A rule's mean is shrunk as if it had this many more rows, all average ones.
_PRIOR_ROWS = 1.0
# A right label counts this many nats, beside the log likelihood that makes rules rank.
_LABEL_BONUS = 0.5


def first_holding(boxes: list[Box], n_rows: int) -> Array:
    """Return each row's first box, or else the number of boxes."""
    deciding = np.full(n_rows, len(boxes), np.uint16)
    for k in reversed(range(len(boxes))):
        deciding[boxes[k].rows] = k
    return deciding


class ListFit(Fit):
    """Ordered boxes, of which the first that holds decides."""

    def __init__(self, problem: Problem, boxes: list[Box]) -> None:
        self.problem, self.boxes = problem, boxes
        prior = _PRIOR_ROWS * np.concatenate([[0, 1], problem.mean])
        bonus = _LABEL_BONUS * problem.has_classes
        self.scoring = Scoring(prior, float(problem.power), bonus)
        self.deciding = first_holding(boxes, len(problem.weights))
        self.totals = self._by_rule(problem.everywhere)
        scores, self.slopes = score(np.vstack([self.totals, 0 * prior]), self.scoring)
        self.scores, self.empty_score = scores[:-1], scores[-1]
        self.likelihood = float((self.scores - self.empty_score).sum())

    def _by_rule(self, box: Box) -> Array:
        n_rules = len(self.boxes) + 1
        return totals_by_group(self.problem.stats, box.rows, self.deciding, n_rules)

    def edited(self, start: int, stop: int, *boxes: Box) -> Self:
        kept = [*self.boxes[:start], *boxes, *self.boxes[stop:]]
        return type(self)(self.problem, kept)

    @cached_property
    def means(self) -> Array:
        """What each rule predicts, and last the default."""
        totals = self.totals + self.scoring.prior
        return totals[:, 2:] / totals[:, 1:2]

    def with_usual_default(self) -> Self:
        """Return the list whose last rule, if it can be turned round, takes the odder rows.

        Both fit the training rows alike, but an unseen level gets the default.
        """
        if not self.boxes or len(self.boxes[-1]) > 1:
            return self
        problem, n_rules = self.problem, len(self.boxes)
        last, default = np.linalg.norm(self.means[-2:] - problem.mean, axis=1).round(9)
        other = opposite(self.boxes[-1].cuts[0], problem.bins)
        if last >= default or other is None:
            return self
        turned = self.edited(n_rules - 1, n_rules, problem.everywhere.plus(other))
        return self if turned.violations else turned

    def predict(self, bins: Bins) -> Array:
        boxes = [bins.box(box.cuts) for box in self.boxes]
        return self.means[first_holding(boxes, bins.codes.shape[1])]

    @cached_property
    def _runners_up(self) -> Array:
        """The rule that would decide each row without its own."""
        second = np.full_like(self.deciding, len(self.boxes))
        for k in reversed(range(len(self.boxes))):
            rows = self.boxes[k].rows
            second[rows[self.deciding[rows] < k]] = k
        return second

    def slot(self, k: int) -> Slot:
        stats, reached = self.problem.stats, self.deciding >= k
        is_last = k >= len(self.boxes) - 1
        if not is_last:  # A row that the rule takes gives up its score in a later one.
            later = np.where(self.deciding == k, self._runners_up, self.deciding)
            stats = stats.copy()
            stats[:, 0] = -np.einsum("ij,ij->i", stats, self.slopes.take(later, 0))
        return Slot(self.problem, stats, self.scoring, reached, is_last)

    def openings(self, rng: np.random.Generator) -> list[Slot]:
        last = self.slot(len(self.boxes))
        if not self.boxes:
            return [last]
        # Further up the list, a rule is sought where the residuals have a common sign.
        problem, means = self.problem, self.means.take(self.deciding, 0)
        scales = np.sqrt(problem.mean**problem.power)
        residuals = problem.weights[:, None] * (problem.targets - means) / scales
        stats = stack_stats(problem.weights, residuals)
        scoring = Scoring(_PRIOR_ROWS * np.eye(1, stats.shape[1], 1)[0], 0.0, 0.0)
        reached = self.deciding >= rng.integers(len(self.boxes))
        return [last, Slot(problem, stats, scoring, reached, True)]

    def gains(self, boxes: list[Box]) -> tuple[Array, Array]:
        taken = np.array([self._by_rule(box) for box in boxes])[:, ::-1]
        left = score(self.totals[::-1] - taken, self.scoring)[0] - self.scores[::-1]
        own = score(taken.cumsum(axis=1), self.scoring)[0] - self.empty_score
        gains = own + left.cumsum(axis=1)
        # Of positions that are as good, the last is taken.
        return gains.max(axis=1), len(self.boxes) - gains.round(7).argmax(axis=1)

    def effects(self, k: int) -> Array:
        return self.means[k, -1] - self.means[k + 1 :, -1]

    def losses(self) -> Array:
        n_rules = len(self.boxes)
        pairs = self.deciding * np.uint16(n_rules + 1) + self._runners_up
        rows, stats = self.problem.everywhere.rows, self.problem.stats
        moved = totals_by_group(stats, rows, pairs, (n_rules + 1) ** 2)
        moved = moved.reshape(n_rules + 1, n_rules + 1, -1)[:-1]
        gained = score(self.totals + moved, self.scoring)[0] - self.scores
        return self.scores[:-1] - self.empty_score - gained.sum(axis=1)
