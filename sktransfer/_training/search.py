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
from .._progress import Progress, quiet
from .._threads import Workers, row_blocks
from .._typing import Array
from .objective import Data, Trainee
from .plan import Plan

# The penalty where there are too few rows to choose one, or only one pass over them.
DEFAULT_ALPHA = 0.01
_N_FOLDS = 5
# Folds are added, up to all of them, until about this many rows are validated.
_MIN_HELD_OUT = 150
# More held-out rows than this per model add time and no certainty.
_MAX_HELD_OUT = 4000
# The search ends after this many stages that do not lower the loss by this share.
_PATIENCE, _MIN_GAIN = 2, 0.01
# A model has learned something once its loss is this share of a constant's.
_LEARNED = 0.9


@dataclass
class Choice:
    """The best stage, counted from 1, with its penalty and what `validate` found."""

    stage: int
    alpha: float
    loss: float = np.inf
    confidence: float = 1.0
    has_learned: bool = True


def deal_folds(
    y: Array, groups: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Return each row's fold. Groups are dealt in their targets' order, to stratify."""
    first = np.unique(groups, return_index=True)[1]
    order = np.lexsort([rng.random(len(first)), y[first].reshape(len(first), -1)[:, 0]])
    return (order.argsort() % n_folds)[groups]


def split(
    trainees: list[Trainee], validation: Data | None
) -> tuple[list[Trainee], list[Data]]:
    """Return trainees for the search, and the rows that judge each one.

    Without `validation` each gives up a different fold, and on a small table copies of
    the first take further folds. A table too small to spare any gets no judges.
    """
    data, rng = trainees[0].data, trainees[0].rng
    if validation is not None:
        return list(trainees), [validation] * len(trainees)
    if data.groups is None or data.groups.max() < 2 * _N_FOLDS:
        return list(trainees), []
    n_wanted = min(_N_FOLDS, -(-_MIN_HELD_OUT * _N_FOLDS // len(data)))
    extra = rng.spawn(max(0, n_wanted - len(trainees)))
    trainees = trainees + [replace(trainees[0], rng=own) for own in extra]
    n_folds = max(_N_FOLDS, (data.groups.max() + 1) // _MAX_HELD_OUT)
    folds = deal_folds(data.y, data.groups, n_folds, rng)
    held = [folds == k % n_folds for k in range(len(trainees))]
    return (
        [
            replace(t, rows=np.flatnonzero(~out))
            for t, out in zip(trainees, held, strict=True)
        ],
        [data.take(np.flatnonzero(out)) for out in held],
    )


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
    rows, baseline = _pooled(held_out), trainees[0].data.baseline
    if not isinstance(rows.loss, LogLoss):
        return rows.mean_loss(raw), 1.0
    found = minimize_scalar(
        lambda confidence: rows.mean_loss(baseline + confidence * (raw - baseline)),
        bounds=(0.05, 1),
        options={"xatol": 0.02},
    )
    return float(found.fun), float(found.x)


def _pooled(parts: Sequence[Data]) -> Data:
    """Return the targets and weights of several sets of rows, without their features."""
    y = np.concatenate([data.y for data in parts])
    weights = np.concatenate([data.weights for data in parts])
    return Data(np.empty((len(y), 0)), y, weights, parts[0].loss)


def search(
    trainees: list[Trainee],
    held_out: Sequence[Data],
    plan: Plan,
    workers: Workers,
    progress: Progress,
) -> Choice:
    """Leave the trainees as they were after the stage that validates best."""
    if not held_out:
        alpha = plan.alphas[0] if plan.fixed_alpha else DEFAULT_ALPHA
        plan.solver(trainees, alpha, plan.stage_length, workers, quiet)
        return Choice(len(plan.alphas), alpha)
    best, kept = Choice(1, plan.alphas[0]), [replace(t) for t in trainees]
    rows = _pooled(held_out)
    guess = rows.mean_loss(np.tile(trainees[0].data.baseline, (len(rows), 1)))
    with progress.phase("validation", len(plan.alphas)) as report:
        for stage, alpha in enumerate(plan.alphas, 1):
            plan.solver(trainees, alpha, plan.stage_length, workers, quiet)
            loss, confidence = validate(trainees, held_out, workers)
            if loss < best.loss * (1 - _MIN_GAIN):
                best = Choice(stage, alpha, loss, confidence, loss < _LEARNED * guess)
                kept = [replace(trainee) for trainee in trainees]
            # Some patterns, such as parity, show only once the penalty is weak enough.
            if report(loss) or (best.has_learned and stage - best.stage >= _PATIENCE):
                break
    trainees[:] = kept
    return best


def final_length(plan: Plan, choice: Choice) -> int:
    """Return the iterations on all rows: more, the longer validation kept improving."""
    share = 1 if plan.fixed_length else (choice.stage + 1) / (len(plan.alphas) + 1)
    return max(1, round(plan.final_length * share))
