"""Mean targets and counts by level, by pair of levels, and by value of a jagged number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from .._runtime.storage import Record
from .._runtime.typing import Array
from .cross_fitting import N_FOLDS, SERVED, CrossFit
from .fields import DatePart, Number
from .kinds import FEW_LEVELS
from .schema import Schema

# A mean is shrunk as if it had more rows, all average ones: the best of these numbers.
_PRIOR_ROWS = (1.0, 4.0, 16.0, 64.0)
# Levels' means are used if they predict other folds by this many deviations above chance.
_MIN_DEVIATIONS = 2.5
# Pairs and values are many, and the network can do without, so they need this many.
_MIN_EXTRA_DEVIATIONS = 4.0
# They must also add this share of the target's variance.
_MIN_GAIN = 0.002
# The most features for pairs and values together.
_MAX_EXTRAS = 8
# Pairs are sought among this many categories, those with the most levels.
_MAX_PAIRED = 6
# The network learns a table of fewer pairs, or a curve over fewer values, by itself.
_MIN_PAIRS, _MIN_VALUES = 100, 12
# Pairs and values must have this many rows each, on average.
_MIN_RECURRENCE = 1.5
# The smooth part of a number's effect is this many straight pieces, at most.
_MAX_PIECES = 12
# A number is jagged if its values' effects correlate with the next ones' by under 1/2.
_SMOOTH_FACTOR = 2.0
# Pairs and values are screened on this many rows.
_SCREENED_ROWS = 50_000
# A pair's key is the first level's index times this, plus the second's.
_STRIDE = 2.0**24

#: Maps the sums and counts of each key, in any number of views, to a simpler model's means.
Baseline = Callable[[Array, Array], Array]


@dataclass
class Lookup(Record, tag="lookup"):
    """A feature that is looked up by one column of the cells, or by two.

    Attributes
    ----------
    inputs : list of int
    keys : ndarray of shape (n_keys,) or None
        The sorted `_keys` that have an entry. None if each level of a category has.
    table : ndarray of shape (n_views, n_keys + 1)
        The last entry is for any other key.
    """

    inputs: list[int]
    keys: Array | None
    table: Array

    def __call__(self, cells: Array, views: Array | int = SERVED) -> Array:
        if self.keys is None:
            return self.table[views, level_codes(cells[:, self.inputs[0]])]
        keys = _keys(cells, self.inputs)
        places = self.keys.searchsorted(keys)
        is_known = self.keys.take(places, mode="clip") == keys
        return self.table[views, np.where(is_known, places, -1)]


def level_codes(cells: Array) -> Array:
    """Return a category's cells as integers, with -1 for a missing one."""
    return np.fmax(cells, -1).astype(int)


def _keys(cells: Array, inputs: list[int]) -> Array:
    """Return a float for each row's pair of levels, or for its number."""
    if len(inputs) == 2:
        first, second = (np.fmax(cells[:, j], -1) + 1 for j in inputs)
        return first * _STRIDE + second
    values = np.clip(cells[:, inputs[0]].astype(float), -1e38, 1e38)
    # A fraction is the same value in single and in double precision.
    return np.where(values == np.rint(values), values, values.astype(np.float32))


def _lookup(inputs: list[int], keys: Array | None, table: Array) -> Lookup:
    return Lookup(inputs, keys, np.pad(table, [(0, 0), (0, 1)]).astype(np.float32))


def shrunk_means(
    fit: CrossFit, sums: Array, counts: Array, baseline: Baseline | None = None
) -> tuple[Array, float, float]:
    """Return each view's mean for each key, less any baseline, and their `merit`."""
    totals, sizes = fit.visible @ sums, fit.visible @ counts
    if baseline:
        expected = baseline(totals, sizes)
        totals, sums = totals - sizes * expected, sums - counts * expected[:N_FOLDS]
    tables = [totals / (sizes + prior) for prior in _PRIOR_ROWS]
    merits = [fit.merit(table, sums, counts) for table in tables]
    best = int(np.argmax([round(gain, 9) for gain, _ in merits]))
    return tables[best], *merits[best]


def level_lookups(
    fit: CrossFit, cells: Array, j: int, n_levels: int
) -> Iterator[Lookup]:
    """Yield how often a category's levels occur, and their means where those predict."""
    codes = level_codes(cells[:, j]) + 1
    counts = fit.fold_sums(codes, n_levels + 1)[:, 1:]
    totals = counts.sum(axis=0)
    # Counts that vary no more than chance would have them only tell the levels apart.
    if totals.var() > 2 * totals.mean():
        own = np.r_[np.ones(N_FOLDS), 0][
            :, None
        ]  # A training row does not count itself.
        yield _lookup([j], None, np.log1p(np.maximum(totals - own, 0)))
    for outcome in fit.outcomes:
        sums = fit.fold_sums(codes, n_levels + 1, outcome)[:, 1:]
        # That the cell is missing is a feature already.
        sums -= counts * sums.sum() / (totals.sum() or 1)
        table, _, deviations = shrunk_means(fit, sums, counts)
        if deviations > _MIN_DEVIATIONS:
            yield _lookup([j], None, table)


def _members(groups: Array) -> sparse.csr_array:
    """Return the matrix that sums keys by their group, and whose transpose spreads back."""
    n_keys = len(groups)
    return sparse.csr_array((np.ones(n_keys), groups, np.arange(n_keys + 1)))


