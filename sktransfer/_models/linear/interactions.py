"""Finding the levels that need slopes of their own, and the pairs of categories."""

from itertools import combinations

import numpy as np
from scipy import sparse

from ..._runtime.typing import Array
from .model import NONE, Linear
from .roles import Roles

# Interactions are sought among the categories and ramps with the largest effects.
_MAX_CATEGORIES, _MAX_RAMPS = 12, 32
# They are tested on this many rows.
_MAX_ROWS = 30_000
# Up to this many are returned, of those so many standard deviations above chance.
_MAX_TERMS, _LEAST_DEVIATIONS = 8, 1.5


def _deviations(sums: Array, squares: Array) -> Array:
    """Return how far the gradients of one level's rows agree, in standard deviations.

    `sums` and `squares` are by level, along the first axis, and by output along the last.
    """
    agreement = (np.square(sums) - squares).sum(axis=(0, -1))
    return agreement / np.sqrt(2 * np.square(squares).sum(axis=(0, -1)) + 1e-30)


def promising_terms(
    model: Linear, levels: Array, z: Array, gradient: Array, roles: Roles
) -> Array:
    """Return new terms that the loss's gradient speaks for, as rows of `Linear.terms`."""
    n_rows, n_categories = levels.shape
    if not n_categories:
        return model.terms[:0]
    levels = levels[:_MAX_ROWS]
    z = z[:_MAX_ROWS]
    gradient = gradient[:_MAX_ROWS].astype(float)
    strengths = np.add.reduceat(
        np.square(model.effects[: model.sizes.sum()]).sum(axis=1),
        model.sizes.cumsum() - model.sizes,
    )
    chosen = np.sort(
        np.argsort(-strengths / model.sizes, kind="stable")[:_MAX_CATEGORIES]
    )
    fields = model.ramps.fields
    ramps = np.argsort(-abs(model.slopes[:-1]).sum(axis=1), kind="stable")
    is_free = roles.constraints.directions[fields] == 0
    is_free &= ~np.isin(fields, roles.scores)
    ramps = ramps[is_free[ramps]][:_MAX_RAMPS]
    found: dict[tuple[int, int, int], float] = {}

    def sums_by(codes: Array, size: int, values: Array) -> Array:
        starts, ones = np.arange(len(codes) + 1), np.ones(len(codes))
        return sparse.csc_array((ones, codes, starts), (size, len(codes))) @ values

    products = (z[:, ramps, None] * gradient[:, None]).reshape(len(z), -1)
    products = np.hstack([products, products**2])
    for k in chosen if len(ramps) else ():
        sums = sums_by(levels[:, k], model.sizes[k], products).reshape(
            model.sizes[k], 2, len(ramps), -1
        )
        deviations = _deviations(sums[:, 0], sums[:, 1])
        found |= {(k, NONE, r): d for r, d in zip(ramps, deviations, strict=True)}
    both = np.vstack([gradient.T, gradient.T**2])
    for j, k in combinations(chosen, 2):
        if (size := model.sizes[j] * model.sizes[k]) <= n_rows:
            codes = levels[:, j] + levels[:, k] * model.sizes[j]
            sums = np.array([np.bincount(codes, v, size) for v in both]).T
            found[j, k, NONE] = float(
                _deviations(sums[:, : len(both) // 2], sums[:, len(both) // 2 :])
            )

    def is_allowed(term: tuple[int, int, int]) -> bool:
        # In a short ramp a season occurs once or twice, and would only learn those periods.
        is_short = term[2] != NONE and fields[term[2]] in fields[: term[2]]
        if is_short and model.categories[term[0]] in roles.seasons:
            return False
        other = fields[term[2]] if term[1] == NONE else model.categories[term[1]]
        return roles.constraints.allow([model.categories[term[0]], other])

    known = set(map(tuple, model.terms.tolist()))
    passed = [
        t
        for t, d in found.items()
        if d > _LEAST_DEVIATIONS and t not in known and is_allowed(t)
    ]
    return np.array(
        sorted(passed, key=found.__getitem__, reverse=True)[:_MAX_TERMS], int
    ).reshape(-1, 3)
