"""Mean targets by value, for a number whose effect jumps from one value to the next.

Hours of the day are such numbers, and so are codes that a CSV reader took for amounts.
The feature is what a value adds to a smooth curve, so an unseen value gets the curve.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from .._runtime.typing import Array
from .cross_fitting import CrossFit
from .fields import DatePart, Number
from .level_means import Learned, learned_lookup
from .lookups import group_rows
from .schema import Schema

# The network learns a curve over fewer values by itself.
_MIN_VALUES = 18
# Values must have this many rows each, on average.
_MIN_RECURRENCE = 1.5
# The smooth curve is this many straight pieces, at most.
_MAX_PIECES = 12
# A number is jagged if its values' effects correlate with the next ones' by under this.
_MAX_CORRELATION = 0.5
# The jumps must explain this share of the target's variance, and this share of what a
# coarse model of all the columns leaves. Means by value help a network to learn rows by
# heart, so a small gain, or one that other columns bring too, is a loss.
_MIN_GAIN, _MIN_RESIDUAL_GAIN = 0.005, 0.02
# On a small table that model is weak, so the second share rises by this over the rows.
_UNSURE_ROWS = 100
# The means must predict other folds by this many deviations above chance.
_MIN_DEVIATIONS = 4.0
_MAX_FEATURES = 4
# The coarse model sees this many columns at most.
_MAX_COLUMNS = 64
# The rows in which values are counted, and those on which their means are screened.
_COUNTED_ROWS, _SCREENED_ROWS = 1000, 10_000


def _smooth(sums: Array, counts: Array) -> Array:
    """Return each row's fit of a few straight pieces to the means of sorted values."""
    ranks = np.arange(sums.shape[1])
    n_pieces = np.clip(len(ranks) // 6, 1, _MAX_PIECES)
    pieces = ranks * n_pieces // len(ranks)
    starts = pieces.searchsorted(np.arange(n_pieces))

    def ratio(top: Array, bottom: Array) -> Array:
        top, bottom = (np.add.reduceat(v, starts, axis=1) for v in (top, bottom))
        return (top / (bottom + 1e-6))[:, pieces]

    offsets = ranks - ratio(counts * ranks, counts)
    return ratio(sums, counts) + offsets * ratio(sums * offsets, counts * offsets**2)


def _recurring_numbers(schema: Schema, cells: Array) -> Iterator[int]:
    probe = np.sort(np.ascontiguousarray(cells.T))
    n_values = np.count_nonzero(probe[:, 1:] > probe[:, :-1], axis=1) + 1
    n_present = np.count_nonzero(probe == probe, axis=1)
    for j in np.flatnonzero((n_values >= _MIN_VALUES) & (n_values < 0.95 * n_present)):
        field = schema.fields[j]
        is_cycle = isinstance(field, DatePart) and field.part != "elapsed"
        if is_cycle or (isinstance(field, Number) and not field.lenient):
            yield int(j)


def _promise(fit: CrossFit, cells: Array, j: int) -> Array:
    """Return, for each outcome, about the share of its variance that jumps explain."""
    keys, codes = group_rows(fit.take(cells, [j]))
    present = codes >= 0
    if len(keys) * _MIN_RECURRENCE > present.sum():
        return np.zeros(len(fit.outcomes))
    codes, weights, outcomes = (
        codes[present],
        fit.weights[present],
        fit.outcomes[:, present],
    )
    counts = np.bincount(codes, weights)[None]
    sums = np.array([np.bincount(codes, weights * outcome) for outcome in outcomes])
    fitted = _smooth(sums, counts)
    residuals = weights * (outcomes - fitted[:, codes])
    squares = np.array([np.bincount(codes, row**2) for row in residuals])
    # The products of different rows' residuals are 0 by chance.
    totals = (sums - counts * fitted) / np.sqrt(counts + 1)
    within = (totals**2 - squares / (counts + 1)).sum(axis=1)
    adjacent = np.maximum((totals[:, 1:] * totals[:, :-1]).sum(axis=1), 0)
    return (within - adjacent / _MAX_CORRELATION) / fit.weights.sum()


def _telling_columns(fit: CrossFit, cells: Array) -> Array:
    """Return the columns whose upper half goes most with the outcomes, in their order."""
    some = cells[fit.rows]
    is_high = some > np.sort(np.nan_to_num(some), axis=0)[len(some) // 2]
    shares = is_high.mean(axis=0)
    links = np.square(np.dot(fit.outcomes, is_high - shares)).sum(axis=0)
    links /= shares * (1 - shares) + 1 / len(some)
    return np.sort(np.argsort(-links.round(6), kind="stable")[:_MAX_COLUMNS])


def _residuals(fit: CrossFit, cells: Array) -> CrossFit:
    """Return the standardised errors of a few trees that see each column in coarse steps."""
    steps = []
    for j in _telling_columns(fit.head(_COUNTED_ROWS), cells):
        column = cells[fit.rows, j]
        values, ranks = np.unique(column, return_inverse=True)
        n_steps = np.clip(len(values) // 6, 6, _MAX_PIECES)
        steps.append(ranks * n_steps // len(values))
    X, y = np.transpose(steps), fit.outcomes.T.astype(np.float32)
    trees = ExtraTreesRegressor(
        3, min_samples_leaf=8, max_features=min(len(steps), 10), random_state=0
    )
    trees.fit(X, y.squeeze(), fit.weights.astype(np.float32))
    errors = fit.outcomes - trees.predict(X).T
    spreads = np.sqrt(np.average(errors**2, 1, fit.weights))
    return replace(fit, outcomes=errors / (spreads[:, None] + 1e-6))


def value_lookups(fit: CrossFit, schema: Schema, cells: Array) -> list[Learned]:
    """Return the means by value that predict clearly better than a smooth curve."""
    some, lookups = fit.head(_SCREENED_ROWS), []
    promises = [
        (-round(gain, 9), j, k)
        for j in (
            _recurring_numbers(schema, cells[fit.rows[:_COUNTED_ROWS]])
            if len(fit.outcomes)
            else ()
        )
        for k, gain in enumerate(_promise(some, cells, j))
        if gain > _MIN_GAIN
    ]
    left = _residuals(some, cells) if promises else some
    least = _MIN_RESIDUAL_GAIN + _UNSURE_ROWS / len(some.rows)
    confirmed = [
        (j, k)
        for _, j, k in sorted(promises)[: 2 * _MAX_FEATURES]
        if _promise(left, cells, j)[k] > least
    ]
    for j, k in confirmed[:_MAX_FEATURES]:
        keys, codes = group_rows(fit.take(cells, [j]))
        sums, counts = (
            fit.fold_sums(codes, len(keys), v) for v in (fit.outcomes[k], 1.0)
        )
        curves = _smooth(fit.visible @ sums, fit.visible @ counts)
        table, gain, deviations = fit.shrunk_means(sums, counts, curves)
        if gain > _MIN_GAIN and deviations > _MIN_DEVIATIONS:
            lookups.append(learned_lookup(fit, [j], keys, codes, table))
    return lookups
