"""Weighing the candidates, and shifting the model so that its totals are right."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._runtime.typing import Array
from .objective import Data
from .validation import Validation


def weigh(outputs: list[Array], validation: Validation, prior: float = 0.5) -> Array:
    """Return the candidates' most probable weights, given their held-out raw outputs.

    Under the Dirichlet prior a few held-out rows leave the weights nearly equal, and
    many can rule a candidate out.
    """
    if len(outputs) == 1 or not validation:
        return np.full(len(outputs), 1 / len(outputs))
    rows, stacked = validation.rows, np.array(outputs, np.float32)
    best = min(stacked, key=rows.mean_loss)
    size = rows.weights.sum(dtype=float) / rows.dispersion(*rows.derivatives(best))

    def negative_log_posterior(logits: Array) -> tuple[float, Array]:
        weights = softmax(logits)
        loss, by_raw = rows.mean_loss_and_gradient(np.tensordot(weights, stacked, 1))
        pulls = size * np.tensordot(stacked, by_raw, 2) * weights - prior
        value = size * loss - prior * np.log(weights).sum()
        return value, pulls - weights * pulls.sum()

    start, bounds = np.zeros(len(outputs)), [(-8, 8)] * len(outputs)
    return softmax(
        minimize(negative_log_posterior, start, jac=True, bounds=bounds, tol=1e-6).x
    )


def best_shift(
    data: Data, fitted: Array, held_out: tuple[Validation, Array] | None
) -> Array:
    """Return the constant that puts a model right on average.

    `fitted` are its raw outputs for the data. `held_out` has those for unseen rows.
    """
    if not (data.loss.is_quantile and held_out and held_out[0]):
        return data.loss.best_shift(fitted, data.y, data.weights)
    (validation, raw), rows = held_out, held_out[0].rows
    if validation.positions is not None:
        # The final model has seen these rows, so only its mean level is taken.
        raw = raw + np.average(fitted[validation.positions] - raw, 0, rows.weights)
    return data.loss.best_shift(raw, rows.y, rows.weights)
