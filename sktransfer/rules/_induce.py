"""Rule extraction on arrays: learn from the teacher, choose a size, search, and refit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.folds import hold_out
from .._tables.sample import Sample
from .._training.losses import Loss, Tweedie
from ._bins import Bins, Box, Cut
from ._lists import ListFit
from ._problem import Fit, Problem
from ._search import MAX_SCANNED, Search, obeying
from ._steepen import MAX_ROWS, Units
from ._sums import SumFit

# The largest set that "auto" considers, which still fits on a screen.
_AUTO_CONDITIONS = 20
# The final cuts and values come from at most this many rows, in this many bins.
_MAX_ROWS, _FINE_BINS = 60_000, 8000
# The search sees this many rows, and this many more per condition, in this many bins.
_SEARCH_ROWS, _ROWS_PER_CONDITION, _SEARCH_BINS = 6000, 150, 64
# In the search the teacher's prediction is this share of a row's target.
_TEACHER_SHARE = 0.5
# In the final fit its share falls once there are more than this many rows per condition.
_AMPLE_ROWS = 100
# A condition must gain this share of the nats that it takes to name it. Less than 1 is
# enough, because the teacher's share of the targets has little noise.
_PRICE = 0.4
# A set of levels pays this many times as much, since the teacher may have learned its noise.
_LEVEL_FACTOR = 2.25
# Below this many observations the price falls, or a few examples would get no rule.
_TINY_TABLE = 20
# A size is about as good as the best if it is within this many standard errors.
_STANDARD_ERRORS = 0.5
# A smaller table is filled up to this many rows with made-up ones.
_FULL_TABLE = 3000
# This share of a made-up row's cells are from other rows.
_SWAPPED = 0.15
# On a tiny table the made-up rows weigh this many times as much as the real ones.
_MADE_UP_WEIGHT = 3.0
# On the real rows alone, a condition must gain this share of its charge.
_REAL_SHARE = 0.25
# The size is validated on this many splits below this many rows, and else on one.
_N_SPLITS, _FEW_ROWS = 3, 2000
# In reading a unit's box, a nat of cost is worth this many matching rows.
_READING_PRICE = 0.05
# A regressor's noise is measured around rules of this many conditions.
_ROUGH_CONDITIONS = 8
# The search makes a round for each so many rows, within these limits.
_ROWS_PER_ROUND, _ROUNDS = 1500, (3, 8)


@dataclass
class Teaching:
    """Observations with their targets, and what a fitted model predicts for them.

    Attributes
    ----------
    cells : ndarray of shape (n_rows, n_columns)
        Of all the table's rows. The other arrays have the rows of the sample.
    categorical, signs : ndarray of shape (n_columns,)
        Whether a column's levels have no order, and its monotonic constraint.
    sources : ndarray of shape (n_columns,)
        Columns with the same source, such as a date and its weekday, are swapped together.
    y : ndarray
        As `loss` takes it.
    predictions : ndarray of shape (n_observations, n_classes or n_outputs)
    ask : callable
        Takes `donors`, and returns the predictions for made-up rows, whose cell (i, j)
        is that of the table's row ``donors[i, j]``.
    units : Units
    """

    cells: Array
    categorical: Array
    signs: Array
    sources: Array
    sample: Sample
    y: Array
    loss: Loss
    predictions: Array
    ask: Callable[[Array], Array]
    units: Units

    def take(self, rows: Array, weights: Array) -> "Teaching":
        """Return some observations, with new weights."""
        sample = replace(self.sample.take(rows), weights=weights)
        return replace(
            self, sample=sample, y=self.y[rows], predictions=self.predictions[rows]
        )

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


def _draw(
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


def _dispersion(problem: Problem, observed: Array, means: Array) -> float:
    """Return how much noisier the log likelihood is than its formula assumes."""
    weights, squares = problem.weights, np.square(observed - means)
    if problem.has_classes:  # Only uneven weights add noise.
        return float(
            np.average(weights, weights=weights * (squares.sum(axis=1) + 1e-9))
        )
    pearson = (squares / means**problem.power).mean(axis=1)
    return max(float(np.average(weights * pearson, weights=weights)), 1e-6)


def _with_made_up_rows(
    problem: Problem, teaching: Teaching, rng: np.random.Generator
) -> Problem:
    """Add, to a small table, mixtures of its rows that only the teacher labels.

    They tell where the teacher draws its border between the real rows.
    """
    n_rows, sources = len(problem.weights), teaching.sources
    if (count := _FULL_TABLE - n_rows) <= 0:
        return problem
    bases, shape = np.resize(rng.permutation(n_rows), count), (count, sources.max() + 1)
    others = rng.choice(n_rows, shape, p=problem.weights / problem.weights.sum())
    donors = np.where(rng.random(shape) < _SWAPPED, others, bases[:, None])
    codes = np.take_along_axis(problem.bins.codes, donors.T[sources], axis=1)
    share = _MADE_UP_WEIGHT * n_rows / _FULL_TABLE
    weights = np.append(problem.weights, share * problem.weights[bases])
    return replace(
        problem,
        bins=replace(
            problem.bins, codes=np.hstack([problem.bins.codes, codes]).copy("C")
        ),
        targets=np.vstack(
            [problem.targets, teaching.ask(teaching.sample.rows[donors])]
        ),
        weights=weights * (problem.weights.sum() / weights.sum()),
    )


def _column_chances(start: Fit, rng: np.random.Generator) -> Array:
    """Return how often the search should scan each column: more if it does well alone."""
    slot, everywhere = start.openings(rng)[0], start.problem.everywhere
    merits = np.zeros(len(start.problem.signs))
    for j in range(len(merits)):
        if box := slot.tighten(everywhere, np.array([j])):
            merits[j] = max(slot.values([box])[0], 0)
    return (merits + 0.1 * merits.mean() + 1e-6).round(6)


@dataclass
class _Searcher:
    """Runs searches that start from the boxes of the teacher's units."""

    form: Callable[[Problem, list[Box]], Fit]
    boxes: list[Box]
    chances: Array
    rng: np.random.Generator

    def search(self, problem: Problem, limit: int, n_rounds: int) -> Search:
        """Search some of a problem's rows."""
        count = _SEARCH_ROWS + _ROWS_PER_CONDITION * limit
        # Time grows with the outputs, so with many there are fewer rows.
        count = int(count * min(1, 6 / (2 + len(problem.mean))) ** 0.5)
        rows, weights = _draw(problem.targets, problem.weights, count, self.rng)
        drawn = replace(problem.take(rows), weights=weights)
        # Fewer rows are noisier, which a set of many levels would make the most of.
        before, after = (
            _dispersion(p, p.targets, problem.mean) for p in (problem, drawn)
        )
        drawn.level_factor *= after / before
        known = [drawn.bins.box(box.cuts) for box in self.boxes]
        search = Search(known, self.chances, self.rng)
        search.run(self.form(drawn, []), limit, n_rounds)
        return search


