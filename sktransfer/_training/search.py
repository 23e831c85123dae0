"""Choosing the penalty, and how long to train, on held-out rows.

The models are trained in stages, each under a weaker penalty than the last, for as
long as the held-out loss falls. A stage starts where the last ended, so the whole
search costs about one training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from .._losses import LogLoss
from .._progress import Progress, Report, quiet
from .._threads import Workers, row_blocks
from .._typing import Array
from .objective import Data, Trainee
from .plan import Plan

# The penalty where there are too few rows to choose one, or only one pass over them.
DEFAULT_ALPHA = 0.01
N_FOLDS = 5
# Folds are added, up to all of them, until about this many rows are validated.
MIN_HELD_OUT = 150
# More held-out rows than this per model add time and no certainty.
_MAX_HELD_OUT = 4000
PATIENCE = 2
MIN_GAIN = 0.0
# A model has learned something once its loss is this share of a constant's.
_LEARNED = 0.9
CAL = True
TOP = 1.0


@dataclass
class Choice:
    """The best stage, counted from 1, with its penalty and what `validate` found."""

    stage: int
    alpha: float
    loss: float = np.inf
    confidence: float = 1.0


def can_hold_out(data: Data) -> bool:
    """Tell whether there are rows enough to spare some."""
    return data.groups is not None and data.groups.max() >= 2 * N_FOLDS


def deal_folds(
    y: Array, groups: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Return each row's fold. Groups are dealt in their targets' order, to stratify."""
    first = np.unique(groups, return_index=True)[1]
    order = np.lexsort([rng.random(len(first)), y[first].reshape(len(first), -1)[:, 0]])
    return (order.argsort() % n_folds)[groups]


def hold_out(trainees: list[Trainee], rng: np.random.Generator) -> list[Data]:
    """Take a different fold from each trainee's rows, and return the folds."""
    data = trainees[0].data
    assert data.groups is not None
    n_folds = max(N_FOLDS, (data.groups.max() + 1) // _MAX_HELD_OUT)
    folds = deal_folds(data.y, data.groups, n_folds, rng)
    held_out = []
    for k, trainee in enumerate(trainees):
        trainee.rows = np.flatnonzero(folds != k % n_folds)
        held_out.append(data.take(np.flatnonzero(folds == k % n_folds)))
    return held_out


def validate(
    trainees: list[Trainee], held_out: Sequence[Data], workers: Workers
) -> tuple[float, float]:
    """Return the models' mean loss, each on its held-out rows, and their confidence.

    A classifier's logits are first scaled about the baseline by the best factor, its
    confidence. Without that a model that is right but too sure would lose to a guess.
    """

    def predict(task: tuple[Trainee, Array]) -> Array:
        trainee, X = task
        params = trainee.params
        return trainee.model.forward(params, X.astype(params.dtype, copy=False))[0]

    tasks = [
        (trainee, data.X[block])
        for trainee, data in zip(trainees, held_out, strict=True)
        for block in row_blocks(len(data))
    ]
    raw = np.vstack(list(workers.map(predict, tasks)))
    y = np.concatenate([data.y for data in held_out])
    weights = np.concatenate([data.weights for data in held_out])
    loss, baseline = held_out[0].loss, trainees[0].data.baseline

    def mean_loss(confidence: float) -> float:
        losses = loss(baseline + confidence * (raw - baseline), y)[0]
        return float(np.dot(losses, weights) / (weights.sum() or 1))

    if not isinstance(loss, LogLoss) or not CAL:
        return mean_loss(1), 1.0
    found = minimize_scalar(mean_loss, bounds=(0.05, TOP), options={"xatol": 0.02})
    return float(found.fun), float(found.x)


def _search(
    trainees: list[Trainee],
    held_out: Sequence[Data],
    plan: Plan,
    workers: Workers,
    report: Report,
) -> Choice:
    best, kept = Choice(1, plan.alphas[0]), [replace(t) for t in trainees]
    guess = np.mean([data.constant_loss(trainees[0].data.baseline) for data in held_out])
    for stage, alpha in enumerate(plan.alphas, 1):
        plan.solver(trainees, alpha, plan.stage_length, workers, quiet)
        loss, confidence = validate(trainees, held_out, workers)
        if loss < best.loss * (1 - MIN_GAIN):
            best = Choice(stage, alpha, loss, confidence)
            kept = [replace(trainee) for trainee in trainees]
        # Some patterns, such as parity, show only once the penalty is weak enough.
        has_learned = best.loss < _LEARNED * guess
        if report(loss) or (has_learned and stage - best.stage >= PATIENCE):
            break
    trainees[:] = kept
    return best


def choose_stage(
    trainees: list[Trainee],
    plan: Plan,
    validation: Data | None,
    workers: Workers,
    progress: Progress,
) -> Choice:
    """Leave the trainees at the stage that validates best, and with all the rows."""
    data, rng = trainees[0].data, trainees[0].rng
    is_set = plan.alphas[0] == plan.alphas[-1]
    if (is_set and plan.fixed_length) or (validation is None and not can_hold_out(data)):
        return Choice(len(plan.alphas), plan.alphas[0] if is_set else DEFAULT_ALPHA)
    searchers = list(trainees)
    if validation is None:
        n_folds = min(N_FOLDS, -(-MIN_HELD_OUT * N_FOLDS // len(data)))
        extra = rng.spawn(max(0, n_folds - len(trainees)))
        searchers += [replace(trainees[0], rng=own) for own in extra]
        held_out = hold_out(searchers, rng)
    else:
        held_out = [validation] * len(trainees)
    with progress.phase("validation", len(plan.alphas)) as report:
        choice = _search(searchers, held_out, plan, workers, report)
    all_rows = np.arange(len(data))
    trainees[:] = [replace(kept, rows=all_rows) for kept in searchers[: len(trainees)]]
    return choice


def final_length(plan: Plan, choice: Choice) -> int:
    """Return the iterations on all rows: more, the longer validation kept improving."""
    share = 1 if plan.fixed_length else (choice.stage + 1) / (len(plan.alphas) + 1)
    return max(1, round(plan.final_length * share))
