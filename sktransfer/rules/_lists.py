"""A decision list in the search: each rule predicts the mean of the rows that it decides."""

from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.typing import Array
from ._bins import Bins, Box
from ._cuts import COUNT, OFFSET, SUMS, WEIGHT, Scoring
from ._problem import Fit, Problem, Slot, opposite, score, shrinking, totals_by
from ._sums import to_raw

# A rule's mean is shrunk as if it had this many more average rows, times the dispersion.
_PRIOR_ROWS = 1.0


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
        prior = _PRIOR_ROWS * problem.dispersion * np.append([0, 0, 1], problem.mean)
        self.scoring = Scoring(prior, float(problem.power), problem.label_bonus)
        self.deciding = first_holding(boxes, len(problem.weights))
        self.totals = self._by_rule(problem.everywhere)
        self.size, self.counts = sum(map(len, boxes)), self.totals[:-1, COUNT].copy()
        self.counts[-1:] = np.minimum(self.counts[-1:], self.totals[-1, COUNT])
        scores, self.slopes = score(np.vstack([self.totals, 0 * prior]), self.scoring)
        self.scores, self.empty_score = scores[:-1], scores[-1]
        self.likelihood = float((self.scores - self.empty_score).sum())

    def _by_rule(self, box: Box) -> Array:
        return totals_by(
            self.problem.stats, box.rows, self.deciding, len(self.boxes) + 1
        )

    def edited(self, start: int, stop: int, *boxes: Box) -> Self:
        kept = [*self.boxes[:start], *boxes, *self.boxes[stop:]]
        return type(self)(self.problem, kept)

    @cached_property
    def means(self) -> Array:
        """What each rule predicts, and last the default."""
        totals = self.totals + self.scoring.prior
        return totals[:, SUMS:] / totals[:, WEIGHT, None]

    def tidied(self) -> tuple[list[Box], Array]:
        # An unseen level gets the default, which should therefore be the side of the last
        # rule that is nearer the average. Both ways fit the training rows alike.
        fit, problem, n_rules = self, self.problem, len(self.boxes)
        if self.boxes and len(self.boxes[-1]) == 1:
            last, default = np.linalg.norm(self.means[-2:] - problem.mean, axis=1)
            other = opposite(self.boxes[-1].cuts[0], problem.bins)
            if other and last < default - 1e-9:
                fit = self.edited(n_rules - 1, n_rules, problem.everywhere.plus(other))
        fit = self if fit.violations else fit
        return fit.boxes, to_raw(problem, fit.means)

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
            stats[:, OFFSET] = -np.einsum("ij,ij->i", stats, self.slopes.take(later, 0))
        return Slot(self.problem, stats, self.scoring, reached, is_last, self.used(k))

    def openings(self, k: int) -> list[Slot]:
        last = self.slot(len(self.boxes))
        if not self.boxes:
            return [last]
        # Further up the list, a rule is sought where the residuals have a common sign.
        problem, means = self.problem, self.means.take(self.deciding, 0)
        scales = np.sqrt(problem.mean**problem.power)
        residuals = problem.weights[:, None] * (problem.targets - means) / scales
        stats = problem.statistics(problem.weights, residuals)
        scoring = shrinking(_PRIOR_ROWS, len(scales))
        reached = self.deciding >= k
        return [last, Slot(problem, stats, scoring, reached, True, last.used)]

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
        moved = totals_by(
            self.problem.stats, self.problem.everywhere.rows, pairs, (n_rules + 1) ** 2
        )
        moved = moved.reshape(n_rules + 1, n_rules + 1, -1)[:-1]
        gained = score(self.totals + moved, self.scoring)[0] - self.scores
        return self.scores[:-1] - self.empty_score - gained.sum(axis=1)
