"""Counts and mean targets by level, and by combination of levels."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from .._runtime.typing import Array
from .cross_fitting import MIN_DEVIATIONS, N_FOLDS, SERVED, CrossFit
from .encoder import featured_levels
from .folds import MIN_OBSERVATIONS
from .lookups import Lookup, group_rows, level_codes
from .schema import Schema

# A training view hides up to this share of the levels, as unseen ones, in proportion
# to the variance that they explain. Otherwise a network that finds all it needs
# in, say, a customer's ID would know nothing of new customers.
_HIDDEN_SHARE = 0.2
# A category of about this many levels or fewer seldom gets a new one, and hides fewer.
_FEW_LEVELS = 15
# Combinations are sought among this many categories, those with the most levels.
_MAX_COMBINED = 4
# The network learns a table of fewer combinations, or of fewer levels a side, by itself.
_MIN_COMBINATIONS, _MIN_LEVELS = 100, 10
# Means by combination are tried for this many outcomes.
_MAX_OUTCOMES = 3
# A combination's mean is shrunk as if it had this many more rows, all average ones.
_PRIOR_ROWS = 2.0
# The most features for combinations.
_MAX_FEATURES = 16
# Each must explain this share of the variance that is left, and this many rows' worth.
_MIN_GAIN, _MIN_GAINED_ROWS = 0.0003, 12.0
# They are chosen on this many rows.
_MAX_ROWS = 50_000


#: A lookup, and its value in each training row as learned without that row's fold.
Learned: TypeAlias = tuple[Lookup, Array]


def learned_lookup(
    fit: CrossFit, inputs: list[int], keys: Array | None, codes: Array, views: Array
) -> Learned:
    """Split each view's table into the served one and the training rows' values."""
    unseen = np.where(codes < 0, 0, views[fit.folds, codes])
    return Lookup.of(inputs, keys, views[SERVED]), unseen


def category_lookups(
    fit: CrossFit, schema: Schema, cells: Array
) -> tuple[list[Learned], dict[int, Array]]:
    """Return lookups for the categories of which indicators do not say it all.

    Last comes, by category, whether each view shows each level and a missing one.
    """
    codes = {
        j: level_codes(cells[:, j].take(fit.rows))
        for j, levels in enumerate(schema.levels)
        if levels
    }
    counts = {
        j: fit.fold_sums(own, len(schema.levels[j] or ())) for j, own in codes.items()
    }
    shares = {j: own.sum(axis=0) / fit.weights.sum() for j, own in counts.items()}
    lookups, shown = [], {}
    for j, featured in featured_levels(shares).items():
        n_levels = len(shares[j])
        views, explained = _level_views(fit, codes[j], counts[j])
        draws = np.random.default_rng(j).random((N_FOLDS + 1, n_levels + 1))
        many = (n_levels / (n_levels + _FEW_LEVELS)) ** 2
        shown[j] = draws >= _HIDDEN_SHARE * explained * many
        shown[j][SERVED] = True
        if len(featured) + 1 < np.count_nonzero(shares[j]):
            tables = [table * shown[j][:, :-1] for table in views]
            lookups += [learned_lookup(fit, [j], None, codes[j], t) for t in tables]
    return lookups, shown


def _level_views(
    fit: CrossFit, codes: Array, counts: Array
) -> tuple[list[Array], float]:
    """Return how often levels occur, their means where those predict, and the best R2."""
    views, explained, totals = [], 0.0, counts.sum(axis=0)
    # Counts that vary no more than chance would have them only tell the levels apart.
    if totals.var() > 2 * totals.mean():
        # A training row does not count itself.
        own = np.r_[np.ones(N_FOLDS), 0][:, None]
        views.append(np.log1p(np.maximum(totals - own, 0)))
    for outcome in fit.outcomes:
        sums = fit.centered_sums(codes, outcome, counts)
        table, gain, deviations = fit.shrunk_means(sums, counts)
        if deviations > MIN_DEVIATIONS:
            views.append(table)
            explained = max(explained, gain)
    return views, explained


def _combinations(schema: Schema) -> Iterator[list[int]]:
    sizes = np.array([len(levels or ()) for levels in schema.levels], float)
    ranked = [j for j in np.argsort(-sizes, kind="stable").tolist() if sizes[j] > 1]
    for count in range(2, _MAX_COMBINED + 1):
        # Pairs are the likeliest to matter, so they are sought in one more category.
        for inputs in combinations(ranked[: _MAX_COMBINED + (count == 2)], count):
            n_combinations = sizes[list(inputs)].prod()
            if sizes[inputs[0]] >= _MIN_LEVELS and n_combinations >= _MIN_COMBINATIONS:
                yield list(inputs)


def _statistics(fit: CrossFit, codes: Array, n_keys: int, at: Any = ...) -> Array:
    """Return each key's log count and means, by view, or only `at` some views and keys."""
    counts, *sums = (
        (fit.visible @ fit.fold_sums(codes, n_keys, values))[at]
        for values in [1.0, *fit.outcomes[:_MAX_OUTCOMES]]
    )
    return np.array([np.log1p(counts), *(v / (counts + _PRIOR_ROWS) for v in sums)])


