"""Rule extraction on arrays: validate the size, search, check on the observed targets, refit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime.typing import Array
from .._tables.folds import hold_out
from ._bins import Box, Cut
from ._cuts import OFFSET
from ._lists import ListFit
from ._problem import Fit, Problem, Slot, shrinking
from ._search import MAX_SCANNED, MAX_START, Search
from ._slopes import steepened
from ._sums import SumFit
from ._teaching import (
    TEACHER_SHARE,
    Teaching,
    binned,
    dispersion_of,
    draw_donors,
    draw_rows,
    taught_problem,
)

# The largest set that "auto" considers, which still fits on a screen.
_AUTO_CONDITIONS = 20
# The final cuts and values come from at most this many rows.
_MAX_ROWS = 60_000
# The search sees this many rows, and this many more per condition.
_SEARCH_ROWS, _ROWS_PER_CONDITION = 6000, 150
# The search makes a round for each so many rows, within these limits.
_ROWS_PER_ROUND, _ROUNDS = 1500, (3, 8)
# The columns are ranked, and the teacher's units are read, on this many rows.
_PROBE_ROWS = 3000
# In matching a box to a unit, a row outside the unit costs this share of one inside.
_OUTSIDE_COST = 0.3

# The size curve of independent rows comes from at most this many splits.
_N_SPLITS = 3
# "auto" takes the smallest size that is within this many standard errors of the best.
_AS_GOOD = 0.5
# Under a limit, the size is the largest within this many whose effects have the right sign.
_CLEARLY_WORSE = 2.0
# Validation shrinks the rules' effects to no less than this share.
_LEAST_SLOPE = 0.2

# The penalty's strength in the search is far below 1, as the teacher has little noise.
_STRENGTH = 0.14
# On the observed targets the strength lies between these two.
_LEAST_STRENGTH, _MOST_STRENGTH = 0.3, 2.0
# A condition that gains this many nats on the observed targets is beyond doubt.
_SURE_GAIN = 15
# Under "auto" the strength is this share of the nats that the weakest such condition gains.
_SHARE_OF_WEAKEST = 0.02
# A column's strength is this share of the nats that the whole set gains, up to a limit.
_SHARE_OF_WHOLE, _MOST_COLUMN_STRENGTH = 0.012, 1.3
# Below this many observations the strengths fall, or a few examples would get no rule.
_TINY_TABLE = 20
# Smaller sets are tried until one is this many nats worse than the best.
_PATIENCE = 10

# Fitting a condition to the rows takes about this many rows' share off their squared error.
_OPTIMISM = 20
# Under this share of a constant's squared error, the targets are taken to have no noise.
_NO_ERROR = 0.02
# Such targets are searched afresh up to this many times, as the shortest set is hard to find.
_RESTARTS = 12
# In the final fit the teacher's share falls above this many rows per condition.
_AMPLE_ROWS = 100
# In the final fit a right label counts this many nats, so that a cut lies where it changes.
_LABEL_BONUS = 0.6


def _unit_boxes(problem: Problem, inside: Array, columns: Array) -> Iterator[Box]:
    """Yield boxes of ever more conditions that match the rows inside a teacher's unit.

    Matching rows, rather than converting thresholds, works through any Pipeline.
    """
    stats = problem.statistics(np.ones(len(inside)), np.zeros((len(inside), 1)))
    stats[:, OFFSET], box = inside - _OUTSIDE_COST, problem.everywhere
    slot = Slot(problem, stats, shrinking(1, 1), box.covered, refits_rest=False)
    while len(box) < MAX_START and (tighter := slot.tighten(box, columns)):
        if np.dot(box.covered & ~tighter.covered, stats[:, OFFSET]) > -_OUTSIDE_COST:
            return
        yield (box := tighter)


@dataclass
class _Searcher:
    """Runs searches that start from the boxes of the teacher's units."""

    form: Callable[[Problem, list[Box]], Fit]
    boxes: list[Box]
    chances: Array
    rng: np.random.Generator

    @classmethod
    def of(
        cls, problem: Problem, teaching: Teaching, form: str, rng: Any
    ) -> "_Searcher":
        """Find which columns look useful, and read the teacher's units."""
        kind: Any = ListFit if form == "list" else SumFit
        rows, weights = draw_rows(problem.targets, problem.weights, _PROBE_ROWS, rng)
        drawn = replace(problem.take(rows), weights=weights)
        slot, merits = kind(drawn, []).openings(0)[0], np.zeros(len(problem.signs))
        # A column that does well alone is scanned more often.
        for j in range(len(merits)):
            if box := slot.tighten(drawn.everywhere, np.array([j])):
                merits[j] = max(slot.values([box])[0], 0)
        chances = (merits + 0.1 * merits.mean() + 1e-6).round(6)
        best = np.sort(np.argsort(-chances, kind="stable")[:MAX_SCANNED])
        drawn = replace(drawn, dispersion=1.0, strength=0.05)
        boxes = {
            box.key: box
            for inside in teaching.units(teaching.sample.rows[rows])
            for box in _unit_boxes(drawn, inside, best)
        }
        return cls(kind, list(boxes.values()), chances, rng)

    def search(self, problem: Problem, limit: int, n_rounds: int) -> Search:
        """Search some of a problem's rows. With no rounds, rules are only grown."""
        count = _SEARCH_ROWS + _ROWS_PER_CONDITION * limit
        # Time grows with the outputs, so with many there are fewer rows.
        count = int(count * min(1, 6 / (2 + len(problem.mean))) ** 0.5)
        rows, weights = draw_rows(problem.targets, problem.weights, count, self.rng)
        drawn = replace(problem.take(rows), weights=weights)
        # Fewer rows are noisier, which a set of many levels would make the most of.
        before, after = (
            dispersion_of(p, p.targets, problem.mean) for p in (problem, drawn)
        )
        drawn.level_noise = after / before
        known = [drawn.bins.box(box.cuts) for box in self.boxes]
        search = Search(known, self.chances, self.rng)
        if n_rounds:
            search.run(self.form(drawn, []), limit, n_rounds)
        else:
            search.grow(self.form(drawn, []), limit)
        return search


