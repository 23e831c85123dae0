"""The rows that rules learn from: observations, their teacher's predictions, and synthetic rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._runtime.typing import Array
from .._tables.sample import Sample
from .._training.losses import Loss, Tweedie
from ._bins import Bins
from ._problem import Problem

#: The teacher's prediction is this share of a row's target.
TEACHER_SHARE = 0.7
# A smaller table is filled up to this many rows with synthetic ones.
_FULL_TABLE = 3000
# This share of a synthetic row's cells are from other rows.
_SWAPPED = 0.15


@dataclass
class Teaching:
    """Observations with their targets, and what a fitted model predicts for them.

    Attributes
    ----------
    cells : ndarray of shape (n_rows, n_columns)
        Of all the table's rows. The other arrays have the rows of the sample.
    kinds, signs : ndarray of shape (n_columns,)
        Each column's kind of condition, as `Bins` has it, and its monotonic constraint.
    sources : ndarray of shape (n_columns,)
        Columns with the same source, such as a date and its weekday, are swapped together.
    observations : ndarray
        How many each row of the sample stands for.
    y : ndarray
        As `loss` takes it.
    predictions : ndarray of shape (n_observations, n_classes or n_outputs)
    ask : callable
        Takes `donors`, and returns the predictions for synthetic rows, whose cell (i, j)
        is that of the table's row ``donors[i, j]``.
    units : callable
        Takes rows of the table, and tells which are inside each of the teacher's units.
    """

    cells: Array
    kinds: Array
    signs: Array
    sources: Array
    sample: Sample
    observations: Array
    y: Array
    loss: Loss
    predictions: Array
    ask: Callable[[Array], Array]
    units: Callable[[Array], Array]

    def take(self, rows: Array, weights: Array) -> "Teaching":
        """Return some observations, with new weights."""
        sample = replace(self.sample.take(rows), weights=weights)
        parts = {
            n: getattr(self, n)[rows] for n in ("observations", "y", "predictions")
        }
        return replace(self, sample=sample, **parts)

    @property
    def is_clustered(self) -> bool:
        """Whether the rows come in groups or in time, and so are not independent."""
        groups = self.sample.groups
        return bool(self.sample.times is not None or groups.max() + 1 < len(groups))

    def targets(self, share: float) -> Array:
        """Return a mixture in which the teacher's predictions have some share."""
        return self.observed + share * (self.predictions - self.observed)

    @cached_property
    def observed(self) -> Array:
        """Targets whose mean is what the rules should predict."""
        if self.loss.has_classes:
            return np.eye(self.predictions.shape[1])[self.y]
        if not self.loss.is_quantile:
            return self.y
        # A Newton step from the teacher's quantile, with a guess at the density there.
        errors = self.y - self.predictions
        spread = 2 * np.average(np.minimum(abs(errors), 3), 0, self.sample.weights)
        return self.predictions + spread * (self.loss.option - (errors < 0))

    def losses(self, means: Array, rows: Array) -> Array:
        """Return the loss of some predictions for some observations."""
        if self.loss.has_classes:
            return -np.log(np.maximum(means[np.arange(len(rows)), self.y[rows]], 1e-9))
        raw = np.log(means) if isinstance(self.loss, Tweedie) else means
        return self.loss(raw, self.y[rows])[0]


def draw_rows(
    targets: Array, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return at most `count` rows, and weights with which they stand for all.

    Rows of a rare class, or with a far-off target, are the likeliest to be drawn.
    """
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    deviations = np.linalg.norm(targets - np.average(targets, 0, weights), axis=1)
    influence = weights * (deviations + np.average(deviations, 0, weights) + 1e-9)
    chances = np.minimum(1, influence * count / influence.sum())
    rows = np.flatnonzero(np.diff(np.floor(rng.random() + chances.cumsum()), prepend=0))
    return rows, weights[rows] / chances[rows]


def dispersion_of(problem: Problem, observed: Array, means: Array) -> float:
    """Return how much noisier the log likelihood is than its formula assumes."""
    weights, squares = problem.weights, np.square(observed - means)
    if problem.has_classes:  # Only uneven weights add noise.
        shares = weights * (np.square(observed - problem.mean).sum(axis=1) + 1e-9)
        return float(np.average(weights / problem.observations.clip(1), weights=shares))
    pearson = (squares / np.maximum(means, 1e-3) ** problem.power).mean(axis=1)
    return max(float(np.average(weights * pearson, weights=weights)), 1e-6)


def draw_donors(teaching: Teaching, rng: np.random.Generator) -> Array:
    """Return, for a small table, the observation behind each cell of its synthetic rows.

    Only the teacher labels these mixtures. They tell where it draws its borders between
    the real rows. The first column has the observation that most of a row is from.
    """
    weights = teaching.sample.weights
    count = max(_FULL_TABLE - len(weights), 0)
    bases = np.resize(rng.permutation(len(weights)), (count, 1))
    shape = count, teaching.sources.max() + 1
    others = rng.choice(len(weights), shape, p=weights / weights.sum())
    return np.hstack([bases, np.where(rng.random(shape) < _SWAPPED, others, bases)])


def taught_problem(teaching: Teaching, donors: Array) -> Problem:
    """Return the observations, and after them the synthetic rows."""
    loss, rows, weights = teaching.loss, teaching.sample.rows, teaching.sample.weights
    targets, share = teaching.targets(TEACHER_SHARE), len(rows) / _FULL_TABLE
    if len(donors):
        taught = teaching.ask(rows[donors[:, 1:]])
        # Mixing columns that go together makes rows unlike any real one. The teacher's
        # answers then vary more than the targets do, and count for that much less.
        ratio = teaching.observed.var(axis=0).sum() / (taught.var(axis=0).sum() + 1e-12)
        targets, share = np.vstack([targets, taught]), share * min(1, ratio) ** 2
        added = share * weights[donors[:, 0]]
        weights = np.append(weights, added) / (1 + added.sum() / weights.sum())
    return Problem(
        binned(teaching, donors),
        targets,
        weights,
        np.append(teaching.observations, np.zeros(len(donors))),
        float(loss.option if isinstance(loss, Tweedie) else loss.has_classes),
        loss.has_classes,
        teaching.signs,
    )


def binned(teaching: Teaching, donors: Array, exact: Iterable[int] = ()) -> Bins:
    """Return the bins of the observations, and after them of the synthetic rows."""
    rows = teaching.sample.rows
    bins = Bins.of((column[rows] for column in teaching.cells.T), teaching.kinds, exact)
    added = np.take_along_axis(bins.codes, donors.T[teaching.sources + 1], axis=1)
    return replace(bins, codes=np.hstack([bins.codes, added]).copy("C"))