def _row_statistics(fit: CrossFit, codes: Array) -> Array:
    """Return `_statistics` for each row in its view, for codes that are not negative."""
    return _statistics(fit, codes, codes.max() + 1, (fit.folds, codes))


def combination_lookups(
    fit: CrossFit, schema: Schema, cells: Array, may_interact: Callable[[Any], bool]
) -> list[Learned]:
    """Return the counts and means by combination that add most to those by level.

    They are chosen one by one, as the terms of a linear regression.
    """
    candidates = [c for c in _combinations(schema) if may_interact(schema.sources[c])]
    some = fit.head(_MAX_ROWS)
    if not (candidates and len(fit.outcomes)):
        return []
    singles = [
        _row_statistics(some, level_codes(cells[some.rows, j]) + 1)
        for j in sorted({j for inputs in candidates for j in inputs})
    ]
    features = [
        _row_statistics(some, group_rows(some.take(cells, c))[1]) for c in candidates
    ]
    lookups = []
    for chosen in _select(some, np.vstack(singles), np.array(features)):
        inputs = candidates[chosen[0]]
        keys, codes = group_rows(fit.take(cells, inputs), MIN_OBSERVATIONS)
        if len(keys):  # Every combination may be too rare to keep.
            table = _statistics(fit, codes, len(keys))[chosen[1]]
            lookups.append(learned_lookup(fit, inputs, keys, codes, table))
    return lookups


def _select(fit: CrossFit, given: Array, features: Array) -> Iterator[tuple[int, int]]:
    """Yield the features, by combination and statistic, that lower the residual most."""
    roots, n_statistics = np.sqrt(fit.weights), features.shape[1]
    given = np.vstack([np.ones(len(roots)), given]) * roots
    outcomes = fit.outcomes[:_MAX_OUTCOMES] * roots
    rows = np.vstack([given, features.reshape(-1, len(roots)) * roots, outcomes])
    products, is_feature = rows @ rows.T, slice(len(given), -len(outcomes))
    floors = 1e-6 * products.diagonal() + 1e-9
    # Merged copies of a row are missing from its view, though new copies would find them.
    # A count, or a mean that goes against the target, might tell only of that.
    is_even = fit.weights.mean() ** 2 > 0.9 * np.mean(fit.weights**2)

    def regress_out(k: int) -> None:
        if products[k, k] > floors[k]:
            products[:] -= np.outer(products[k], products[k] / products[k, k])

    for k in range(len(given)):
        regress_out(k)
    for _ in range(_MAX_FEATURES):
        links = products[is_feature, -len(outcomes) :]
        if not is_even:
            own = np.tile(np.eye(n_statistics)[:, 1:], (len(features), 1))
            links = np.maximum(links, 0) * own
        left = np.maximum(products.diagonal(), floors)
        gains = (links**2 / left[is_feature, None] / left[-len(outcomes) :]).max(axis=1)
        best = int(gains.round(9).argmax())
        if gains[best] < max(_MIN_GAIN, _MIN_GAINED_ROWS / len(roots)):
            return
        yield divmod(best, n_statistics)
        regress_out(len(given) + best)
