"""Telling copies of a row, and weights, from separate draws that happen to be equal.

A distinct row is one observation, and stays in one fold, however often it is repeated
and whatever its weight: validating one copy against another would reward learning rows by
heart. But a table of a few discrete columns repeats its rows by chance, as new rows will,
and each such repeat is a new observation. Two things show how many are: equal features
with different targets, and a feature space so small that the rows fill it.
"""

import numpy as np

from .._runtime.typing import Array

# Separate draws give mixed targets at least this share as often as they would if the
# features told nothing of the target.
_MIXED_SHARE = 0.9
# One draw has at most about this many times the mean number of copies.
_MOST_COPIES = 4.0
# In a table of shares, the least share stands for this many draws.
_LEAST_COUNT = 100
# Only this many of the commonest targets are taken to recur by chance.
_N_TARGETS = 8


def _determines(first: Array, second: Array) -> bool:
    """Tell whether rows with equal codes in one column have equal ones in another."""
    found = np.empty(len(first), int)
    found[first] = second
    return bool((found[first] == second).all())


def collision_chance(cells: Array, categorical: Array) -> float:
    """Return the chance that two rows drawn at random are equal, from distinct rows.

    The columns count as independent, except those that another one determines.
    """
    n_rows, chance = len(cells), 1.0
    found = [np.unique(v, return_inverse=True, return_counts=True) for v in cells.T]
    counted: list[tuple[Array, int]] = []
    for j in np.argsort([-len(values) for values, *_ in found], kind="stable"):
        values, codes, counts = found[j]
        # An ID determines every column, so it counts only for one that renames it.
        most = max(n_rows / 2, len(values))
        if any(size <= most and _determines(other, codes) for other, size in counted):
            continue
        present = values[~np.isnan(values)].astype(float)
        if categorical[j] or len(present) < 2:
            n_possible = float(len(values))
        else:  # Fractions, unlike whole numbers, do not meet by chance.
            n_possible = np.inf if (present % 1).any() else np.ptp(present / 2) * 2 + 1
        equal_pairs = np.dot(counts, counts - 1) / max(n_rows * (n_rows - 1), 1)
        chance *= max(equal_pairs, 1 / n_possible)
        counted.append((codes, len(values)))
        if chance < 1e-9:
            break
    return chance


def _whole(totals: Array, are_copies: bool) -> Array:
    """Return whole numbers, without any common factor if that may come from copies."""
    whole = totals.round().astype(np.int64)
    return whole // (np.gcd.reduce(whole) if are_copies else 1)


def count_draws(
    weights: Array,
    equal: Array,
    alike: Array,
    targets: Array,
    fill: float,
    has_classes: bool,
) -> Array:
    """Estimate how many separate observations each distinct row stands for.

    Parameters
    ----------
    weights, equal : ndarray of shape (n_rows,)
        Each given row's weight, and its number among the distinct rows.
    alike, targets : ndarray of int, of shape (n_distinct,)
        Number those rows' distinct features, and their distinct targets.
    fill : float
        The chance that a new row equals one of them in its features.
    has_classes : bool
    """
    n_further = len(alike) - (alike.max() + 1)  # The targets beyond each set's first.
    totals = np.bincount(equal, weights)
    copies = _whole(np.bincount(equal), n_further > 0)
    multiples = np.minimum(weights / weights.min(), 1e6)
    if np.allclose(multiples, multiples.round(), 0, 1e-6):  # The weights count copies.
        repeats = _whole(np.bincount(equal, multiples), n_further > 0)
        copies = repeats if has_classes else copies
    elif len(totals) < len(weights):  # A sample, whose rows have weights of their own.
        repeats = copies
    else:  # Each row is given once, perhaps with a count or a share.
        repeats = totals / totals.min() * _LEAST_COUNT if (totals % 1).any() else totals
        repeats = _whole(np.minimum(repeats, 1e6), True)

    shares = np.sort(np.bincount(targets, repeats))[-_N_TARGETS:] / repeats.sum()
    distinct = np.bincount(alike)
    extra = np.bincount(alike, repeats) - distinct

    def expected_further(share: float) -> float:
        """Return what `n_further` would be, were a share of the repeats separate draws."""
        sizes = (distinct + share * extra)[distinct + extra > 1]
        common = (1 - np.power.outer(1 - shares, sizes)).sum(axis=0)
        found = common + (1 - shares.sum()) * sizes
        return _MIXED_SHARE * float((found - 1).sum())

    # A row that is split wrongly leaks its target, so the share that fits is squared.
    grid = np.r_[0, np.geomspace(0.01, 1, 15)]
    expected = np.array([expected_further(share) for share in grid])
    by_targets = np.interp(n_further, expected + 1e-9 * grid, grid) ** 2 * (repeats - 1)
    # A target that no other row has is continuous, and repeats only if it is free of noise.
    by_targets *= np.bincount(targets)[targets] > 1
    # Random draws that fill this share of a space come this often to each point they hit.
    per_point = np.inf if fill > 0.999 else -np.log1p(-fill) / (fill + 1e-300)
    share = min(1.0, max(per_point - 1, 0) * len(totals) / max((copies - 1).sum(), 1))
    unmixed = max(1 - n_further / (expected[-1] + 1e-9), 0)
    by_filling = share * unmixed**3 * (copies - 1)
    # A join copies rows fairly evenly. One far commoner than the rest, such as a row of
    # blanks, is a point that draws keep hitting.
    by_excess = copies / (_MOST_COPIES * copies.mean()) - 1
    most = np.max([by_targets * (n_further > 0), by_filling, by_excess], axis=0)
    return 1 + np.floor(most + 1e-6)
