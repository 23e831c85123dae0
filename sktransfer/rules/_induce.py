"""Rule extraction on arrays: learn from the teacher, choose a size, search, and refit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.typing import Array
from .._tables.folds import hold_out
from .._tables.sample import Sample
from .._training.losses import Loss, Tweedie
from ._bins import Bins, Box, Cut
from ._cuts import OFFSET
from ._lists import ListFit
from ._problem import Fit, Problem, Slot, shrinking
from ._search import MAX_SCANNED, MAX_START, Search
from ._slopes import steepened
from ._sums import SumFit

# The largest set that "auto" considers, which still fits on a screen.
_AUTO_CONDITIONS = 20
# The final cuts and values come from at most this many rows.
_MAX_ROWS = 60_000
# The search sees this many rows, and this many more per condition.
_SEARCH_ROWS, _ROWS_PER_CONDITION = 6000, 150
# The teacher's prediction is this share of a row's target.
_TEACHER_SHARE = 0.7
# In the final fit its share falls once there are more than this many rows per condition.
_AMPLE_ROWS = 100
# A rule must gain this share of the nats that name it. Less than 1 is enough, because the
# teacher's share of the targets has little noise.
_PRICE = 0.14
# On the observed targets alone it must gain between these shares. "auto" asks for this share
# of the whole set's gain, so that a weak signal keeps its few rules and a strong one no trifles.
_OBSERVED_PRICES, _SHARE_OF_GAIN = (0.35, 1.3), 0.012
# Below this many observations the prices fall, or a few examples would get no rule.
_TINY_TABLE = 20
# A size is about as good as the best if it is within this many standard errors.
_AS_GOOD = 0.5
# A smaller table is filled up to this many rows with synthetic ones.
_FULL_TABLE = 3000
# This share of a synthetic row's cells are from other rows.
_SWAPPED = 0.15
# On a tiny table the synthetic rows weigh this many times as much as the real ones.
_SYNTHETIC_WEIGHT = 1.0
# The size is validated on at most this many splits.
_N_SPLITS = 3
# The columns are ranked, and the teacher's units are read, on this many rows.
_PROBE_ROWS = 3000
# In matching a box to a unit, a row outside the unit costs this share of one inside.
_OUTSIDE_COST = 0.3
# Smaller sets are tried until one is this many nats worse than the best.
_PATIENCE = 10
# The search makes a round for each so many rows, within these limits.
_ROWS_PER_ROUND, _ROUNDS = 1500, (3, 8)
# Fitting a condition to the rows takes about this many rows' share off their squared error.
_OPTIMISM = 20
# For the last cuts a right label counts this many nats, so that one lies where it changes.
_LABEL_BONUS = 1.0
# Under this share of a constant's squared error, the targets are taken to have no noise.
_NO_ERROR = 0.02
# Such targets are searched afresh up to this many times, as the shortest set is hard to find.
_RESTARTS = 12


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
        shares = weights * (np.square(observed - problem.mean).sum(axis=1) + 1e-9)
        return float(np.average(weights / problem.observations.clip(1), weights=shares))
    pearson = (squares / np.maximum(means, 1e-3) ** problem.power).mean(axis=1)
    return max(float(np.average(weights * pearson, weights=weights)), 1e-6)


def _design_effect(problem: Problem, y: Array, means: Array, sample: Sample) -> float:
    """Return how many rows of a group tell as much about some rules as one independent row.

    It is the cluster-robust variance of the rules' effect over its plain variance.
    """
    scores = problem.weights * ((means - problem.mean) * (y - means)).sum(axis=1)
    by_group = np.bincount(sample.groups, scores - scores.mean())
    return max(1.0, np.square(by_group).sum() / (np.square(scores).sum() + 1e-300))


def _donors(teaching: Teaching, rng: np.random.Generator) -> Array:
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


def _problem(teaching: Teaching, donors: Array) -> Problem:
    """Return the observations, and after them the synthetic rows."""
    loss, rows, weights = teaching.loss, teaching.sample.rows, teaching.sample.weights
    targets, share = teaching.targets(_TEACHER_SHARE), len(rows) / _FULL_TABLE
    if len(donors):
        taught = teaching.ask(rows[donors[:, 1:]])
        # Mixing columns that go together makes rows unlike any real one. The teacher's
        # answers then vary more than the targets do, and count for that much less.
        ratio = teaching.observed.var(axis=0).sum() / (taught.var(axis=0).sum() + 1e-12)
        targets, share = np.vstack([targets, taught]), share * min(1, ratio) ** 2
        added = _SYNTHETIC_WEIGHT * share * weights[donors[:, 0]]
        weights = np.append(weights, added) / (1 + added.sum() / weights.sum())
    return Problem(
        _binned(teaching, donors),
        targets,
        weights,
        np.append(teaching.observations, np.zeros(len(donors))),
        float(loss.option if isinstance(loss, Tweedie) else loss.has_classes),
        loss.has_classes,
        teaching.signs,
        price=_PRICE * min(1, len(rows) / _TINY_TABLE),
    )


def _binned(teaching: Teaching, donors: Array, exact: Iterable[int] = ()) -> Bins:
    rows = teaching.sample.rows
    bins = Bins.of((column[rows] for column in teaching.cells.T), teaching.kinds, exact)
    added = np.take_along_axis(bins.codes, donors.T[teaching.sources + 1], axis=1)
    return replace(bins, codes=np.hstack([bins.codes, added]).copy("C"))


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
        rows, weights = _draw(problem.targets, problem.weights, _PROBE_ROWS, rng)
        drawn = replace(problem.take(rows), weights=weights)
        slot, merits = kind(drawn, []).openings(rng)[0], np.zeros(len(problem.signs))
        for j in range(
            len(merits)
        ):  # A column that does well alone is scanned more often.
            if box := slot.tighten(drawn.everywhere, np.array([j])):
                merits[j] = max(slot.values([box])[0], 0)
        chances = (merits + 0.1 * merits.mean() + 1e-6).round(6)
        best = np.sort(np.argsort(-chances, kind="stable")[:MAX_SCANNED])
        drawn = replace(drawn, dispersion=1.0, price=0.05)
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
        rows, weights = _draw(problem.targets, problem.weights, count, self.rng)
        drawn = replace(problem.take(rows), weights=weights)
        # Fewer rows are noisier, which a set of many levels would make the most of.
        before, after = (
            _dispersion(p, p.targets, problem.mean) for p in (problem, drawn)
        )
        drawn.level_noise = after / before
        known = [drawn.bins.box(box.cuts) for box in self.boxes]
        search = Search(known, self.chances, self.rng)
        if n_rounds:
            search.run(self.form(drawn, []), limit, n_rounds)
        else:
            search.grow(self.form(drawn, []), limit)
        return search


def _validate(
    searcher: _Searcher, problem: Problem, teaching: Teaching, limit: int
) -> tuple[Array, Array]:
    """Return the size curve, and by how many standard errors each size is behind the best."""
    sample, rng = teaching.sample, searcher.rng
    splits = hold_out(sample, teaching.y, 1, rng)[:_N_SPLITS]
    if not splits:
        return np.empty((0, 2)), np.append(np.full(limit, np.inf), 0)

    def losses(fits: list[Fit], rows: Array) -> Array:
        """Return each fit's loss on each group, since groups are what is independent."""
        bins = problem.bins.take(rows)
        found = {fit: teaching.losses(fit.predict(bins), rows) for fit in set(fits)}
        groups = np.unique(sample.groups[rows], return_inverse=True)[1]
        weights = problem.weights[rows]
        return np.array([np.bincount(groups, found[fit] * weights) for fit in fits])

    trained, parts = np.zeros(limit + 1), []
    for train, held_out in splits:
        search = searcher.search(problem.take(train), limit, 0)
        fits = [search.at_most(size) for size in range(limit + 1)]
        trained += losses(fits, rng.permutation(train)[:_SEARCH_ROWS]).sum(axis=1)
        parts.append(losses(fits, held_out))
    held = np.hstack(parts)
    curve = np.column_stack([trained, held.sum(axis=1)])
    best = int(curve[:, 1].round(9).argmin())
    excess = held - held[best]
    errors = excess.std(axis=1) * np.sqrt(excess.shape[1]) + 1e-9
    return curve / np.maximum(curve[0], 1e-300), excess.sum(axis=1) / errors


