"""Training further on rows from which a text's or a sparse matrix's scores were learned.

A model keeps no trace of which rows those were. They show as a batch, by scores that
predict better than the model has learned to expect from rows that the scores never saw.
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
