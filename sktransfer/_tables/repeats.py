"""Telling copies of a row from separate draws that happen to be equal.

A join leaves copies. They are one observation, and validating one copy against another
would reward learning rows by heart. But a table of a few discrete columns repeats its
rows by chance, as new rows will, and each repeat is a new observation. The number of
repeats cannot tell these apart. Two other things can: equal features with different
targets, and a feature space so small that the rows fill it.
"""

import numpy as np

from .._runtime.typing import Array

# The lightest rows, up to this share, may be exceptions to a common unit of weight.
_LIGHT_SHARE = 0.1
# A weight is a common unit if this share of the weights are whole multiples of it.
_MOSTLY = 0.75
# No draw weighs more than about this many mean rows, or it alone would decide a validation.
_HEAVY = 10.0
# Only this many of the commonest targets are taken to recur by chance.
_N_TARGETS = 8


def collision_chance(cells: Array, categorical: Array) -> float:
    """Return the chance that two rows drawn at random are equal, from distinct rows.

    The columns count as independent, except those that only rename another's values.
    """
    by_partition: dict[bytes, float] = {}
    n_pairs = max(len(cells) * (len(cells) - 1), 1)
    for column, is_category in zip(cells.T, categorical, strict=True):
        values, first, inverse, counts = np.unique(
            column, return_index=True, return_inverse=True, return_counts=True
        )
        present = values[~np.isnan(values)].astype(float)
        if is_category or len(present) < 2:
            n_possible = float(len(values))
        else:  # Fractions, unlike whole numbers, do not meet by chance.
            n_possible = np.inf if (present % 1).any() else np.ptp(present / 2) * 2 + 1
        chance = max(np.dot(counts, counts - 1) / n_pairs, 1 / n_possible)
        partition = first[inverse].tobytes()
        by_partition[partition] = min(chance, by_partition.get(partition, 1.0))
    return float(np.prod(list(by_partition.values())))


def _unit_weight(weights: Array, mixed: Array, typical: float) -> float:
    """Return the weight that stands for one draw."""
    evidence = weights[mixed] if mixed.any() else weights
    light = float(np.quantile(evidence, _LIGHT_SHARE, method="lower"))
    is_whole = not (weights % 1).any() and weights.max() < 2**53
    if not mixed.any():
        return 1.0 if is_whole else light
    multiples = evidence / light
    if np.mean(abs(multiples - multiples.round()) < 1e-6) >= _MOSTLY:
        return light
    if is_whole:
        return float(np.gcd.reduce(evidence.astype(np.int64)))
    # Shares of a total, say. If every cell has several targets, each had many draws.
    return typical * min(1.0, 4 * (1 - mixed.mean()) + 0.01)


def count_draws(
    weights: Array, alike: Array, targets: Array, fill: float, typical: float
) -> Array:
    """Estimate how many separate observations each distinct row stands for.

    Parameters
    ----------
    weights : ndarray of shape (n_rows,)
        Summed over each row's repeats.
    alike, targets : ndarray of int, of shape (n_rows,)
        Number the rows' distinct features, and their distinct targets.
    fill : float
        How many of the rows a new one is expected to equal in its features.
    typical : float
        The median weight before repeats were summed.
    """
    is_mixed, fill = np.bincount(alike) > 1, min(fill, 1.0)
    repeats = np.minimum(weights / _unit_weight(weights, is_mixed[alike], typical), 1e6)
    # Were all repeats draws, so many sets of equal features would have several targets.
    sizes = np.maximum(np.bincount(alike, repeats), 1)
    shares = np.sort(np.bincount(targets))[-_N_TARGETS:] / len(targets)
    expected = (1 - np.power.outer(shares, sizes[sizes >= 2]).sum(axis=0)).sum()
    evidence = min(1.0, is_mixed.sum() / (expected + 1))
    # A target that no other row has is continuous, and repeats only if free of noise.
    by_chance = np.where(
        np.bincount(targets)[targets] > 1,
        np.maximum(max(fill, evidence), is_mixed[alike]),
        fill * (1 - evidence) ** 4,
    )
    draws = 1 + by_chance * np.maximum(repeats - 1, 0)
    return np.floor(np.maximum(draws, weights / (_HEAVY * weights.mean())) + 1e-6)