def _supported(search: Search, size: int, observed: Problem) -> Fit:
    """Return, of the best rules of each size, those that the observed targets bear out."""
    fits = iter(dict.fromkeys(search.at_most(n) for n in range(size, -1, -1)))
    best = next(fits).moved(observed)
    for fit in (fit.moved(observed) for fit in fits):
        if fit.objective < best.objective - _PATIENCE * observed.dispersion:
            break
        best = fit if fit.objective > best.objective else best
    return best


def _restart(searcher: _Searcher, problem: Problem, limit: int) -> Fit:
    """Return the rules of a new search under random weights, which lead it another way."""
    weights = problem.weights * searcher.rng.exponential(size=len(problem.weights))
    price = min(problem.price, _OBSERVED_PRICES[0])
    search = searcher.search(replace(problem, weights=weights, price=price), limit, 1)
    return search.at_most(limit).moved(problem)


def _refined(fit: Fit, problem: Problem, teaching: Teaching, donors: Array) -> Fit:
    """Return the same rules on a problem, with a bin for each value of their columns."""
    coarse, bins = fit.problem.bins, _binned(teaching, donors, fit.paid())

    def refined(cut: Cut) -> Cut:
        places = coarse.tops[cut.column].searchsorted(bins.tops[cut.column])
        return cut._replace(mask=cut.mask[np.append(places, -1)])

    boxes = [bins.box(map(refined, box.cuts)) for box in fit.boxes]
    return type(fit)(replace(problem, bins=bins), boxes).allowed()


