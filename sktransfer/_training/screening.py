"""Choosing, of hundreds or thousands of features, those that tell of the target.

A network that is given 5 useful features among 3,000 learns the noise of the rest.
"""

import numpy as np
from scipy.special import ndtri

from .._runtime.typing import Array
from .objective import Data, draw_rows

# No fewer features than this are screened.
_MANY_FEATURES = 128
# The tests see this many cells at most, but this many rows at least.
_MAX_CELLS, _MIN_ROWS = 10_000_000, 2000
# The expected share of useless features among those that pass.
_FALSE_DISCOVERIES = 0.1
# A table keeps a feature for this many rows in any case, since those can afford it.
_ROWS_PER_FEATURE = 40
# Weak features show once the strong ones' effect is taken out, so the tests are repeated.
_N_ROUNDS = 2
_MAX_OUTPUTS = 32
# The others are also tested for changing the effect of this many of the strongest.
_N_MODERATED = 4
# If the features that fail still hold this many standard errors of signal, all are kept.
_DIFFUSE_ERRORS = 4.0


def _standardized(values: Array) -> Array:
    values = values - values.mean(axis=0)
    return values / (np.sqrt(np.square(values).sum(axis=0)) + 1e-20)


def _scores(terms: list[Array], residuals: Array) -> Array:
    """Return each feature's z-scores with each output, for each of its terms."""
    scaled = _standardized(residuals).astype(np.float32) * len(residuals) ** 0.5
    return abs(np.hstack([np.dot(term.T, scaled) for term in terms]))


def screen(data: Data, rng: np.random.Generator) -> Array | None:
    """Return the features to keep, or None for all of them."""
    n_features = data.X.shape[1]
    least = len(data) // _ROWS_PER_FEATURE
    if n_features <= max(_MANY_FEATURES, least):
        return None
    rows = data.take(
        draw_rows(data.weights, max(_MIN_ROWS, _MAX_CELLS // n_features), rng)
    )
    X = _standardized(np.nan_to_num(rows.X, copy=False))
    terms = [X, _standardized(abs(X))]  # The second finds an effect shaped like a U.
    gradient = data.loss(rows.constant().astype(np.float32), rows.y)[1]
    gradient = gradient[:, np.argsort(-gradient.std(axis=0))[:_MAX_OUTPUTS]]
    residuals = gradient = gradient - gradient.mean(axis=0)
    passed, best = np.zeros(n_features, bool), np.zeros(n_features)
    for _ in range(_N_ROUNDS):
        scores = _scores(terms, residuals)
        best = np.maximum(best, scores.max(axis=1))
        # Benjamini and Hochberg's procedure, on two-sided tests.
        shares = _FALSE_DISCOVERIES * np.arange(1, n_features + 1) / scores.size / 2
        ranked = np.sort(scores.max(axis=1))[::-1]
        passed |= scores.max(axis=1) >= ranked[ranked > -ndtri(shares)].min(
            initial=np.inf
        )
        strongest = X[:, np.argsort(-best)[: min(passed.sum(), _MANY_FEATURES)]]
        gram = np.dot(strongest.T, strongest) + 1e-3 * np.eye(strongest.shape[1])
        weights = np.linalg.solve(gram, np.dot(strongest.T, gradient))
        left = gradient - np.dot(strongest, weights.astype(np.float32))
        products = left[:, None] * strongest[:, :_N_MODERATED, None]
        residuals = np.hstack([left, products.reshape(len(X), -1)[:, :_MAX_OUTPUTS]])
    # With no feature to go by, only their combinations may tell.
    if not passed.any() or passed.all():
        return None
    kept = passed | (np.argsort(-best).argsort() < least)
    excess = np.square(_scores([X[:, ~kept]], left)) - 1
    if excess.sum() > _DIFFUSE_ERRORS * np.sqrt(2 * excess.size):
        return None
    return np.flatnonzero(kept)
