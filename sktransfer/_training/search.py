"""Choosing the penalty, and how long to train, on held-out rows.

The models are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._progress import Report, quiet
from .._threads import Workers, row_blocks
from .objective import Data, Solver, Trainee

N_FOLDS = 5
# More held-out rows than this per model add time and no certainty.
_MAX_HELD_OUT = 4000
PATIENCE = 2
MIN_GAIN = 0.0


@dataclass
class Choice:
    """The best stage, counted from 1, with its penalty and its held-out loss."""

    stage: int
    alpha: float
    loss: float


def can_hold_out(data: Data) -> bool:
    """Tell whether there are rows enough to spare some."""
    return data.groups is not None and data.groups.max() >= 2 * N_FOLDS


def hold_out(trainees: list[Trainee], rng: np.random.Generator) -> list[Data]:
    """Take a different fold from each trainee's rows, and return the folds.

    Groups are dealt out in the order of their targets, which stratifies the folds.
    """
    data, groups = trainees[0].data, trainees[0].data.groups
    assert groups is not None
    first = np.unique(groups, return_index=True)[1]
    targets = data.y[first].reshape(len(first), -1)[:, 0]
    order = np.lexsort([rng.random(len(first)), targets])
    n_folds = min(len(first), max(N_FOLDS, len(data) // _MAX_HELD_OUT))
    folds = (order.argsort() % n_folds)[groups]
    held_out = []
    for k, trainee in enumerate(trainees):
        trainee.rows = np.flatnonzero(folds != k % n_folds)
        held_out.append(data.take(np.flatnonzero(folds == k % n_folds)))
    return held_out


def validation_loss(
    trainees: list[Trainee], held_out: Sequence[Data], workers: Workers
) -> float:
    """Return the mean loss of the models, each on its own held-out rows."""

    def total(task: tuple[Trainee, Data, slice]) -> float:
        trainee, data, block = task
        X = data.X[block].astype(trainee.params.dtype, copy=False)
        raw = trainee.model.forward(trainee.params, X)[0]
        return float(np.dot(data.loss(raw, data.y[block])[0], data.weights[block]))

    tasks = [
        (trainee, data, block)
        for trainee, data in zip(trainees, held_out, strict=True)
        for block in row_blocks(len(data))
    ]
    weight = sum(float(data.weights.sum()) for data in held_out)
    return sum(workers.map(total, tasks)) / (weight or 1.0)


def search(
    trainees: list[Trainee],
    held_out: Sequence[Data],
    alphas: Sequence[float],
    solver: Solver,
    stage_length: int,
    workers: Workers,
    report: Report,
) -> Choice:
    """Leave the trainees at the end of the stage that validates best."""
    best, kept = Choice(1, alphas[0], np.inf), [replace(t) for t in trainees]
    for stage, alpha in enumerate(alphas, 1):
        solver(trainees, alpha, stage_length, workers, quiet)
        loss = validation_loss(trainees, held_out, workers)
        if loss < best.loss * (1 - MIN_GAIN):
            best, kept = Choice(stage, alpha, loss), [replace(t) for t in trainees]
        if report(loss) or stage - best.stage >= PATIENCE:
            break
    trainees[:] = kept
    return best