def _validate(
    searcher: _Searcher, problem: Problem, teaching: Teaching, limit: int
) -> tuple[Array, Array]:
    """Return the size curve, and the sizes that are about as good as the best."""
    sample, rng = teaching.sample, searcher.rng
    count = _N_SPLITS if len(sample.rows) < _FEW_ROWS and sample.times is None else 1
    splits = hold_out(sample, teaching.y, count, rng)[:_N_SPLITS]
    if not splits:
        return np.empty((0, 2)), np.array([limit])

    def losses(fits: list[Fit], rows: Array) -> Array:
        bins = problem.bins.take(rows)
        found = {fit: teaching.losses(fit.predict(bins), rows) for fit in set(fits)}
        return np.array([found[fit] for fit in fits]) * problem.weights[rows]

    trained, parts = np.zeros(limit + 1), []
    for train, held_out in splits:
        search = searcher.search(problem.take(train), limit, 1)
        fits = [search.at_most(size) for size in range(limit + 1)]
        trained += losses(fits, rng.permutation(train)[:_SEARCH_ROWS]).sum(axis=1)
        parts.append(losses(fits, held_out))
    held = np.hstack(parts)
    curve = np.column_stack([trained, held.sum(axis=1)])
    excess = held - held[curve[:, 1].round(9).argmin()]
    errors = _STANDARD_ERRORS * excess.std(axis=1) * np.sqrt(excess.shape[1])
    sizes = np.flatnonzero(excess.sum(axis=1) <= errors + 1e-9)
    return curve / np.maximum(curve[0], 1e-300), sizes


def _start(
    problem: Problem, teaching: Teaching, form: str, rng: np.random.Generator
) -> _Searcher:
    """Find which columns look useful, and steepen the teacher's units."""
    kind: Any = ListFit if form == "list" else SumFit
    rows, weights = _draw(problem.targets, problem.weights, MAX_ROWS, rng)
    drawn = replace(problem.take(rows), weights=weights)
    chances = _column_chances(kind(drawn, []), rng)
    best = np.sort(np.argsort(-chances, kind="stable")[:MAX_SCANNED])
    taught = replace(drawn, targets=teaching.predictions[rows], price=_READING_PRICE)
    boxes = teaching.units.boxes(taught, teaching.sample.rows[rows], best, rng)
    return _Searcher(kind, boxes, chances, rng)