class _Validation(NamedTuple):
    """How rules of 0, 1, ... conditions do on rows that they were not fitted to.

    Attributes
    ----------
    curve : ndarray of shape (n_sizes, 2)
        The loss on the training and on the held-out rows, over that without rules.
    behind : ndarray of shape (n_sizes,)
        By how many standard errors each size is behind the best.
    slopes : ndarray of shape (n_sizes,)
        The calibration slope: the share of the predicted effects that held-out rows show.
    """

    curve: Array
    behind: Array
    slopes: Array


def _validate(
    searcher: _Searcher, problem: Problem, teaching: Teaching, limit: int
) -> _Validation:
    sample, rng = teaching.sample, searcher.rng
    splits = hold_out(sample, teaching.y, 1, rng)
    splits = splits if teaching.is_clustered else splits[:_N_SPLITS]
    if not splits:
        return _Validation(np.empty((0, 2)), np.zeros(limit + 1), np.ones(limit + 1))

    def judge(fits: list[Fit], rows: Array) -> tuple[Array, Array]:
        """Return each fit's loss on each group, and the two sums that make its slope."""
        bins, weights = problem.bins.take(rows), problem.weights[rows]
        groups = np.unique(sample.groups[rows], return_inverse=True)[1]
        means = {fit: fit.predict(bins) for fit in set(fits)}
        losses = [weights * teaching.losses(means[fit], rows) for fit in fits]
        effects = np.array([means[fit] for fit in fits]) - means[fits[0]]
        shown = teaching.observed[rows] - means[fits[0]]
        sums = [(effects * other).sum(axis=2) @ weights for other in (shown, effects)]
        return np.array([np.bincount(groups, own) for own in losses]), np.array(sums)

    trained, parts = np.zeros(limit + 1), []
    for train, held_out in splits:
        search = searcher.search(problem.take(train), limit, int(teaching.is_clustered))
        fits = [search.at_most(size) for size in range(limit + 1)]
        trained += judge(fits, rng.permutation(train)[:_SEARCH_ROWS])[0].sum(axis=1)
        parts.append(judge(fits, held_out))
    held = np.hstack([losses for losses, _ in parts])
    shown, predicted = np.sum([sums for _, sums in parts], axis=0) + 1e-12
    curve = np.column_stack([trained, held.sum(axis=1)])
    excess = held - held[curve[:, 1].round(9).argmin()]
    errors = excess.std(axis=1) * np.sqrt(excess.shape[1]) + 1e-9
    curve /= np.maximum(curve[0], 1e-300)
    return _Validation(curve, excess.sum(axis=1) / errors, shown / predicted)


