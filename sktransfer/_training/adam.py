"""Mini-batch Adam, in float32, with dropout of units."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeAlias

import numpy as np

from .._runtime.compile import Kernel
from .._runtime.progress import Report, quiet
from .._runtime.scalar import ONE, TINY, TWO, ZERO
from .._runtime.storage import Record
from .._runtime.threads import Workers, row_blocks
from .._runtime.typing import Array
from .objective import Data, Trainee

_RATE = 0.06
# Each stage of a search trains at this share of the last one's rate.
_COOLING = 0.88
# A power of two would crowd a batch's arrays into a few cache lines.
_BATCH = 240
# Batches are whole multiples of this many rows, which fills the vector registers.
_LANES = 16
#: No batch has more rows, once its ends are rounded to whole vectors.
MAX_BATCH = _BATCH + _LANES
# Compiled steps cannot be interrupted, so they return after this many.
_STEPS_PER_CALL = 64
# A small table is cut finer, down to 32 rows, to give this many steps in a pass.
_MIN_BATCHES = 4
# The share of the steps in which the rate rises.
_WARM_UP = 0.1
_BETA1, _BETA2 = 0.9, 0.95
# In a stream the rate starts here, and has fallen by 30% after this many rows.
_STREAM_RATE, _STREAM_ROWS = 0.02, 20_000
# A batch far heavier than those before it takes steps this many times as long, at most.
_MAX_IMPORTANCE = 4.0


@Kernel
def update(
    params: Array,
    gradient: Array,
    rate: float,
    moments: Array,
    constants: Array,
    scalars: Array,
) -> float:
    """Take a step, and return its share of the penalty, against the summed loss.

    Adam would undo a factor on the gradient, so a batch's `importance` scales only the
    gradient's mean, and not its mean square.
    """
    alpha, scale, beta1, beta2, importance = scalars
    penalty = ZERO
    for k in range(len(params)):
        shift = params[k] - constants[2, k]
        pull = alpha * constants[1, k] * shift
        penalty += pull * shift
        slope = scale * gradient[k] + pull
        mean = beta1 * moments[0, k] + (ONE - beta1) * importance * slope
        square = beta2 * moments[1, k] + (ONE - beta2) * (slope * slope + TINY)
        moments[0, k] = mean if abs(mean) > TINY else ZERO
        moments[1, k] = square
        moved = params[k] - rate * constants[0, k] * mean / np.sqrt(square)
        params[k] = ZERO if moved * constants[3, k] < 0 else moved
    return penalty / (TWO * scale)


@cache
def _dropout_noise(share: float, size: int) -> Array:
    # Drawing fresh numbers would cost as much as a small layer, so each batch reads
    # its mask from a random place in these.
    kept = np.random.default_rng(0).random(size) >= share
    return (kept / (1 - share)).astype(np.float32)


@dataclass
class AdamState(Record, tag="adam"):
    """The gradient's running mean and mean square, and the steps and rows so far.

    `total_weight` is that of those rows, and `typical_weight` is their batches' mean
    weight, averaged by weight.
    """

    moments: Array = field(default_factory=lambda: np.empty(0))
    n_steps: int = 0
    n_rows: float = 0.0
    total_weight: float = 0.0
    typical_weight: float = 0.0

    def having_seen(self, data: Data) -> "AdamState":
        """Return a copy that counts some more rows."""
        added = data.mean_weight * len(data)
        total, typical = self.total_weight + added, self.typical_weight
        typical += added / total * (data.mean_weight - typical)
        return AdamState(
            self.moments, self.n_steps, self.n_rows + len(data), total, typical
        )


def count_batches(n_rows: int) -> int:
    """Return the number of steps in one pass over the rows."""
    return max(-(-n_rows // _BATCH), min(_MIN_BATCHES, -(-n_rows // 32)))


#: Shuffled rows, where each batch begins in them, and its rate and its place in the noise.
Batches: TypeAlias = tuple[Array, Array, Array, Array]


class Run:
    """Passes of Adam on a copy of a trainee's parameters, which the trainee gets."""

    def __init__(
        self, trainee: Trainee, state: AdamState, dropout: float, workers: Workers
    ) -> None:
        self.trainee, self.state, self.workers = trainee, state, workers
        model, n_rows = trainee.model, len(trainee.rows)
        self.n_batches, self.total_weight = count_batches(n_rows), trainee.total_weight
        # Whole vectors of rows are much faster, so only the last batch has a remainder.
        cuts = np.arange(self.n_batches) * n_rows / self.n_batches
        self._sizes = np.diff(
            np.round(cuts / _LANES).astype(int) * _LANES, append=n_rows
        )
        trainee.params = trainee.params.astype(np.float32)
        if not state.n_steps:
            state.moments = np.zeros((2, len(trainee.params)), np.float32)
        self._constants = np.array(
            [model.rates, model.penalties, model.anchor, trainee.signs], np.float32
        )
        largest = model.n_units * int(self._sizes.max())
        self.noise = _dropout_noise(
            dropout, 2 << largest.bit_length() if dropout else 0
        )

    def _take_steps(
        self, batches: Batches, adam: tuple[Array, Array, Array], losses: Array
    ) -> None:
        """Take a step per batch, and fill in each one's summed loss and penalty."""
        trainee, (order, bounds, rates, starts) = self.trainee, batches
        mask, n_units = None, trainee.model.n_units
        for k, (rate, start) in enumerate(zip(rates, starts, strict=True)):
            self.workers.stop_if_cancelled()
            rows = order[bounds[k] : bounds[k + 1]]
            if len(self.noise):
                mask = self.noise[start:][: n_units * len(rows)].reshape(n_units, -1)
            loss, gradient = trainee.data.evaluate(
                trainee.model, trainee.params, rows, mask
            )
            losses[k] = loss + update(trainee.params, gradient, rate, *adam)

    def passes(self, rates: Array, strength: float, importance: float = 1) -> Array:
        """Make a pass per row of `rates`, and return each one's objective.

        `strength` is alpha over the total weight of the rows.
        """
        trainee, state, n_passes = self.trainee, self.state, len(rates)
        steps = state.n_steps + 1 + np.arange(rates.size)
        state.n_steps += rates.size
        rates = np.asarray(
            rates.ravel() * np.sqrt(1 - _BETA2**steps) / (1 - _BETA1**steps), np.float32
        )
        rows = np.tile(trainee.rows, (n_passes, 1))
        order = trainee.rng.permuted(rows, axis=1).ravel()
        # A large prime scatters the steps' masks over the noise.
        starts = steps * 2654435761 % (len(self.noise) // 2 + 1)
        bounds = np.append(0, np.cumsum(np.tile(self._sizes, n_passes)))
        scale = self.n_batches / self.total_weight
        scalars = np.array([strength, scale, _BETA1, _BETA2, importance], np.float32)
        adam, losses = (state.moments, self._constants, scalars), np.empty(len(rates))
        for part in row_blocks(len(rates), _STEPS_PER_CALL):
            batches = order, bounds[part.start :], rates[part], starts[part]
            self._take_steps(batches, adam, losses[part])
        return losses.reshape(n_passes, -1).sum(axis=1) / self.total_weight


def adam(
    trainees: list[Trainee],
    max_iter: int,
    workers: Workers,
    report: Report,
    dropout: float = 0.0,
    run_type: type[Run] = Run,
) -> list[float]:
    """Train for `max_iter` passes, at a rate that warms up and then falls to 0."""
    runs = [run_type(trainee, AdamState(), dropout, workers) for trainee in trainees]

    def run_passes(task: tuple[Run, range]) -> Array:
        run, passes = task
        steps = np.add.outer(passes, (np.arange(run.n_batches) + 0.5) / run.n_batches)
        done = steps / max_iter
        peak = _RATE * _COOLING ** max(run.trainee.stage - 1, 0)
        rates = peak * np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        return run.passes(rates, run.trainee.alpha / run.total_weight)

    curve: list[float] = []
    # Threads wait for each other at a report, so without one short passes run together.
    stride = max(1, _STEPS_PER_CALL // runs[0].n_batches) if report is quiet else 1
    for first in range(0, max_iter, stride):
        tasks = [(run, range(max_iter)[first : first + stride]) for run in runs]
        losses = np.mean(list(workers.map(run_passes, tasks)), axis=0).tolist()
        curve += losses
        if any(map(report, losses)):
            break
    return curve


def stream_pass(
    trainee: Trainee,
    state: AdamState,
    dropout: float,
    workers: Workers,
    run_type: type[Run],
) -> tuple[AdamState, float]:
    """Make one more pass in a stream of batches. Return the new state and the objective."""
    n_rows = len(trainee.rows)
    state = replace(state.having_seen(trainee.data), moments=state.moments.copy())
    importance = min(trainee.data.mean_weight / state.typical_weight, _MAX_IMPORTANCE)
    run = run_type(trainee, state, dropout, workers)
    # A small batch has a noisy gradient, so it gets a short step.
    rate = _STREAM_RATE * (n_rows / run.n_batches / _BATCH) ** 0.5
    rate /= (1 + state.n_rows / _STREAM_ROWS) ** 0.5
    # Until it has seen some gradients Adam moves every parameter by the full rate.
    rates = rate * np.minimum(1, (state.n_steps + 1 + np.arange(run.n_batches)) / 10)
    return state, float(
        run.passes(rates[None], trainee.alpha / state.n_rows, importance)[0]
    )
