"""Mean targets by value, for a number whose effect jumps from one value to the next.

Hours of the day are such numbers, and so are codes that a CSV reader took for amounts.
The feature is what a value adds to a smooth curve, so an unseen value gets the curve.
"""

from collections.abc import Iterator

import numpy as np

from .._runtime.typing import Array
from .cross_fitting import CrossFit
from .fields import DatePart, Number
from .lookups import Lookup, group_rows
from .schema import Schema

# The network learns a curve over fewer values by itself.
_MIN_VALUES = 12
# Values must have this many rows each, on average.
_MIN_RECURRENCE = 1.5
# The smooth curve is this many straight pieces, at most.
_MAX_PIECES = 12
# A number is jagged if its values' effects correlate with the next ones' by under this.
_MAX_CORRELATION = 0.5
# The means must add this share of the target's variance, this far above chance.
_MIN_GAIN, _MIN_DEVIATIONS = 0.002, 4.0
_MAX_FEATURES = 6
# The rows in which values are counted, and those on which their means are screened.
_COUNTED_ROWS, _SCREENED_ROWS = 1000, 30_000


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


def value_lookups(fit: CrossFit, schema: Schema, cells: Array) -> list[Lookup]:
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
    for _, j, k in sorted(promises)[:_MAX_FEATURES]:
        keys, codes = group_rows(fit.take(cells, [j]))
        sums, counts = (
            fit.fold_sums(codes, len(keys), v) for v in (fit.outcomes[k], 1.0)
        )
        curves = _smooth(fit.visible @ sums, fit.visible @ counts)
        table, gain, deviations = fit.shrunk_means(sums, counts, curves)
        if gain > _MIN_GAIN and deviations > _MIN_DEVIATIONS:
            lookups.append(Lookup.of([j], keys, table))
    return lookups