def _auto_strengths(search: Search, size: int, observed: Problem) -> Array:
    """Return the penalty's strength for a condition and for a column, from the gains.

    Under a smooth law the gains fall off gradually, and the small ones are real too. Where
    they drop from large to doubtful at once, the law is a few steps and the rest is noise.
    A column's strength rises with the whole gain, so that a strong set takes in no minor ones.
    """
    fits = {fit.size: fit for fit in map(search.at_most, range(size + 1))}
    likelihoods = [fit.moved(observed).likelihood for fit in fits.values()]
    steps = np.diff(likelihoods) / observed.dispersion
    gains = steps / np.diff(list(fits))
    weakest = min(gains[gains > _SURE_GAIN], default=0)
    strengths = _SHARE_OF_WEAKEST * weakest, _SHARE_OF_WHOLE * steps.sum()
    return np.clip(strengths, _LEAST_STRENGTH, [_MOST_STRENGTH, _MOST_COLUMN_STRENGTH])


def _supported(search: Search, size: int, observed: Problem) -> Fit:
    """Return, of the best rules of each size, those that the observed targets bear out."""
    fits = iter(dict.fromkeys(search.at_most(n) for n in range(size, -1, -1)))
    best = next(fits).moved(observed)
    for fit in (fit.moved(observed) for fit in fits):
        if fit.objective < best.objective - _PATIENCE * observed.dispersion:
            break
        best = fit if fit.objective > best.objective else best
    return best


def _needs_no_teacher(fit: Fit, teaching: Teaching) -> bool:
    """Tell whether rules leave hardly any error, or less than their teacher does."""
    observed = fit.problem
    own, taught, constant = (
        np.dot(observed.weights, np.square(means - observed.targets)).sum()
        for means in (fit.predict(observed.bins), teaching.predictions, observed.mean)
    )
    own *= 1 + _OPTIMISM * (fit.size + 1) / len(observed.weights)
    return bool(own < max(taught, _NO_ERROR * constant))


def _shortest(searcher: _Searcher, fit: Fit) -> Fit:
    """Search the observed targets for rules that fit as well with fewer conditions."""
    observed, fits = fit.problem, [fit]
    strength = min(observed.strength, _LEAST_STRENGTH)
    for _ in range(min(2 * (fit.size - 1), _RESTARTS)):
        # Random weights lead each search another way.
        weights = observed.weights * searcher.rng.exponential(
            size=len(observed.weights)
        )
        problem = replace(
            observed, weights=weights, strength=strength, column_strength=0.0
        )
        found = searcher.search(problem, fit.size, 1).at_most(fit.size)
        fits.append(found.moved(observed))
    return max(fits, key=lambda one: one.objective - observed.column_penalty * one.size)


