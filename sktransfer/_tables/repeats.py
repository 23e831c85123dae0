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
_MIXED_SHARE = 0.8
# In a table of shares, the least share stands for this many draws.
_LEAST_COUNT = 100
# Only this many of the commonest targets are taken to recur by chance.
_N_TARGETS = 8


def collision_chance(cells: Array, categorical: Array) -> float:
    """Return the chance that two rows drawn at random are equal, from distinct rows.

    The columns count as independent, except those that another one determines.
    """
    n_rows, chance = len(cells), 1.0
    found = [
        np.unique(column, return_inverse=True, return_counts=True) for column in cells.T
    ]
    counted: list[tuple[Array, int]] = []
    for j in np.argsort([-len(values) for values, *_ in found], kind="stable"):
        values, codes, counts = found[j]
        # An ID determines every column, so it counts only for one that renames it.
        if any(
            len(np.unique(other * n_rows + codes)) == size
            and size <= max(n_rows / 2, len(values))
            for other, size in counted
        ):
            continue
        present = values[~np.isnan(values)].astype(float)
        if categorical[j] or len(present) < 2:
            n_possible = float(len(values))
        else:  # Fractions, unlike whole numbers, do not meet by chance.
            n_possible = np.inf if (present % 1).any() else np.ptp(present / 2) * 2 + 1
        chance *= max(
            np.dot(counts, counts - 1) / max(n_rows * (n_rows - 1), 1), 1 / n_possible
        )
        counted.append((codes, len(values)))
        if chance < 1e-9:
            break
    return chance


def _repeats(totals: Array) -> Array:
    """Return how often each row occurs, where `totals` are whole, less any common factor."""
    whole = totals.round().astype(np.int64)
    return whole // np.gcd.reduce(whole)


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
    totals, copies = np.bincount(equal, weights), _repeats(np.bincount(equal))
    multiples = np.minimum(weights / weights.min(), 1e6)
    if np.allclose(multiples, multiples.round(), 0, 1e-6):  # The weights count copies.
        repeats = _repeats(np.bincount(equal, multiples))
        copies = repeats if has_classes else copies
    elif len(totals) < len(
        weights
    ):  # Rows that repeat with weights of their own are a sample.
        repeats = copies
    else:  # Each row is given once, perhaps with a count or a share.
        repeats = np.minimum(totals / totals.min() * _LEAST_COUNT, 1e6)
        repeats = repeats if (totals % 1).any() else _repeats(np.minimum(totals, 1e6))

    # Were all repeats draws, so many sets of equal features would have several targets.
    sizes = np.bincount(alike, repeats)
    shares = np.sort(np.bincount(targets, repeats))[-_N_TARGETS:] / repeats.sum()
    expected = (1 - np.power.outer(shares, sizes[sizes >= 2]).sum(axis=0)).sum()
    mixed = min(
        1.0, np.count_nonzero(np.bincount(alike) > 1) / (_MIXED_SHARE * expected + 0.5)
    )
    # A target that no other row has is continuous, and repeats only if it is free of noise.
    is_shared = np.bincount(targets)[targets] > 1
    by_targets = is_shared * mixed**3 * (repeats - 1)
    # Random draws that fill this share of a space come this often to each point they hit.
    per_point = np.inf if fill > 0.999 else -np.log1p(-fill) / (fill + 1e-300)
    share = min(1.0, max(per_point - 1, 0) * len(totals) / max((copies - 1).sum(), 1))
    by_filling = share * (copies - 1) * np.where(is_shared, 1, (1 - mixed) ** 4)
    return 1 + np.floor(np.maximum(by_targets, by_filling) + 1e-6)
