"""Training further on rows from which levels' effects or texts' scores were learned.

A model keeps no trace of which rows those were. They show as a batch, by features that
predict better than the model has learned to expect from rows that those never saw.
"""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.cross_fitting import standardised_outcomes
from .._tables.schema import Schema
from .._tables.scores import Score
from .objective import Data, by_blocks

# Scores are corrected if they beat that expectation by this many standard errors.
_LEAST_ERRORS = 2.0
_MAX_LEVERAGE = 0.95
# No row's own class has moved its logits by more than this.
_MAX_PULL = 8.0
# Half Newton steps, as with several classes whole ones overshoot.
_N_STEPS = 8


def without_own_targets(
    data: Data, schema: Schema, model: Any, workers: Workers
) -> Array:
    """Return the rows' cells, with their scores about as if learned from other rows.

    Without a row of leverage h, a ridge regression's score s for that row's target t is
    (s - h t) / (1 - h). One h serves the batch: that which leaves the scores no gain.
    """
    fields = [j for j, field in enumerate(schema.fields) if isinstance(field, Score)]
    if not fields:
        return data.cells
    scores = np.ma.masked_invalid(data.cells[:, fields])
    centered = scores.anom(axis=0).filled(0)
    outcomes = standardised_outcomes(data.unexplained(), data.weights.astype(float)).T
    targets = outcomes @ np.linalg.lstsq(outcomes, centered)[0]
    errors = targets / (targets.std(axis=0) + 1e-30) - centered

    def cells_less(change: Array) -> Array:
        cells = data.cells.copy()
        cells[:, fields] -= change
        return cells

    def gains(leverage: float) -> Array:
        """Return how fast each row's loss falls as the scores' effects are scaled up."""
        change = errors * leverage / (1 - leverage)
        raw = by_blocks(model.raw, cells_less(change), workers)
        slopes = data.mean_loss_and_gradient(data.plus_offset(raw))[1]
        return ((slopes - slopes.mean(axis=0)) * (without - raw)).sum(axis=1)

    without = by_blocks(model.raw, cells_less(centered), workers)
    if (found := gains(0)).sum() <= _LEAST_ERRORS * np.linalg.norm(found):
        return data.cells
    leverage = _MAX_LEVERAGE
    if gains(leverage).sum() < 0:
        leverage = brentq(lambda h: gains(h).sum(), 0, leverage, xtol=0.005)
    return cells_less(errors * leverage / (1 - leverage))


def discounted(data: Data, is_learned: Array, network: Any, workers: Workers) -> Data:
    """Return some rows with an offset that leaves their learned features no gain."""
    if not is_learned.any():
        return data
    X = np.nan_to_num(data.X[:, is_learned]).astype(float)
    X -= X.mean(axis=0)
    raw = start = data.predict(network, workers)
    if data.loss.has_classes:
        # A row's own class has pulled its logits against the gradient. Left in, that
        # makes the classes look separable, and the network grows too sure of everything.
        effects, pulls = X @ np.linalg.lstsq(X, raw)[0], data.loss(raw, data.y)[1]

        def slope(size: float) -> float:
            gradient = data.mean_loss_and_gradient(start + size * pulls)[1]
            return float(np.vdot(gradient, effects + size * pulls))

        if slope(0) < 0 < slope(_MAX_PULL):
            raw = raw + brentq(slope, 0, _MAX_PULL, xtol=0.01) * pulls
    for _ in range(_N_STEPS):
        gradient, curvature = data.derivatives(raw)
        gram = (X.T * curvature.max(axis=1)) @ X + np.eye(X.shape[1])
        raw = raw - X @ np.linalg.solve(gram, X.T @ gradient) / 2
    return data.starting_from(raw - start)
