"""Mini-batch Adam, in float32, with dropout of units."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._compile import Kernel
from .._progress import Report
from .._scalar import ONE, TINY, ZERO
from .._storage import Record
from .._threads import Workers
from .._typing import Array
from .objective import Trainee

_RATE = 0.04
_BATCH = 256
# A small table is cut finer, down to 32 rows, to give this many steps in a pass.
_MIN_BATCHES = 4
# The share of the steps in which the rate rises.
_WARM_UP = 0.1
_BETA1, _BETA2 = 0.9, 0.95
# In a stream the rate starts here, and has fallen by 30% after this many rows.
_STREAM_RATE, _STREAM_ROWS = 0.02, 20_000


@Kernel
def _update(
    params: Array, gradient: Array, moments: Array, constants: Array, scalars: Array
) -> None:
    rate, alpha, scale, beta1, beta2 = scalars
    for k in range(len(params)):
        shift = params[k] - constants[2, k]
        slope = scale * gradient[k] + alpha * constants[1, k] * shift
        mean = beta1 * moments[0, k] + (ONE - beta1) * slope
        square = beta2 * moments[1, k] + (ONE - beta2) * (slope * slope + TINY)
        moments[0, k] = mean if abs(mean) > TINY else ZERO
        moments[1, k] = square
        params[k] -= rate * constants[0, k] * mean / np.sqrt(square)


@cache
def _dropout_noise(share: float, size: int) -> Array:
    # Drawing fresh numbers would cost as much as a small layer, so each batch reads
    # its mask from a random place in these.
    kept = np.random.default_rng(0).random(size) >= share
    return (kept / (1 - share)).astype(np.float32)


@dataclass
class AdamState(Record, tag="adam"):
    """The gradient's running mean and mean square, and the steps and rows so far."""

    moments: Array
    n_steps: int
    n_rows: float


def count_batches(n_rows: int) -> int:
    """Return the number of steps in one pass over the rows."""
    return max(-(-n_rows // _BATCH), min(_MIN_BATCHES, -(-n_rows // 32)))


def adam_pass(
    trainee: Trainee,
    state: AdamState,
    rates: Array,
    *,
    strength: float,
    dropout: float,
    workers: Workers,
) -> float:
    """Take one step per learning rate, over the shuffled rows, and return the objective.

    `strength` is alpha over the total weight of the rows.
    """
    model, rng = trainee.model, trainee.rng
    params = trainee.params.astype(np.float32)
    if not state.n_steps:
        state.moments = np.zeros((2, len(params)), np.float32)
    constants = np.array([model.rates, model.penalties, model.anchor], np.float32)
    total_weight = trainee.total_weight
    batches = np.array_split(rng.permutation(trainee.rows), len(rates))
    noise = _dropout_noise(dropout, 2 << (model.n_units * _BATCH).bit_length())
    starts = rng.integers(len(noise) // 2, size=len(rates))
    scalars = np.array(
        [0, strength, len(rates) / total_weight, _BETA1, _BETA2], np.float32
    )
    loss, mask = 0.0, None
    for rows, rate, start in zip(batches, rates, starts, strict=True):
        workers.stop_if_cancelled()
        if dropout:
            mask = noise[start : start + model.n_units * len(rows)].reshape(
                -1, len(rows)
            )
        value, gradient = trainee.data.evaluate(model, params, rows, mask)
        loss += value
        state.n_steps += 1
        scalars[0] = (
            rate * (1 - _BETA2**state.n_steps) ** 0.5 / (1 - _BETA1**state.n_steps)
        )
        _update(params, gradient, state.moments, constants, scalars)
    trainee.params = params
    return loss / total_weight + trainee.penalty(params, strength)[0]


def adam(
    trainees: list[Trainee],
    alpha: float,
    max_iter: int,
    workers: Workers,
    report: Report,
    dropout: float = 0.0,
) -> list[float]:
    """Train for `max_iter` passes, at a rate that warms up and then falls to 0."""
    states = [AdamState(np.empty(0), 0, 0.0) for _ in trainees]
    curve: list[float] = []

    def run_pass(k: int) -> float:
        trainee = trainees[k]
        n_batches = count_batches(len(trainee.rows))
        done = (len(curve) + (np.arange(n_batches) + 0.5) / n_batches) / max_iter
        rates = _RATE * np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        strength = alpha / trainee.total_weight
        return adam_pass(
            trainee,
            states[k],
            rates,
            strength=strength,
            dropout=dropout,
            workers=workers,
        )

    for _ in range(max_iter):
        curve.append(float(np.mean(list(workers.map(run_pass, range(len(trainees)))))))
        if report(curve[-1]):
            break
    return curve


def stream_pass(
    trainee: Trainee, state: AdamState, alpha: float, dropout: float, workers: Workers
) -> tuple[AdamState, float]:
    """Make one more pass in a stream of batches. Return the new state and the objective."""
    n_rows = len(trainee.rows)
    state = AdamState(state.moments.copy(), state.n_steps, state.n_rows + n_rows)
    n_batches = count_batches(n_rows)
    # A small batch has a noisy gradient, so it gets a short step.
    rate = _STREAM_RATE * (n_rows / n_batches / _BATCH) ** 0.5
    rate /= (1 + state.n_rows / _STREAM_ROWS) ** 0.5
    # Until it has seen some gradients Adam moves every parameter by the full rate.
    rates = rate * np.minimum(1, (state.n_steps + 1 + np.arange(n_batches)) / 10)
    strength = alpha / state.n_rows
    loss = adam_pass(
        trainee, state, rates, strength=strength, dropout=dropout, workers=workers
    )
    return state, loss