def _finish(
    searcher: _Searcher, problem: Problem, teaching: Teaching, cuts: list[list[Cut]]
) -> Fit:
    """Return rules with their final cuts and values, from all the rows and in fine bins."""
    size, real = sum(map(len, cuts)), np.arange(len(teaching.y))

    search = Search([], searcher.chances, searcher.rng)

    def moved(fit: Fit, problem: Problem) -> Fit:
        boxes = [problem.bins.box(box.cuts) for box in fit.boxes]
        return obeying(searcher.form(problem, boxes))

    def refit(fit: Fit) -> Fit:
        return search.prune(search.polish(fit, swap=False), size)

    share = _TEACHER_SHARE * min(1, _AMPLE_ROWS * size / len(real))
    targets = np.vstack([teaching.targets(share), problem.targets[len(real) :]])
    problem, weights = replace(problem, targets=targets), teaching.sample.weights
    fit = refit(obeying(searcher.form(problem, list(map(problem.bins.box, cuts)))))
    alone = replace(problem.take(real), weights=weights)
    if len(problem.weights) > len(real):
        # A condition that only made-up rows need gives way to a better one, or to none.
        lenient = replace(alone, price=_REAL_SHARE * alone.price)
        pruned = search.prune(moved(fit, lenient), size)
        if pruned.size < fit.size:
            fit = search.grow(moved(pruned, alone), fit.size)
    own, taught = (
        np.dot(weights, np.square(means - teaching.observed)).sum()
        for means in (fit.predict(alone.bins), teaching.predictions)
    )
    if (
        own < taught
    ):  # Rules that beat their teacher, as on a sharp step, only lose by it.
        problem = replace(alone, targets=teaching.observed)
        fit = refit(moved(fit, problem))
    fit = moved(fit, problem)
    return fit.with_usual_default() if isinstance(fit, ListFit) else fit


def induce(
    teaching: Teaching, form: str, max_conditions: int | None, rng: np.random.Generator
) -> tuple[Fit, Array, Array]:
    """Return the rules, the table's rows that their bins hold, and the size curve.

    Without `max_conditions` the size is the smallest that validates about as well as
    the best, and with it the largest.
    """
    teaching = teaching.take(
        *_draw(teaching.observed, teaching.sample.weights, _MAX_ROWS, rng)
    )
    loss, rows, observed = teaching.loss, teaching.sample.rows, teaching.observed
    bins = Bins.of(
        (column[rows] for column in teaching.cells.T), teaching.categorical, _FINE_BINS
    )
    power = float(loss.option if isinstance(loss, Tweedie) else loss.has_classes)
    targets, weights = teaching.targets(_TEACHER_SHARE), teaching.sample.weights
    coarse, merges = bins.coarser(_SEARCH_BINS)
    problem = Problem(coarse, targets, weights, power, loss.has_classes, teaching.signs)
    price = _PRICE * min(1, len(rows) / _TINY_TABLE)
    problem.price = price * _dispersion(problem, observed, problem.mean)
    problem.level_factor = _LEVEL_FACTOR

    searcher, limit = (
        _start(problem, teaching, form, rng),
        max_conditions or _AUTO_CONDITIONS,
    )
    if not loss.has_classes:  # The noise is what a few rules leave.
        rough = searcher.search(problem, min(limit, _ROUGH_CONDITIONS), 1).at_most(
            limit
        )
        problem.price = price * _dispersion(problem, observed, rough.predict(coarse))
    # Made-up rows would be near-copies of the held-out ones, so they come only afterwards.
    curve, sizes = _validate(searcher, problem, teaching, limit)
    size = int(sizes[-1 if max_conditions else 0])
    fine = _with_made_up_rows(replace(problem, bins=bins), teaching, rng)
    codes = [merge[own] for merge, own in zip(merges, fine.bins.codes, strict=True)]
    problem = replace(fine, bins=replace(coarse, codes=np.array(codes, np.uint16)))
    n_rounds = int(np.clip(len(rows) // _ROWS_PER_ROUND, *_ROUNDS))
    found = searcher.search(problem, size, n_rounds).at_most(size).boxes if size else []

    cuts = [
        [cut._replace(mask=cut.mask[merges[cut.column]]) for cut in box.cuts]
        for box in found
    ]
    return _finish(searcher, fine, teaching, cuts), rows, curve
