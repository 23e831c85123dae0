"""Choosing a ridge penalty by the evidence: the likelihood with the coefficients integrated out.

Near its minimum a loss is quadratic. Along a direction with curvature d, let u be the
score: minus the loss's derivative where the coefficient is 0. Under the penalty
p/2 coefficient^2, and noise of dispersion phi, that direction adds to the log evidence

    (u^2 / (phi (d + p)) - log(1 + d / p)) / 2.
"""

import numpy as np

from ..._runtime.typing import Array

# The penalties that are tried, as multiples of the mean curvature.
_GRID = 10.0 ** np.arange(2, -7.5, -0.5)
# Slopes have a Student prior with these degrees of freedom, so a large one is shrunk
# less than a small one.
_DEGREES = 2.0
_N_REWEIGHTINGS = 3
# The log evidence that optional columns need together.
_LEAST_EVIDENCE = 3.0


def best_penalty(
    scores: Array, curvatures: Array, dispersion: float
) -> tuple[float, float]:
    """Return the best common penalty of some directions, and its log evidence against 0."""
    used = curvatures > 0
    squares, d = np.square(scores[used], dtype=float) / dispersion, curvatures[used]
    best = np.inf, 0.0
    for penalty in _GRID * (d.mean() if len(d) else 1):
        gain = (squares / (d + penalty) - np.log1p(d / penalty)).sum() / 2
        if gain > best[1]:
            best = penalty, gain
        elif gain < best[1] - 5:
            break
    return best


def _common_penalty(
    gram: Array, scores: Array, dispersion: float
) -> tuple[float, float]:
    """Return `best_penalty` for the columns of a regression."""
    curvatures, axes = np.linalg.eigh(gram)
    rotated = axes.T @ scores
    curvatures = np.broadcast_to(curvatures[:, None], rotated.shape)
    return best_penalty(rotated, curvatures, dispersion)


def penalties_with_optional(
    gram: Array, scores: Array, dispersion: float, is_optional: Array
) -> Array:
    """Return `slope_penalties`, leaving the optional columns out unless they clearly help.

    They are tested on what the other columns leave unexplained.
    """
    penalties, main = np.full(len(gram), np.inf), ~is_optional
    penalties[main] = slope_penalties(gram[main][:, main], scores[main], dispersion)
    if is_optional.any():
        used = penalties < 1e12
        shared = gram[used][:, is_optional]
        penalised = gram[used][:, used] + np.diag(penalties[used])
        projection = np.linalg.solve(penalised, shared).T
        left_gram = gram[is_optional][:, is_optional] - projection @ shared
        left_scores = scores[is_optional] - projection @ scores[used]
        if _common_penalty(left_gram, left_scores, dispersion)[1] > _LEAST_EVIDENCE:
            return slope_penalties(gram, scores, dispersion)
    return penalties


def slope_penalties(gram: Array, scores: Array, dispersion: float) -> Array:
    """Return a penalty for each column of a regression, given X'HX and the scores."""
    common = _common_penalty(gram, scores, dispersion)[0]
    variances = np.full(len(gram), dispersion / common)
    for _ in range(_N_REWEIGHTINGS * bool(common < np.inf)):
        # MacKay's update, in which `determined` is how far the data fix each slope.
        inverse = np.linalg.inv(gram + np.diag(dispersion / variances))
        determined = 1 - inverse.diagonal() * dispersion / variances
        squares = np.square(inverse @ scores).sum(axis=1)
        prior, n_outputs = _DEGREES / np.mean(1 / variances), scores.shape[1]
        variances = (prior + squares) / (_DEGREES + n_outputs * determined)
    return dispersion / np.maximum(variances, 1e-20 * dispersion)