def _final_problem(fit: Fit, taught: Problem, teaching: Teaching) -> Problem:
    """Return the taught problem, with less of the teacher the more rows a condition has."""
    observed, n_rows = fit.problem, len(teaching.y)
    # With a rare class, it is that class's rows that count.
    balance = min(1, 2 - 2 * observed.mean @ observed.mean) if taught.has_classes else 1
    trust = min(1, _AMPLE_ROWS * fit.size / (balance * n_rows + 1)) ** 2
    targets = teaching.targets(trust * TEACHER_SHARE), taught.targets[n_rows:]
    weights = np.append(taught.weights[:n_rows], trust * taught.weights[n_rows:])
    return replace(
        taught,
        targets=np.vstack(targets),
        weights=weights * observed.weights.sum() / weights.sum(),
        dispersion=observed.dispersion,
        label_bonus=_LABEL_BONUS * taught.has_classes,
    )


def _refined(fit: Fit, problem: Problem, teaching: Teaching, donors: Array) -> Fit:
    """Return the same rules on a problem, with a bin for each value of their columns."""
    coarse, bins = fit.problem.bins, binned(teaching, donors, fit.used())

    def refined(cut: Cut) -> Cut:
        places = coarse.tops[cut.column].searchsorted(bins.tops[cut.column])
        return cut._replace(mask=cut.mask[np.append(places, -1)])

    boxes = [bins.box(map(refined, box.cuts)) for box in fit.boxes]
    return type(fit)(replace(problem, bins=bins), boxes).allowed()


def induce(
    teaching: Teaching, form: str, max_conditions: int | None, rng: np.random.Generator
) -> tuple[Fit, Array, Array]:
    """Return the rules, the table's rows that their bins hold, and the size curve."""
    drawn = draw_rows(teaching.observed, teaching.sample.weights, _MAX_ROWS, rng)
    teaching = teaching.take(*drawn)
    y, donors = teaching.observed, draw_donors(teaching, rng)
    taught, discount = taught_problem(teaching, donors), min(1, len(y) / _TINY_TABLE)
    taught.strength = _STRENGTH * discount
    real = replace(taught.take(np.arange(len(y))), weights=teaching.sample.weights)
    taught.dispersion = real.dispersion = dispersion_of(real, y, teaching.predictions)
    searcher = _Searcher.of(real, teaching, form, rng)

    # Synthetic rows would be near-copies of held-out ones, so validation has none.
    size, shrinkage = max_conditions or _AUTO_CONDITIONS, 1.0
    validation = _validate(searcher, real, teaching, size)
    if teaching.is_clustered and len(validation.curve):
        # The rows' own evidence overstates what holds in new groups or at later times.
        smallest = np.flatnonzero(validation.behind <= _AS_GOOD)[0]
        is_tenable = (validation.behind <= _CLEARLY_WORSE) & (validation.slopes > 0)
        largest = np.flatnonzero(is_tenable).max(initial=0)
        size = int(largest if max_conditions else smallest)
        shrinkage = validation.slopes[size].clip(_LEAST_SLOPE, 1)
    search = searcher.search(taught, size, np.clip(len(y) // _ROWS_PER_ROUND, *_ROUNDS))

    # A condition that only the teacher wants is dropped. The noise is what the rules leave.
    dispersion = dispersion_of(real, y, search.at_most(size).predict(real.bins))
    observed = replace(real, targets=y, dispersion=dispersion)
    own = column = _LEAST_STRENGTH
    if not max_conditions:
        own, column = _auto_strengths(search, size, observed)
    observed = replace(
        observed, strength=discount * own, column_strength=discount * column
    )
    fit = _supported(search, size, observed)
    search = Search([], searcher.chances, rng)
    fit = search.prune(fit, size)

    if _needs_no_teacher(fit, teaching):
        fit = _refined(_shortest(searcher, fit), observed, teaching, donors[:0])
        fit = steepened(search.prune(search.polish(fit, swap=False), size))
        dispersion = dispersion_of(fit.problem, y, fit.predict(fit.problem.bins))
    else:
        fit = _refined(fit, _final_problem(fit, taught, teaching), teaching, donors)
        fit = steepened(search.polish(fit, swap=False))
    final = fit.problem
    targets = shrinkage * final.targets + (1 - shrinkage) * final.mean
    final = replace(final, targets=targets, dispersion=dispersion)
    return fit.moved(final), teaching.sample.rows, validation.curve