def _additive(keys: Array) -> Baseline:
    """Return the model in which each of a pair's levels adds its own effect."""
    sides = [part.astype(int) for part in np.divmod(keys, _STRIDE)]
    members = list(map(_members, sides))

    def baseline(sums: Array, counts: Array) -> Array:
        fitted = np.zeros_like(sums)
        for side, member in 2 * list(zip(sides, members, strict=True)):
            effects = ((sums - counts * fitted) @ member) / (counts @ member + 1)
            fitted += effects[:, side]
        return fitted

    return baseline


def _piecewise_linear(keys: Array) -> Baseline:
    """Return the model of a few straight pieces over a number's sorted values."""
    n_pieces = min(_MAX_PIECES, len(keys) // 6)
    pieces = np.arange(len(keys)) * n_pieces // len(keys)
    starts, ranks = pieces.searchsorted(np.arange(n_pieces)), np.arange(len(keys))

    def baseline(sums: Array, counts: Array) -> Array:
        def ratio(top: Array, bottom: Array) -> Array:
            totals = (np.add.reduceat(v, starts, axis=1) for v in (top, bottom))
            return (next(totals) / (next(totals) + 1e-6))[:, pieces]

        offsets = ranks - ratio(counts * ranks, counts)
        return ratio(sums, counts) + offsets * ratio(
            sums * offsets, counts * offsets**2
        )

    return baseline


def _candidates(schema: Schema, cells: Array) -> Iterator[list[int]]:
    """Yield the pairs of categories, and the numbers, that may deserve a lookup."""
    sizes = np.array([len(levels or ()) for levels in schema.levels])
    paired = np.argsort(-sizes, kind="stable")[:_MAX_PAIRED].tolist()
    for pair in combinations(paired, 2):
        if sizes[list(pair)].prod() >= _MIN_PAIRS and sizes[pair[1]] > 1:
            yield list(pair)
    probe = np.sort(cells[:2000], axis=0)
    n_values = np.count_nonzero(probe[1:] > probe[:-1], axis=0) + 1
    n_present = np.count_nonzero(probe == probe, axis=0)
    for j in np.flatnonzero((n_values >= _MIN_VALUES) & (n_values < 0.9 * n_present)):
        field = schema.fields[j]
        is_cycle = isinstance(field, DatePart) and field.part != "elapsed"
        if is_cycle or (isinstance(field, Number) and not field.lenient):
            yield [int(j)]


def _grouped(cells: Array, inputs: list[int]) -> tuple[Array, Array, Baseline]:
    """Return the keys, each row's index among them counted from 1, and their baseline."""
    found = _keys(cells, inputs)
    keys, codes = np.unique(found, return_inverse=True)
    keys = keys[keys == keys]
    baseline = _additive if len(inputs) == 2 else _piecewise_linear
    return keys, np.where(found == found, codes + 1, 0), baseline(keys)


def _screen(fit: CrossFit, cells: Array, inputs: list[int]) -> Array:
    """Return, for each outcome, the share of its variance that means by key may add."""
    keys, codes, baseline = _grouped(cells, inputs)
    weights, outcomes = fit.weights[: len(cells)], fit.outcomes[:, : len(cells)]
    if len(keys) * _MIN_RECURRENCE > np.count_nonzero(codes):
        return np.zeros(len(outcomes))
    counts = np.bincount(codes, weights)[None, 1:]
    sums = np.array([np.bincount(codes, weights * outcome)[1:] for outcome in outcomes])
    fitted = np.pad(baseline(sums, counts.repeat(len(sums), 0)), [(0, 0), (1, 0)])
    residuals = weights * (outcomes - fitted[:, codes]) * (codes > 0)
    # The products of different rows' residuals within a key are 0 by chance.
    squares = np.array([np.bincount(codes, row**2)[1:] for row in residuals])
    totals = sums - counts * fitted[:, 1:]
    products = (totals**2 - squares) / (counts + 1)
    gains = products.sum(axis=1)
    if len(inputs) == 1:  # What neighbouring values share is smooth, too.
        scaled = totals / np.sqrt(counts + 1)
        gains -= _SMOOTH_FACTOR * np.maximum(
            (scaled[:, 1:] * scaled[:, :-1]).sum(axis=1), 0
        )
    return gains / weights.sum()


def extra_lookups(fit: CrossFit, schema: Schema, cells: Array) -> list[Lookup]:
    """Return what pairs of levels add to their levels, and values to a smooth curve."""
    screened = cells[:_SCREENED_ROWS]  # A sample's rows are in random order.
    promises = [
        (-round(gain, 9), inputs, k)
        for inputs in (_candidates(schema, screened) if len(fit.outcomes) else ())
        for k, gain in enumerate(_screen(fit, screened, inputs))
        if gain > _MIN_GAIN
    ]
    lookups = []
    for _, inputs, k in sorted(promises)[:_MAX_EXTRAS]:
        keys, codes, baseline = _grouped(cells, inputs)
        sums, counts = (
            fit.fold_sums(codes, len(keys) + 1, values)[:, 1:]
            for values in (fit.outcomes[k], 1.0)
        )
        table, gain, deviations = shrunk_means(fit, sums, counts, baseline)
        if gain > _MIN_GAIN and deviations > _MIN_EXTRA_DEVIATIONS:
            lookups.append(_lookup(inputs, keys, table))
    return lookups


def many_levelled(schema: Schema) -> dict[int, int]:
    """Return the number of levels of each field that has too many for a feature each."""
    sizes = (len(levels or ()) for levels in schema.levels)
    return {j: size for j, size in enumerate(sizes) if size > FEW_LEVELS}
