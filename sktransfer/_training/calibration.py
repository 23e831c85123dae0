"""Weighing the candidates, and shifting the model so that its totals are right."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._runtime.threads import Workers
from .._runtime.typing import Array
from .objective import Data, Trainee
from .validation import Validation

_PROBE_ROWS = 1000


def weigh(outputs: list[Array], validation: Validation, least: float = 0) -> Array:
    """Return the candidates' most probable weights, with 0 for any under `least`.

    Under the Dirichlet prior a few held-out rows leave the weights nearly equal, and
    many can rule a candidate out.
    """
    if len(outputs) == 1 or not validation:
        return np.full(len(outputs), 1 / len(outputs))
    rows, stacked = validation.rows, np.array(outputs)

    def negative_log_posterior(logits: Array) -> tuple[float, Array]:
        weights = softmax(logits)
        loss, by_raw = rows.mean_loss_and_gradient(np.tensordot(weights, stacked, 1))
        value, slope = rows.loss.log_likelihood(loss)
        pulls = -len(rows) * slope * np.tensordot(stacked, by_raw, 2) * weights - 1
        return -len(rows) * value - np.log(weights).sum(), pulls - weights * pulls.sum()

    start, bounds = np.zeros(len(outputs)), [(-8, 8)] * len(outputs)
    found = minimize(negative_log_posterior, start, jac=True, bounds=bounds, tol=1e-7)
    weights = softmax(found.x)
    weights[weights < least] = 0
    return weights / weights.sum()


def calibrate(
    model: Any,
    data: Data,
    validation: Validation,
    outputs: Array,
    workers: Workers,
    dtype: Any,
) -> tuple[Any, Array]:
    """Add the constant that puts a model right on average. Return its raw outputs too.

    `outputs` are those of the searched networks for the held-out rows.
    """
    fitted = raw = data.predict(model, workers, dtype).astype(float)
    rows = validation.rows if data.loss.is_quantile and validation else data
    if rows is not data:
        # The model has seen these rows by now, so only its mean level is taken.
        raw = rows.predict(model, workers, dtype)
        raw = outputs + np.average(raw - outputs, 0, rows.weights)
    shift = data.loss.best_shift(raw, rows.y, rows.weights)
    return model.rescaled(1.0, shift), fitted + shift


def error_ratio(
    searched: Any, final: Any, trainee: Trainee, held_out_loss: float, workers: Workers
) -> float:
    """Estimate the final model's errors on new rows over those of a searched one.

    No unseen rows are left to measure it on. The refit's gain on the training rows is
    believed as far as the searched model did as well on held-out rows as on those. A
    gain within groups, or on the past, says little about new groups or the future.
    """
    sample = trainee.data.sample
    if trainee.data.loss.has_classes or sample is None or sample.times is not None:
        return 1.0
    rows, dtype = trainee.data.take(trainee.rows[:_PROBE_ROWS]), trainee.params.dtype
    before, after = (
        rows.mean_loss(rows.predict(m, workers, dtype)) + 1e-30
        for m in (searched, final)
    )
    trust = min(1.0, before / (held_out_loss + 1e-30))
    trust *= (sample.groups.max() + 1) / len(sample.groups)
    # The root would give the typical error. The largest ones shrink more slowly.
    return float((after / before) ** (trust / 3))