def induce(
    teaching: Teaching, form: str, max_conditions: int | None, rng: np.random.Generator
) -> tuple[Fit, Array, Array]:
    """Return the rules, the table's rows that their bins hold, and the size curve."""
    drawn = _draw(teaching.observed, teaching.sample.weights, _MAX_ROWS, rng)
    teaching = teaching.take(*drawn)
    y, sample, donors = teaching.observed, teaching.sample, _donors(teaching, rng)
    problem, weights, n_rows = _problem(teaching, donors), sample.weights, len(y)
    real = replace(problem.take(np.arange(n_rows)), weights=weights)
    problem.dispersion = real.dispersion = _dispersion(real, y, teaching.predictions)
    searcher = _Searcher.of(real, teaching, form, rng)

    # Synthetic rows would be near-copies of held-out ones, so validation has none.
    size = max_conditions or _AUTO_CONDITIONS
    curve, behind = _validate(searcher, real, teaching, size)
    if sample.times is not None or sample.groups.max() + 1 < n_rows:
        # The rows' own evidence overstates what holds in new groups or at later times.
        size = int(np.argmax(behind <= _AS_GOOD))
    n_rounds = int(np.clip(n_rows // _ROWS_PER_ROUND, *_ROUNDS))
    search = searcher.search(problem, size, n_rounds)

    # A condition that only the teacher wants is dropped. The noise is what the rules leave.
    means = search.at_most(size).predict(real.bins)
    dispersion = _dispersion(real, y, means) * _design_effect(real, y, means, sample)
    observed = replace(real, targets=y, dispersion=dispersion)
    first, last = (search.at_most(n).moved(observed).likelihood for n in (0, size))
    price = 0 if max_conditions else _SHARE_OF_GAIN * (last - first) / dispersion
    price = np.clip(price, *_OBSERVED_PRICES) * real.price / _PRICE
    observed = replace(observed, price=price)
    fit = _supported(search, size, observed)
    search = Search([], searcher.chances, rng)
    fit = search.prune(fit, size)

    own, taught, constant = (
        np.dot(weights, np.square(means - y)).sum()
        for means in (fit.predict(real.bins), teaching.predictions, observed.mean)
    )
    if own * (1 + _OPTIMISM * (fit.size + 1) / n_rows) < max(
        taught, _NO_ERROR * constant
    ):
        # Rules that leave hardly any error, or less than their teacher, only lose by it.
        # Of sets that fit alike, the one with the fewest conditions reads best.
        count = min(2 * (fit.size - 1), _RESTARTS)
        fits = [_restart(searcher, observed, fit.size) for _ in range(count)]
        fit = max(
            [fit, *fits], key=lambda f: f.objective - observed.column_charge * f.size
        )
        fit = search.polish(_refined(fit, observed, teaching, donors[:0]), swap=False)
        fit = steepened(search.prune(fit, size))
        dispersion = _dispersion(fit.problem, y, fit.predict(fit.problem.bins))
    else:  # The more rows a condition has, the less its cut and value lean on the teacher.
        # With a rare class, it is that class's rows that count.
        balance = min(1, 2 * constant / weights.sum()) if real.has_classes else 1
        trust = min(1, _AMPLE_ROWS * fit.size / (balance * n_rows + 1))
        targets = teaching.targets(trust * _TEACHER_SHARE), problem.targets[n_rows:]
        shares = np.append(problem.weights[:n_rows], trust * problem.weights[n_rows:])
        shares *= weights.sum() / shares.sum()
        problem = replace(problem, targets=np.vstack(targets), weights=shares)
        problem.dispersion = dispersion
        problem.label_bonus = _LABEL_BONUS * problem.has_classes
        fit = _refined(fit, problem, teaching, donors)
        fit = steepened(search.polish(fit, swap=False))
    return fit.moved(replace(fit.problem, dispersion=dispersion)), sample.rows, curve
